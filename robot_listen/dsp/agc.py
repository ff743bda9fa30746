"""Back from spectra to sound, with automatic gain control (AGC), so that detectors hear a steady level."""

import numpy as np

from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import BINS, HOP, STEP_S
from robot_listen.units import Doubles, Floats, Spectra

LOUDEST_RMS = 0.1
NOISE_RMS = 0.01  # Silero misses far more speech where the noise before it was as loud as speech
FLOOR_RISE = 10 ** (2.0 / 10 * STEP_S)  # 2 dB a second
PEAK_DECAY = float(np.exp(-STEP_S / 2.0))
HUM_BINS = 2  # up to 62 Hz


class Agc:
    def __init__(self) -> None:
        self._overlap = np.zeros(HOP, np.float32)
        self._powers = np.array([1e30, TINY])  # the floor and the peak

    def process(self, spectra: Spectra) -> Floats:
        """(frames, BINS) -> (frames * HOP,)"""
        halves = np.zeros((len(spectra), BINS + 1), np.complex64)
        halves[:, 1 + HUM_BINS :] = spectra[:, HUM_BINS:]
        frames = np.asarray(np.fft.irfft(halves), np.float32)
        return _overlap_add(frames, self._overlap, self._powers)


@kernel
def _overlap_add(frames: Floats, overlap: Floats, powers: Doubles) -> Floats:
    """Hann windows that overlap by half add up to one, so there is no second window."""
    hops = np.empty((len(frames), HOP), np.float32)
    for t, frame in enumerate(frames):
        hops[t] = overlap + frame[:HOP]
        overlap[:] = frame[HOP:]
    hop_powers = (hops * hops).sum(axis=1) / HOP + TINY
    powers[0] = min(powers[0] * FLOOR_RISE, hop_powers.mean())
    powers[1] = max(powers[1] * PEAK_DECAY, hop_powers.max())
    return hops.ravel() * np.float32(min(NOISE_RMS / np.sqrt(powers[0]), LOUDEST_RMS / np.sqrt(powers[1])))
