"""Draws on a thread of its own, so that a slow or paused terminal never holds up hearing."""

import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Self

from robot_listen.dashboard.keyboard import open_keyboard
from robot_listen.dashboard.lines import Lines
from robot_listen.dashboard.state import DashboardState
from robot_listen.events import AnyEvent, Final

FRAME_S = 0.1
BACKLOG = 10_000  # events
HELD_RECORDS = 100  # of the log
CLOSE_S = 2.0


class Display:
    """An outlet: the dashboard if `full_screen` and there is a terminal, otherwise plain lines."""

    def __init__(self, full_screen: bool = True, waiting: str = "Starting.") -> None:
        from rich.console import Console

        self._console = Console(markup=False, highlight=False, emoji=False)
        # The compass needs braille and block characters.
        drawable = sys.stdout.isatty() and self._console.encoding.startswith("utf")
        self.full_screen = full_screen and drawable and not self._console.is_dumb_terminal
        self.wants = frozenset({"partial", "scope"} if self.full_screen else ())
        self.broken_pipe: BrokenPipeError | None = None  # whoever read the lines has left
        self._waiting = waiting
        self._events: deque[AnyEvent] = deque(maxlen=BACKLOG)
        self._stack = ExitStack()
        self._read_scroll_steps: Callable[[], list[int]] = list
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._draw if self.full_screen else self._print, daemon=True)

    def __enter__(self) -> Self:
        if self.full_screen:  # on this thread, so that the terminal is restored even if drawing hangs
            self._read_scroll_steps = self._stack.enter_context(open_keyboard())
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(CLOSE_S)
        self._read_scroll_steps = list
        self._stack.close()

    def show(self, event: AnyEvent) -> None:
        self._events.append(event)

    def _frames(self) -> Iterator[list[AnyEvent]]:
        closing = False
        while not closing:
            closing = self._closing.wait(FRAME_S)
            yield [self._events.popleft() for _ in range(len(self._events))]

    def _print(self) -> None:
        lines = Lines()
        for events in self._frames():
            self._print_lines(lines, events)

    def _draw(self) -> None:
        from rich.live import Live

        from robot_listen.dashboard.screen import draw

        known = DashboardState()
        with _LogHold(), Live(console=self._console, screen=True, auto_refresh=False) as live:
            for events in self._frames():
                for event in events:
                    known.add(event)
                for step in self._read_scroll_steps():
                    known.scroll(step)
                live.update(draw(known, self._waiting, *self._console.size), refresh=True)
        # The screen is gone now, and a short clip would leave nothing to read.
        self._print_lines(Lines(), [u.heard for u in known.utterances.values() if isinstance(u.heard, Final)])

    def _print_lines(self, lines: Lines, events: list[AnyEvent]) -> None:
        try:
            for line in filter(None, map(lines.line, events)):
                sys.stdout.buffer.write(f"{line}\n".encode(sys.stdout.encoding, "replace"))
                sys.stdout.buffer.flush()
        except BrokenPipeError as error:
            self.broken_pipe = error


class _LogHold(logging.Filter):
    """What is logged to the terminal would be drawn over, so it waits until the screen is gone."""

    def __enter__(self) -> None:
        self._held: deque[logging.LogRecord] = deque(maxlen=HELD_RECORDS)
        self._handlers = list(logging.root.handlers) if sys.stderr.isatty() else []
        for handler in self._handlers:
            handler.addFilter(self)

    def __exit__(self, *_: object) -> None:
        for handler in self._handlers:
            handler.removeFilter(self)
        for record in dict.fromkeys(self._held):  # each handler brought it
            logging.root.handle(record)

    def filter(self, record: logging.LogRecord) -> bool:
        self._held.append(record)
        return False
