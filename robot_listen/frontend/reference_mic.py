"""What one microphone says by itself. Neither the mask nor the array's geometry can mislead it."""

import math

import numpy as np

from robot_listen.dsp.agc import FLOOR_RISE, Agc
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import BINS, FRAMES, STEP_S
from robot_listen.frontend.detectors import Silero
from robot_listen.units import Floats, Spectra

FLOOR_BIAS = np.float32(8)  # how far noise rises over its minima
# Clear speech is speech by Silero, far over the noise, for some steps of one loud stretch. It counts only
# where fainter speech is rare: far talk and babble have their loud moments too.
CLEAR_PROBABILITY, CLEAR_SNR_DB, CLEAR_STEPS = 0.45, 16.0, 4
RINGING_PROBABILITY, RINGING_SNR_DB = 0.28, 22.0  # Silero is less sure of speech in a very live room
RINGING = np.float32(0.75)  # the share of a bin's power that a room may still hold one frame later
LOUD_SNR_DB, MAX_LULL_STEPS = 12.0, 4
MAX_FAINT_SHARE, FAINT_RATE = 0.06, STEP_S / 6.0
MAX_ONSET_STEPS = round(1.5 / STEP_S)
LOW_BIN, HIGH_BIN = 8, 112  # 280 to 3500 Hz


class ReferenceMic:
    """Silero, and a noise floor that follows the minima of each bin's power."""

    def __init__(self) -> None:
        self.silero, self._agc = Silero(), Agc()
        self.probability = 0.0  # of speech, near or far
        self.floor = np.full(BINS, 1e30, np.float32)  # a power
        self.snr_db = 0.0  # of the last step over the floor, averaged over the speech band
        self._smoothed = np.zeros(BINS, np.float32)
        self.onsets = np.zeros((FRAMES, BINS), np.float32)  # the share of each bin that is no reverberation
        self._ringing = np.zeros(BINS, np.float32)
        self.voiced_steps = 0  # in a row, by Silero
        self.hears_speech = False  # clearly, in the last step
        self.clear_since = 0  # steps since the loud stretch began, if it is known to be speech; otherwise 0
        self._loud_steps = self._clear_steps = self._steps_since_clear = 0
        self._lull_steps, self._faint_share = MAX_LULL_STEPS, 0.0

    def speech_share(self, powers: Floats) -> Floats:
        """(FRAMES, BINS): the share of `powers` that is over the noise."""
        return np.asarray(np.maximum(1 - FLOOR_BIAS * self.floor / (powers + TINY), 0), np.float32)

    def process(self, spectra: Spectra, powers: Floats) -> None:
        """`spectra`: (FRAMES, BINS) of the microphone. `powers`: (FRAMES, BINS), the mean of them all."""
        self.probability = self.silero.process(self._agc.process(spectra))
        self.snr_db = _follow_floor(self.floor, self._smoothed, powers)
        self.voiced_steps = self.voiced_steps + 1 if self.probability >= RINGING_PROBABILITY else 0
        is_speech, is_clear = self.probability >= CLEAR_PROBABILITY, self.snr_db >= CLEAR_SNR_DB
        self._lull_steps = 0 if self.snr_db >= LOUD_SNR_DB else self._lull_steps + 1
        self._loud_steps = 0 if self._lull_steps > MAX_LULL_STEPS else self._loud_steps + 1
        if self._clear_steps < CLEAR_STEPS:
            self._faint_share += FAINT_RATE * ((is_speech and not is_clear) - self._faint_share) + 1e-9
        is_loud = self.snr_db >= RINGING_SNR_DB and self.probability >= RINGING_PROBABILITY
        counts = ((is_speech and is_clear) or is_loud) and self._faint_share <= MAX_FAINT_SHARE
        self._steps_since_clear = 0 if counts else self._steps_since_clear + 1
        lapsed = not self._loud_steps or self._steps_since_clear > MAX_ONSET_STEPS
        self._clear_steps = 0 if lapsed else self._clear_steps + counts
        self.hears_speech = is_clear and self._clear_steps > 0 and self._steps_since_clear <= MAX_LULL_STEPS
        _find_onsets(self.onsets, self._ringing, powers)
        known = self.hears_speech and self._clear_steps >= CLEAR_STEPS
        self.clear_since = min(self._loud_steps, MAX_ONSET_STEPS) if known else 0


@kernel
def _follow_floor(floor: Floats, smoothed: Floats, powers: Floats) -> float:
    now = powers.sum(axis=0) / np.float32(len(powers)) + np.float32(TINY)
    rate = np.float32(0.5 if smoothed[0] else 1.0)
    for f in range(BINS):
        smoothed[f] += rate * (now[f] - smoothed[f])
        floor[f] = min(floor[f] * np.float32(FLOOR_RISE), smoothed[f])
    return 10 * math.log10((now[LOW_BIN:HIGH_BIN] / floor[LOW_BIN:HIGH_BIN]).mean())


@kernel
def _find_onsets(onsets: Floats, ringing: Floats, powers: Floats) -> None:
    for t in range(len(powers)):
        for f in range(BINS):
            onsets[t, f] = max(1 - ringing[f] / (powers[t, f] + np.float32(TINY)), 0)
            ringing[f] = max(RINGING * ringing[f], powers[t, f], np.float32(TINY))
