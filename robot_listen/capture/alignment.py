"""Keeps raw PCM aligned to its frames when one writer of a pipe follows another with no end of file between.

A writer that is cut off in mid-frame rotates the channels of all that follows. inotify reports that a writer
closed a named pipe, but not at which byte. A read that empties the pipe ends where a write ended, so a
constant remainder of the byte count over several reads gives the new writer's frame offset.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from robot_listen.capture.pcm import WAV_HEADER

AMBIGUOUS_READS = 2  # the read before a close is reported, and the next, can hold both writers' bytes
EVIDENCE_READS = 6
SLIP_READS = 3
MAX_EVIDENCE_BYTES = 2**15  # a larger read may have found the pipe full, in the middle of a write

PipeEvent = Literal["open", "close"]


class Discontinuity(NamedTuple):
    is_aligned: bool  # if true, the next byte begins a frame


class _Read(NamedTuple):
    data: bytes
    remainder: int  # of the byte count after it, modulo the frame size


class WriterMonitor:
    """Reports when a named pipe is opened, and when a writer closes it."""

    def __init__(self, inotify: Any = None, close_mask: int = 0) -> None:
        self._inotify, self._close_mask = inotify, close_mask
        self._backlog: list[PipeEvent] = []
        self._is_closed = False

    def poll(self) -> list[PipeEvent]:
        events, self._backlog = self._backlog, []
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            events.append("close" if event.mask & self._close_mask else "open")
        self._is_closed = events[-1] == "close" if events else self._is_closed
        return events

    def discard_last_close(self) -> None:
        """Call it at the end of file. Later writers' events stay."""
        was_closed, events = self._is_closed, self.poll()
        self._backlog = events if was_closed or "close" not in events else events[events.index("close") + 1 :]
        self._is_closed = False


@contextmanager
def monitor_writers(named_pipe: str | None) -> Iterator[WriterMonitor]:
    if named_pipe is None or sys.platform != "linux":
        yield WriterMonitor()
        return
    from inotify_simple import INotify, flags

    with INotify() as inotify:
        inotify.add_watch(named_pipe, flags.OPEN | flags.CLOSE_WRITE)
        yield WriterMonitor(inotify, flags.CLOSE_WRITE | flags.Q_OVERFLOW)


class FrameAligner:
    """For the bytes between two ends of file. It withholds them only after a writer has closed the pipe."""

    def __init__(self, frame_bytes: int) -> None:
        self._frame_bytes = frame_bytes
        self._remainder = self._run_length = 0  # the latter counts small reads with that remainder
        self._is_aligned, self._writes_complete_frames, self._is_wav = True, False, False
        self._pending: list[_Read] = []
        self._ambiguous_count = 0  # of the pending reads, counted from the first
        self._has_new_writer = False

    def push(self, data: bytes, events: Sequence[PipeEvent] = ()) -> Iterator[bytes | Discontinuity]:
        """`data`: all that was in the pipe. `events`: polled after it was read."""
        remainder = (self._remainder + len(data)) % self._frame_bytes
        run_length = self._run_length if remainder == self._remainder else 0
        self._remainder, self._run_length = remainder, (run_length + 1) * (len(data) <= MAX_EVIDENCE_BYTES)
        for event in events:
            # After a close, a second close shows another writer just as an open does.
            self._has_new_writer |= self._ambiguous_count > 0
            if event == "close":
                self._ambiguous_count = len(self._pending) + AMBIGUOUS_READS
        if not self._ambiguous_count:
            self._is_wav |= bool(WAV_HEADER.search(data))
            yield from self._detect_slip()
            yield data
            return
        self._pending.append(_Read(data, remainder))
        if len(self._pending) == AMBIGUOUS_READS + EVIDENCE_READS:
            yield from self._resolve_handover()

    def finish(self) -> Iterator[bytes | Discontinuity]:
        if self._has_new_writer or len(self._pending) > self._ambiguous_count:
            yield from self._resolve_handover()
        else:
            yield from (read.data for read in self._pending)

    def _detect_slip(self) -> Iterator[Discontinuity]:
        """For a change of writer that nothing reports, as on standard input."""
        if self._is_wav:
            return
        if self._remainder == 0 and self._run_length > EVIDENCE_READS:
            self._writes_complete_frames = True
            if not self._is_aligned:
                self._is_aligned = True
                yield Discontinuity(True)
        elif self._remainder and self._run_length >= SLIP_READS and self._writes_complete_frames:
            self._is_aligned = self._writes_complete_frames = False
            yield Discontinuity(False)

    def _resolve_handover(self) -> Iterator[bytes | Discontinuity]:
        reads, evidence = self._pending, self._pending[self._ambiguous_count :]
        self._pending, self._ambiguous_count = [], max(0, self._ambiguous_count - len(reads))
        self._has_new_writer &= self._ambiguous_count > 0
        data = b"".join(read.data for read in reads)
        was_wav, self._is_wav = self._is_wav, bool(WAV_HEADER.search(data))
        is_continuous = self._is_aligned and not was_wav and not any(read.remainder for read in reads)
        if self._is_wav:  # the decoder realigns at the header
            self._is_aligned = True
        elif not is_continuous:
            self._writes_complete_frames = False
            self._is_aligned = min(len(evidence), self._run_length) >= EVIDENCE_READS and not was_wav
            if self._is_aligned:
                data, self._remainder = b"".join(read.data for read in evidence), 0
                data = data[len(data) % self._frame_bytes :]
            yield Discontinuity(self._is_aligned)
        yield data
