"""Keeps glibc from holding on to memory. Other C libraries lack these calls, and do not need them."""

import ctypes
import sys
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
MIB = 2**20
LONG_S = 10.0  # of speech, from which the recogniser's buffers decide the service's peak


class Heap:
    """The whole process's allocator. Only a program that owns its process hands one to the service."""

    def share_among_threads(self) -> None:
        """Call before threads start. Left alone, each keeps as much as it ever needed: 70 MB in all."""
        _call("mallopt", M_ARENA_MAX, 1)

    def prepare_for_speech(self, seconds: float) -> None:
        """Buffers that stay in the heap save a fifth of the time. Handed back at once, they save 40 MB."""
        _call("mallopt", M_TRIM_THRESHOLD, 128 * MIB)
        _call("mallopt", M_MMAP_THRESHOLD, (2 if seconds > LONG_S else 32) * MIB)
        if seconds > LONG_S:
            self.trim()

    def trim(self) -> None:
        """Left alone, what the longest utterance needed is kept for as long as the service runs."""
        _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):
            getattr(ctypes.CDLL(None), name)(*arguments)
