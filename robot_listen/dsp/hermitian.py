"""Small Hermitian matrices, one for each frequency: (mics, mics, bins), lower triangle only.

Frequency is the last axis, so that every inner loop runs over it with vector instructions.
"""

import numpy as np

from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.units import Floats, Spectra


@kernel
def power(value: np.complex64) -> np.float32:
    return value.real * value.real + value.imag * value.imag


@kernel
def scaled(value: np.complex64, factor: np.float32) -> np.complex64:
    """`value * factor` in two multiplications: numba would first make `factor` complex."""
    return np.complex64(complex(value.real * factor, value.imag * factor))


@kernel
def add_outer(matrix: Spectra, vector: Spectra, weight: Floats) -> None:
    """matrix += weight * vector vector^H, for `vector` (mics, bins) and `weight` (bins,)."""
    mics, bins = vector.shape
    for i in range(mics):
        for j in range(i + 1):
            for f in range(bins):
                matrix[i, j, f] += scaled(vector[i, f] * vector[j, f].conjugate(), weight[f])


@kernel
def scale(matrix: Spectra, factors: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i + 1):
            _scale(matrix[i, j], factors)


@kernel
def quadratic(matrix: Spectra, vector: Spectra) -> Floats:
    """vector^H matrix vector: (bins,)"""
    mics, bins = vector.shape
    total = np.zeros(bins, np.float32)
    for i in range(mics):
        for j in range(i + 1):
            count = np.float32(1 if i == j else 2)
            for f in range(bins):
                total[f] += count * (vector[i, f].conjugate() * matrix[i, j, f] * vector[j, f]).real
    return total


@kernel
def whitener(matrix: Spectra, loading: float) -> Spectra:
    """The lower-triangular W with W^H W = inverse of `matrix`, its diagonal raised by the share `loading`."""
    mics, _, bins = matrix.shape
    factor, inverse = matrix.copy(), np.zeros_like(matrix)
    reciprocal = np.empty(bins, np.float32)
    for i in range(mics):
        for f in range(bins):
            factor[i, i, f] = matrix[i, i, f].real * np.float32(1 + loading) + np.float32(TINY)
        inverse[i, i] = 1
    # Cholesky's elimination, applied to the identity as well.
    for j in range(mics):
        for f in range(bins):
            reciprocal[f] = np.float32(1) / np.sqrt(max(factor[j, j, f].real, np.float32(TINY)))
        for k in range(j + 1):
            _scale(inverse[j, k], reciprocal)
        for i in range(j + 1, mics):
            _scale(factor[i, j], reciprocal)
            for k in range(j + 1):
                _subtract_product(inverse[i, k], factor[i, j], inverse[j, k], False)
            for k in range(j + 1, i + 1):
                _subtract_product(factor[i, k], factor[i, j], factor[k, j], True)
    return inverse


@kernel
def whiten(whitening: Spectra, vectors: Spectra) -> tuple[Spectra, Floats]:
    """W v for `vectors` (n, mics, bins), scaled to unit length, and the squared lengths (n, bins)."""
    count, mics, bins = vectors.shape
    white, lengths = np.zeros_like(vectors), np.zeros((count, bins), np.float32)
    reciprocal = np.empty(bins, np.float32)
    for n in range(count):
        for i in range(mics):
            for j in range(i + 1):
                for f in range(bins):
                    white[n, i, f] += whitening[i, j, f] * vectors[n, j, f]
            for f in range(bins):
                lengths[n, f] += power(white[n, i, f])
        for f in range(bins):
            reciprocal[f] = np.float32(1) / np.sqrt(lengths[n, f] + np.float32(TINY))
        for i in range(mics):
            _scale(white[n, i], reciprocal)
    return white, lengths


@kernel
def project(vectors: Spectra, onto: Spectra) -> Spectra:
    """onto^H v for `vectors` (n, mics, bins) and `onto` (mics, bins): (n, bins)."""
    count, mics, bins = vectors.shape
    products = np.zeros((count, bins), np.complex64)
    for n in range(count):
        for i in range(mics):
            for f in range(bins):
                products[n, f] += onto[i, f].conjugate() * vectors[n, i, f]
    return products


@kernel
def likeness(vectors: Spectra, other: Spectra) -> Floats:
    """|other^H v|^2: for unit vectors, 1 where they are parallel and 1 / mics by chance. (n, bins)"""
    products = project(vectors, other)
    return products.real**2 + products.imag**2


@kernel
def _scale(values: Spectra, factors: Floats) -> None:
    for f in range(len(values)):
        values[f] = scaled(values[f], factors[f])


@kernel
def _subtract_product(total: Spectra, left: Spectra, right: Spectra, conjugate: bool) -> None:
    for f in range(len(total)):
        total[f] -= left[f] * (right[f].conjugate() if conjugate else right[f])
