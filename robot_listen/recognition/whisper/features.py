"""Whisper's log-mel spectrogram. The silence that pads the window is filled in, not computed."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robot_listen.dsp.stft import transform
from robot_listen.recognition.mel import MelFilterBank
from robot_listen.units import RATE, Floats

FRAME, HOP = 400, 160  # samples
FRAMES_PER_S = RATE // HOP
LOG_FLOOR, LOG_RANGE = -10.0, 8.0  # decades of power


class LogMel:
    def __init__(self, count: int) -> None:
        self._filter_bank = MelFilterBank(count, FRAME)
        self._window = np.hanning(FRAME + 1)[:-1].astype(np.float32)

    def __call__(self, samples: Floats, frames: int) -> Floats:
        """(mels, frames) of `samples` followed by silence."""
        padded = np.pad(np.pad(samples, (0, FRAME)), (FRAME // 2, 0), mode="reflect")
        spectra = transform(sliding_window_view(padded, FRAME)[::HOP][:frames], self._window)
        power = self._filter_bank.compute_power(spectra)
        features = np.full((len(power), frames), LOG_FLOOR, np.float32)
        features[:, : power.shape[1]] = np.log10(np.maximum(power, 10**LOG_FLOOR))
        np.maximum(features, features.max() - LOG_RANGE, out=features)
        return (features + np.float32(4)) / np.float32(4)
