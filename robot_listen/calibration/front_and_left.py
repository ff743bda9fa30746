"""The mounting rests on the first two takes, and either may show a wall's reflection for the talker."""

from collections.abc import Sequence

import numpy as np

from robot_listen.calibration.evidence import NEVER, Evidence
from robot_listen.calibration.fit import RIGHT_ANGLE_SD_DEG, Fit, match, robust
from robot_listen.calibration.mounting import TOLERANCE_DEG
from robot_listen.units import signed_angle

REMOUNTING_PRICE, RUNNER_UP, CLEAR_LEAD = 3.0, 4.0, 2.0  # in the costs of `fit`
SLACK = 0.03  # of the fitted places, in radii
SAME_DIRECTION_DEG = 10.0
MAX_MISS_DEG = 15.0  # of the right angle. Up to half of it goes into the mounting
REMEDY = "a metre away, facing the robot, and further from the walls"


def choose_front_and_left(evidence: Evidence, fit: Fit) -> bool:
    """Keeps the pair of candidates nearest a right angle and the stated mounting, and tells if it is new."""
    costs, directions = match(evidence, fit.places, fit.delays, SLACK)
    front, left = np.degrees(directions[0, :, :1]), np.degrees(directions[1, :, 0])
    apart = signed_angle(left - front)
    pairs = costs[0, :, None] + costs[1] + robust((np.abs(apart) - 90) / RIGHT_ANGLE_SD_DEG)
    pairs += REMOUNTING_PRICE * ((apart < 0) | (np.abs(signed_angle(front)) > TOLERANCE_DEG))
    chosen = np.unravel_index(pairs.argmin(), pairs.shape)
    moved = signed_angle(np.degrees(directions[[0, 1], chosen, 0]) - fit.azimuths_deg[:2])
    if np.abs(moved).max() < SAME_DIRECTION_DEG or any(
        costs[[0, 1], chosen] > costs[:2].min(axis=1) + RUNNER_UP
    ):
        return False
    for take, candidate in enumerate(chosen):
        evidence.handicaps[take, np.arange(costs.shape[1]) != candidate] = NEVER
    return True


def doubt_mounting(evidence: Evidence, fit: Fit, names: Sequence[str]) -> str | None:
    """Which of the two takes to repeat and why, unless they bear each other out."""
    found_deg = fit.azimuths_deg[:2]
    as_stated = np.abs(signed_angle(found_deg - (0, 90))) < MAX_MISS_DEG
    costs, directions = (part[:2] for part in match(evidence, fit.places, fit.delays, SLACK))
    elsewhere = np.abs(signed_angle(np.degrees(directions[..., 0]) - found_deg[:, None])) > SAME_DIRECTION_DEG
    leads = np.where(elsewhere, costs, NEVER).min(axis=1) - np.where(elsewhere, NEVER, costs).min(axis=1)
    if abs((apart := abs(signed_angle(found_deg[1] - found_deg[0]))) - 90) > MAX_MISS_DEG:
        suspect = int(as_stated.argmin() if as_stated.sum() == 1 else leads.argmin())
        return (
            f"The speech from {names[0]} and from {names[1]} is {apart:.0f} degrees apart, not 90, so one "
            f"is a reflection or was misplaced. Repeat the speech from {names[suspect]}, {REMEDY}."
        )
    # Reflections will hardly agree with the stated mounting by chance, but two often make a right angle.
    if not as_stated.all() and leads.min() < CLEAR_LEAD:
        return f"The speech from {names[leads.argmin()]} fits more than one direction. Repeat it {REMEDY}."
    return None
