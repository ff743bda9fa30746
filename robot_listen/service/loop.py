"""The service: one thread that feeds the listener, obeys the inlets and hands events to the outlets."""

import math
import selectors
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from robot_listen.arrays import DEFAULT_PRESET
from robot_listen.capture.pieces import Piece, give
from robot_listen.capture.sources import Source
from robot_listen.capture.waker import Waker
from robot_listen.config import Config
from robot_listen.control import Control
from robot_listen.dashboard.lines import describe
from robot_listen.errors import ListenError
from robot_listen.events import AnyEvent, Stamper
from robot_listen.recognition.models import load_recogniser, split_model_names
from robot_listen.recognition.protocol import Recogniser
from robot_listen.recording.recorder import Recorder
from robot_listen.service.controls import ControlClock
from robot_listen.service.first_start import prepare
from robot_listen.service.health import Condition, HealthMonitor
from robot_listen.service.lanes import Lanes
from robot_listen.service.memory import Heap
from robot_listen.service.stop import Interrupted, Stop
from robot_listen.service.systemd import Supervisor
from robot_listen.service.worker import Worker
from robot_listen.transport.protocol import Inlet, Outlet, Refused

if TYPE_CHECKING:
    from robot_listen.attention.people import People
    from robot_listen.listener import Listener

SHED_LAG_S = 0.3  # behind by more, the service makes no partials and no scope
MOST_OWED = 4  # finals, at which an input that can wait does so, well before the worker would drop one


