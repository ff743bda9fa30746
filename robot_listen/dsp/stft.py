"""Cuts the stream into steps of four overlapping frames, and transforms them."""

import numpy as np

from robot_listen.units import RATE, Floats, Spectra

WINDOW = 512
HOP = 256
FRAMES = 4  # in one step, the unit in which the listener works and decides
STEP = FRAMES * HOP
STEP_S = STEP / RATE
BINS = WINDOW // 2  # DC is left out, so an offset in the signal has no effect
FREQUENCIES = np.linspace(RATE / WINDOW, RATE / 2, BINS, dtype=np.float64)  # Hz

HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)


def transform(frames: Floats, window: Floats) -> Spectra:
    """The spectrum of each frame along the last axis. Unless it scales the result, numpy works in doubles."""
    return np.asarray(np.fft.rfft(frames * (window * np.float32(len(window))), norm="forward"), np.complex64)


class Stft:
    """Frame k of the stream ends at sample (k + 1) * HOP. With the usual window it is centred on k * HOP."""

    def __init__(self, channels: int, window: Floats = HANN) -> None:
        self._window, self._overlap = window, len(window) - HOP
        self._samples = np.zeros((channels, self._overlap + STEP), np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(self._samples, len(window), axis=1)
        self._frames = windows[:, ::HOP].transpose(1, 0, 2)

    def process(self, step: Floats) -> Spectra:
        """(channels, STEP) -> (FRAMES, channels, bins), without DC"""
        self._samples[:, : self._overlap] = self._samples[:, -self._overlap :]
        self._samples[:, self._overlap :] = step
        return np.ascontiguousarray(transform(self._frames, self._window)[..., 1:])


class InverseStft:
    """Weighted overlap-add, for a Hann window of four hops. The sound comes `len(tail)` samples late."""

    def __init__(self, window: Floats) -> None:
        self._window = window * np.float32(HOP / np.square(window).sum())
        self.tail = np.zeros(len(window) - HOP, np.float32)  # still lacks later frames, so it fades out

    def process(self, spectra: Spectra) -> Floats:
        """(FRAMES, bins) without DC -> (STEP,)"""
        whole = np.zeros((FRAMES, spectra.shape[1] + 1), np.complex64)
        whole[:, 1:] = spectra
        sound = np.concatenate([self.tail, np.zeros(STEP, np.float32)])
        for k, frame in enumerate(np.fft.irfft(whole) * self._window):
            sound[k * HOP : k * HOP + len(frame)] += frame
        self.tail = sound[STEP:]
        return sound[:STEP]
