"""Keeps a sound card flowing into the ring buffer, through unplugs, stalls and overflows."""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np

from robot_listen.arrays import Array
from robot_listen.capture.card_process import STALL_S, CardProcess
from robot_listen.capture.pieces import BLOCK_S, Gap
from robot_listen.capture.ring import RingBuffer
from robot_listen.errors import ListenError
from robot_listen.units import Floats

RING_S = 20
READ_S = 0.1  # a backlog is handed on in pieces this long
RETRY_S = (0.1, 0.5, 1.0)  # the last one repeats
ZEROS_S = 60  # a card that gives only zeros for this long is opened again
CLOCK_WINDOW_S = 2.0
CLOCK_SLIP_S = 0.1


class SampleClock:
    """Ties sample counts to monotonic time. It follows the card's drift and sizes its gaps."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._recent: deque[tuple[float, float]] = deque()  # (time, the origin that it implies)
        self.origin: float | None = None
        self._resumed = -math.inf
        self._overcounted_s = 0.0  # in the last gap, since the block that sized it came late

    def lost_before(self, samples: int, ended: float, broken: bool) -> int | None:
        """
        The gap, if any, before a block that would bring the count to `samples` and ended at the time
        `ended`. `broken` says that the stream is known to have lost an unknown amount.
        """
        implied = ended - samples / self._rate
        self._recent.append((ended, implied))
        while self._recent[0][0] < ended - CLOCK_WINDOW_S:
            self._recent.popleft()
        # A block can come late but never early, so the earliest origin is the true one.
        earliest = implied if broken else min(origin for _, origin in self._recent)
        if self.origin is None or not (broken or earliest > self.origin + CLOCK_SLIP_S):
            if self.origin is not None and ended < self._resumed + CLOCK_WINDOW_S:
                self._overcounted_s += self.origin - earliest
            self.origin = earliest
            return None
        repaid_s = min(self._overcounted_s, max(0.0, earliest - self.origin))  # or such errors would add up
        self.origin += repaid_s
        self._overcounted_s -= repaid_s
        self._resumed = ended
        lost = max(0, round((earliest - self.origin) * self._rate))
        self._recent = deque([(ended, self.origin)])
        return lost


class Microphone:
    """A `Source` that calls `wake` whenever there is something to read."""

    warning: str | None = None
    is_ahead = False

    def __init__(self, array: Array, wake: Callable[[], None], playback: str | None = None) -> None:
        """With `playback`, it captures that input in place of the array's, as one channel."""
        self.rate, self._device = array.rate, playback or array.device
        self._channels = 0 if playback else array.channel_count
        self.problem: str | None = None
        self.ended = False
        self._frames = round(BLOCK_S * self.rate)
        self._wake = wake
        self._ring = RingBuffer(RING_S * self.rate, self._channels or 1)
        self._clock = SampleClock(self.rate)
        self._stopping = threading.Event()
        self._card: CardProcess | None = None
        self._thread = threading.Thread(target=self._work, name="capture", daemon=True)

    @property
    def origin(self) -> float | None:
        return self._clock.origin

    @property
    def lag_s(self) -> float:
        return self._ring.waiting / self.rate

    def read(self) -> Floats | Gap | None:
        if self._thread.ident is None and not self._stopping.is_set():
            self._thread.start()
        piece = self._ring.read(round(READ_S * self.rate))
        self.ended = piece is None and self._stopping.is_set()
        return piece

    def wait_s(self) -> float:
        return math.inf

    def stop(self) -> None:
        self._stopping.set()
        if self._card:
            self._card.interrupt()
        if self._thread.is_alive():
            self._thread.join(STALL_S)

    def _work(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            before = self._ring.written
            try:
                self._capture()
            except OSError as error:
                self.problem = f"Cannot start capture: {error.strerror}."
            except ListenError as error:
                self.problem = str(error)
            if self._stopping.is_set():
                return
            failures = min(failures + 1, len(RETRY_S) - 1)
            if self._ring.written > before:
                failures = 0
                self._ring.skip(0)  # ends the open utterances now, not when the card is back
            self._wake()
            self._stopping.wait(RETRY_S[failures])

    def _capture(self) -> None:
        with closing(CardProcess(self._device, self.rate, self._channels, self._frames)) as self._card:
            reopened, zeros = True, 0
            while not self._stopping.is_set() and (block := self._card.read()):
                whole, ended, overflowed = block
                samples = self._ring.written + self._frames
                lost = self._clock.lost_before(samples, ended, reopened or overflowed)
                if lost is not None:
                    self._ring.skip(lost)
                # 24 bits are all that a card resolves, and both float32 and FLAC hold them exactly.
                self._ring.write((whole >> 8).astype(np.float32) * np.float32(2**-23))
                reopened, self.problem = False, None
                self._wake()
                zeros = 0 if whole.any() or not self._channels else zeros + self._frames
                if zeros > ZEROS_S * self.rate:
                    return


def captured(array: Array) -> Generator[Floats | Gap, None, None]:
    """The array's sound as it comes, or a `ListenError` that says why not. Close it after use."""
    arrived = threading.Event()
    microphone = Microphone(array, arrived.set)
    try:
        while True:
            piece = microphone.read()
            if microphone.problem:
                raise ListenError(microphone.problem)
            if piece is None:
                arrived.wait()
                arrived.clear()
            else:
                yield piece
    finally:
        microphone.stop()


def take_sample(array: Array, seconds: float) -> Floats:
    """(samples, device channels)"""
    blocks: list[Floats] = []
    with closing(captured(array)) as pieces:
        while sum(map(len, blocks)) < seconds * array.rate:
            if not isinstance(piece := next(pieces), Gap):
                blocks.append(piece)
    return np.concatenate(blocks)
