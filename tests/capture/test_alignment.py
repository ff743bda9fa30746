"""Raw writers that follow each other never give rotated channels a confident bearing."""

import os
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_listen import load_array
from robot_listen.capture.alignment import Discontinuity, FrameAligner
from robot_listen.capture.pipe import PipeInput
from robot_listen.config import Config
from robot_listen.events import Final, Health, Located, decode
from robot_listen.service.health import CHANNEL_ORDER_UNKNOWN
from robot_listen.service.loop import Service
from tests.support.fuzzing import quick
from tests.support.replaying import run
from tests.support.running import off_by, until
from tests.support.scenes import free_field, speech

AZIMUTH_DEG = 155


def split_writes(frame_bytes, write_bytes, write_count, extra_bytes=0):
    """Each byte's value is its offset in the frame."""
    data = bytes(index % frame_bytes for index in range(write_bytes * write_count + extra_bytes))
    return [data[start : start + write_bytes] for start in range(0, len(data), write_bytes)]


def align_reads(frame_bytes, reads):
    """`reads`: (data, events) pairs. Returns the byte count marked as aligned, and the final state."""
    aligner, is_aligned, offset, aligned_bytes = FrameAligner(frame_bytes), True, 0, 0
    for chunk in [*(chunk for read in reads for chunk in aligner.push(*read)), *aligner.finish()]:
        if isinstance(chunk, Discontinuity):
            is_aligned, offset = chunk.is_aligned, 0
        elif is_aligned:
            assert chunk == bytes((offset + index) % frame_bytes for index in range(len(chunk)))
            offset, aligned_bytes = offset + len(chunk), aligned_bytes + len(chunk)
    return aligned_bytes, is_aligned


@quick
@given(st.sampled_from([8, 12, 18]), st.integers(0, 17), st.integers(1, 20), st.booleans(), st.booleans())
def test_misaligned_bytes_are_never_marked_as_aligned(frame_bytes, extra_bytes, count, is_framed, is_merged):
    write_bytes = 20 * frame_bytes if is_framed else 21 * frame_bytes + 1
    first = split_writes(frame_bytes, 20 * frame_bytes, 9, extra_bytes)
    second = split_writes(frame_bytes, write_bytes, count)
    if is_merged:
        first[-1] += second.pop(0)
    reads = [
        (data, ["close", "open"] * (index == len(first) - 1)) for index, data in enumerate(first + second)
    ]
    aligned_bytes, is_aligned = align_reads(frame_bytes, reads)
    if is_framed and extra_bytes % frame_bytes == 0:
        assert aligned_bytes == sum(map(len, first + second))
    if is_framed and count >= 8:
        assert is_aligned


def test_a_short_second_writer_that_opened_before_the_first_closed_is_not_trusted():
    first, second = split_writes(8, 160, 9, 2), split_writes(8, 160, 4)
    events = {len(first) - 1: ["open", "close"], len(first + second) - 1: ["close"]}
    reads = [(data, events.get(index, [])) for index, data in enumerate(first + second)]
    assert align_reads(8, reads) == (9 * 160, False)


def test_a_slip_on_standard_input_makes_the_order_unknown():
    aligner = FrameAligner(8)
    reads = [bytes(80)] * 10 + [bytes(2)] + [bytes(80)] * 10
    chunks = [chunk for data in reads for chunk in aligner.push(data)]
    assert [chunk for chunk in chunks if not isinstance(chunk, bytes)] == [Discontinuity(False)]


def test_writes_of_any_size_pass_unchanged():
    data, ends = b"".join(split_writes(12, 12000, 10)), np.random.default_rng(0).integers(1, 120000, 300)
    reads = [(part.tobytes(), []) for part in np.split(np.frombuffer(data, np.uint8), np.unique(ends))]
    assert align_reads(12, reads) == (len(data), True)


class EventLog(list):
    wants, show = frozenset(), list.append


@pytest.mark.parametrize(
    ("extra_bytes", "is_paced", "is_confident"),
    [(0, False, True), (2, True, True), (3, True, True), (2, False, False), (4, False, False)],
)
def test_a_writer_that_follows_at_once(tmp_path, extra_bytes, is_paced, is_confident):
    data = (free_field(speech(11)[0], AZIMUTH_DEG, lead_s=1.2) * 2**15).astype("<i2").tobytes()
    os.mkfifo(path := tmp_path / "microphones")
    config, events = Config(array=load_array(), asr="none"), EventLog()

    def write_twice():
        try:
            with path.open("wb", buffering=0) as first:
                first.write(data[: 80000 + extra_bytes])
                second = path.open("wb", buffering=0)  # before the close, so there is never an end of file
            write_bytes = 2048 if is_paced else len(data)
            with second:
                for start in range(0, len(data), write_bytes):
                    time.sleep(0.016 * is_paced)
                    second.write(data[start : start + write_bytes])
            until(lambda: any(isinstance(event, Final) for event in events), 60)
        finally:
            service.stop()

    with Service(config, [events], record=tmp_path / "recording") as service:
        threading.Thread(target=write_twice, daemon=True).start()
        service.listen(PipeInput(str(path), "s16le", config.array, service.waker.wake), config)
    problems = {problem for event in events if isinstance(event, Health) for problem in event.problems}
    assert (CHANNEL_ORDER_UNKNOWN not in problems) == is_confident
    run("replay", tmp_path / "recording", "--out", tmp_path / "rows", "--events", tmp_path / "events")
    for log in (events, map(decode, (tmp_path / "events").read_bytes().splitlines())):
        *earlier, final = (event for event in log if isinstance(event, Located))
        if is_confident:
            assert (final.azimuth_confidence > 0.5, off_by(final.azimuth_deg, AZIMUTH_DEG) < 5) == (
                True,
                True,
            )
        else:
            assert {event.azimuth_confidence for event in (*earlier, final)} == {0}
