"""Finds utterances on one microphone, so that an array can be measured however wrong its file is."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from robot_listen.arrays import Array
from robot_listen.calibration.diagnosis import same_side
from robot_listen.calibration.observation import CLOSE, Observation, observe
from robot_listen.capture.checks import Survey
from robot_listen.capture.microphone import captured
from robot_listen.dsp.stft import FRAMES, STEP_S
from robot_listen.frontend.alive import FLAT
from robot_listen.frontend.detectors import Silero
from robot_listen.units import Floats

LOUD_RISE, FADED = 4.0, 0.03  # in power: over the noise floor, and against the utterance's loudest step
FLOOR_RISE = 10 ** (0.2 * STEP_S)  # 2 dB a second
MAX_STEPS, PRE_ROLL_STEPS, PAUSE_STEPS = round(20 / STEP_S), 8, round(0.7 / STEP_S)
MIN_LOUD_STEPS = round(0.5 / STEP_S)
# The person was asked to speak, so little proof is needed. The detector is unsure of reverberant speech.
SPEECH_ABOVE, MIN_SPEECH_STEPS, TRIED_MICS = 0.25, 3, 4
MIN_SHARPNESS = 0.12  # about what noise alone reaches
DETECTOR_RMS = 0.1  # of loud steps. It depends on the level, and raw levels can be tiny

SIDES = (
    "straight in front of the robot",
    "on the robot's own left",
    "behind the robot",
    "on the robot's own right",
    "in front of the robot and to its left",
    "behind the robot and to its left",
)


class Take(NamedTuple):
    observation: Observation
    energy: float  # of its speech


class TakeFinder:
    """Cuts out sounds by their level, and then asks the voice detector about each."""

    def __init__(self, array: Array, rate: int) -> None:
        self.survey = Survey(array, rate)
        self.seconds = 0.0
        self._steps, self._powers = deque[Floats](), deque[float]()
        self._floor, self._loudest = math.inf, 0.0  # the loudest is 0 between sounds
        self._pause_steps = 0
        self._alive = self.survey.monitor.alive  # at the last loud step

    @property
    def speaking(self) -> bool:
        return self._loudest > 0

    def add(self, block: Floats) -> Iterator[Take | None]:
        """Each utterance that ends in `block`: None if it was too short or unclear."""
        for step in self.survey.steps(block):
            power = self.survey.monitor.speech_power
            self._steps.append(step)
            self._powers.append(power)
            self.seconds += STEP_S
            self._floor = min(self._floor * FLOOR_RISE, power) if power > FLAT else math.inf
            self._pause_steps += 1
            if power > max(LOUD_RISE * self._floor, FADED * self._loudest):
                self._loudest, self._pause_steps = max(self._loudest, power), 0
                self._alive = self.survey.monitor.alive.copy()
            if not self.speaking and len(self._steps) > PRE_ROLL_STEPS:
                self._steps.popleft()
                self._powers.popleft()
            elif self.speaking and (self._pause_steps >= PAUSE_STEPS or len(self._steps) >= MAX_STEPS):
                yield from self.finish()

    def finish(self) -> Iterator[Take | None]:
        steps, powers, loudest = np.array(self._steps), np.array(self._powers), self._loudest
        self._steps.clear()
        self._powers.clear()
        self._loudest = 0.0
        mics = np.flatnonzero(self._alive)
        if not loudest or not len(mics):
            return
        speech = np.max([_speech_probabilities(steps[:, mic]) for mic in mics[:TRIED_MICS]], axis=0)
        if np.count_nonzero(speech > SPEECH_ABOVE) < MIN_SPEECH_STEPS:
            return
        weights = np.minimum(powers / (FADED * loudest), 1) * (0.2 + speech)
        frames = np.repeat(weights, FRAMES)[:, None].astype(np.float32)
        seen = observe(np.concatenate(steps, axis=1), frames, tuple(mics.tolist()), CLOSE)
        long_enough = np.count_nonzero(powers > FADED * loudest) >= MIN_LOUD_STEPS
        if seen and long_enough and seen.sharpness[0] >= MIN_SHARPNESS:
            yield Take(seen, float(speech @ powers))
        else:
            yield None


def _speech_probabilities(steps: Floats) -> list[float]:
    """Of each of `steps` (steps, STEP)."""
    steps, detector = steps - steps.mean(), Silero()
    gain = np.float32(DETECTOR_RMS / (np.quantile(steps.std(axis=1), 0.9) + 1e-12))
    return [detector.process(step) for step in np.clip(steps * gain, -1, 1)]


def best_take(blocks: Iterable[Floats], finder: TakeFinder) -> Observation | None:
    """Of the utterance with the most speech in a recording."""
    takes = [take for block in blocks for take in finder.add(block) if take]
    takes += filter(None, finder.finish())
    return max(takes, key=lambda take: take.energy).observation if takes else None


def interview(
    array: Array, finder: TakeFinder, sides: Iterable[tuple[str, float]]
) -> Generator[str | Observation, None, None]:
    """Asks for a sentence from each of `sides`, and gives what to say to the user and each observation.

    With each side come the seconds to wait. When they pass, the interview ends.
    """
    takes, pieces = list[Observation](), captured(array)
    blocks = (piece for piece in pieces if isinstance(piece, np.ndarray))
    try:
        list(finder.add(next(blocks)))  # nobody is asked before the card runs
        for side, patience_s in sides:
            yield f"{'Good. ' * bool(takes)}Stand {side}, a metre or two away, and say a sentence."
            wanted, until_s = len(takes) + 1, finder.seconds + patience_s
            while len(takes) < wanted:
                if finder.seconds > until_s and not finder.speaking:
                    return
                for take in finder.add(next(blocks)):
                    if take is None:
                        yield "That was too short or unclear. Say a whole sentence."
                    elif takes and same_side(array, take.observation, takes[-1]):
                        yield "That came from the same place. Move, and say it again."
                    else:
                        takes.append(take.observation)
                        yield take.observation
                    if finder.seconds > until_s and len(takes) < wanted:
                        return
    finally:
        pieces.close()
