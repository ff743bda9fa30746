"""Keeps the promise of a `speaking` message: nothing is heard, unless the AEC is seen to remove the voice."""

import math

from robot_listen.dsp.stft import STEP_S
from robot_listen.frontend.detectors import Silero
from robot_listen.frontend.echo import EchoCanceller
from robot_listen.units import Floats

ROOM_RINGS_S = 0.3  # after the robot has stopped talking
VOICE = 0.7  # the probability of speech on the loopback, which a chime, a hiss or a tune does not reach
PROOF_STEPS = 3  # of that, with the echo being cancelled
PROOF_RESTS_S = 1.0  # for which the detector, a tenth of a step's work, is then spared
PROOF_LASTS_S = 2.5  # into the next message, so that a person is not cut off between two sentences
LOOPBACK_RMS = 0.05  # at which the detector hears it, whatever the volume
PEAK_DECAY = math.exp(-STEP_S / 2.0)


class Mute:
    def __init__(self, echo: EchoCanceller | None) -> None:
        self._echo, self._detector = echo, echo and Silero()
        self._since_s = self._until_s = 0.0
        self._proven_s = -math.inf  # when the loopback last carried a voice that was cancelled
        self._steps, self._peak = 0, 1e-6

    @property
    def until_s(self) -> float:
        return 0.0 if self._proven_s > self._since_s - PROOF_LASTS_S else self._until_s

    def announce(self, given_s: float, seconds: float) -> None:
        until_s = given_s + seconds + ROOM_RINGS_S
        if seconds:
            self._since_s, self._until_s = given_s, until_s
        else:
            self._until_s = min(until_s, self._until_s)

    def watch(self, loopback: Floats, at: float) -> None:
        """Call it with each step, after the AEC."""
        if not (self._echo and self._detector and self._echo.playing) or at < self._proven_s + PROOF_RESTS_S:
            self._steps = 0
            return
        self._peak = max(self._peak * PEAK_DECAY, float(loopback.std()), 1e-6)
        if self._detector.process(loopback * (LOOPBACK_RMS / self._peak)) < VOICE:
            self._steps = 0
        elif self._echo.is_cancelling:
            self._steps += 1
            if self._steps >= PROOF_STEPS:
                self._proven_s = at
