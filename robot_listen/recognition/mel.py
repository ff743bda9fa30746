"""The mel filter bank of Whisper's and Parakeet's features."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robot_listen.units import RATE, Floats, Spectra


class MelFilterBank:
    """Triangles of equal area on Slaney's scale, which is linear up to mel 15 (1 kHz)."""

    def __init__(self, band_count: int, fft_size: int) -> None:
        log_step = np.log(6.4) / 27
        mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / log_step, band_count + 2)
        edges_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))
        bins_hz = np.fft.rfftfreq(fft_size, 1 / RATE)
        corners_hz = sliding_window_view(edges_hz, 3)
        filters = [np.interp(bins_hz, hz, (0, 2 / (hz[2] - hz[0]), 0)) for hz in corners_hz]
        self.filters = np.array(filters, np.float32)  # (bands, bins)

    def compute_power(self, spectra: Spectra) -> Floats:
        """(frames, bins) -> (bands, frames)"""
        # `@` would wake BLAS's threads, which then spin beside the model.
        power: Floats = np.einsum("mb,fb->mf", self.filters, spectra.real**2 + spectra.imag**2)
        return power
