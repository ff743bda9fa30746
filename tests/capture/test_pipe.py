"""PCM from a pipe: its bytes, its timing, and the whole service on real pipes."""

import io
import os
import subprocess
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen import ListenError, load_array
from robot_listen.capture.jitter_buffer import JitterBuffer
from robot_listen.capture.microphone import RING_S
from robot_listen.capture.pcm import SUBTYPES, WAV_FORMATS, PcmDecoder
from robot_listen.capture.pieces import Gap, length
from robot_listen.capture.pipe import PipeInput, check_input
from robot_listen.config import Config
from robot_listen.recognition.protocol import Transcript
from robot_listen.service.loop import Service
from robot_listen.units import RATE
from tests.support.listening import of
from tests.support.running import Live, free_addresses, off_by, run, until
from tests.support.scenes import free_field, speech

RING = load_array("ring16")
NOISE = (np.random.default_rng(0).integers(-(2**15), 2**15, (300, 4)) / 2**15).astype(np.float32)
BLOCK = RATE // 8  # as arecord writes


def encoded(samples, subtype="PCM_16", container="RAW", rate=RATE):
    file = io.BytesIO()
    whole = samples if subtype == "FLOAT" else (samples * 2.0**31).astype(np.int32)
    soundfile.write(file, whole, rate, subtype, format=container)
    return file.getvalue()


def decoded(data, sample_format="s16le", size=4096):
    decoder = PcmDecoder(RING, sample_format)
    reads = [data[start : start + size] for start in range(0, len(data), size)]
    return [block for more in (*reads, b"") for block in decoder.blocks(more)]


@given(
    st.sampled_from(list(WAV_FORMATS.values())), st.sampled_from(["RAW", "WAV", "WAVEX"]), st.integers(1, 200)
)
@settings(max_examples=60, deadline=None, derandomize=True)
def test_the_samples_are_the_same_however_the_bytes_come(sample_format, container, size):
    data = encoded(NOISE, SUBTYPES[sample_format], container) + b"R"  # and part of a frame
    blocks = decoded(data, sample_format if container == "RAW" else "s16le", size)
    assert np.array_equal(np.concatenate(blocks), NOISE)


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_a_writer_that_restarts_inside_a_frame_keeps_the_channels_in_order(size):
    wav = encoded(NOISE, container="WAV")
    endless = wav[:4] + b"\x24\0\0\x80" + wav[8:40] + b"\0\0\0\x80" + wav[44:]  # arecord's lengths
    blocks = decoded(endless[:-3] + endless, size=size)
    (restart,) = [n for n, block in enumerate(blocks) if block is None]
    assert np.array_equal(np.concatenate(blocks[:restart]), NOISE[:-1])
    assert np.array_equal(np.concatenate(blocks[restart + 1 :]), NOISE)


def test_floats_are_held_to_what_a_recording_can_store():
    odd = np.array([[np.nan, np.inf, -7, 1e-9]], np.float32)
    assert decoded(odd.tobytes(), "f32le")[0].tolist() == [[0, 1 - 2**-23, -1, 0]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encoded(NOISE[:, :2], container="WAV"), "2 channels at 16000 Hz, and the array 4"),
        (encoded(NOISE, container="WAV", rate=48000), "4 channels at 48000 Hz"),
        (encoded(NOISE, "PCM_U8", "WAV"), "8 bit"),
        *((encoded(NOISE, container=kind), "neither raw") for kind in ("FLAC", "RF64", "W64", "AIFF", "AU")),
        (b"RIFF\0\0\0\0WAVEdata\0\0\0\0", "broken"),
        (b"RIFF\0\0\0\0WAVEjunk\0\0\0\1", "over 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_audio_is_refused(data, cause):
    with pytest.raises(ListenError, match=cause):
        decoded(data)


def timed(arrivals):
    """The pieces and the buffer, for blocks that come at these seconds."""
    buffer, pieces, now = JitterBuffer(RATE), [], 0.0
    for before, arrival in zip([0.0, *arrivals], arrivals, strict=False):
        while (now := now + max(buffer.wait_s(now), 1e-6)) < arrival:
            pieces += [piece for piece in [buffer.take(now)] if piece is not None]
        buffer.put(np.zeros((BLOCK, 1), np.float32), now := arrival, arrival - before)
    buffer.flush()
    while (piece := buffer.take(now)) is not None:
        pieces.append(piece)
    assert sum(len(piece) for piece in pieces if not isinstance(piece, Gap)) == BLOCK * len(arrivals)
    return pieces, buffer


ON_TIME = 100 + np.arange(1, 161) * BLOCK / RATE


@pytest.mark.parametrize(
    "arrivals",
    [
        ON_TIME + np.random.default_rng(0).uniform(0, 0.1, len(ON_TIME)),
        np.where((ON_TIME > 105) & (ON_TIME < 107.5), 107.5, ON_TIME),
        np.where(ON_TIME > 105, np.maximum(ON_TIME, 107.5 + (ON_TIME - 105) / 2), ON_TIME),
        np.ceil(ON_TIME / 2) * 2,
        np.maximum(ON_TIME, 110),
    ],
    ids=["jitter", "a stall and a burst", "a slow recovery", "two seconds at a time", "a backlog at first"],
)
def test_audio_that_is_only_late_has_no_gap(arrivals):
    pieces, buffer = timed(list(arrivals))
    assert not [piece for piece in pieces if isinstance(piece, Gap)]
    assert (buffer.origin, buffer.pace) == (pytest.approx(100, abs=0.05), 0)


@pytest.mark.parametrize("lost_s", [0.7, 2.0, 30.0])
def test_lost_audio_is_a_gap_of_its_length_in_its_place(lost_s):
    pieces, buffer = timed(list(ON_TIME + lost_s * (ON_TIME > 105)))
    gaps = {n: piece.samples for n, piece in enumerate(pieces) if isinstance(piece, Gap)}
    assert gaps == ({40: 0, 41: lost_s * RATE} if lost_s > 3 else {40: lost_s * RATE})
    assert (buffer.origin, buffer.pace) == (pytest.approx(100), 0)


@pytest.mark.parametrize(("speed", "pace"), [(1.5, 1), (1.01, 0), (0.5, -1)])
def test_a_wrong_rate_shows_in_the_pace(speed, pace):
    assert timed(list(ON_TIME / speed))[1].pace == pace


def test_what_can_give_no_samples_is_refused_at_once(tmp_path):
    for path, cause in ((tmp_path / "no", "mkfifo"), (tmp_path, "directory")):
        with pytest.raises(ListenError, match=cause):
            check_input(str(path))
    leader, follower = os.openpty()
    with open(leader), open(follower) as terminal:
        assert "is a terminal" in run("live", "--input", "-", stdin=terminal).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--input", "-", "--device", "pulse"], "Give one of them"),
        (["--input", "-", "--format", "S16_LE"], "s16le, s24le"),
        (["--format", "s32le"], "--input"),
        (["--input", "-"], "No samples came from standard input"),
    ],
)
def test_the_command_names_what_is_wrong(options, cause):
    publish, control = free_addresses(2)
    done = run("live", "--asr", "none", "--publish", publish, "--control", control, *options, input="")
    assert done.returncode == 1
    assert cause in done.stderr


