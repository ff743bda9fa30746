"""The ring buffer, and the clock that sizes its gaps."""

import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen.capture.microphone import SampleClock
from robot_listen.capture.pieces import Gap
from robot_listen.capture.ring import RingBuffer


def numbered(start, count):
    """Each sample holds its own position, so a reader can tell whether it is in its place."""
    return np.arange(start, start + count, dtype=np.float32)[:, None] * np.float32([1, -1])


class Reader:
    def __init__(self, ring):
        self.ring, self.position, self.lost = ring, 0, 0

    def read(self, most):
        piece = self.ring.read(most)
        if isinstance(piece, Gap):
            self.position += piece.samples
            self.lost += piece.samples
        elif piece is not None:
            assert 0 < len(piece) <= most
            np.testing.assert_array_equal(piece, numbered(self.position, len(piece)))
            self.position += len(piece)
        return piece is not None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["write", "skip", "read"]), st.integers(0, 64))))
def test_samples_keep_their_places_through_gaps_and_overruns(actions):
    ring, skipped = RingBuffer(64, 2), 0
    reader = Reader(ring)
    for action, count in actions:
        if action == "write":
            ring.write(numbered(ring.written, count))
        elif action == "skip":
            ring.skip(count)
            skipped += count
        else:
            reader.read(count + 1)
    while reader.read(64):
        pass
    assert (reader.position, ring.waiting) == (ring.written, 0)
    assert reader.lost >= skipped
    assert reader.lost == skipped or ring.written > 64


@pytest.mark.parametrize(("capacity", "loses"), [(400_000, False), (500, True)])
def test_a_writer_and_a_reader_on_real_threads(capacity, loses):
    ring, total = RingBuffer(capacity, 2), 300_000

    def write():
        while ring.written < total:
            ring.write(numbered(ring.written, 100))
            if ring.written % 5000 == 0:
                time.sleep(1e-4)

    reader, writer, interval = Reader(ring), threading.Thread(target=write), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        writer.start()
        while writer.is_alive() | reader.read(77):
            pass
    finally:
        sys.setswitchinterval(interval)
    assert (reader.position, reader.lost > 0) == (total, loses)


def run_clock(delays, broken_at=None):
    """Blocks of 10 ms at 16 kHz from the time 100, each late by its delay. Gives the gaps and the clock."""
    clock, samples, gaps = SampleClock(16000), 0, []
    for index, delay in enumerate(delays):
        samples += 160
        lost = clock.lost_before(samples, 100 + (index + 1) / 100 + delay, index in (0, broken_at))
        if lost is not None:
            gaps.append(lost)
            samples += lost
    return gaps, clock


def test_late_blocks_are_no_gap():
    gaps, clock = run_clock([0.004, *[0.0] * 300, *np.linspace(0.9, 0, 91), *[0.003] * 50])
    assert (gaps, clock.origin) == ([], pytest.approx(100))


@pytest.mark.parametrize("broken_at", [300, None], ids=["overflow", "unreported"])
def test_lost_samples_become_a_gap_of_their_length(broken_at):
    gaps, clock = run_clock([0.0] * 300 + [0.5] * 300, broken_at)
    assert (gaps, clock.origin) == ([8000], pytest.approx(100))


def test_the_clock_follows_a_slow_card_without_gaps():
    gaps, clock = run_clock(np.linspace(0, 0.3, 6000))
    assert (gaps, clock.origin) == ([], pytest.approx(100.3, abs=0.015))


def test_late_first_blocks_after_many_outages_do_not_put_the_count_ahead_of_the_clock():
    clock, samples, now = SampleClock(1000), 0, 0.0
    for outage in range(30):
        for block in range(300):
            now, samples = now + 0.01, samples + 10
            reopened = outage > 0 and block == 0
            samples += clock.lost_before(samples, now + 0.02 * reopened, reopened) or 0
        assert samples / 1000 == pytest.approx(now, abs=0.025)
        assert clock.origin + samples / 1000 == pytest.approx(now, abs=0.002)
        now += 3
