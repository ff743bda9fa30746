"""Finds how an array is turned on the robot, from a talker in front and one on the left."""

from dataclasses import dataclass

from msgspec.structs import replace

from robot_listen.arrays import Array
from robot_listen.units import signed_angle

TOLERANCE_DEG = 35.0  # of the right angle between the two places


@dataclass(frozen=True)
class Turn:
    """What must be done to the bearings that an array gives: negate them if `flipped`, then add `degrees`."""

    degrees: float = 0.0
    flipped: bool = False

    def of_bearing(self, azimuth_deg: float) -> float:
        return ((-azimuth_deg if self.flipped else azimuth_deg) + self.degrees) % 360

    def of_array(self, array: Array) -> Array:
        rotation_deg = round(signed_angle(self.of_bearing(array.rotation_deg)), 1) + 0.0
        return replace(array, rotation_deg=rotation_deg, mirror=array.mirror != self.flipped)


def find_turn(front_deg: float, left_deg: float, line_deg: float | None = None) -> Turn | None:
    """The turn that takes the two bearings to 0 and 90, or None if they are not at a right angle.

    `line_deg`: the axis of an array that is a line.
    """
    if line_deg is None:
        flipped = signed_angle(left_deg - front_deg) < 0
        sign = -1 if flipped else 1
        miss = signed_angle(sign * (left_deg - front_deg) - 90)
        degrees = -sign * front_deg - miss / 2  # either person is as likely to have stood wrongly
    else:
        # A line hears each place in two directions, and turning it over changes nothing.
        flipped = False
        _, miss, ahead = min(
            (round(abs(miss := signed_angle(beside - ahead - 90)), 3), miss, ahead)
            for ahead in (front_deg, 2 * line_deg - front_deg)
            for beside in (left_deg, 2 * line_deg - left_deg)
        )
        # Near its axis it cannot tell azimuth from elevation, so the place that is more abeam decides.
        abeam = abs(abs(signed_angle(ahead - line_deg)) - 90) < 45
        degrees = -ahead if abeam else -ahead - miss
    return Turn(signed_angle(degrees), flipped) if abs(miss) <= TOLERANCE_DEG else None
