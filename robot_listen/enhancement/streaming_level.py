"""Brings a talker to a steady level, without clicks, clipping or noise that swells in the pauses."""

import math

import numpy as np

from robot_listen.dsp.kernel import TINY
from robot_listen.dsp.stft import STEP_S
from robot_listen.units import Floats

SPEECH_RMS = 0.1  # of the loudest recent step
DECAY = math.exp(-STEP_S / 3.0)  # of that step's power, for each step of speech
PEAK = 0.9


class Leveller:
    def __init__(self) -> None:
        self._power, self._gain = TINY, math.inf

    def hear(self, sound: Floats, speech_share: float) -> None:
        """Takes a step's level into account, before it is due or as it is."""
        needed = max(float(np.mean(np.square(sound))), float(np.abs(sound).max() * SPEECH_RMS / PEAK) ** 2)
        self._power = max(self._power * DECAY**speech_share, needed, TINY)

    def process(self, sound: Floats) -> Floats:
        """Call `hear` first."""
        gain = SPEECH_RMS / math.sqrt(self._power)
        before = gain if self._gain == math.inf else self._gain
        self._gain = gain
        # A falling gain is down before the first sample that would be too loud.
        too_loud = np.abs(sound) * before > PEAK
        reached = int(too_loud.argmax()) if too_loud.any() else len(sound)
        gains = np.interp(np.arange(len(sound)), (-1, reached), (before, gain))
        return np.asarray(sound * gains, np.float32)
