"""NeMo's log-mel features."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robot_listen.dsp.stft import transform
from robot_listen.recognition.mel import MelFilterBank
from robot_listen.units import Floats

FFT_SIZE, WINDOW_SIZE, HOP = 512, 400, 160  # samples
BAND_COUNT = 80
PREEMPHASIS = 0.97
POWER_FLOOR, STD_FLOOR = 2.0**-24, 1e-5
ENERGY_QUANTILES, MARGIN_FRAMES = (0.05, 0.95), 15
MAX_TRIMMED_FRAMES = 120  # at either end, so that one impulse cannot stand for a whole sentence

_WINDOW = np.pad(np.hanning(WINDOW_SIZE), (FFT_SIZE - WINDOW_SIZE) // 2).astype(np.float32)
_FILTER_BANK = MelFilterBank(BAND_COUNT, FFT_SIZE)


def compute_features(samples: Floats) -> Floats:
    """(n,) at 16 kHz -> (n // HOP, BAND_COUNT). Needs two frames."""
    log_mel = compute_log_mel(samples)
    return standardise_bands(log_mel, find_active_frames(log_mel))


def compute_log_mel(samples: Floats) -> Floats:
    emphasised = np.append(samples[:1], samples[1:] - np.float32(PREEMPHASIS) * samples[:-1])
    frames = sliding_window_view(np.pad(emphasised, FFT_SIZE // 2), FFT_SIZE)[::HOP][: len(samples) // HOP]
    log_mel: Floats = np.log(_FILTER_BANK.compute_power(transform(frames, _WINDOW)).T + POWER_FLOOR)
    return log_mel


def standardise_bands(log_mel: Floats, statistics_frames: slice) -> Floats:
    mean, std = log_mel[statistics_frames].mean(axis=0), log_mel[statistics_frames].std(axis=0, ddof=1)
    return np.ascontiguousarray((log_mel - mean) / (std + STD_FLOOR), np.float32)


def find_active_frames(log_mel: Floats) -> slice:
    """All but the quiet lead-in and tail.

    NeMo takes the statistics from all frames, as it was trained on trimmed recordings. Here most of a short
    command's frames are lead-in, which would skew them.
    """
    energy = np.cumsum(np.exp(log_mel).sum(axis=1))
    start, stop = np.searchsorted(energy, energy[-1] * np.array(ENERGY_QUANTILES)).tolist()
    return slice(
        min(max(start - MARGIN_FRAMES, 0), MAX_TRIMMED_FRAMES),
        max(stop + MARGIN_FRAMES, len(log_mel) - MAX_TRIMMED_FRAMES),
    )
