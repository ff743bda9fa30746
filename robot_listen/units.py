"""The sample rate, array types, angles and odds that every layer shares."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

RATE = 16_000  # Hz, of everything after the listener's input
SPEED_OF_SOUND = 343.0  # m/s

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Spectra = NDArray[np.complex64]

Degrees = TypeVar("Degrees", float, Doubles)


def signed_angle(degrees: Degrees) -> Degrees:
    """The same direction in [-180, 180). Of a difference, it is the shorter way round."""
    return (degrees + 180.0) % 360.0 - 180.0


def log_odds(probability: float) -> float:
    """Kept within about 6.2 of 0."""
    return math.log((probability + 0.002) / (1.002 - probability))


def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(min(-log_odds, 50)))
