"""Decides what state the service is in, and when to say so."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from robot_listen.capture import checks
from robot_listen.capture.pieces import Gap, Piece
from robot_listen.control import Ignore
from robot_listen.dashboard.lines import Lines
from robot_listen.events import AnyEvent, Attended, Final, Health, SpeechEnd, Stamper, State
from robot_listen.sectors import in_sectors
from robot_listen.settings import Sectors

if TYPE_CHECKING:
    from robot_listen.listener import Listener

log = logging.getLogger(__name__)

EVERY_S = 1.0
LATE_S = 1.0
LOSS_SHOWN_S = 2.0
MAX_RECOGNITION_LAG_S = 2.0
RECOGNITION_LAG_HOLD_S = 2.0  # keeps the state from flapping between late finals
MOST_IGNORED_DEG = 270
LONG_MUTE_S = 30.0  # longer than a robot talks in one go
MOSTLY_IGNORED = "Over three quarters of the circle is ignored. If that is a mistake, send a new `ignore`."
RECOGNITION_LATE = (
    f"Finals are over {MAX_RECOGNITION_LAG_S:g} s late. Choose a smaller model with --asr, or free some CPU."
)
CHANNEL_ORDER_UNKNOWN = (
    "The input's raw PCM may have slipped within a frame, so bearings have no confidence. "
    "Close the pipe for a second before restarting its writer, or send a WAV header."
)
LONG_MUTED = "A long `speaking` keeps it from hearing. If the robot is silent, send `speaking` with 0."


@dataclass
class Condition:
    """What a `health` event says of the service. A change of a compared field is published at once."""

    state: State
    problems: list[str] = field(default_factory=list)
    ignoring: Ignore | None = None  # unlike the sectors from the robot's front, it stays as the robot turns
    attended_who: Attended | None = None  # without the bearing, for the same reason
    muted: bool = False
    preparing: str | None = None
    at: float = field(default=0.0, compare=False)
    lag_s: float = field(default=0.0, compare=False)
    muted_s: float = field(default=0.0, compare=False)
    fetched_mb: float = field(default=0.0, compare=False)
    ignored_sectors_deg: Sectors = field(default=(), compare=False)
    attended: Attended | None = field(default=None, compare=False)


class HealthMonitor:
    def __init__(self, stamper: Stamper) -> None:
        self.dropped: Counter[str] = Counter(samples=0, gaps=0)
        self._stamper = stamper
        self._said: Condition | None = None
        self._heard_until_s = 0.0  # the last audio second at which it was not muted
        self._due = 0.0
        self._lost_at = -math.inf
        self._pending_since: dict[int, float] = {}  # by utterance: the monotonic time of its `speech_end`
        self._recognition_late_at = -math.inf

    @property
    def recognition_lag_s(self) -> float:
        now = time.monotonic()
        return now - min(self._pending_since.values(), default=now)

    def observe_event(self, event: AnyEvent) -> None:
        if isinstance(event, SpeechEnd):
            self._pending_since[event.utterance] = time.monotonic()
        elif isinstance(event, Final):
            self._update_recognition_lag()
            self._pending_since.pop(event.utterance, None)

    def _update_recognition_lag(self) -> None:
        if self.recognition_lag_s > MAX_RECOGNITION_LAG_S:
            self._recognition_late_at = time.monotonic()

    def wait_s(self) -> float:
        return self._due - time.monotonic()

    def observe(self, piece: Piece) -> None:
        if isinstance(piece, Gap) and piece.samples:
            self.dropped.update(samples=piece.samples, gaps=1)
            self._lost_at = time.monotonic()

    def judge(
        self, listener: "Listener", no_samples: str | None, lag_s: float, others: Iterable[str | None]
    ) -> Condition:
        """`no_samples`: why the source gives none. `others`: the problems of the service's other parts."""
        problems = [problem for problem in others if problem]
        faults = checks.describe_faults(listener.faults, listener.array)
        sectors, muted_s = listener.ignored_sectors_deg, listener.muted_s
        if not muted_s:
            self._heard_until_s = listener.seconds
        state: State
        if no_samples or len(listener.faults) == len(listener.array.positions):
            state, problems = "no_audio", [no_samples or faults[0], *problems]
        else:
            problems += faults + listener.array_problems
            if not listener.is_channel_order_known:
                problems.append(CHANNEL_ORDER_UNKNOWN)
            if lag_s > LATE_S:
                problems.append("Processing is over a second behind. Free some CPU, or use --config fast.")
            self._update_recognition_lag()
            if time.monotonic() < self._recognition_late_at + RECOGNITION_LAG_HOLD_S:
                problems.append(RECOGNITION_LATE)
            if time.monotonic() < self._lost_at + LOSS_SHOWN_S:
                problems.append("Audio was lost just now.")
            if sectors and in_sectors(np.arange(0.5, 360), sectors).sum() > MOST_IGNORED_DEG:
                problems.append(MOSTLY_IGNORED)
            # Counted from its start, so that short messages without a break add up.
            if listener.seconds + muted_s - self._heard_until_s > LONG_MUTE_S:
                problems.append(LONG_MUTED)
            state = "degraded" if problems else "listening"
        attended = listener.attended
        return Condition(
            state,
            problems,
            listener.ignoring,
            attended and replace(attended, azimuth_deg=None),
            muted=muted_s > 0,
            at=listener.seconds,
            lag_s=lag_s,
            muted_s=muted_s,
            ignored_sectors_deg=sectors,
            attended=attended,
        )

    def is_due(self, condition: Condition) -> bool:
        return condition != self._said or self.wait_s() <= 0

    def event(self, condition: Condition, lost: dict[str, int]) -> Health:
        self._said, self._due = condition, time.monotonic() + EVERY_S
        return Health(
            **self._stamper.envelope(Health, condition.at),
            state=condition.state,
            problems=condition.problems,
            lag_s=round(condition.lag_s, 3),
            recognition_lag_s=round(self.recognition_lag_s, 3),
            dropped={**self.dropped, **lost},
            last_seq=dict(self._stamper.last_seq),
            ignored_sectors_deg=condition.ignored_sectors_deg,
            attended=condition.attended,
            muted_s=math.ceil(1000 * condition.muted_s) / 1000,
            preparing=condition.preparing,
            fetched_mb=round(condition.fetched_mb, 1),
        )


class HealthLog:
    """An outlet that logs each change of health, and never what is said."""

    wants = frozenset[str]()

    def __init__(self) -> None:
        self._lines = Lines()

    def show(self, event: AnyEvent) -> None:
        if isinstance(event, Health) and (line := self._lines.line(_lasting(event))):
            log.log(logging.WARNING if event.problems else logging.INFO, "%s", line)


def _lasting(health: Health) -> Health:
    """Without what the robot changes with each sentence or turn, which would flood the log."""
    return replace(health, ignored_sectors_deg=(), attended=None, muted_s=0.0)
