"""Shows how far a long run has come."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

LOG_STEPS = 10  # progress lines where there is no terminal
LOG_EVERY = 300  # units, where there is no total either

T = TypeVar("T")

log = logging.getLogger(__name__)


@contextmanager
def show_progress(total: int | None, title: str, unit: str) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the count so far. A terminal gets a bar, and a log a line at each tenth."""
    console, last_count = Console(stderr=True), 0
    step_count, span = (LOG_STEPS, total) if total else (1, LOG_EVERY)

    def set_completed(count: int) -> None:
        nonlocal last_count
        count = min(count, total or count)
        bar.update(task_id, completed=count)
        if not console.is_terminal and count * step_count // span > last_count * step_count // span:
            log.info(f"{count}/{total or '?'} {unit}")
        last_count = count

    with Progress(console=console, disable=not console.is_terminal) as bar:
        task_id = bar.add_task(title, total=total or None)
        yield set_completed


def counted(items: Iterable[T], total: int, title: str, unit: str) -> Iterator[T]:
    """`items`, with `show_progress`."""
    with show_progress(total, title, unit) as set_completed:
        for count, item in enumerate(items, 1):
            yield item
            set_completed(count)
