"""What the events tell of the listener's state."""

import math
from typing import Any

Event = dict[str, Any]

SILENT_S = 3.0  # `health` comes each second


class ListenerStatus:
    """One thread calls `observe`, and any may read."""

    def __init__(self) -> None:
        self.health: Event = {}
        self.restarts = self.missed_finals = 0
        self.missed_at = self._heard_at = -math.inf  # monotonic seconds
        self._run: str | None = None
        self._final_seq: int | None = None

    def observe(self, event: Event, now: float) -> None:
        if self._run not in (None, event["run"]):
            self.health, self._final_seq = {}, 0
            self.restarts += 1
        self._run = event["run"]
        if event["type"] == "final":
            self._count(event["seq"] - 1, now)
            self._final_seq = event["seq"]
        elif event["type"] == "health":
            self._count(event["last_seq"].get("final", 0), now)
            self.health, self._heard_at = event, now

    def current_health(self, now: float) -> Event:
        """Empty while the listener is silent."""
        return self.health if now - self._heard_at < SILENT_S else {}

    def _count(self, sent: int, now: float) -> None:
        if self._final_seq is not None and sent > self._final_seq:
            self.missed_finals += sent - self._final_seq
            self.missed_at = now
        self._final_seq = sent
