"""The adaptive filter of the acoustic echo canceller (AEC): a Kalman filter in each frequency bin."""

import numpy as np

from robot_listen.dsp.hermitian import power, scaled
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import STEP
from robot_listen.units import Floats, Spectra

WINDOW = 1024
HOP = WINDOW // 4  # frames overlap enough for a filter within each bin to stand for one in time
BINS = WINDOW // 2 + 1
FRAMES = STEP // HOP
TAPS = 22  # frames of reverberation that the filter spans: 350 ms
# The power of each tap, for an echo as loud as the playback. Generous: a filter that expects little is slow.
PRIOR = (2 * 0.8 ** np.arange(TAPS)).astype(np.float32)
PROCESS_NOISE = np.float32(2e-5)  # the share of the path that may change in a frame, unnoticed
SMOOTHING = np.float32(0.25)
EARLY_TAPS = 10  # in which a change of the path is looked for
GRADIENT_DECAY = np.float32(0.7)  # in a step
CHANCE_MISMATCH, SURE_MISMATCH = 0.06, 0.2


class EchoPath:
    """From the playback to each microphone. It learns slowly while a person speaks, by its own account.

    `played` is always (FRAMES + TAPS - 1, BINS), the newest frame first.
    """

    def __init__(self, mics: int) -> None:
        self.taps = np.zeros((mics, TAPS, BINS), np.complex64)
        self._covariance = np.zeros((TAPS, TAPS, BINS), np.complex64)  # of the taps' error; lower triangle
        self._noise = np.zeros(BINS, np.float32)  # the power of what is not echo
        self._gradients = np.zeros((2, mics, EARLY_TAPS, BINS), np.complex64)  # the last step's; all before
        self.missed = np.zeros((FRAMES, BINS), np.float32)  # the power of the echo that the taps may miss
        self.mismatch = 0.0  # how alike the errors' gradients are from step to step: 0 if the path is right

    def forget(self) -> None:
        self.taps[:], self._covariance[:], self._gradients[:] = 0, 0, 0

    def loosen(self, coupling: float | Floats) -> None:
        """The taps may be wrong by an echo of `coupling` times the playback's power, in all bins or each."""
        self._covariance[range(TAPS), range(TAPS)] += PRIOR[:, None] * coupling

    def hasten(self) -> None:
        """The playback is to come a frame later, so each tap takes the place of the one before."""
        self.taps[:, :-1], self.taps[:, -1] = self.taps[:, 1:], 0
        self._covariance[:-1, :-1], self._covariance[-1, :-1] = self._covariance[1:, 1:], 0
        self._gradients[:] = 0

    def adapt(self, heard: Spectra, played: Spectra, coupling: float) -> Spectra:
        """The echo in each frame of `heard` (FRAMES, mics, BINS), by the path as it was before that frame."""
        prior = np.float32(coupling) * PRIOR
        echo = _kalman(heard, played, self.taps, self._covariance, self._noise, self.missed, prior)
        self.mismatch, unexplained = _mismatch(heard - echo, played, self._gradients)
        # A person's voice pulls the taps another way in each step. A changed path keeps pulling one way.
        if self.mismatch > CHANCE_MISMATCH:
            share = min(1.0, (self.mismatch - CHANCE_MISMATCH) / (SURE_MISMATCH - CHANCE_MISMATCH))
            self.loosen(np.float32(0.3 * share) * np.minimum(unexplained, np.float32(4 * coupling)))
        return echo


@kernel
def predict(played: Spectra, taps: Spectra) -> Spectra:
    """The echo, (frames, mics, bins), the oldest frame first."""
    mics, length, bins = taps.shape
    frames = len(played) - length + 1
    echo = np.zeros((frames, mics, bins), np.complex64)
    for t in range(frames):
        for m in range(mics):
            for i in range(length):
                line = played[frames - 1 - t + i]
                for f in range(bins):
                    echo[t, m, f] += taps[m, i, f] * line[f]
    return echo


@kernel
def _kalman(
    heard: Spectra,
    played: Spectra,
    taps: Spectra,
    covariance: Spectra,
    noise: Floats,
    missed: Floats,
    prior: Floats,
) -> Spectra:
    """All microphones share one covariance, since they share the playback."""
    mics, length, bins = taps.shape
    frames = len(heard)
    echo, gain = np.empty_like(heard), np.empty(bins, np.complex64)
    for t in range(frames):
        line = played[frames - 1 - t : frames - 1 - t + length]
        echo[t] = predict(line, taps)[0]
        error = heard[t] - echo[t]
        spread = np.zeros((length, bins), np.complex64)  # covariance @ conj(line)
        for i in range(length):
            for j in range(i + 1):
                for f in range(bins):
                    spread[i, f] += covariance[i, j, f] * line[j, f].conjugate()
            for j in range(i):
                for f in range(bins):
                    spread[j, f] += (covariance[i, j, f] * line[i, f]).conjugate()
        missed[t] = 0
        for i in range(length):
            for f in range(bins):
                missed[t, f] += (line[i, f] * spread[i, f]).real
        noise *= np.float32(1) - SMOOTHING
        for m in range(mics):
            for f in range(bins):
                noise[f] += SMOOTHING / np.float32(mics) * power(error[m, f])
        trust = np.float32(1) / (np.abs(missed[t]) + noise + np.float32(TINY))
        for i in range(length):
            for f in range(bins):
                gain[f] = scaled(spread[i, f], trust[f])
            for j in range(i + 1):
                for f in range(bins):
                    covariance[i, j, f] -= gain[f] * spread[j, f].conjugate()
            for m in range(mics):
                for f in range(bins):
                    taps[m, i, f] += gain[f] * error[m, f]
            for f in range(bins):
                change = PROCESS_NOISE * (power(taps[0, i, f]) + prior[i])
                covariance[i, i, f] = covariance[i, i, f].real + change
    return echo


@kernel
def _mismatch(error: Spectra, played: Spectra, gradients: Spectra) -> tuple[float, Floats]:
    """The cosine between this step's gradient and those of the steps that share no sample with it, and
    the error's power over the playback's in each bin."""
    frames, mics, bins = error.shape
    length = gradients.shape[2]
    errors, lines = np.full(bins, TINY, np.float32), np.full(bins, TINY, np.float32)
    for t in range(frames):
        for m in range(mics):
            for f in range(bins):
                errors[f] += power(error[t, m, f]) / np.float32(frames * mics)
    for i in range(frames + length - 1):
        for f in range(bins):
            lines[f] += power(played[i, f]) / np.float32(frames + length - 1)
    weights = np.float32(1) / (np.sqrt(errors) * np.sqrt(lines))
    alike, new, old = np.float32(0), np.float32(1e-6), np.float32(1e-6)
    for m in range(mics):
        for i in range(length):
            gradient = np.zeros(bins, np.complex64)
            for t in range(frames):
                line = played[frames - 1 - t + i]
                for f in range(bins):
                    gradient[f] += scaled(error[t, m, f] * line[f].conjugate(), weights[f])
            last, before = gradients[0, m, i], gradients[1, m, i]
            for f in range(bins):
                alike += (gradient[f] * before[f].conjugate()).real
                new += power(gradient[f])
                old += power(before[f])
                before[f] = scaled(before[f], GRADIENT_DECAY) + last[f]
                last[f] = gradient[f]
    return float(alike / np.sqrt(new * old)), errors / lines
