"""Reads the scroll keys from the controlling terminal, since standard input may carry audio."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

PAGE, ALL = 5, 10**6  # utterances
# Up, Down, Page Up, Page Down, then Home and End as xterm and as tmux send them. Negative is older.
SCROLL_STEPS = {b"A": -1, b"B": 1, b"5~": -PAGE, b"6~": PAGE, b"H": -ALL, b"F": ALL, b"1~": -ALL, b"4~": ALL}
ESCAPE_SEQUENCE = re.compile(rb"\x1b[\[O]([A-Z]|\d~)")


@contextmanager
def open_keyboard() -> Iterator[Callable[[], list[int]]]:
    """Gives a function that returns the scroll steps typed since its last call. It never blocks."""
    with ExitStack() as stack:
        terminal = None
        with suppress(ImportError, OSError):  # Windows, or no controlling terminal
            import termios
            import tty

            descriptor = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            if _is_foreground(descriptor):
                stack.enter_context(suppress(termios.error))  # the terminal may be gone by the end
                stack.callback(termios.tcsetattr, descriptor, termios.TCSANOW, termios.tcgetattr(descriptor))
                tty.setcbreak(descriptor, termios.TCSANOW)
                terminal = descriptor
        yield lambda: [] if terminal is None else _read_steps(terminal)


def _is_foreground(terminal: int) -> bool:
    """A background process that reads or configures its terminal is stopped."""
    return os.tcgetpgrp(terminal) == os.getpgrp()


def _read_steps(terminal: int) -> list[int]:
    with suppress(OSError):  # nothing was typed
        if _is_foreground(terminal):
            return [SCROLL_STEPS.get(key, 0) for key in ESCAPE_SEQUENCE.findall(os.read(terminal, 4096))]
    return []
