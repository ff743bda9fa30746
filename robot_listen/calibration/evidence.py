"""Pools observations: the polarity that they agree on, and what their diffuse sound says of each pair."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from robot_listen.calibration.observation import DIFFUSE_HZ, MAX_LAG, Observation
from robot_listen.units import RATE, SPEED_OF_SOUND, Doubles

SAMPLES_PER_M = RATE / SPEED_OF_SOUND
POLARITY_MAJORITY = 0.66
RUNNER_UP_COST = 14.0  # of a candidate with no sharpness at all, in the units of `fit`
NEVER = 1e3

SPACINGS = np.geomspace(0.008, 1.1, 160) * SAMPLES_PER_M
LAGS = np.arange(-4 * MAX_LAG, 4 * MAX_LAG) / 4
# In simulated rooms the coherence shows 3% and 3 mm more than the true spacing.
SPACING_BIAS, SPACING_OFFSET = 1.03, 0.003 * SAMPLES_PER_M
MIN_DIFFUSE_HEIGHT, MIN_DIFFUSE_SHARE = 0.35, 0.45  # of the curve, and of the coherence that it explains


class Evidence:
    """Lengths and times are both in samples at 16 kHz. A take is one observation, all of the same mics."""

    def __init__(self, observations: Sequence[Observation]) -> None:
        self.mics = observations[0].mics
        self.pairs = np.triu_indices(len(self.mics), 1)
        ((pattern, votes),) = Counter(tuple(seen.polarity[0]) for seen in observations).most_common(1)
        agreed = votes >= POLARITY_MAJORITY * len(observations)
        self.polarity = np.array(pattern if agreed else np.ones(len(self.mics)), int)

        self.arrivals = np.array([seen.arrivals for seen in observations], float)  # (takes, candidates, mics)
        sharpness = np.array([seen.sharpness for seen in observations], float)
        self.sharpness = sharpness[:, 0]
        fitting = np.array([(seen.polarity == self.polarity).all(axis=1) for seen in observations])
        self.handicaps = np.where(fitting, RUNNER_UP_COST * (1 - sharpness / sharpness[:, :1]), NEVER)

        signs = self.polarity[self.pairs[0]] * self.polarity[self.pairs[1]]
        coherence = np.mean([seen.diffuse for seen in observations], axis=0) * signs[:, None]
        # (pairs,) each. The trust is 0 where the sound was not diffuse.
        self.spacings, self.lags, self.trust = np.array([_diffuse_fit(pair) for pair in coherence]).T
        self.trust *= min(1.0, 3 / (len(self.mics) - 1)) * (np.mean(self.trust > 0) > 0.4)

    def diffuse_delays(self) -> Doubles:
        """(mics,) each converter's delay as the diffuse sound shows it, or zeros."""
        unit = np.eye(len(self.mics))
        differences = (unit[self.pairs[0]] - unit[self.pairs[1]]) * self.trust[:, None]
        return np.asarray(np.linalg.lstsq(differences, self.lags * self.trust)[0], float)


# A diffuse field's coherence is sinc(2 f d / c), and a converter's delay turns its phase.
_CURVES = np.sinc(2 * np.outer(DIFFUSE_HZ, SPACINGS) / RATE).astype(np.float32)
_ENERGIES = np.sum(_CURVES**2, axis=0)
_TURNS = np.exp(2j * np.pi * np.outer(LAGS, DIFFUSE_HZ) / RATE).astype(np.complex64)


def _diffuse_fit(coherence: np.ndarray) -> tuple[float, float, float]:
    """The spacing and lag of the best curve, and 1 if it is to be believed."""
    turned = np.ascontiguousarray((_TURNS * coherence.astype(np.complex64)).real)
    # In slices, since a large product would wake BLAS's threads.
    products = (turned.reshape(-1, 16, len(coherence)) @ _CURVES).reshape(len(LAGS), -1)
    explained = np.where(products > MIN_DIFFUSE_HEIGHT * _ENERGIES, products**2 / _ENERGIES, 0)
    lag, spacing = np.unravel_index(explained.argmax(), explained.shape)
    believed = explained[lag, spacing] > MIN_DIFFUSE_SHARE * np.sum(np.abs(coherence) ** 2)
    return (SPACINGS[spacing] - SPACING_OFFSET) / SPACING_BIAS, LAGS[lag], float(believed)
