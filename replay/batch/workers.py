"""Spreads clips over worker processes, and replaces a worker that dies."""

import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from replay.batch.tasks import Outcome, Task
from robot_listen.errors import ListenError
from robot_listen.plain import plain

ATTEMPTS = 2  # for each clip
MAX_CRASHES_IN_A_ROW = 8

Work = Callable[[Task], Outcome]
Outcomes = Generator[tuple[Task, Outcome], None, None]

log = logging.getLogger(__name__)


def run_locally(work: Work, tasks: Sequence[Task], jobs: int) -> Outcomes:
    """Each task with its outcome, in the order in which they finish."""
    if min(jobs, len(tasks)) <= 1:
        yield from ((task, work(task)) for task in tasks)
        return
    waiting = deque(tasks)
    workers = [_Worker(work) for _ in range(min(jobs, len(tasks)))]
    crashes = 0
    try:
        for worker in workers:
            worker.give(waiting.popleft())
        while busy := {worker.pipe: worker for worker in workers if not worker.pipe.closed}:
            worker = busy[wait(list(busy))[0]]  # type: ignore[index]
            task, outcome = worker.task, worker.take()
            crashes = 0 if outcome else crashes + 1
            if crashes >= MAX_CRASHES_IN_A_ROW + len(workers):
                raise ListenError("The workers keep dying, perhaps for want of memory. Try fewer --jobs.")
            if outcome is None and worker.attempts < ATTEMPTS:
                log.warning(plain(f"{task.name}: its worker died. Trying again."))
                worker.give(task, worker.attempts + 1)
                continue
            if waiting:
                worker.give(waiting.popleft())
            else:
                worker.stop()
            yield task, outcome or crashed(ATTEMPTS)
    finally:
        for worker in workers:
            worker.stop()


def crashed(times: int) -> Outcome:
    return Outcome(problem=f"Its worker died {times} times. If memory ran out, use fewer workers.")


class _Worker:
    """A process with one task at a time. An executor could not tell which clip a crash belongs to."""

    task: Task
    attempts: int

    def __init__(self, work: Work) -> None:
        self._work = work
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy the locks of running threads
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._work, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def give(self, task: Task, attempt: int = 1) -> None:
        if self.pipe.closed:
            self._start()
        self.task, self.attempts = task, attempt
        with suppress(ConnectionError):  # `take` will find it dead
            self.pipe.send(task)

    def take(self) -> Outcome | None:
        """The outcome, or None if the process died."""
        try:
            answer: Outcome | ListenError = self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            return None
        if isinstance(answer, ListenError):
            raise answer
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(work: Work, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                pipe.send(work(task))
            except ListenError as error:
                pipe.send(error)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
