"""Where sound can come from, and how it then reaches the microphones."""

import math
from functools import lru_cache

import numpy as np

from robot_listen.arrays import Array
from robot_listen.dsp.direction import Direction
from robot_listen.dsp.kernel import kernel
from robot_listen.dsp.stft import FREQUENCIES
from robot_listen.units import SPEED_OF_SOUND, Doubles, Floats, Spectra, signed_angle

AZIMUTHS = 72
SPACING_DEG = 360 / AZIMUTHS
# A level plane sees only the cosine of the elevation, so these are about evenly spaced in it.
PLANE_ELEVATIONS_DEG = (0.0, 20.0, 34.0, 47.0, 59.0, 70.0, 81.0)
SPHERE_ELEVATIONS_DEG = (-70.0, -52.0, -36.0, -21.0, -8.0, 4.0, 18.0, 34.0, 48.0, 62.0, 78.0)
ROUGH_GRID = {12.0: 32, 50.0: 15, 90.0: 1}  # azimuths at each elevation
MIN_RADIUS_M = 0.01
FLAT_M = 0.002  # microphones within this of a line or a plane are on it
MAX_PHASE_STEP = 1.3  # radians from one azimuth to the next, beyond which a peak can fall between them


def plane_wave(positions: Doubles, direction: Direction, frequencies: Doubles) -> Spectra:
    """Sound from that direction, as microphones at `positions` (mics, 3) get it: (mics, bins)."""
    azimuth, elevation = map(math.radians, direction)
    level = math.cos(elevation)
    lead_s = (
        positions
        @ (level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation))
        / SPEED_OF_SOUND
    )
    phases = np.outer(2 * np.pi * lead_s, frequencies).astype(np.float32)
    wave = np.empty(phases.shape, np.complex64)
    wave.real, wave.imag = np.cos(phases), np.sin(phases)
    return wave


def diffuse_coherence(positions: Doubles, frequencies: Doubles) -> Doubles:
    """(frequencies, mics, mics), of sound that comes from all round."""
    spacing = np.linalg.norm(positions[:, None] - positions, axis=-1)
    return np.asarray(np.sinc(2 * frequencies[:, None, None] * spacing / SPEED_OF_SOUND), np.float64)


class Geometry:
    """A direction map has the shape (elevations, AZIMUTHS), with azimuth 0 at the robot's front."""

    def __init__(self, array: Array) -> None:
        positions = np.array(array.mounted_positions)
        self.positions = positions - positions.mean(axis=0)  # (mics, 3) metres
        _, spread, axes = np.linalg.svd(self.positions[:, :2])
        is_line = array.is_mono or spread[1] < FLAT_M
        self.line_deg = float(np.degrees(np.arctan2(axes[0, 1], axes[0, 0]))) if is_line else None
        # A line cannot tell elevation from azimuth, and a level plane cannot tell up from down.
        self.is_level = bool(np.ptp(self.positions[:, 2]) <= FLAT_M)
        self.elevations_deg: tuple[float, ...] = (
            (0.0,) if is_line else PLANE_ELEVATIONS_DEG if self.is_level else SPHERE_ELEVATIONS_DEG
        )
        self.radius_m = max(MIN_RADIUS_M, float(np.linalg.norm(self.positions, axis=1).max()))
        self.map_shape = (len(self.elevations_deg), AZIMUTHS)
        self.waves, self.table = self._grid(dict.fromkeys(self.elevations_deg, AZIMUTHS), 7500.0)
        self.rough_waves, self.rough_table = self._grid(ROUGH_GRID, 4000.0)

    def steering(self, direction: Direction) -> Spectra:
        return plane_wave(self.positions, direction, FREQUENCIES)

    def front_and_mirror(self, azimuth_deg: float) -> tuple[float, float | None]:
        """For a line, whichever of a bearing and its mirror image is nearer the front, then the other."""
        if self.line_deg is None:
            return azimuth_deg, None
        pair = (azimuth_deg, (2 * self.line_deg - azimuth_deg) % 360)
        front, mirror = sorted(pair, key=lambda angle: abs(signed_angle(angle)))
        return front, mirror

    def apart(self, first_deg: float, second_deg: float) -> float:
        """The angle between two bearings, as far as the array can tell them apart."""
        return abs(signed_angle(self.front_and_mirror(first_deg)[0] - self.front_and_mirror(second_deg)[0]))

    def _grid(self, azimuths: dict[float, int], top_hz: float) -> tuple[Spectra, Floats]:
        """Steering vectors (directions, mics, BINS), and their useful bins laid out for `gcc_phat.scan`."""
        waves = np.array(
            [self.steering(Direction(360 * k / n, up)) for up, n in azimuths.items() for k in range(n)]
        )
        finest = max(azimuths.values())
        top_hz = min(top_hz, MAX_PHASE_STEP * SPEED_OF_SOUND * finest / (4 * np.pi**2 * self.radius_m))
        useful = waves.T[top_hz >= FREQUENCIES]
        return waves, np.ascontiguousarray(np.stack([useful.real, useful.imag], axis=1))


@kernel
def height(directions: Floats, azimuth_deg: float) -> float:
    """How far a direction map stands above its average at that bearing."""
    cell = round(azimuth_deg / SPACING_DEG) % AZIMUTHS
    return max(0.0, float(directions[:, cell].max() - directions.mean()))


@kernel
def peak_from(directions: Floats, azimuth_deg: float) -> tuple[float, float]:
    """How far a direction map's peak stands above its average, and its degrees from that bearing."""
    off_deg = (directions.argmax() % AZIMUTHS * SPACING_DEG - azimuth_deg + 180) % 360 - 180
    return max(0.0, float(directions.max() - directions.mean())), abs(float(off_deg))


geometry_of = lru_cache(maxsize=4)(Geometry)
