"""Whether any sound field at all could give these signals on the stated geometry."""

import math
from functools import lru_cache

import numpy as np

from robot_listen.dsp.geometry import Geometry, diffuse_coherence
from robot_listen.dsp.hermitian import power, scaled, whiten, whitener
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import FREQUENCIES
from robot_listen.units import SPEED_OF_SOUND, Floats, Spectra

LOADING = 0.03  # for the mismatch of sound microphones
MAX_PHASE = 2.5  # radians across the array's radius. Higher up, a diffuse field can do anything
FIRST_BIN, MIN_BINS = 3, 12


def implausibility(
    geometry: Geometry, spectra: Spectra, gains: Floats, speech: Floats
) -> tuple[float, float]:
    """The speech's power against a diffuse field's, as a mean logarithm, and how many bins that rests on.

    Sound from real directions gives about 0 or less. An inverted or late channel gives more.
    """
    return _excess(_diffuse_whitening(geometry, tuple(gains > 0)), spectra, gains, speech)


@lru_cache(maxsize=8)
def _diffuse_whitening(geometry: Geometry, alive: tuple[bool, ...]) -> Spectra:
    top_hz = MAX_PHASE * SPEED_OF_SOUND / (2 * np.pi * geometry.radius_m)
    frequencies = FREQUENCIES[: max(MIN_BINS, np.count_nonzero(top_hz > FREQUENCIES))]
    related = np.outer(alive, alive) | np.eye(len(alive), dtype=np.bool_)
    coherence = diffuse_coherence(geometry.positions, frequencies) * related
    return whitener(np.ascontiguousarray(coherence.transpose(1, 2, 0), np.complex64), LOADING)


@kernel
def _excess(whitening: Spectra, spectra: Spectra, gains: Floats, speech: Floats) -> tuple[float, float]:
    frames, mics, bins = len(spectra), len(gains), whitening.shape[2]
    even, powers = np.zeros((frames, mics, bins), np.complex64), np.full((frames, bins), TINY, np.float32)
    for t in range(frames):
        for i in np.flatnonzero(gains):
            for f in range(bins):
                even[t, i, f] = scaled(spectra[t, i, f], np.float32(1) / gains[i])
                powers[t, f] += power(even[t, i, f])
    lengths, total, count = whiten(whitening, even)[1], 0.0, 0.0
    for t in range(frames):
        for f in range(FIRST_BIN, bins):
            weight = speech[t, f] * speech[t, f]
            if weight > 0.05:
                total += weight * math.log(lengths[t, f] / powers[t, f] + 1e-3)
                count += weight
    return total / (count + 1), count
