"""Frame-level GCC-PHAT over all microphone pairs, with the noise whitened away."""

import numpy as np

from robot_listen.dsp.geometry import AZIMUTHS
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.units import Floats, Spectra

FIRST_BIN = 5  # 190 Hz: lower down, every direction looks alike
MIN_WEIGHT = 0.02  # most bins hold no direct speech, and skipping them is what makes the scan cheap
MIN_SHARE = 0.12  # the same, against the step's highest weight
# Reverberation reaches all microphones at once on average, so it looks like a source overhead. This share of
# what an elevation has over the horizon at every azimuth is put down to that.
DIFFUSE_SHARE = np.float32(0.5)


@kernel
def direction_map(table: Floats, gains: Floats, whitening: Spectra, unit: Spectra, weights: Floats) -> Floats:
    """`scan` as (elevations, AZIMUTHS)."""
    scores = scan(table, gains, whitening, unit, weights).reshape(-1, AZIMUTHS)
    means = scores.sum(axis=1) / np.float32(AZIMUTHS)
    for row in range(len(scores)):
        scores[row] -= DIFFUSE_SHARE * (means[row] - means.min())
    return scores


@kernel
def gather(total: Floats, directions: Floats, decay: np.float32) -> None:
    """Adds a map to a fading sum. The floor keeps a long silence from decaying into denormal numbers."""
    total[:] = total * decay + directions + np.float32(1e-9)


@kernel
def scan(table: Floats, gains: Floats, whitening: Spectra, unit: Spectra, weights: Floats) -> Floats:
    """How well each direction explains the frames: the weighted sum of its match over frames and bins.

    table: (bins, 2, mics, directions) steering vectors a; gains: (mics,) how strongly each one hears
    whitening: (mics, mics, bins) W; unit: (frames, mics, bins) W x / |W x|, the phase transform
    weights: (frames, bins)

    The match is |u^H W a|^2 / |W a|^2. Multiplied out, it is the sum of the pairs' cross-correlations at
    that direction's delays. It is squared, so that a bin which fits no direction well adds little.
    """
    bins, _, mics, directions = table.shape
    scores = np.zeros(directions, np.float32)
    real, imag = np.empty((mics, directions), np.float32), np.empty((mics, directions), np.float32)
    norm = np.empty(directions, np.float32)
    dot_real, dot_imag = np.empty(directions, np.float32), np.empty(directions, np.float32)
    highest = weights[0].copy()
    for t in range(1, len(weights)):
        np.maximum(highest, weights[t], highest)
    least = max(MIN_WEIGHT, MIN_SHARE * highest.max())
    for f in range(FIRST_BIN, bins):
        if highest[f] < least:
            continue
        real[:], imag[:], norm[:] = 0, 0, TINY
        for i in range(mics):
            for j in range(i + 1):
                a, b = whitening[i, j, f].real * gains[j], whitening[i, j, f].imag * gains[j]
                for d in range(directions):
                    real[i, d] += a * table[f, 0, j, d] - b * table[f, 1, j, d]
                    imag[i, d] += a * table[f, 1, j, d] + b * table[f, 0, j, d]
            for d in range(directions):
                norm[d] += real[i, d] * real[i, d] + imag[i, d] * imag[i, d]
        for t in range(len(unit)):
            weight = weights[t, f]
            if weight < least:
                continue
            dot_real[:], dot_imag[:] = 0, 0
            for i in range(mics):
                a, b = unit[t, i, f].real, unit[t, i, f].imag
                for d in range(directions):
                    dot_real[d] += a * real[i, d] + b * imag[i, d]
                    dot_imag[d] += a * imag[i, d] - b * real[i, d]
            for d in range(directions):
                match = (dot_real[d] * dot_real[d] + dot_imag[d] * dot_imag[d]) / norm[d]
                scores[d] += weight * match * match
    return scores
