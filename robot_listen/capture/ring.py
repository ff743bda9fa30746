"""The buffer between the capture thread and the listener."""

import threading
from collections import deque

import numpy as np

from robot_listen.capture.pieces import Gap
from robot_listen.units import Floats


class RingBuffer:
    """
    For one writer and one reader. The writer never waits for room: a reader that falls a whole buffer
    behind finds a gap in place of the oldest audio. Positions count lost samples too.
    """

    def __init__(self, capacity: int, channels: int) -> None:
        self._samples = np.zeros((capacity, channels), np.float32)
        self._gaps: deque[tuple[int, int]] = deque()  # (start, stop), not yet read
        self._lock = threading.Lock()
        self.written = 0
        self._read = 0

    @property
    def waiting(self) -> int:
        """The samples not yet read, gaps left out."""
        with self._lock:
            return self.written - self._read - sum(stop - start for start, stop in self._gaps)

    def write(self, block: Floats) -> None:
        """`block`: (samples, channels), no longer than the buffer."""
        with self._lock:
            start = self.written % len(self._samples)
            fits = min(len(block), len(self._samples) - start)
            self._samples[start : start + fits] = block[:fits]
            self._samples[: len(block) - fits] = block[fits:]
            self.written += len(block)

    def skip(self, samples: int) -> None:
        with self._lock:
            self._gaps.append((self.written, self.written + samples))
            self.written += samples

    def read(self, most: int) -> Floats | Gap | None:
        """The next gap, or a copy of up to `most` samples, or None if nothing is waiting."""
        capacity = len(self._samples)
        with self._lock:
            start = self._read
            if self._gaps and self._gaps[0][0] == start:
                self._read = self._gaps.popleft()[1]
                return Gap(self._read - start)
            if self.written - start > capacity:
                # Resuming at the oldest sample would lose it again at once.
                self._read = self.written - capacity // 2
                while self._gaps and self._gaps[0][0] <= self._read:
                    self._read = max(self._read, self._gaps.popleft()[1])
                return Gap(self._read - start)
            stop, index = self._gaps[0][0] if self._gaps else self.written, start % capacity
            count = min(most, stop - start, capacity - index)
            self._read += count
            return self._samples[index : index + count].copy() if count else None
