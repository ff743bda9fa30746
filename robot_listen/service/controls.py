"""Puts the robot's control messages on the audio clock."""

import time

from msgspec.structs import replace

from robot_listen.control import MAX_SPEAKING_S, Control, Speaking, Yaw
from robot_listen.transport.protocol import Refused

MAX_AGE_S, MAX_LEAD_S = 60.0, 1.0


class ControlClock:
    def __init__(self) -> None:
        self._speaking_until_s = 0.0

    def convert(self, message: Control, captured_s: float, consumed_s: float) -> Control:
        """`captured_s`: the audio second that is being captured. `consumed_s`: where the listener is."""
        if isinstance(message, Yaw):
            age_s = 0.0 if message.time is None else time.time() - message.time
            if not -MAX_LEAD_S <= age_s <= MAX_AGE_S:
                side = "behind" if age_s > 0 else "ahead of"
                raise Refused(
                    f"`time` is {abs(age_s):.1f} s {side} the listener's clock. "
                    "Give Unix seconds from a synchronised clock, or leave it out."
                )
            return replace(message, time=captured_s - age_s)
        if not isinstance(message, Speaking):
            return message
        # The audio that still waits in the ring was captured before the message, so it adds to the span.
        until_s = captured_s + message.seconds
        self._speaking_until_s = until_s if message.seconds else min(until_s, self._speaking_until_s)
        return replace(message, seconds=min(max(self._speaking_until_s - consumed_s, 0.0), MAX_SPEAKING_S))