class Service:
    """
    `config.asr` must be resolved. Entering the `with` block does the work of a first start, and inside it
    SIGTERM and Ctrl-C call `stop`.
    """

    def __init__(
        self,
        config: Config,
        outlets: Sequence[Outlet] = (),
        inlets: Sequence[Inlet] = (),
        *,
        record: Path | None = None,
        load: Callable[[], Recogniser | None] | None = None,
        heap: Heap | None = None,
    ) -> None:
        self._config, self._outlets, self._inlets = config, outlets, inlets
        self._record, self._load, self._heap = record, load, heap
        self._stamper = Stamper(config.name)
        self._health = HealthMonitor(self._stamper)
        self._supervisor = Supervisor()
        self._clip: str | None = None
        self._recorder: Recorder | None = None
        self._worker: Worker | None = None
        self._spotter: Worker | None = None  # of stop words
        self._fetched_bytes = 0
        self._has_listened = False
        self.waker = Waker()
        self._stop = Stop(self.waker.wake)

    def __enter__(self) -> Self:
        config, settings, load, recorder = self._config, self._config.service, self._load, None
        with ExitStack() as stack:
            stack.callback(self.waker.close)
            self._selector = stack.enter_context(selectors.DefaultSelector())
            self._selector.register(self.waker, selectors.EVENT_READ)
            stack.enter_context(self._stop.on_signals())
            if self._record:
                recorder = Recorder(self._record, config, self._stamper.run, settings.record_cap_mb * 10**6)
                stack.callback(recorder.close)
            with suppress(Interrupted), self._stop.at_once():
                prepare("none" if load else config.asr, self._report_first_start)
            self._recorder = recorder  # only now, or each failed start would leave a run
            if load is None and config.asr != "none":
                load = partial(load_recogniser, config.asr, config.recognition)
            if load and not self.stopping:
                worker = Worker(load, self.waker.wake, settings.recogniser_timeout_s, self._heap)
                self._worker = stack.enter_context(closing(worker))
                if config.stop_words:  # Of a hybrid, its model for short utterances is enough.
                    name = split_model_names(config.asr)[-1]
                    load = self._load or partial(load_recogniser, name, config.recognition)
                    spotter = Worker(load, self.waker.wake, settings.recogniser_timeout_s)
                    self._spotter = stack.enter_context(closing(spotter))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._supervisor.stopping()
        self._stack.close()

    @property
    def stopping(self) -> bool:
        return self._stop.requested

    def stop(self) -> None:
        """Ends `listen` once the open utterances have their finals. A second call gives them up."""
        self._stop.request()

    def listen(
        self, source: Source, config: Config, clip: str | None = None, people: "People | None" = None
    ) -> None:
        """Runs `source` through a new listener until it ends or `stop` is called."""
        if self.stopping:
            return
        self._clip = clip
        if not self._has_listened:
            self._has_listened = True
            self._report(Condition("starting"))
        try:
            listener = self._build(source, config, people)
        except Interrupted:
            return
        while not all(worker.ready for worker in self._workers) and not self._ending:
            self._report(Condition("starting"))
            self._wait(self._health.wait_s())
        try:
            if not self._ending:
                self._supervisor.ready()
                self._follow(source, listener)
        finally:
            source.stop()
            self._finish(source, listener)
        for worker in self._workers:
            if worker.failure:
                raise worker.failure

    @property
    def _workers(self) -> list[Worker]:
        return [worker for worker in (self._worker, self._spotter) if worker]

    @property
    def _ending(self) -> bool:
        return self.stopping or any(worker.failure for worker in self._workers)

    def _build(self, source: Source, config: Config, people: "People | None") -> "Listener":
        """Slow, so the model loads meanwhile and a signal cuts it short."""
        with self._stop.at_once():
            from robot_listen.listener import Listener

            array = config.array or DEFAULT_PRESET
            return Listener(
                array,
                settings=config,
                rate=source.rate,
                runner=Lanes(self._worker, self._spotter) if self._worker and self._spotter else self._worker,
                stamper=self._stamper,
                people=people,
            )

    def _follow(self, source: Source, listener: "Listener") -> None:
        obey = partial(self._obey, ControlClock(), source, listener)
        for inlet in self._inlets:
            self._selector.register(inlet, selectors.EVENT_READ)
        while not source.ended and not self._ending:
            waits = source.is_ahead and listener.pending >= MOST_OWED
            piece, lag_s = None if waits else source.read(), source.lag_s
            wanted = {kind for outlet in self._outlets for kind in outlet.wants}
            listener.partials = lag_s < SHED_LAG_S and "partial" in wanted
            listener.scope = lag_s < SHED_LAG_S and "scope" in wanted
            if piece is None:
                self._emit(listener.poll(), source)
            else:
                self._give(piece, source, listener)
            self._check(source, listener)
            asking = [inlet for inlet in self._inlets if inlet.has_request()]
            for inlet in asking:
                inlet.serve(obey)
            if piece is None and not asking:
                waits = waits and listener.pending >= MOST_OWED
                self._wait(min(math.inf if waits else source.wait_s(), self._health.wait_s()))
        for inlet in self._inlets:
            self._selector.unregister(inlet)

    def _obey(self, clock: ControlClock, source: Source, listener: "Listener", message: Control) -> None:
        captured_s = listener.seconds if source.origin is None else time.monotonic() - source.origin
        message = clock.convert(message, captured_s, listener.seconds)
        try:
            listener.control(message)
        except ListenError as error:
            raise Refused(error) from error
        if self._recorder:  # only now, or a replay would stumble over what was refused
            self._recorder.add(message)

    def _finish(self, source: Source, listener: "Listener") -> None:
        listener.partials = listener.scope = False
        try:
            while self._stop.left_s > 0 and (piece := source.read()) is not None:
                self._give(piece, source, listener)
            self._emit(listener.finish(), source)
            while listener.pending and (left := self._stop.left_s) > 0:
                self._check(source, listener)
                self._wait(min(left, self._health.wait_s()))
                self._emit(listener.poll(), source)
        finally:
            if self._worker and listener.pending:
                self._worker.abandon()
                self._emit(listener.poll(), source)

    def _give(self, piece: Piece, source: Source, listener: "Listener") -> None:
        if self._recorder:
            self._recorder.add(piece)
        before = listener.seconds
        self._emit(give(listener, piece), source)
        self._health.observe(piece)
        if listener.seconds > before:
            self._supervisor.progress()

    def _check(self, source: Source, listener: "Listener") -> None:
        others = [part.problem for part in (*self._workers, self._recorder) if part]
        others.append(listener.enrolment_problem)
        condition = self._health.judge(listener, source.problem, source.lag_s, [source.warning, *others])
        if condition.state == "listening" and not listener.seconds and not self._clip:
            condition.state = "starting"
        self._report(condition)

    def _report_first_start(self, task: str, fetched_bytes: int) -> None:
        if fetched_bytes != self._fetched_bytes:
            self._fetched_bytes = fetched_bytes
            self._supervisor.extend_start()
        self._report(Condition("starting", preparing=task, fetched_mb=fetched_bytes / 1e6))

    def _report(self, condition: Condition) -> None:
        if not self._health.is_due(condition):
            return
        lost = {"partials": 0, "finals": 0, **(self._worker.dropped if self._worker else {})}
        if self._inlets:
            lost["controls"] = sum(inlet.refused for inlet in self._inlets)
        if self._recorder:
            lost["unrecorded_samples"] = self._recorder.unrecorded
        event = self._health.event(condition, lost)
        self._supervisor.status(describe(event))
        self._emit([event], None)

    def _emit(self, events: Iterable[AnyEvent], source: Source | None) -> None:
        for event in events:
            now = time.time()
            # Counted back from now on the monotonic clock, so a jump of the system clock is followed at once.
            age = time.monotonic() - source.origin - event.instant if source and source.origin else 0.0
            event.time, event.sent, event.audio = round(now - age, 4), round(now, 4), self._clip
            self._health.observe_event(event)
            for outlet in self._outlets:
                outlet.show(event)
            if self._recorder:
                self._recorder.add(event)

    def _wait(self, seconds: float) -> None:
        """Sleeps until a wake-up, a request or the time."""
        self._selector.select(seconds)
        self.waker.clear()
