"""Takes the robot's playback from a second input, on its own clock, and makes it a loopback channel."""

import time
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from robot_listen.arrays import MAX_CHANNELS, Array
from robot_listen.capture.microphone import RING_S, Microphone
from robot_listen.capture.pieces import Gap, Piece, length
from robot_listen.capture.sources import Source
from robot_listen.errors import ListenError
from robot_listen.units import Floats

# The playback must come before its echo, whatever the two cards say of their timing. So it is put this much
# earlier, and the microphones wait for it.
LEAD_S = 0.06
SLIP_S = 0.03  # the clocks drift apart by this much before the playback is set back in its place
PATIENCE_S = 0.3  # after which the microphones go on without it


def with_loopback(array: Array, playback: str | None) -> Array:
    """The array as the listener sees it, and as it is recorded: the playback is one more channel."""
    if playback is None:
        return array
    if not playback.strip() or playback.isdigit() or playback == array.device:
        raise ListenError(
            f"'{playback}' cannot be the playback. Give --playback monitor, or a part of the name of a "
            "second input that `doctor` lists. A channel of the array itself is `loopback` in its file."
        )
    if (count := array.channel_count) == MAX_CHANNELS:
        raise ListenError(f"The playback would be one channel over {MAX_CHANNELS}. Lower `device_channels`.")
    return replace(array, loopback=count, device_channels=count + 1)


def open_inputs(
    array: Array, playback: str | None, wake: Callable[[], None], microphone: Source | None = None
) -> Source:
    """Its blocks fit `with_loopback(array, playback)`. `microphone`: in place of the array's device."""
    microphone = microphone or Microphone(array, wake)
    return microphone if playback is None else Joined(microphone, Microphone(array, wake, playback))


class Joined:
    """A `Source` of the microphones, and after them the playback, which is silent wherever it is missing.

    No sample of the playback is added or left out between slips, so the AEC sees an even drift.
    """

    def __init__(self, microphones: Source, playback: Source) -> None:
        self.rate = microphones.rate
        self._microphones, self._playback = microphones, playback
        self._held: Piece | None = None
        self._taken = 0  # samples of the microphones that were handed on
        self._offset: int | None = None  # what to add to such a count to get the playback's
        self._samples = np.zeros(0, np.float32)  # of the playback, up to `_arrived`
        self._arrived = 0

    @property
    def problem(self) -> str | None:
        return self._microphones.problem

    @property
    def warning(self) -> str | None:
        problem = self._playback.problem
        missing = "The playback is missing, so send `speaking` or the robot hears itself."
        return f"{missing} {problem}" if problem else self._microphones.warning

    @property
    def ended(self) -> bool:
        return self._microphones.ended and self._held is None

    @property
    def origin(self) -> float | None:
        return self._microphones.origin

    @property
    def lag_s(self) -> float:
        return self._microphones.lag_s

    @property
    def is_ahead(self) -> bool:
        return self._microphones.is_ahead

    def read(self) -> Piece | None:
        self._drain()
        piece = self._held = self._microphones.read() if self._held is None else self._held
        if piece is None:
            return None
        if isinstance(piece, np.ndarray):
            start = self._place()
            if start is not None and start + len(piece) > self._arrived and self._may_wait_s() > 0:
                return None
            piece = np.column_stack([piece, self._cut(start, len(piece))])
        self._held, self._taken = None, self._taken + length(piece)
        return piece

    def wait_s(self) -> float:
        return self._microphones.wait_s() if self._held is None else self._may_wait_s()

    def stop(self) -> None:
        self._microphones.stop()
        self._playback.stop()

    def _may_wait_s(self) -> float:
        if self.origin is None or self._playback.problem or self._playback.ended:
            return 0.0
        return self.origin + self._taken / self.rate + PATIENCE_S - time.monotonic()

    def _drain(self) -> None:
        most = RING_S * self.rate
        while (piece := self._playback.read()) is not None:
            self._arrived += length(piece)
            if isinstance(piece, Gap):
                piece = np.zeros((min(piece.samples, most), 1), np.float32)
            if isinstance(piece, np.ndarray):
                self._samples = np.concatenate([self._samples, piece[:, 0]])[-most:]

    def _place(self) -> int | None:
        """The playback's sample that goes with the microphones' next."""
        if self.origin is None or self._playback.origin is None:
            return None
        offset = round((self.origin - self._playback.origin + LEAD_S) * self.rate)
        if self._offset is None or abs(offset - self._offset) > SLIP_S * self.rate:
            self._offset = offset
        return self._taken + self._offset

    def _cut(self, start: int | None, count: int) -> Floats:
        if start is None:
            return np.zeros(count, np.float32)
        first = start - (self._arrived - len(self._samples))
        before = min(max(-first, 0), count)
        part = self._samples[max(first, 0) :][: count - before]
        self._samples = self._samples[max(first - self.rate, 0) :]  # a second stays, for a slip backwards
        return np.pad(part, (before, count - before - len(part)))
