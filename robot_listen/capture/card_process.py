"""Runs card.py and reads its blocks. Threads watch its pipes, since Windows cannot select on one."""

import queue
import subprocess
import threading
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robot_listen.capture import card
from robot_listen.capture.devices import card_failure
from robot_listen.errors import ListenError

STALL_S = 1.2
OPEN_S = 6.0  # an idle PulseAudio source takes up to 2 s to give its first sample
PIPE_BYTES = 2**20  # holds the audio while this process is busy; only Linux can widen a pipe
ERROR_BYTES = 4096  # ALSA can complain without end


class Block(NamedTuple):
    samples: NDArray[np.int32]  # (frames, channels)
    ended: float  # monotonic
    overflowed: bool  # samples were lost before it


class CardProcess:
    def __init__(self, device: str | None, rate: int, channels: int, frames: int) -> None:
        """With 0 `channels`, the device carries the robot's playback, which comes as one."""
        self._device, self._channels = device, channels or 1
        pipe, command = subprocess.PIPE, card.command(device, rate, channels, frames)
        # A session of its own keeps Ctrl-C from it. It leaves by itself when its stdin closes.
        start = partial(
            subprocess.Popen, command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        try:
            self._child = start(pipesize=PIPE_BYTES)
        except PermissionError:  # past the system's limit on pipes
            self._child = start()
        self._messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # empty at the end
        self._errors, self._patience_s = b"", OPEN_S
        size = card.HEADER.size + 4 * frames * self._channels
        threading.Thread(target=self._read_messages, args=(self._child.stdout, size), daemon=True).start()
        self._error_reader = threading.Thread(
            target=self._read_errors, args=[self._child.stderr], daemon=True
        )
        self._error_reader.start()

    def read(self) -> Block | None:
        """Waits for the next block. None after `interrupt`. A `ListenError` says why no more come."""
        try:
            message = self._messages.get(timeout=self._patience_s)
        except queue.Empty:
            raise ListenError(
                f"No samples come from '{self._device}'. Check the cable and the sound server."
            ) from None
        if message is None:
            return None
        if not message:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(STALL_S)
            self._error_reader.join(STALL_S)
            raise ListenError(card_failure(self._child.returncode, self._errors))
        self._patience_s = STALL_S
        samples = np.frombuffer(message, np.int32, offset=card.HEADER.size).reshape(-1, self._channels)
        return Block(samples, *card.HEADER.unpack_from(message))

    def interrupt(self) -> None:
        """Any thread may call this."""
        self._messages.put(None)

    def close(self) -> None:
        self._child.kill()
        with suppress(subprocess.TimeoutExpired):  # stuck in the driver
            self._child.wait(STALL_S)
        assert self._child.stdin
        self._child.stdin.close()

    def _read_messages(self, pipe: IO[bytes], size: int) -> None:
        with pipe:
            while len(message := pipe.read(size)) == size:
                self._messages.put(message)
        self._messages.put(b"")

    def _read_errors(self, pipe: IO[bytes]) -> None:
        with pipe:
            while line := pipe.readline(ERROR_BYTES):
                self._errors = (self._errors + line)[-ERROR_BYTES:]
