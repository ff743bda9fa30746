"""A direction of arrival (DoA)."""

from typing import NamedTuple

from robot_listen.units import signed_angle

SAME_PLACE_DEG = 15.0


def same_place(first_deg: float, second_deg: float, slack_deg: float = 0.0) -> bool:
    """Whether speech from these two azimuths counts as one talker's."""
    return abs(signed_angle(first_deg - second_deg)) <= SAME_PLACE_DEG + slack_deg


class Direction(NamedTuple):
    azimuth_deg: float  # counter-clockwise
    elevation_deg: float  # up from the horizontal

    def seen_at(self, yaw_deg: float) -> "Direction":
        """A direction in the world, in the axes of a robot with that yaw."""
        return Direction(self.azimuth_deg - yaw_deg, self.elevation_deg)
