"""The loudspeaker's distortion: a piecewise linear curve ahead of the echo path (a Hammerstein model)."""

import numpy as np

from robot_listen.dsp.kernel import kernel
from robot_listen.frontend.echo_path import BINS, FRAMES, TAPS, predict
from robot_listen.units import Floats, Spectra

LEVELS = 0.5 ** np.arange(6, 0, -1, dtype=np.float32)  # of full scale, at which the curve may bend, each way
SAMPLED = np.s_[..., 3:BINS:5]  # the bins that the curve is fitted to; their neighbours would add little
BEND_PRIOR = 0.1  # the standard deviation of a change of slope
TRUST = np.float32(0.5)  # frames overlap, so four of them say no more than one
DECAY = 0.99  # of what has been learnt, in a step of playback


class Loudspeaker:
    def __init__(self) -> None:
        self._bends = np.zeros(2 * len(LEVELS))
        bins = np.empty(BINS)[SAMPLED].size
        self._lines = np.zeros((len(self._bends), FRAMES + TAPS - 1, bins), np.complex64)
        self._information = np.zeros((len(self._bends),) * 2)

    def distort(self, samples: Floats) -> Floats:
        """(frames, samples) -> the same"""
        return _bent(samples, self._bends.astype(np.float32))

    def adapt(self, newest: Spectra, taps: Spectra, echo: Spectra, error: Spectra) -> float:
        """Recursive least squares on one microphone. Gives the factor by which the taps must follow.

        `newest`: the spectra of `excesses` in this step's frames, (bends, FRAMES, BINS), the newest first.
        `taps`: (TAPS, BINS). `echo`, `error`: (FRAMES, BINS).
        """
        self._lines[:, FRAMES:], self._lines[:, :FRAMES] = self._lines[:, :-FRAMES], newest[SAMPLED]
        taps, echo, error = np.ascontiguousarray(taps[None][SAMPLED]), echo[SAMPLED], error[SAMPLED]
        effects = _effects(self._lines, taps, np.ascontiguousarray(echo))
        # Bins count by the inverse of their error, so that a person hardly does.
        weights = TRUST * (np.abs(error) ** 2 + 1e-3 * np.abs(echo) ** 2 + 1e-20).mean(axis=0) ** -0.5
        rows = (effects * weights).reshape(len(effects), -1).view(np.float32).astype(float)
        # The taps see to the overall gain, so only what a bend adds beyond that counts.
        gains = rows[:-1] @ rows[-1] / (rows[-1] @ rows[-1] + 1.0)
        rows = rows[:-1] - np.outer(gains, rows[-1])
        self._information = DECAY * self._information + rows @ rows.T
        prior = np.eye(len(rows)) / BEND_PRIOR**2
        pull = rows @ (error * weights).ravel().view(np.float32) - (1 - DECAY) * prior @ self._bends
        changes = np.linalg.solve(self._information + prior, pull)
        self._bends += changes
        return float(1 / (1 + np.clip(gains @ changes, -0.5, 1)))


@kernel
def excesses(frames: Floats) -> Floats:
    """How far the samples go past each level, upwards and then downwards: (bends, *frames.shape)."""
    count, length = frames.shape
    past = np.empty((2 * len(LEVELS), count, length), np.float32)
    for k, level in enumerate(LEVELS):
        for t in range(count):
            for n in range(length):
                past[k, t, n] = max(frames[t, n] - level, np.float32(0))
                past[len(LEVELS) + k, t, n] = min(frames[t, n] + level, np.float32(0))
    return past


@kernel
def _bent(frames: Floats, bends: Floats) -> Floats:
    bent = frames.copy()
    for k, past in enumerate(excesses(frames)):
        bent += bends[k] * past
    return bent


@kernel
def _effects(lines: Spectra, taps: Spectra, echo: Spectra) -> Spectra:
    """What each bend adds to the echo, and then the echo itself: (bends + 1, FRAMES, bins)."""
    effects = np.empty((len(lines) + 1, *echo.shape), np.complex64)
    for k, line in enumerate(lines):
        effects[k] = predict(line, taps)[:, 0]
    effects[-1] = echo
    return effects
