"""The array's yaw: the base's plus the head's, which come at their own times and rates."""

import math
from collections import deque
from collections.abc import Iterable

LOOK_AHEAD_S = 0.15  # a turn is taken to go on this long after its last message
MIN_INTERVAL_S = 0.02  # a 1 kHz IMU would use up the listener's limit on requests
STALE_S = 1.0


def yaw_of(x: float, y: float, z: float, w: float) -> float:
    """Radians, of the quaternion's x axis. NaN for all zeros, which drivers send for no orientation."""
    ahead, left = w * w + x * x - y * y - z * z, 2 * (w * z + x * y)
    return math.atan2(left, ahead) if ahead or left else math.nan


class YawSum:
    def __init__(self, sources: Iterable[str]) -> None:
        # The last two of each: (Unix seconds, radians).
        self._samples: dict[str, deque[tuple[float, float]]] = {name: deque(maxlen=2) for name in sources}
        self._heard_at = dict.fromkeys(self._samples, -math.inf)  # monotonic seconds
        self._taken_at, self._changed = -math.inf, False

    def add(self, source: str, stamp_s: float, angle_rad: float, now: float) -> None:
        if math.isfinite(angle_rad):
            self._samples[source].append((stamp_s, angle_rad))
            self._heard_at[source], self._changed = now, True

    def take(self, now: float) -> tuple[float, float] | None:
        """(Unix seconds, degrees), if a new one is due. Until each source has spoken, a sum would jump."""
        if not self._changed or now < self._taken_at + MIN_INTERVAL_S or not all(self._samples.values()):
            return None
        self._taken_at, self._changed = now, False
        stamp_s = max(samples[-1][0] for samples in self._samples.values())
        angle_rad = sum(_continued(samples, stamp_s) for samples in self._samples.values())
        return stamp_s, math.degrees(angle_rad) % 360

    def stale(self, now: float) -> list[str]:
        return [source for source, heard_at in self._heard_at.items() if now - heard_at > STALE_S]


def _continued(samples: deque[tuple[float, float]], stamp_s: float) -> float:
    (earlier_s, before), (last_s, angle) = samples[0], samples[-1]
    if stamp_s - last_s > LOOK_AHEAD_S or last_s - earlier_s < 1e-3:
        return angle
    return angle + math.remainder(angle - before, math.tau) * (stamp_s - last_s) / (last_s - earlier_s)
