"""Runs recognition on a thread, so that it never delays capture or bearings."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace

from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.recognition.guard import THREAD_NAME, Guard, RecogniserHung
from robot_listen.recognition.jobs import Drafts, Job, Result, result_of
from robot_listen.recognition.protocol import Recogniser
from robot_listen.service.memory import Heap
from robot_listen.units import RATE

log = logging.getLogger(__name__)

MAX_WAITING_FINALS = 8
MAX_HUNG = 2
HUNG_REMEDY = "Choose a smaller model with --asr, or raise `recogniser_timeout_s`."
CLOSE_S = 1.0
IDLE_S = 0.7  # without a job, which is longer than between partials, and memory is handed back


class Worker:
    """
    A `Runner` that takes finals first, then drafts, then partials, and calls `wake` with each result.
    It loads the recogniser on its thread, while the rest starts up.
    """

    def __init__(
        self,
        load: Callable[[], Recogniser | None],
        wake: Callable[[], None],
        timeout_s: float,
        heap: Heap | None = None,
    ) -> None:
        self._guard = Guard(load, MAX_HUNG, HUNG_REMEDY)
        self._wake, self._timeout_s, self._heap = wake, timeout_s, heap
        self.ready = False  # a recogniser has been loaded
        self.problem: str | None = None
        self.failure: Exception | None = None  # why no more can be recognised
        self.dropped: Counter[str] = Counter(partials=0, finals=0)
        self._changed = threading.Condition()
        self._finals: deque[Job] = deque()
        self._early: dict[int, Job] = {}  # each utterance's waiting partial or draft
        self._drafts = Drafts()
        self._running: Job | None = None
        self._results: list[Result] = []
        self._closed = False
        self._thread = threading.Thread(target=self._work, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        with self._changed:
            outdated = self._early.pop(job.utterance, None)
            if outdated and outdated.kind == "partial":
                self.dropped["partials"] += 1
            if drafted := self._drafts.claim(job):
                self._results.append(drafted)
            elif job.kind != "final":
                self._early[job.utterance] = job
            else:
                self._finals.append(job)
                if len(self._finals) > MAX_WAITING_FINALS:
                    self._drop(self._finals.popleft())
            self._changed.notify()

    def collect(self) -> list[Result]:
        with self._changed:
            while self.failure and self._finals:
                self._results.append(Result(self._finals.popleft(), "error"))
            results, self._results = self._results, []
        return results

    def abandon(self) -> None:
        """Ends the work. Every final that is still owed is `dropped`."""
        with self._changed:
            if self._running and self._running.kind == "final":
                self._drop(self._running)
            while self._finals:
                self._drop(self._finals.popleft())
            self._running, self._closed = None, True
            self._changed.notify()

    def close(self) -> None:
        self.abandon()
        self._thread.join(CLOSE_S)

    def _drop(self, final: Job) -> None:
        self.dropped["finals"] += 1
        self._results.append(Result(final, "dropped"))

    def _work(self) -> None:
        try:
            while not self._closed:
                self._guard.load()  # at the start, and after a hang
                self.ready = True
                self._wake()
                if job := self._take():
                    self._deliver(self._run(job))
                    self._wake()
        except Exception as error:
            self.failure = error
        self._guard.close()
        self._wake()

    def _wait_for_job(self, timeout_s: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self._finals or self._early or self._closed), timeout_s
            )

    def _take(self) -> Job | None:
        if self._heap and not self._wait_for_job(IDLE_S):
            self._heap.trim()
        with self._changed:
            self._wait_for_job(None)
            if self._closed:
                return None
            if self._finals:
                self._running = self._finals.popleft()
            else:
                self._running = min(self._early.values(), key=lambda early: early.kind != "draft")
                del self._early[self._running.utterance]
            return self._running

    def _run(self, job: Job) -> Result:
        try:
            request = job.request()
            # The model cannot be interrupted, so this is the last moment to make way.
            if self._should_make_way(job):
                return Result(job, "dropped")
            if self._heap:
                self._heap.prepare_for_speech(len(request.samples) / RATE)
            result = result_of(job, self._guard.ask(request, self._timeout_s))
        except RecogniserHung as error:
            self.problem = str(error)
        except Exception as error:
            problem = f"The recogniser failed ({type(error).__name__}). The log has the details."
            if problem != self.problem and isinstance(error, ListenError):  # its message has the cause
                log.error("%s", plain(error))
            elif problem != self.problem:
                log.exception("The recogniser failed.")
            self.problem = problem
        else:
            self.problem = None
            return result
        return Result(job, "error")

    def _should_make_way(self, job: Job) -> bool:
        with self._changed:
            if job.kind == "partial":
                return bool(self._finals) or any(early.kind == "draft" for early in self._early.values())
            return job.kind == "draft" and self._outdated(job) and not self._final_like(job)

    def _outdated(self, job: Job) -> bool:
        return job.utterance in self._early or any(job.utterance == f.utterance for f in self._finals)

    def _final_like(self, job: Job) -> Job | None:
        return next(filter(job.repeats, self._finals), None)

    def _deliver(self, result: Result) -> None:
        job = result.job
        with self._changed:
            if self._closed:
                return
            self._running = None
            final = self._final_like(job)
            if not self._outdated(job):
                self._drafts.keep(result)
            if final and result.status != "dropped":  # the same audio would only fail or hang again
                self._finals.remove(final)
                self._results.append(replace(result, job=final))
            elif job.kind == "final" or result.status not in ("dropped", "error"):
                self._results.append(result)
            elif job.kind == "partial":
                self.dropped["partials"] += 1
