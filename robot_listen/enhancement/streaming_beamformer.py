"""A causal mask-based MVDR beamformer, steered by the talker's relative transfer function (RTF)."""

import numpy as np

from robot_listen.dsp.hermitian import add_outer, power, project, scale, scaled, whiten, whitener
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import HOP
from robot_listen.localisation.association import fits_to, posteriors
from robot_listen.units import RATE, Floats, Spectra
from robot_listen.vad.beam import mvdr

MEMORY_FRAMES = 3.0 * RATE / HOP
LOADING = 1e-3
PLANE_WAVE_SHARE = np.float32(0.02)  # of the steering, so that bins without speech yet have a direction
POWER_ITERATIONS = 2
SCARCE_LOADING = 3.0  # more, for a covariance from few frames: this much over the square of their number
FEWEST_FRAMES = 12.0  # that the rest counts as after a turn
SHARING_LOADING = 0.1  # where bins are shared out by plane waves, which are never exact


class RunningCovariance:
    """The weighted mean of outer products. In each bin, only frames with weight displace the old ones."""

    def __init__(self, mics: int, bins: int) -> None:
        self.matrix = np.zeros((mics, mics, bins), np.complex64)
        self.frames = np.zeros(bins, np.float32)

    def add(self, spectra: Spectra, weights: Floats) -> None:
        _average(self.matrix, self.frames, spectra, weights)


class OnlineBeamformer:
    def __init__(self, mics: int, bins: int) -> None:
        self._talker, self._rest = RunningCovariance(mics, bins), RunningCovariance(mics, bins)
        self._steering = np.zeros((mics, bins), np.complex64)
        self._weights = np.zeros((mics, bins), np.complex64)

    def learn_noise(self, spectra: Spectra) -> None:
        """`spectra`: (frames, mics, bins) from before the talker began."""
        self._rest.add(spectra, np.ones(spectra.shape[::2], np.float32))

    def learn(self, spectra: Spectra, speech: Floats, waves: Spectra) -> Floats:
        """Gives the talker's share of each bin.

        speech: (frames, bins) the share that is anyone's near speech
        waves: (talkers, mics, bins) plane waves from their bearings, this talker first
        """
        wanted = speech
        if len(waves) > 1:
            whitening = whitener(self._rest.matrix, SHARING_LOADING)
            wanted = (
                speech * posteriors(fits_to(whiten(whitening, spectra)[0], whiten(whitening, waves)[0]))[0]
            )
        self._talker.add(spectra, wanted)
        self._rest.add(spectra, (1 - wanted) ** 2)
        return wanted

    def steer(self, wave: Spectra) -> None:
        """Sets the beam from all that has been learnt. `wave`: (mics, bins) from the talker's bearing."""
        loading = LOADING + SCARCE_LOADING / (1 + float(self._rest.frames.mean())) ** 2
        whitening, ones = whitener(self._rest.matrix, loading), np.ones(len(wave), np.float32)
        for _ in range(POWER_ITERATIONS):
            self._weights = mvdr(whitening, self._steering + PLANE_WAVE_SHARE * wave, ones)
            self._steering = _transfer_function(self._talker.matrix, self._weights, wave)
        self._weights = mvdr(whitening, self._steering + PLANE_WAVE_SHARE * wave, ones)

    def apply(self, spectra: Spectra) -> Spectra:
        """(frames, mics, bins) -> (frames, bins)"""
        return project(spectra, self._weights)

    def forget_talker(self, share: float) -> None:
        self._talker.frames *= np.float32(1 - share)

    def forget_rest(self, share: float) -> None:
        # Its level stays. Learnt anew during speech, it would hold little but the talker, and cancel them.
        frames = self._rest.frames
        frames -= np.float32(share) * np.maximum(frames - FEWEST_FRAMES, 0)
        self._rest.matrix[np.tril_indices(len(self._steering), -1)] *= np.float32(1 - share)


@kernel
def _average(matrix: Spectra, frames: Floats, spectra: Spectra, weights: Floats) -> None:
    gained = weights.sum(axis=0)
    frames[:] = np.minimum(frames + gained, np.float32(MEMORY_FRAMES))
    share = np.float32(1) / (frames + np.float32(1e-6))
    scale(matrix, np.float32(1) - gained * share)
    for t in range(len(spectra)):
        add_outer(matrix, spectra[t], weights[t] * share)


@kernel
def _transfer_function(covariance: Spectra, weights: Spectra, wave: Spectra) -> Spectra:
    """A step of power iteration toward the max-SNR (GEV) solution, with the length and phase of `wave`."""
    mics, bins = wave.shape
    response = np.zeros_like(wave)
    for i in range(mics):
        for j in range(i + 1):
            for f in range(bins):
                response[i, f] += covariance[i, j, f] * weights[j, f]
        for j in range(i):
            for f in range(bins):
                response[j, f] += covariance[i, j, f].conjugate() * weights[i, f]
    for f in range(bins):
        length, along = np.float32(TINY), np.complex64(0)
        for i in range(mics):
            length += power(response[i, f])
            along += response[i, f].conjugate() * wave[i, f]
        turn = scaled(along, np.sqrt(np.float32(mics) / length) / np.sqrt(power(along) + np.float32(TINY)))
        for i in range(mics):
            response[i, f] *= turn
    return response
