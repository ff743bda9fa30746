"""Calls a recogniser under a deadline, and replaces one that hangs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from robot_listen.errors import ListenError
from robot_listen.recognition.plugin import adapt_recogniser
from robot_listen.recognition.protocol import Recogniser, Request, Transcript

THREAD_NAME = "recogniser"
EXIT_S = 5.0


class RecogniserHung(Exception):
    """This request is lost. The next gets a model that is loaded afresh."""


class RecogniserUnusable(ListenError):
    """Nothing more can be transcribed."""


def recogniser_is_running() -> bool:
    """Whether any thread may be inside a model, where it cannot be stopped."""
    return any(thread.name == THREAD_NAME for thread in threading.enumerate())


class Guard:
    """Use it from one thread. It gives up once `max_hung` models hang at once, as each holds its memory."""

    def __init__(self, load: Callable[[], Recogniser | None], max_hung: int, remedy: str) -> None:
        self._load, self._max_hung, self._remedy = load, max_hung, remedy
        self._loaded: tuple[Recogniser, _Caller] | None = None
        self._hung: list[Future[Transcript]] = []
        self._cause = ""

    def load(self) -> tuple[Recogniser, "_Caller"]:
        """Loads the model unless it is there. `ask` does so too."""
        if self._loaded is None:
            self._hung = [call for call in self._hung if not call.done()]
            if len(self._hung) >= self._max_hung:
                raise RecogniserUnusable(f"{self._cause} It hung {len(self._hung)} times. {self._remedy}")
            model = self._load()
            assert model is not None
            self._loaded = adapt_recogniser(model), _Caller()
        return self._loaded

    def ask(self, request: Request, timeout_s: float) -> Transcript:
        """Raises `RecogniserHung`, or whatever the model does."""
        model, caller = self.load()
        answer = caller.submit(partial(model.transcribe_request, replace(request, timeout_s=timeout_s)))
        try:
            if wait([answer], timeout_s).done:
                return answer.result()
        except KeyboardInterrupt:
            wait([answer], EXIT_S)  # native code that is still running can crash the exit
            raise
        caller.retire()
        self._loaded, self._cause = None, f"The recogniser gave no answer in {timeout_s:g} s."
        self._hung.append(answer)
        raise RecogniserHung(self._cause)

    def close(self) -> None:
        if self._loaded:
            (_, caller), self._loaded = self._loaded, None
            caller.retire()
            caller.join()


class _Caller(threading.Thread):
    """An executor of one thread. The standard one would wait for a hung call at exit."""

    def __init__(self) -> None:
        super().__init__(name=THREAD_NAME, daemon=True)
        self._calls: SimpleQueue[tuple[Callable[[], Transcript], Future[Transcript]] | None] = SimpleQueue()
        self.start()

    def submit(self, call: Callable[[], Transcript]) -> Future[Transcript]:
        answer: Future[Transcript] = Future()
        self._calls.put((call, answer))
        return answer

    def retire(self) -> None:
        self._calls.put(None)

    def run(self) -> None:
        for call, answer in iter(self._calls.get, None):
            try:
                answer.set_result(call())
            except Exception as error:
                answer.set_exception(error)
            del call, answer  # an idle thread keeps neither the speech nor the model alive
