"""Writes a recording on a thread of its own, so that a slow or full disk never holds up hearing."""

import os
import queue
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from robot_listen.capture.pieces import Gap, Piece, length
from robot_listen.config import Config
from robot_listen.control import Control
from robot_listen.errors import ListenError
from robot_listen.events import AnyEvent, Event, Scope, Sound, encode
from robot_listen.recording import format as recording
from robot_listen.recording.cap import UNFINISHED, Cap, remove_if_empty
from robot_listen.recording.format import FLAC_CHANNELS, MANIFEST, Manifest, Mark, Segment

SEGMENT_S = 60
SAMPLE_BYTES = 3
QUEUE_ITEMS = 2000  # about 20 s of blocks and their events
RETRY_S = 5
LOCK = ".lock"
CLOSE_S = 3.0
STAMP = "%Y%m%dT%H%M%SZ"


class Recorder:
    """Writes one run into `folder`, and keeps the runs there within `cap_bytes`."""

    def __init__(self, folder: Path, config: Config, run: str, cap_bytes: int) -> None:
        from filelock import FileLock, Timeout  # slow to import

        assert config.array is not None
        self._rate, self._channels = config.array.rate, config.array.channel_count
        self._root = folder.resolve()
        self.folder = self._root / f"{_next_start(self._root):{STAMP}}-{run}"
        self._segment_bytes = min(cap_bytes // 8, SEGMENT_S * self._rate * self._channels * SAMPLE_BYTES)
        self.problem: str | None = None
        self.unrecorded = 0  # samples that were heard but are not on the disk
        self._sample = 0  # of the next piece to be queued
        self._written = 0  # the sample up to which the writer has come
        self._retry_at = 0
        self._count = 0
        self._segment: Segment | None = None  # set even if its writer could not open it
        self._writer: _SegmentWriter | None = None
        # Whoever replays it decides anew whether audio is to be published.
        stored = msgspec.structs.replace(config, sound=False)
        manifest = Manifest(recording.VERSION, self._rate, self._channels, stored)
        self._manifest = msgspec.json.format(encode(manifest))
        self._lock = FileLock(self._root / LOCK, timeout=0, thread_local=False)
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            self._cap = Cap(self._root, cap_bytes)
            self._make_folder()
        except Timeout as error:
            raise ListenError(f"Another listener is recording to {folder}. Choose another folder.") from error
        except OSError as error:
            remove_if_empty(self.folder)
            self._lock.release()
            raise ListenError(f"Cannot record to {folder}: {error.strerror}. Choose another.") from error
        self._queue: queue.Queue[tuple[int, Piece | AnyEvent] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def add(self, item: Piece | AnyEvent) -> None:
        if self._queue.qsize() >= QUEUE_ITEMS:
            self.problem = f"The disk under {self._root} is too slow to record to. Choose another."
        elif not isinstance(item, Scope | Sound):
            self._queue.put((self._sample, item))
        if not isinstance(item, Event):
            self._sample += length(item)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(CLOSE_S)
        self._lock.release()

    def _work(self) -> None:
        while entry := self._queue.get():
            sample, item = entry
            end = sample + (0 if isinstance(item, Event) else length(item))
            if sample > self._written:  # the queue was full
                self.unrecorded += sample - self._written
                self._end_segment()
            self._written = end
            if sample < self._retry_at or not self._write(sample, item):
                self.unrecorded += end - sample
        self._end_segment()
        remove_if_empty(self.folder)

    def _write(self, sample: int, item: Piece | AnyEvent) -> bool:
        try:
            if self._writer is None or self._writer.bytes >= self._segment_bytes:
                self._end_segment()
                self._cap.make_room(2 * self._segment_bytes, self.folder)  # twice, for its last block
                self._make_folder()  # again, since deleting it is how people free space
                self._count += 1
                self._segment = Segment(self.folder / f"{self._count:08}")
                self._writer = _SegmentWriter(self._segment, sample, self._rate, self._channels)
            self._writer.write(sample, item)
        # soundfile asserts that a write was whole, and libsndfile gives no reason when it was not.
        except (OSError, soundfile.SoundFileError, AssertionError) as error:
            cause = getattr(error, "strerror", None) or "the disk is full or failing"
            self.problem = f"Cannot record to {self._root}: {cause}. Free space there; recording will resume."
            self._retry_at = sample + RETRY_S * self._rate
            self._end_segment()
            return False
        if self._writer.bytes > self._rate * self._channels * SAMPLE_BYTES:  # past the encoder's buffer
            self.problem = None
        return True

    def _make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.folder / MANIFEST).exists():
            (self.folder / UNFINISHED).write_bytes(self._manifest)
            (self.folder / UNFINISHED).rename(self.folder / MANIFEST)

    def _end_segment(self) -> None:
        segment, writer, self._segment, self._writer = self._segment, self._writer, None, None
        if writer:
            with suppress(OSError, soundfile.SoundFileError):
                writer.close()
        if segment:
            with suppress(OSError):
                self._cap.count(segment)


class _SegmentWriter:
    def __init__(self, segment: Segment, sample: int, rate: int, channels: int) -> None:
        self.bytes = 0  # before compression
        with ExitStack() as stack:
            self._marks = stack.enter_context(segment.marks.open("wb"))
            self._events = stack.enter_context(segment.events.open("wb"))
            self._audio = []
            for index, path in enumerate(segment.audio(channels)):
                width = min(FLAC_CHANNELS, channels - index * FLAC_CHANNELS)
                file = soundfile.SoundFile(os.fsencode(path), "w", rate, width, "PCM_24", compression_level=0)
                self._audio.append(stack.enter_context(file))
            self._write_line(Mark(sample))
            self.close = stack.pop_all().close

    def write(self, sample: int, item: Piece | AnyEvent) -> None:
        if isinstance(item, Event):
            self._write_line(item)
        elif isinstance(item, Gap):
            self._write_line(Mark(sample, item.samples, is_channel_order_known=item.is_channel_order_known))
        elif isinstance(item, Control):
            self._write_line(Mark(sample, control=item))
        else:
            # Capture keeps 24 bits, so this is exact; libsndfile's own float scaling is not.
            whole = (item * 2.0**31).astype(np.int32)
            for index, file in enumerate(self._audio):
                file.write(whole[:, index * FLAC_CHANNELS :][:, :FLAC_CHANNELS])
            self.bytes += item.size * SAMPLE_BYTES

    def _write_line(self, value: Mark | AnyEvent) -> None:
        file = self._marks if isinstance(value, Mark) else self._events
        self.bytes += file.write(encode(value) + b"\n")
        file.flush()


def _next_start(root: Path) -> datetime:
    """Names give the order of deletion, and a robot's clock may be set back at each boot."""
    start = datetime.now(UTC)
    for run in root.glob("*Z-*"):
        with suppress(ValueError, OverflowError):
            began = datetime.strptime(run.name.partition("-")[0], STAMP).replace(tzinfo=UTC)
            start = max(start, began + timedelta(seconds=1))
    return start
