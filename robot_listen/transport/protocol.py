"""What the service needs from a transport: somewhere to send events, and somewhere to take controls from."""

from collections.abc import Callable
from typing import Protocol

from robot_listen.control import Control
from robot_listen.events import AnyEvent


class Outlet(Protocol):
    """Takes events. The service calls it from the thread that hears, so it must not wait."""

    @property
    def wants(self) -> frozenset[str]:
        """Which of "partial" and "scope" to make for it."""
        ...

    def show(self, event: AnyEvent) -> None: ...


class Refused(Exception):
    """A control message changed nothing. The text tells its sender why."""


class Inlet(Protocol):
    """Gives control messages, with their times in Unix seconds. It must not wait either."""

    refused: int  # how many requests, since the start

    def fileno(self) -> int:
        """A socket that turns readable when a request comes after `has_request` said no."""
        ...

    def has_request(self) -> bool: ...

    def serve(self, obey: Callable[[Control], None]) -> None:
        """Passes some of the waiting messages to `obey`, which may raise `Refused`, and answers them."""
        ...
