"""The sectors from which speech counts as noise, as the robot turns and time passes."""

import math

from robot_listen.control import Ignore
from robot_listen.localisation.heading import Heading
from robot_listen.settings import Sectors, Settings


class IgnoredSectors:
    def __init__(self, settings: Settings, heading: Heading) -> None:
        self._heading = heading
        self._lasting = self._latest = Ignore(settings.ignore_sectors_deg, settings.ignore_frame)
        self._until_s = math.inf

    def obey(self, message: Ignore, given_s: float) -> None:
        self._latest = message
        if message.seconds is None:
            self._lasting = message
        else:
            self._until_s = given_s + message.seconds

    def order(self, seconds: float) -> Ignore:
        return self._latest if seconds < self._until_s else self._lasting

    def at(self, seconds: float) -> Sectors:
        """From the robot's front."""
        order = self.order(seconds)
        if order.frame == "robot":
            return order.sectors_deg
        yaw_deg = round(self._heading.at(seconds) + (self._heading.origin_deg or 0.0))
        return tuple(
            (start, stop) if stop - start >= 360 else ((start - yaw_deg) % 360, (stop - yaw_deg) % 360)
            for start, stop in order.sectors_deg
        )
