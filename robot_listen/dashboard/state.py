"""What the dashboard knows, gathered from events."""

import time
from dataclasses import dataclass

from robot_listen.events import AnyEvent, Ended, Final, Health, Located, Partial, Scope, StopWord, Wake

HISTORY = 1000  # utterances
LINGER_S = 3.0  # an ended utterance stays on the compass this long
STALE_S = 3.0  # without an event for this long, the listener is gone
STALE_STARTING_S = 30.0  # nothing is sent while the kernels load


@dataclass
class Utterance:
    heard: Located  # the latest event with its bearing
    changed: float  # monotonic
    partial: Partial | None = None
    called: bool = False  # it holds a wake word
    has_stop_word: bool = False

    @property
    def speaking(self) -> bool:
        return not isinstance(self.heard, Ended)


class DashboardState:
    def __init__(self) -> None:
        self.utterances: dict[tuple[str, str | None, int], Utterance] = {}
        self.health: Health | None = None
        self.scope: Scope | None = None
        self.latest: AnyEvent | None = None
        self.latency_s: float | None = None  # from the end of speech to its final
        self._updated = 0.0
        self._scroll_anchor: Utterance | None = None  # the last one shown; None follows the newest

    def add(self, event: AnyEvent) -> None:
        self._updated = time.monotonic()
        if self.latest and self.latest.run != event.run:  # what was open will never end
            self.utterances = {key: u for key, u in self.utterances.items() if isinstance(u.heard, Final)}
        self.latest = event
        if isinstance(event, Health):
            self.health = event
            self.scope = None if event.state == "no_audio" else self.scope
        elif isinstance(event, Scope):
            self.scope = event
        elif isinstance(event, Partial | Wake | StopWord):
            if utterance := self.utterances.get((event.run, event.audio, event.utterance)):
                utterance.partial = event if isinstance(event, Partial) else utterance.partial
                utterance.called |= isinstance(event, Wake)
                utterance.has_stop_word |= isinstance(event, StopWord)
        elif isinstance(event, Located):
            key = event.run, event.audio, event.utterance
            utterance = self.utterances.setdefault(key, Utterance(event, self._updated))
            utterance.heard, utterance.changed = event, self._updated
            if isinstance(event, Final) and event.sent and event.time:
                self.latency_s = event.sent - event.time
            if len(self.utterances) > HISTORY:
                del self.utterances[next(iter(self.utterances))]

    def scroll(self, step: int) -> None:
        """By `step` utterances; negative is older. New utterances leave a scrolled view where it is."""
        utterances = list(self.utterances.values())
        index = max(0, len(self.list_visible()) - 1 + step)
        self._scroll_anchor = utterances[index] if index < len(utterances) - 1 else None

    def list_visible(self) -> list[Utterance]:
        """Oldest first, up to the scroll position."""
        utterances = list(self.utterances.values())
        if self._scroll_anchor is None:
            return utterances
        index = next((n for n, utterance in enumerate(utterances) if utterance is self._scroll_anchor), 0)
        return utterances[: index + 1]

    @property
    def connected(self) -> bool:
        starting = self.health is not None and self.health.state == "starting"
        stale_s = STALE_STARTING_S if starting else STALE_S
        return self.latest is not None and time.monotonic() < self._updated + stale_s

    def talkers(self) -> list[Utterance]:
        """The latest utterance of each who speaks or just spoke."""
        since = time.monotonic() - LINGER_S
        return list({u.heard.talker: u for u in self.utterances.values() if u.changed > since}.values())
