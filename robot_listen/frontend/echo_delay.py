"""Keeps the playback in step with its echo: the bulk delay, jumps of latency, and the clocks' drift."""

from typing import NamedTuple

import numpy as np

from robot_listen.dsp.hermitian import power, scaled
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import STEP
from robot_listen.frontend.echo_path import BINS, WINDOW
from robot_listen.units import Doubles, Floats, Spectra

RADIANS = np.linspace(0, np.pi, BINS, dtype=np.float32)  # in a sample, for each bin
SEARCH = 16384  # samples of playback in which the echo is looked for
HEARD = 2 * STEP
MAX_DELAY = SEARCH - HEARD  # 0.9 s
TAPER = np.hanning(HEARD).astype(np.float32)
SEARCH_DECAY = np.float32(0.75)  # in a step
CLEAR_PEAK = 9.0  # standard deviations of a cross-correlation
SAME_PEAK = 24  # samples
MAX_JUMP = 320  # samples; a larger one takes the search
JUMP_PEAK = 7.0
DRIFT_PRIOR = 150e-6  # a standard deviation, as are the next four
DRIFT_WANDER = 1e-6  # in a step
DELAY_WANDER, LEAST_DELAY_ERROR, MOVE_ERROR = 0.01, 0.03, 0.5  # samples
MAX_DRIFT = 1e-3