def test_a_fast_writer_waits_for_the_reader(tmp_path):
    (tmp_path / "long").write_bytes(bytes(8 * 3 * RING_S * RATE))
    source, samples = PipeInput(str(tmp_path / "long"), "s16le", RING, lambda: None), 0
    while not source.ended:
        piece = source.read()
        if not samples and piece is not None:
            until(lambda: source.lag_s >= RING_S)
            time.sleep(0.1)
        samples += 0 if piece is None else length(piece)
        assert source.lag_s < RING_S + 1
    assert samples == 3 * RING_S * RATE


@pytest.mark.parametrize(("seconds", "waits"), [(2, False), (8, True)])
def test_a_live_writers_burst_does_not_make_hearing_wait_for_the_recogniser(tmp_path, seconds, waits):
    (tmp_path / "pcm").write_bytes(bytes(8 * seconds * RATE))
    source = PipeInput(str(tmp_path / "pcm"), "s16le", RING, lambda: None)
    source.read()
    until(lambda: source.lag_s > seconds - 0.2)
    assert source.is_ahead == waits


class Kept(list):
    wants, show = frozenset(), list.append


def test_a_file_loses_no_final_to_a_slow_recogniser(tmp_path):
    class Slow:
        def transcribe(self, samples):
            free.wait()
            return Transcript("heard")

    scenes = [free_field(speech(10 + n % 4)[0], 100 * n, tail_s=0.5, seed=n) for n in range(12)]
    (tmp_path / "pcm").write_bytes(encoded(np.concatenate(scenes)))
    events, free, config = Kept(), threading.Event(), Config(array=RING)

    def release():
        until(lambda: len(of("speech_end", events)) >= 4)
        time.sleep(3)
        free.set()

    threading.Thread(target=release, daemon=True).start()
    with Service(config, [events], load=Slow) as service:
        service.listen(PipeInput(str(tmp_path / "pcm"), "s16le", RING, service.waker.wake), config)
    assert [final.text for final in of("final", events)] == ["heard"] * 12


@contextmanager
def piped(*options, **process):
    with Live(None, "--asr", "none", *options, device=None, **process) as live:
        yield live


def test_standard_input_is_heard_recorded_and_shown_to_its_end(tmp_path):
    scene = free_field(speech(0)[0], 70, "respeaker-usb", tail_s=0)
    options = "--input", "-", "--array", "respeaker-usb", "--record", tmp_path, "--dashboard", "--sound"
    with piped(*options, stdin=subprocess.PIPE, types=["final", "health", "sound"]) as live:
        assert "standard input" in live.state("no_audio").problems[0]
        live.process.communicate(encoded(scene, "PCM_32", "WAV"))
        final = live.next("final")
        assert (live.process.returncode, final.reason) == (0, "stop")
        assert off_by(final.azimuth_deg, 70) < 5
        assert of("sound", live.seen)
        assert "talker 1" in live.log
        assert "pcm" not in live.log
    (audio,), (log,) = tmp_path.glob("*/*.flac"), tmp_path.glob("*/*.events.jsonl")
    assert soundfile.read(audio)[0] == pytest.approx(scene, abs=2**-22)
    again = tmp_path / "again.jsonl"
    run("replay", audio.parent, "--events", again, "--out", tmp_path / "rows.tsv", "--jobs", 1, check=True)
    for events in (log, again):
        assert f'"azimuth_deg":{final.azimuth_deg}' in events.read_text()
        assert "pcm" not in events.read_text()


def test_a_named_pipe_outlives_its_writers_and_stops_on_a_signal(tmp_path):
    os.mkfifo(pipe := tmp_path / "microphones")
    with piped("--input", pipe, "--format", "f32le") as live:
        for azimuth_deg in (70, 200):
            assert "microphones" in live.state("no_audio").problems[0]
            pipe.write_bytes(free_field(speech(0)[0], azimuth_deg, tail_s=0).tobytes() + b"cut")
            final = live.next("final")
            assert (final.reason, off_by(final.azimuth_deg, azimuth_deg) < 5) == ("gap", True)
        with pipe.open("wb"):  # a writer that hangs
            assert live.stop() == 0
