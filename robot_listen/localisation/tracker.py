"""Follows one talker round the circle by gathering direction maps."""

import math
from dataclasses import dataclass

import numpy as np

from robot_listen.dsp.direction import Direction
from robot_listen.dsp.geometry import AZIMUTHS, SPACING_DEG, Geometry, height
from robot_listen.dsp.kernel import kernel
from robot_listen.dsp.stft import STEP_S
from robot_listen.units import Doubles, Floats

SPEEDS = np.array([0.0, -15, 15, -30, 30, -50, 50])  # degrees a second
MEMORY_S = 4.0
MOVING_HANDICAP = 0.06  # the share by which a moving talker must fit better than a still one
MOVING_COST = 1.0  # and the strength, so that a few bins cannot set one moving
LATELY_S = 0.35
# The last moments overrule the past if they peak this high, this far away, and give the old bearing less.
JUMP_STRENGTH, JUMP_DEG, JUMP_SHARE = 6.0, 10.0, 0.75
NEAR_DEG = 10.0
# A step counts by its probability of speech over the track's highest, to this power. A loud noise that half
# passes for speech would otherwise outweigh a short word.
DOUBT_POWER = 4


@dataclass(frozen=True, slots=True)
class Estimate:
    azimuth_deg: float  # in axes that stay put when the robot turns: the robot's, plus its yaw
    elevation_deg: float
    strength: float  # how far the peak stands above the average direction
    lead: float  # and above the best direction that is over NEAR_DEG away

    @property
    def direction(self) -> Direction:
        return Direction(self.azimuth_deg, self.elevation_deg)


class BearingTracker:
    """Keeps one sum of maps for each of `SPEEDS`, in axes that turn at that speed. The highest peak wins."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._sums = np.zeros((len(SPEEDS), *geometry.map_shape), np.float32)
        self._lately = np.zeros_like(self._sums)
        self._turned_deg = np.zeros(len(SPEEDS))
        self._surest = 0.01  # the highest probability of speech so far
        self.estimate = Estimate(0.0, 0.0, 0.0, 0.0)

    def update(
        self, directions: Floats | None, yaw_deg: float, max_jump_deg: float = 180.0, probability: float = 1.0
    ) -> None:
        """One step passes. `directions`: its map in the robot's axes, if it has one for this talker.
        `probability`: that the step holds speech."""
        self._turned_deg += SPEEDS * STEP_S
        if directions is not None:
            if probability > self._surest:
                kept = np.float32((self._surest / probability) ** DOUBT_POWER)
                self._sums *= kept
                self._lately *= kept
                self._surest = probability
            directions = directions * np.float32((probability / self._surest) ** DOUBT_POWER)
            shifts = (yaw_deg - self._turned_deg) / SPACING_DEG
            _gather(self._sums, directions, shifts, MEMORY_S)
            _gather(self._lately, directions, shifts, LATELY_S)
            _follow_jump(self._sums, self._lately, max_jump_deg)
        speed, row, cell, strength = _peak(self._sums)
        turned = float(self._turned_deg[speed])
        azimuth = (cell * SPACING_DEG + turned) % 360
        line_deg = self._geometry.line_deg
        mirror = cell if line_deg is None else (2 * (line_deg + yaw_deg) - azimuth - turned) / SPACING_DEG
        lead = _lead(self._sums[speed], cell, mirror)
        ups, below = self._geometry.elevations_deg, int(row)
        elevation = ups[below] + (row - below) * (ups[min(below + 1, len(ups) - 1)] - ups[below])
        self.estimate = Estimate(azimuth, elevation, strength, lead)


@kernel
def _follow_jump(sums: Floats, lately: Floats, max_jump_deg: float) -> None:
    """Starts again from the last moments if they clearly disagree: the talker or the robot has moved."""
    speed, _, held, _ = _peak(sums)
    _, _, cell, strength = _peak(lately[speed : speed + 1])
    at_held = height(lately[speed], held * SPACING_DEG)
    if (
        strength >= JUMP_STRENGTH
        and JUMP_DEG <= _degrees_apart(cell, held) <= max_jump_deg
        and at_held < JUMP_SHARE * strength
    ):
        sums[:] = lately


@kernel
def _gather(sums: Floats, directions: Floats, shifts: Doubles, memory_s: float) -> None:
    """Adds `directions` to each sum, moved by that many cells along a Catmull-Rom spline."""
    decay = math.exp(-STEP_S / memory_s)
    around = np.concatenate((directions, directions, directions[:, :4]), axis=1)
    for speed in range(len(sums)):
        whole = math.floor(-shifts[speed])
        u = -shifts[speed] - whole
        a, b = u * ((2 - u) * u - 1) / 2, (u * u * (3 * u - 5) + 2) / 2
        c, d = u * ((4 - 3 * u) * u + 1) / 2, u * u * (u - 1) / 2
        for row in range(len(directions)):
            cells = around[row, (whole - 1) % AZIMUTHS :]
            for k in range(AZIMUTHS):
                moved = a * cells[k] + b * cells[k + 1] + c * cells[k + 2] + d * cells[k + 3]
                sums[speed, row, k] = decay * sums[speed, row, k] + moved


@kernel
def _peak(sums: Floats) -> tuple[int, float, float, float]:
    """The best speed, the peak's fractional elevation row and azimuth cell, and its height."""
    speed, best, average = 0, -np.inf, sums[0].mean()
    for candidate in range(len(sums)):
        rise = sums[candidate].max() - average
        fit = rise * (1 - MOVING_HANDICAP) - MOVING_COST if candidate else rise
        if candidate == 0 or fit > best:
            speed, best = candidate, fit
    row, cell = divmod(sums[speed].argmax(), AZIMUTHS)
    ring = sums[speed, row]
    top, up = ring[cell], 0.0
    if 0 < row < sums.shape[1] - 1:
        up = _vertex(sums[speed, row - 1, cell], top, sums[speed, row + 1, cell])
    return speed, row + up, cell + _vertex(ring[cell - 1], top, ring[(cell + 1) % AZIMUTHS]), top - average


@kernel
def _vertex(before: float, top: float, after: float) -> float:
    """Where the parabola through three even samples peaks, from the middle one."""
    return 0.5 * (after - before) / max(2 * top - before - after, 1e-9)


@kernel
def _lead(sums: Floats, cell: float, mirror: float) -> float:
    runner_up = sums.mean()
    for k in range(AZIMUTHS):
        if min(_degrees_apart(k, cell), _degrees_apart(k, mirror)) > NEAR_DEG:
            runner_up = max(runner_up, sums[:, k].max())
    return float(sums.max() - runner_up)


@kernel
def _degrees_apart(cell: float, other: float) -> float:
    return SPACING_DEG * abs((cell - other + AZIMUTHS / 2) % AZIMUTHS - AZIMUTHS / 2)