class DelaySearch:
    """GCC-PHAT between a microphone and the playback."""

    def __init__(self) -> None:
        self._cross = np.zeros(SEARCH // 2 + 1, np.complex64)
        self._last = -SEARCH
        self.repeats = 0  # how many steps in a row have shown the same delay again

    def forget(self) -> None:
        self._cross[:], self._last = 0, -SEARCH

    def process(self, heard: Floats, played: Floats) -> int | None:
        """The delay in samples, if two steps in a row show it. Both signals end with the newest step."""
        # Differences flatten the spectrum, or the cut ends of the low notes would make peaks of their own.
        padded = np.zeros((2, SEARCH), np.float32)
        padded[0, -HEARD + 1 :] = np.diff(heard[-HEARD:]) * TAPER[1:]
        padded[1] = np.diff(played[-SEARCH - 1 :])
        ours, theirs = np.fft.rfft(padded, norm="forward")
        self._cross *= SEARCH_DECAY
        self._cross += ours * theirs.conj()
        phases = self._cross * (1 / (np.abs(self._cross) + np.float32(TINY)))
        correlation = np.abs(np.fft.irfft(phases)[:MAX_DELAY])
        last, self._last = self._last, int(correlation.argmax())
        if correlation[self._last] * np.sqrt(SEARCH) < CLEAR_PEAK:
            self._last = -SEARCH
        self.repeats = self.repeats + 1 if self._last >= 0 and abs(self._last - last) <= SAME_PEAK else 0
        return self._last if self.repeats else None


class Fit(NamedTuple):
    """What would bring the predicted echo closer to what was heard."""

    delay: float  # samples
    delay_error: float  # a standard deviation
    gain: float
    saved: float  # the share of the error that the gain removes


def delaying(samples: Doubles) -> Spectra:
    """The factors that delay a frame by each of these, (len(samples), BINS)."""
    angles = samples.astype(np.float32)[:, None] * RADIANS
    return np.asarray(np.cos(angles) - np.complex64(1j) * np.sin(angles), np.complex64)


def fit(heard: Spectra, echo: Spectra) -> Fit:
    """For delays under a sample. Both are (frames, mics, BINS)."""
    return Fit(*_fit(heard, echo))


def jump(heard: Spectra, echo: Spectra) -> float:
    """By how many samples the echo clearly came later than predicted, or 0."""
    phases = _phases(heard, echo)
    spread = np.sqrt(2 * np.vdot(phases, phases).real) / WINDOW + TINY
    correlation = np.roll(np.fft.irfft(phases), MAX_JUMP)[: 2 * MAX_JUMP + 1]
    peak = int(correlation[1:-1].argmax()) + 1
    before, height, after = correlation[peak - 1 : peak + 2]
    if height < max(JUMP_PEAK * spread, 2 * correlation[MAX_JUMP]):
        return 0.0
    return peak - MAX_JUMP + float((after - before) / (4 * height - 2 * before - 2 * after + TINY))


class Clock:
    """A Kalman filter of the playback's delay, in samples, and of its drift, in samples for each sample."""

    def __init__(self) -> None:
        self.delay = self.drift = 0.0
        self._covariance = np.diag([0.0, DRIFT_PRIOR**2])

    def advance(self) -> None:
        """By a step."""
        self.delay = min(max(self.delay + STEP * self.drift, -WINDOW / 2), MAX_DELAY)
        motion = np.array([[1.0, STEP], [0.0, 1.0]])
        self._covariance = motion @ self._covariance @ motion.T + np.diag([DELAY_WANDER, DRIFT_WANDER]) ** 2

    def correct(self, found: Fit) -> float:
        """Gives the change of `delay`."""
        variance = self._covariance[0, 0] + found.delay_error**2 + LEAST_DELAY_ERROR**2
        # A turn of the head moves the echo at a stroke, which says nothing of the clocks.
        if found.delay**2 > 9 * variance:
            self._covariance[0, 0] += found.delay**2
            variance += found.delay**2
        gains = self._covariance[0] / variance
        self._covariance -= np.outer(gains, gains) * variance
        self.delay += gains[0] * found.delay
        self.drift = float(np.clip(self.drift + gains[1] * found.delay, -MAX_DRIFT, MAX_DRIFT))
        return float(gains[0] * found.delay)

    def move(self, samples: float) -> None:
        """A step in the delay, of about that size, which is no drift."""
        self.delay += samples
        self._covariance[0, 0] += MOVE_ERROR**2


@kernel
def _phases(heard: Spectra, echo: Spectra) -> Spectra:
    """The cross-spectrum, at unit length where the echo could be all that is heard, and shorter elsewhere."""
    frames, mics, bins = heard.shape
    cross, ours, theirs = np.zeros(bins, np.complex64), np.zeros(bins, np.float32), np.zeros(bins, np.float32)
    for t in range(frames):
        for m in range(mics):
            for f in range(bins):
                cross[f] += heard[t, m, f] * echo[t, m, f].conjugate()
                ours[f] += power(heard[t, m, f])
                theirs[f] += power(echo[t, m, f])
    for f in range(bins):
        size = np.sqrt(ours[f] + np.float32(0.1) * theirs[f]) * np.sqrt(theirs[f] + np.float32(0.1) * ours[f])
        cross[f] = scaled(cross[f], np.float32(1) / (size + np.float32(TINY)))
    return cross


@kernel
def _fit(heard: Spectra, echo: Spectra) -> tuple[float, float, float, float]:
    """Least squares in which each bin counts by the inverse of its error's power, so a person hardly does."""
    frames, mics, bins = heard.shape
    cross, errors, echoes = (
        np.zeros(bins, np.complex64),
        np.zeros(bins, np.float32),
        np.zeros(bins, np.float32),
    )
    for t in range(frames):
        for m in range(mics):
            for f in range(bins):
                error = heard[t, m, f] - echo[t, m, f]
                cross[f] += error * echo[t, m, f].conjugate()
                errors[f] += power(error)
                echoes[f] += power(echo[t, m, f])
    weights = np.float32(1) / (errors + np.float32(0.02) * echoes + np.float32(TINY))
    change = (weights * cross.real).sum() / ((weights * echoes).sum() + 1e-6)
    saved = (2 * change * cross.real.sum() - change**2 * echoes.sum()) / (errors.sum() + TINY)
    weights *= (echoes > 2 * errors) * RADIANS  # a prediction that is far off says nothing of the delay
    information = (weights * echoes * RADIANS).sum() + 1e-6
    return -(weights * cross.imag).sum() / information, 1 / np.sqrt(information), 1 + change, saved
