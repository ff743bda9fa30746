"""How a source reaches the microphones, echoes and all. It needs no geometry."""

import numpy as np

from robot_listen.dsp.hermitian import add_outer, quadratic, scale
from robot_listen.dsp.kernel import kernel
from robot_listen.dsp.stft import BINS
from robot_listen.units import Floats, Spectra

MEMORY_FRAMES = 40.0


class SpatialSignature:
    """The running covariance of a source's whitened unit vectors."""

    def __init__(self, mics: int) -> None:
        self._covariance = np.zeros((mics, mics, BINS), np.complex64)
        self.frames = np.zeros(BINS, np.float32)  # that each bin has seen

    def learn(self, unit: Spectra, shares: Floats) -> None:
        """`unit`: (frames, mics, BINS). `shares`: (frames, BINS) of it that are the source's."""
        _learn(self._covariance, self.frames, unit, shares)

    def fit(self, unit: Spectra, mics: int) -> Floats:
        """(frames, BINS): how much better than chance each vector fits. 0 where nothing was learnt."""
        return _fit(self._covariance, self.frames, unit, mics)

    def forget(self, share: float) -> None:
        self._covariance *= np.float32(1 - share)
        self.frames *= np.float32(1 - share)


@kernel
def _learn(covariance: Spectra, frames: Floats, unit: Spectra, shares: Floats) -> None:
    weights = shares * shares + np.float32(1e-6)
    gained = weights.sum(axis=0)
    kept = np.float32(0.99) - gained / np.float32(MEMORY_FRAMES)
    scale(covariance, kept)
    frames[:] = frames * kept + gained
    for t in range(len(unit)):
        add_outer(covariance, unit[t], weights[t])


@kernel
def _fit(covariance: Spectra, frames: Floats, unit: Spectra, mics: int) -> Floats:
    fits = np.empty((len(unit), BINS), np.float32)
    for t in range(len(unit)):
        fit = quadratic(covariance, unit[t])
        for f in range(BINS):
            fits[t, f] = (np.float32(mics) * fit[f] - frames[f]) / (frames[f] + np.float32(2))
    return fits
