"""Where the service gets its audio."""

import time
from collections.abc import Iterable
from typing import Protocol

from robot_listen.capture.pieces import Piece, length


class Source(Protocol):
    rate: int

    @property
    def problem(self) -> str | None:
        """Why no audio comes."""
        ...

    @property
    def warning(self) -> str | None:
        """What is wrong with the audio that does come."""
        ...

    @property
    def ended(self) -> bool: ...

    @property
    def origin(self) -> float | None:
        """The monotonic time of audio second 0, once it is known."""
        ...

    @property
    def lag_s(self) -> float:
        """How much audio waits to be read."""
        ...

    @property
    def is_ahead(self) -> bool:
        """Whether audio has piled up whose writer can wait, as a file's can, so no final need be lost."""
        ...

    def read(self) -> Piece | None:
        """The next piece, if it is there. It never waits."""
        ...

    def wait_s(self) -> float:
        """How long until `read` has more, unless the source wakes the service sooner."""
        ...

    def stop(self) -> None:
        """Takes no more audio in. `ended` turns true once the rest has been read."""
        ...


class Playback:
    """Hands out each piece when a microphone would have. A slow reader lags and loses nothing."""

    is_ahead = False

    def __init__(self, pieces: Iterable[Piece], rate: int) -> None:
        self.rate = rate
        self.problem = self.warning = None
        self.origin: float | None = None
        self._pieces = iter(pieces)
        self._next: Piece | None = None
        self._samples = 0
        self.ended = False

    @property
    def lag_s(self) -> float:
        return 0.0 if self.ended else max(0.0, -self.wait_s())

    def read(self) -> Piece | None:
        if self.origin is None and not self.ended:
            self.origin = time.monotonic()
            self._advance()
        piece = self._next
        if piece is None or self.wait_s() > 0:
            return None
        self._advance()
        return piece

    def wait_s(self) -> float:
        return 0.0 if self.origin is None else self.origin + self._samples / self.rate - time.monotonic()

    def stop(self) -> None:
        self._next, self.ended = None, True

    def _advance(self) -> None:
        self._next = next(self._pieces, None)
        if self._next is None:
            self.ended = True
        else:
            self._samples += length(self._next)
