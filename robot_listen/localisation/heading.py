"""The array's yaw over time, from messages that may come late, out of order, or not at all."""

import bisect

from robot_listen.units import signed_angle

KEPT = 512  # messages
LOOK_AHEAD_S = 0.15  # a turn is taken to go on this long after the last message
MAX_INTERVAL_S = 1.0  # messages further apart say nothing of the motion between them


class Heading:
    def __init__(self) -> None:
        self._samples: list[tuple[float, float]] = []  # (audio seconds, degrees), in order
        # Yaw counts from the first message, so that a talker found before it stays where they are.
        self.origin_deg: float | None = None

    def add(self, seconds: float, yaw_deg: float) -> None:
        if self.origin_deg is None:
            self.origin_deg = yaw_deg
        bisect.insort(
            self._samples, (seconds, signed_angle(yaw_deg - self.origin_deg)), key=lambda sample: sample[0]
        )
        del self._samples[:-KEPT]

    def at(self, seconds: float) -> float:
        """Degrees from `origin_deg`; 0 before any message."""
        samples = self._samples
        following = bisect.bisect(samples, seconds, key=lambda sample: sample[0])
        if following == 0 or len(samples) == 1:
            return samples[0][1] if samples else 0.0
        later = min(following, len(samples) - 1)
        (then, before), (now, after) = samples[later - 1 : later + 1]
        if seconds > now + LOOK_AHEAD_S or not 1e-3 < now - then <= MAX_INTERVAL_S:
            return after if seconds >= now else before
        return after + signed_angle(after - before) * (seconds - now) / (now - then)
