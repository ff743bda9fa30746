"""The running spatial covariance of everything that is not near speech."""

import numpy as np

from robot_listen.dsp.hermitian import add_outer, power, scale, whitener
from robot_listen.dsp.kernel import kernel
from robot_listen.dsp.stft import BINS, HOP
from robot_listen.units import RATE, Floats, Spectra

MEMORY_FRAMES = 1.5 * RATE / HOP  # counts frames of noise only, so a long speech does not replace them
# A stream may begin with speech. So the model starts far under the first step, as if after a long quiet:
# speech then stands out as it would from real noise, while noise is learnt within three seconds.
START_LEVEL = 0.002
FEWEST_FRAMES = 2.0
LOADING = 0.005
MAX_SNR = 4.0  # a bang counts as this many times the noise, or it would deafen for seconds
# A surge, which is surely no speech, may count this many times more, so that a new noise is soon nulled.
SURGE = np.float32(30)
MIN_WEIGHT = 0.01  # whatever passes for speech without a break is learnt in the end


class NoiseModel:
    def __init__(self, first: Spectra) -> None:
        """Starts as uncorrelated noise below the level of `first`, (frames, mics, BINS)."""
        mics = first.shape[1]
        self.covariance = np.zeros((mics, mics, BINS), np.complex64)
        self.covariance[range(mics), range(mics)] = START_LEVEL * np.mean(np.abs(first) ** 2, axis=0)
        self.whitening = whitener(self.covariance, LOADING)
        self._frames = np.full(BINS, MEMORY_FRAMES, np.float32)

    def update(self, spectra: Spectra, posterior_snr: Floats, speech: Floats, surges: bool = False) -> None:
        """`posterior_snr`: whitened power for each microphone; `speech`: its share in 0..1. (frames, BINS)"""
        rises = posterior_snr / SURGE if surges else posterior_snr
        _average(self.covariance, self._frames, spectra, rises, speech)
        self.whitening = whitener(self.covariance, LOADING)

    def forget(self, share: float) -> None:
        """Trusts the past less by `share`, so that new frames replace it sooner."""
        self._frames += np.float32(share) * (FEWEST_FRAMES - self._frames)


@kernel
def _average(
    covariance: Spectra, frames: Floats, spectra: Spectra, posterior_snr: Floats, speech: Floats
) -> None:
    count, _, bins = spectra.shape
    weights = (np.float32(1) - speech) ** 3 + np.float32(MIN_WEIGHT)
    gained = weights.sum(axis=0)
    total = np.minimum(frames + gained, np.float32(MEMORY_FRAMES))
    scale(covariance, np.float32(1) - gained / total)
    weight = np.empty(bins, np.float32)
    for t in range(count):
        for f in range(bins):
            # A half-forgotten model may be far too low, so it takes larger rises whole.
            limit = np.float32(MAX_SNR * MEMORY_FRAMES) / total[f]
            weight[f] = weights[t, f] / total[f] * limit / max(posterior_snr[t, f], limit)
        add_outer(covariance, spectra[t], weight)
    frames[:] = total


@kernel
def mean_power(spectra: Spectra) -> Floats:
    """(frames, mics, bins) -> (frames, bins)"""
    count, mics, bins = spectra.shape
    total = np.zeros((count, bins), np.float32)
    for t in range(count):
        for i in range(mics):
            for f in range(bins):
                total[t, f] += power(spectra[t, i, f]) / np.float32(mics)
    return total
