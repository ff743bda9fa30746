"""Puts a pipe's blocks on the clock. They carry no times, so only their pace tells late from lost."""

import math
from collections import deque

from robot_listen.capture.card_process import STALL_S
from robot_listen.capture.microphone import CLOCK_WINDOW_S
from robot_listen.capture.pieces import Gap
from robot_listen.units import Floats

PAUSE_S = 0.5  # of the writer, after which samples may be missing
SETTLE_S = 0.5  # without catching up, after which what is still missing counts as lost
CATCHING_UP_S = 0.05
SLIP_S = 0.25  # a stream this close to the clock has caught up
GIVE_UP_S = 3.0  # of a pause, after which open utterances end
PACE_S, PACE_TOLERANCE = 5.0, 0.15


class JitterBuffer:
    """Blocks pass at once, but after a pause: then they wait until the stream catches up or stays behind.

    All times are monotonic seconds.
    """

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self.origin: float | None = None
        self.waiting = 0  # samples, the held ones included
        self._ready: deque[Floats | Gap] = deque()
        self._held: list[Floats] = []
        self._count = 0  # samples so far, lost ones included
        self._recent: deque[tuple[float, float]] = deque()  # (time, the origin that it implies), both rising
        self._arrived, self._is_flowing = -math.inf, False
        self._is_channel_order_known = True
        self._earliest, self._settled_at = (
            math.inf,
            math.inf,
        )  # of the held blocks: their origin; their release
        self._paces = deque([1.0, 1.0], maxlen=2)
        self._pace_since: tuple[float, float] | None = None  # a time, and the origin then

    @property
    def lag_s(self) -> float:
        return self.waiting / self._rate if self._ready else 0.0

    @property
    def pace(self) -> int:
        """1 if the audio keeps coming faster than real time, -1 if slower, otherwise 0."""
        if min(self._paces) > 1 + PACE_TOLERANCE:
            return 1
        return -1 if max(self._paces) < 1 - PACE_TOLERANCE else 0

    def is_stalled(self, now: float) -> bool:
        return not self.waiting and now > self._arrived + STALL_S

    def wait_s(self, now: float) -> float:
        """Until `take` has more, or `is_stalled` turns true."""
        if self._ready:
            return 0.0
        due = [self._settled_at, self._arrived + STALL_S, self._arrived + GIVE_UP_S]
        return min((at - now for at in due if at > now), default=math.inf)

    def put(self, block: Floats, now: float, waited_s: float) -> None:
        """`waited_s`: for the writer, and not for the reader."""
        self._count += len(block)
        self.waiting += len(block)
        implied, self._arrived = now - self._count / self._rate, now
        is_resumed, self._is_flowing = waited_s > PAUSE_S or not self._is_flowing, True
        if self.origin is not None and (self._held or is_resumed):
            self._held.append(block)
            if implied < self._earliest - CATCHING_UP_S:
                self._earliest, self._settled_at = implied, now + SETTLE_S
            if self._earliest <= self.origin + SLIP_S:
                self._release()
        else:
            self._ready.append(block)
        if not self._held:
            self._follow(implied, now)

    def interrupt(self, is_channel_order_known: bool = True) -> None:
        """The stream broke off. Open utterances end now, not when it is back."""
        self._release()
        if self._is_flowing or is_channel_order_known != self._is_channel_order_known:
            self._ready.append(Gap(0, is_channel_order_known))
        self._is_flowing, self._is_channel_order_known = False, is_channel_order_known

    def flush(self) -> None:
        """Nothing more will come."""
        self._release()

    def take(self, now: float) -> Floats | Gap | None:
        if now >= self._settled_at:
            self._release()
        if not self.waiting and now >= self._arrived + GIVE_UP_S:
            self.interrupt(self._is_channel_order_known)
        piece = self._ready.popleft() if self._ready else None
        self.waiting -= 0 if piece is None or isinstance(piece, Gap) else len(piece)
        return piece

    def _release(self) -> None:
        if self.origin is not None and self._held and self._earliest > self.origin + SLIP_S:
            lost = round((self._earliest - self.origin) * self._rate)
            self._ready.append(Gap(lost, self._is_channel_order_known))
            self._count += lost
        self._ready.extend(self._held)
        self._held, self._earliest, self._settled_at = [], math.inf, math.inf

    def _follow(self, implied: float, now: float) -> None:
        """A block can come late but never early, so the earliest recent origin is the true one."""
        while self._recent and self._recent[-1][1] >= implied:
            self._recent.pop()
        self._recent.append((now, implied))
        while self._recent[0][0] < now - CLOCK_WINDOW_S:
            self._recent.popleft()
        self.origin = origin = self._recent[0][1]
        since, origin_then = self._pace_since = self._pace_since or (now, origin)
        if now > since + PACE_S:
            self._paces.append(1 - (origin - origin_then) / (now - since))
            self._pace_since = now, origin
