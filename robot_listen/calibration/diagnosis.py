"""Names what is likely wrong with an array, from utterances on several sides of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from robot_listen.arrays import Array
from robot_listen.calibration.evidence import SAMPLES_PER_M, Evidence
from robot_listen.calibration.explanation import Explainer, Explanation
from robot_listen.calibration.fit import radius_of
from robot_listen.calibration.observation import Observation
from robot_listen.units import RATE

MIN_SIDES, MAX_SIDES = 3, 8
SAME_SIDE = 0.1  # the RMS difference of two takes' arrivals, in radii: about 8 degrees
MIN_SHARPNESS = 0.15  # under it, noise or a second talker decides the arrivals
CLEAR_SHARPNESS = 0.4
MIN_EXPLAINED = 0.7  # the share of the takes that a fault must account for
MIN_GAIN = 10.0  # in cost, beyond the fault's price: an hour of talk gives chance many tries
# Smaller errors hardly move a bearing, and a solid body makes an array seem up to 1.5 times its size.
USUAL_SIZES, MIN_SHIFT, MIN_DELAY = (0.62, 1.7), 0.25, 0.3  # shifts and delays in radii
LONGEST_WAIT = 8  # utterances between diagnoses: one can take a tenth of a second

CALIBRATE = "run `robot-listen calibrate`."


@dataclass(frozen=True)
class Finding:
    fault: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.fault}. {self.remedy}"


class ArrayCheck:
    """Keeps the latest observation from each of the last few sides, and what they show."""

    def __init__(self, array: Array, observations: Iterable[Observation] = ()) -> None:
        """`observations` are judged once, all together."""
        self._array = array
        self.sides: list[Observation] = []
        self._taken = self._due = 0
        for observation in observations:
            self._keep(observation)
        self.problems = self._diagnose()

    def add(self, observation: Observation) -> None:
        if not self._keep(observation) or len(self.sides) < MIN_SIDES:
            return
        self._taken += 1
        if self._taken >= self._due:
            problems = self._diagnose()
            settled = len(self.sides) > 4 and bool(problems) == bool(self.problems)
            self._due = self._taken + (min(self._taken // 2, LONGEST_WAIT) if settled else 1)
            self.problems = problems

    def _keep(self, observation: Observation) -> bool:
        if observation.sharpness[0] < MIN_SHARPNESS:
            return False
        others = [
            seen
            for seen in self.sides
            if seen.mics == observation.mics and not same_side(self._array, seen, observation)
        ]
        self.sides = [*others[1 - MAX_SIDES :], observation]
        return True

    def _diagnose(self) -> list[str]:
        return list(map(str, diagnose(self._array, self.sides))) if len(self.sides) >= MIN_SIDES else []


def same_side(array: Array, first: Observation, second: Observation) -> bool:
    limit = SAME_SIDE * radius_of(np.array(array.positions)) * SAMPLES_PER_M
    return first.mics == second.mics and bool(np.std(first.arrivals[0] - second.arrivals[0]) < limit)


def diagnose(array: Array, observations: Sequence[Observation]) -> list[Finding]:
    """`observations` are of the same microphones, from different sides."""
    evidence = Evidence(observations)
    explainer = Explainer(array, evidence)
    best, stated = explainer.best(), explainer.stated
    if best.fit.explained.mean() < MIN_EXPLAINED:
        clear = evidence.sharpness > CLEAR_SHARPNESS
        if np.sum(clear & ~best.fit.explained) < 3 or np.sum(clear & ~stated.fit.explained) < 0.8 * len(
            clear
        ):
            return []
        remedy = f"Check --array, and the `channels` and `positions` in its file, or {CALIBRATE}"
        return [Finding("Speech does not reach the microphones as the array file says", remedy)]
    return findings(array, evidence, explainer, best if stated.total - best.total > MIN_GAIN else stated)


def findings(array: Array, evidence: Evidence, explainer: Explainer, best: Explanation) -> list[Finding]:
    channels, found = np.array(array.microphone_channels)[list(evidence.mics)], []
    fit, radius = best.fit, radius_of(best.fit.places)
    if (reversed_ := channels[evidence.polarity < 0]).size:
        fault = f"{name_channels(reversed_)} reversed in polarity"
        found.append(Finding(fault, f"Exchange the two signal wires, or {CALIBRATE}"))
    if best.moved:
        swaps = [f"{channels[a]} and {channels[b]}" for a, b in explainer.equal_swaps(best.order)]
        fault = f"{name_channels(channels[best.moved])} out of order"
        if swaps:
            fault = f"Channels {swaps[0]}{''.join(f' (or {swap})' for swap in swaps[1:2])} seem swapped"
        found.append(Finding(fault, f"Check the plugs and the array's `channels`, or {CALIBRATE}"))
    late = fit.delays - fit.delays.min()
    if late.max() > max(1.0, MIN_DELAY * radius):
        fault = f"{name_channels(channels[late > late.max() / 4])} {late.max() * 1000 / RATE:.1f} ms late"
        found.append(Finding(fault, f"Use converters on one clock and, if the delay is fixed, {CALIBRATE}"))
    shifts = np.linalg.norm(fit.places - fit.size * explainer.places[best.order], axis=1)
    remedy = f"Check --array and the `positions` in its file, or {CALIBRATE}"
    if shifts.max() > max(1.0, MIN_SHIFT * radius):
        fault = f"Microphones seem up to {shifts.max() * 100 / SAMPLES_PER_M:.0f} cm from their stated places"
        found.append(Finding(fault, remedy))
    elif not USUAL_SIZES[0] < fit.size < USUAL_SIZES[1]:
        width = width_cm(explainer.places)
        found.append(Finding(f"The array seems {fit.size * width:.0f} cm across, not {width:.0f}", remedy))
    return found


def width_cm(places: np.ndarray) -> float:
    return float(np.linalg.norm(places[:, None] - places, axis=2).max() * 100 / SAMPLES_PER_M)


def name_channels(channels: np.ndarray) -> str:
    names = ", ".join(map(str, sorted(channels)))
    return f"Channel {names} seems" if len(channels) == 1 else f"Channels {names} seem"
