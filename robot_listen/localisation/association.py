"""Shares the bins of a step out among the talkers, by how well each bin fits their bearings."""

from typing import NamedTuple

import numpy as np

from robot_listen.dsp.hermitian import likeness
from robot_listen.units import Floats, Spectra

CONTRAST = 8.0  # log odds for each unit of likeness


class Share(NamedTuple):
    """What a step holds for one track."""

    weights: Floats  # (FRAMES, BINS) of direct speech
    directions: Floats  # their direction map


def fits_to(unit: Spectra, waves: Spectra) -> Floats:
    """(talkers, frames, bins) in 0..1, for whitened unit vectors (frames or talkers, mics, bins)."""
    return np.array([likeness(unit, wave) for wave in waves])


def posteriors(fits: Floats, priors: Floats | float = 1.0) -> Floats:
    """Each talker's part of each bin."""
    odds = np.exp(CONTRAST * fits) * priors
    return np.asarray(odds / odds.sum(axis=0), np.float32)
