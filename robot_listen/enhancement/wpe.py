"""Weighted prediction error (WPE): subtracts from each frame what earlier frames predict of it."""

import numpy as np

from robot_listen.dsp.hermitian import power
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.units import Floats, Spectra

DELAY = 2  # frames: what arrives sooner is the direct sound and the reflections that help
COEFFICIENTS = 32  # for each bin: microphones times frames of the past
FRAMES_PER_COEFFICIENT = 9  # with fewer, the filter learns the speech itself
VARIANCE_FLOOR = 1e-3
LOADING = 1e-4


def dereverberate(spectra: Spectra) -> Spectra:
    """(frames, mics, bins) -> the same"""
    frames, mics, _ = spectra.shape
    coefficients = min(COEFFICIENTS, frames // FRAMES_PER_COEFFICIENT)
    return _each_bin(spectra, max(coefficients // mics, min(3, coefficients // 8)))


@kernel
def _each_bin(spectra: Spectra, taps: int) -> Spectra:
    frames, mics, bins = spectra.shape
    size, reach = taps * mics, DELAY + taps
    dry = np.empty_like(spectra)
    # Real and imaginary parts lie apart, with time last, so that the sums over time use vector instructions.
    heard = np.zeros((mics, 2, reach + frames), np.float32)
    weight, row = np.empty(frames, np.float32), np.empty((2, frames), np.float32)
    # The past's covariance, and below it the present's correlation with the past.
    system = np.zeros((size + mics, size), np.complex128)
    for f in range(bins):
        weight[:] = TINY
        for t in range(frames):
            for m in range(mics):
                value = spectra[t, m, f]
                heard[m, 0, reach + t], heard[m, 1, reach + t] = value.real, value.imag
                weight[t] += power(value)
        weight[:] = np.float32(1) / (weight + np.float32(VARIANCE_FLOOR) * weight.mean())
        for i in range(size + mics):
            real, imag = _delayed(heard, i, size, frames)
            for t in range(frames):
                row[0, t], row[1, t] = real[t] * weight[t], imag[t] * weight[t]
            for j in range(min(i + 1, size)):
                real, imag = _delayed(heard, j, size, frames)
                system[i, j] = _correlate(row[0], row[1], real, imag)
        filters = _solve(system)
        for m in range(mics):
            row[:] = heard[m, :, reach:]
            for j in range(size):
                real, imag = _delayed(heard, j, size, frames)
                a, b = np.float32(filters[m, j].real), np.float32(filters[m, j].imag)
                for t in range(frames):
                    row[0, t] -= a * real[t] - b * imag[t]
                    row[1, t] -= a * imag[t] + b * real[t]
            for t in range(frames):
                dry[t, m, f] = complex(row[0, t], row[1, t])
    return dry


@kernel
def _delayed(heard: Floats, index: int, size: int, frames: int) -> tuple[Floats, Floats]:
    """Signal `index` of the system: a microphone's past, or from `size` on, its present."""
    tap, mic = divmod(index, len(heard))
    start = heard.shape[2] - frames - (DELAY + tap if index < size else 0)
    return heard[mic, 0, start : start + frames], heard[mic, 1, start : start + frames]


@kernel
def _correlate(real: Floats, imag: Floats, other_real: Floats, other_imag: Floats) -> complex:
    total_real = total_imag = np.float32(0)
    for t in range(len(real)):
        total_real += real[t] * other_real[t] + imag[t] * other_imag[t]
        total_imag += imag[t] * other_real[t] - real[t] * other_imag[t]
    return complex(total_real, total_imag)


@kernel
def _solve(system: np.ndarray) -> np.ndarray:
    """The rows G with G R = P, for `system` = R above P, by Cholesky in place. Spares loading LAPACK."""
    rows, size = system.shape
    loading = LOADING * np.trace(system[:size]).real / max(size, 1) + TINY
    for j in range(size):
        pivot = 1.0
        for i in range(j, rows):
            total = system[i, j]
            for k in range(j):
                total -= system[i, k] * system[j, k].conjugate()
            if i == j:
                pivot = 1 / np.sqrt(max(total.real, 0.0) + loading)
            system[i, j] = pivot if i == j else total * pivot  # the diagonal holds reciprocals
    filters = system[size:]
    for row in filters:
        for j in range(size - 1, -1, -1):
            row[j] *= system[j, j].real
            for k in range(j):
                row[k] -= row[j] * system[j, k]
    return filters
