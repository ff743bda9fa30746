"""Lets any thread wake one that waits on sockets."""

import socket
from contextlib import suppress


class Waker:
    def __init__(self) -> None:
        self._receiver, self._sender = socket.socketpair()
        self._receiver.setblocking(False)
        self._sender.setblocking(False)

    def wake(self) -> None:
        with suppress(OSError):  # full, so a wake-up is due, or closed, so nobody waits
            self._sender.send(b"!")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            self._receiver.recv(4096)

    def fileno(self) -> int:
        return self._receiver.fileno()

    def close(self) -> None:
        self._sender.close()
        self._receiver.close()
