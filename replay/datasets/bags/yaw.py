"""The array's yaw from a bag's messages: the base's plus the head's, as the ROS bridge sums them."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from replay.datasets.bags.timing import NS_PER_S
from replay.datasets.bags.topics import IMU, JOINT_STATE, ODOMETRY
from robot_listen.localisation.heading import Heading
from robot_listen.service_settings import BagSettings

MIN_INTERVAL_NS = 4_500_000  # a `Heading` holds 512 readings, which must span the audio's look-ahead


class BagYaw:
    def __init__(self, settings: BagSettings, source_count: int, start_ns: int) -> None:
        """`source_count`: 2 if both the base and the head turn. `start_ns`: any time near the bag's."""
        self._settings, self._source_count, self._start_ns = settings, source_count, start_ns
        self._headings = defaultdict[str, Heading](Heading)  # by message type
        self._last_added_ns: dict[str, int] = {}
        self._pending_ns: deque[int] = deque()

    def add_message(self, message_type: str, message: Any, stamp_ns: int) -> None:
        angle_rad = read_angle(message_type, message, self._settings)
        last_ns = self._last_added_ns.get(message_type, -math.inf)
        if math.isfinite(angle_rad) and abs(stamp_ns - last_ns) >= MIN_INTERVAL_NS:
            self._last_added_ns[message_type] = stamp_ns
            self._headings[message_type].add((stamp_ns - self._start_ns) / NS_PER_S, math.degrees(angle_rad))
            # Until each source has a reading, the sum would jump.
            if len(self._headings) == self._source_count:
                self._pending_ns.append(stamp_ns)

    def pop_readings(self, before_ns: int) -> Iterator[tuple[int, float]]:
        """(stamp_ns, yaw_deg) at each stamp of any source. The other source is interpolated."""
        while self._pending_ns and self._pending_ns[0] < before_ns:
            stamp_ns = self._pending_ns.popleft()
            seconds = (stamp_ns - self._start_ns) / NS_PER_S
            yield stamp_ns, sum(one.at(seconds) + (one.origin_deg or 0) for one in self._headings.values())


def read_angle(message_type: str, message: Any, settings: BagSettings) -> float:
    """Radians, counter-clockwise. NaN if `message` has none."""
    if message_type == JOINT_STATE:
        positions = dict(zip(message.name, message.position, strict=False))
        sign = -1 if settings.head_joint_clockwise else 1
        return sign * float(positions.get(settings.head_joint, math.nan))
    if message_type == IMU and message.orientation_covariance[0] == -1:  # it estimates no orientation
        return math.nan
    q = message.pose.pose.orientation if message_type == ODOMETRY else message.orientation
    ahead, left = q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z, 2 * (q.w * q.z + q.x * q.y)
    return math.atan2(left, ahead) if ahead or left else math.nan  # drivers send zeros for none
