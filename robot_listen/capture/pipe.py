"""Takes the microphones from standard input, a named pipe or a file, in place of a sound card."""

import io
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from robot_listen.arrays import Array
from robot_listen.capture.alignment import Discontinuity, FrameAligner, WriterMonitor, monitor_writers
from robot_listen.capture.jitter_buffer import JitterBuffer
from robot_listen.capture.microphone import READ_S, RING_S
from robot_listen.capture.pcm import PcmDecoder
from robot_listen.capture.pieces import Gap
from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.service_settings import SampleFormat
from robot_listen.units import Floats

STDIN = "-"
AHEAD_S = 0.5  # of waiting audio
FILE_LEAD_S = 5.0  # a writer that gets this far ahead of the clock is no microphone
READ_BYTES = 2**20  # the largest pipe, so that each read empties it
ARECORD_LIMIT = (
    "The WAV stream ended at 2 GiB, where arecord stops. Give arecord `-t raw`, which has no limit."
)
PACE_REMEDY = "check --format, and the array's `rate` and channels."
PACES = {
    1: f"The input comes faster than real time. Unless it is a file, {PACE_REMEDY}",
    -1: f"The input comes slower than real time. If its writer keeps up, {PACE_REMEDY}",
}


def input_name(path: str) -> str:
    return "standard input" if path == STDIN else f"'{plain(path)}'"


def check_input(path: str) -> None:
    """Refuses now what could never give samples. It does not open a named pipe, whose writer would start."""
    if path != STDIN and not os.path.exists(path):
        raise ListenError(f"There is no {input_name(path)}. Make the pipe with mkfifo, or give --input -.")
    if path != STDIN and Path(path).is_fifo():
        return
    try:
        with _open(path) as stream:
            is_terminal = stream.isatty()
    except OSError as error:
        raise _unreadable(path, error) from error
    if is_terminal:
        raise ListenError(
            f"The input is a terminal. Pipe PCM in, as in: arecord ... | robot-listen live --input {STDIN}"
        )


class PipeInput:
    """A `Source` that calls `wake` whenever there is something to read. Its writer waits if need be."""

    def __init__(
        self, path: str, sample_format: SampleFormat, array: Array, wake: Callable[[], None]
    ) -> None:
        self.rate, self.ended = array.rate, False
        self._path, self._format, self._array, self._wake = path, sample_format, array, wake
        self._buffer, self._changed = JitterBuffer(self.rate), threading.Condition()
        self._failure: ListenError | None = None
        self._is_over = self._can_wait = False
        self._thread = threading.Thread(target=self._work, name="capture", daemon=True)
        self._began = 0.0
        self._decoder = PcmDecoder(array, sample_format)
        self._waited_s = 0.0  # the longest wait for the writer since the last block

    @property
    def problem(self) -> str | None:
        # A writer that was held up while the service started gets a moment to be heard.
        now = time.monotonic()
        if self._is_over or not self._buffer.is_stalled(now) or now < self._began + AHEAD_S:
            return None
        return f"No samples come from {input_name(self._path)}. Check the program that writes to it."

    @property
    def warning(self) -> str | None:
        with self._changed:
            return self._decoder.problem or PACES.get(self._buffer.pace)

    @property
    def origin(self) -> float | None:
        return self._buffer.origin

    @property
    def lag_s(self) -> float:
        return self._buffer.lag_s

    @property
    def is_ahead(self) -> bool:
        return self._can_wait and self.lag_s > AHEAD_S

    def read(self) -> Floats | Gap | None:
        if self._thread.ident is None and not self._is_over:
            self._began = time.monotonic()
            self._thread.start()
        with self._changed:
            piece = self._buffer.take(time.monotonic())
            self.ended = piece is None and self._is_over
            self._changed.notify()
        if self.ended and (failure := self._failure):
            self._failure = None
            raise failure
        return piece

    def wait_s(self) -> float:
        return 0.0 if self._is_over else self._buffer.wait_s(time.monotonic())

    def stop(self) -> None:
        """A read cannot be cut short, so the thread is left to end with its next block or the process."""
        with self._changed:
            self._is_over = True
            self._buffer.flush()
            self._changed.notify()

    def _work(self) -> None:
        # /dev/stdin and a shell's <(...) are pipes with no name, which no second writer can find.
        is_named_pipe = self._path != STDIN and Path(self._path).resolve().is_fifo()
        try:
            with monitor_writers(self._path if is_named_pipe else None) as monitor, ExitStack() as stack:
                self._follow_writer(stack.enter_context(_open(self._path)), monitor)
                while is_named_pipe and not self._is_over:
                    self._put(Discontinuity(True))
                    with stack.pop_all():  # a writer would get SIGPIPE if the pipe had no reader for a moment
                        stream = stack.enter_context(_open(self._path))
                    self._decoder = PcmDecoder(self._array, self._format)
                    self._follow_writer(stream, monitor)
            if self._decoder.is_at_arecord_limit and not self._is_over:
                raise ListenError(ARECORD_LIMIT)
            if self.origin is None and not self._is_over:
                name = input_name(self._path)
                raise ListenError(f"No samples came from {name}. Check the program that writes to it.")
        except OSError as error:
            self._failure = _unreadable(self._path, error)
        except ListenError as error:
            self._failure = error
        finally:
            self.stop()
            self._wake()

    def _follow_writer(self, stream: io.FileIO, monitor: WriterMonitor) -> None:
        """Reads up to the end of file, which may span several writers of a named pipe."""
        aligner, first_at, sent_s = FrameAligner(self._decoder.frame_bytes), None, 0.0
        while not self._is_over:
            asked = time.monotonic()
            if not (data := os.read(stream.fileno(), READ_BYTES)):
                monitor.discard_last_close()
                self._decode_chunks(aligner.finish())
                self._decode(b"")
                return
            now = time.monotonic()
            first_at, self._waited_s = first_at or now, max(self._waited_s, now - asked)
            sent_s += len(data) / self._decoder.frame_bytes / self.rate
            self._can_wait |= sent_s > now - first_at + FILE_LEAD_S
            self._decode_chunks(aligner.push(data, monitor.poll()))

    def _decode_chunks(self, chunks: Iterable[bytes | Discontinuity]) -> None:
        for chunk in chunks:
            if isinstance(chunk, Discontinuity):
                if chunk.is_aligned:
                    self._decoder.discard_partial_frame()
                self._put(chunk)
                continue
            block_bytes = round(READ_S * self.rate) * self._decoder.frame_bytes
            for start in range(0, len(chunk), block_bytes):
                self._decode(chunk[start : start + block_bytes])

    def _decode(self, data: bytes) -> None:
        for block in self._decoder.blocks(data):
            self._put(Discontinuity(True) if block is None else block)

    def _put(self, block: Floats | Discontinuity) -> None:
        with self._changed:
            if self._is_over:
                return
            if isinstance(block, Discontinuity):
                self._buffer.interrupt(block.is_aligned)
            else:
                self._buffer.put(block, time.monotonic(), self._waited_s)
                self._waited_s = 0.0
            self._wake()
            self._changed.wait_for(lambda: self._is_over or self._buffer.waiting < RING_S * self.rate)


def _open(path: str) -> io.FileIO:
    """Unbuffered: at the exit, Python aborts on a buffer whose lock a thread holds."""
    return io.FileIO(0 if path == STDIN else path, closefd=path != STDIN)


def _unreadable(path: str, error: OSError) -> ListenError:
    return ListenError(f"Cannot read {input_name(path)}: {error.strerror}. Correct --input.")
