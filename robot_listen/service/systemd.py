"""Tells systemd that the service is ready and making progress. Outside systemd it does nothing."""

import math
import os
import socket
import time
from contextlib import suppress

START_S = 900  # left for the start after each piece of a download


class Supervisor:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        self._ping_every_s = min(watchdog_s / 4, 1.0) or math.inf
        self._pinged = 0.0

    def ready(self) -> None:
        self._send("READY=1")

    def status(self, text: str) -> None:
        self._send(f"STATUS={text}")

    def progress(self) -> None:
        """Call it when audio has gone through the pipeline, never from a timer."""
        if time.monotonic() - self._pinged >= self._ping_every_s:
            self._pinged = time.monotonic()
            self._send("WATCHDOG=1")

    def extend_start(self) -> None:
        """Call it when more of a download has come, never from a timer."""
        self._send(f"EXTEND_TIMEOUT_USEC={START_S * 10**6}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _send(self, message: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
