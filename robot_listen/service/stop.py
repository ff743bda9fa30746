"""When the service is to end: on request, on SIGTERM or on Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

GRACE_S = 8.0  # after a request, the finals still owed have this long


class Interrupted(BaseException):
    """A signal came inside `Stop.at_once`."""


class Stop:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._deadline = math.inf
        self._at_once = False

    @property
    def requested(self) -> bool:
        return self._deadline < math.inf

    @property
    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def request(self) -> None:
        """The first call starts the time of grace, and a second ends it."""
        self._deadline = time.monotonic() + (0 if self.requested else GRACE_S)
        self._wake()

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            yield

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For slow work that has nothing to finish."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False

    def _on_signal(self, *_: object) -> None:
        self.request()
        if self._at_once:
            raise Interrupted
