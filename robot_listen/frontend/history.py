"""The last half minute of steps, from which utterances are cut."""

from collections import deque
from dataclasses import dataclass
from itertools import islice

from robot_listen.dsp.direction import Direction
from robot_listen.dsp.stft import STEP_S
from robot_listen.units import Floats

KEPT_STEPS = round(30 / STEP_S)


@dataclass(frozen=True, slots=True)
class Moment:
    """What is kept of one step."""

    start_s: float
    end_s: float
    samples: Floats  # (mics, STEP)
    speech: Floats  # (FRAMES, BINS) the share that is near speech
    gains: Floats  # (mics,)
    yaw_deg: float
    bearings: dict[int, Direction]  # in the world, of each settled track, by number
    barge_in: float | None = None  # the evidence of a person in the playback's echo; None with no playback
    is_taken: bool = False  # by speech that a later utterance must not begin with


class History:
    def __init__(self) -> None:
        self._moments: deque[Moment] = deque(maxlen=KEPT_STEPS)
        self.next = 0  # the number of the coming step

    @property
    def oldest(self) -> int:
        return self.next - len(self._moments)

    def append(self, moment: Moment) -> None:
        self._moments.append(moment)
        self.next += 1

    def clear(self) -> None:
        self._moments.clear()

    def __getitem__(self, step: int) -> Moment:
        return self._moments[step - self.oldest]

    def between(self, first: int, stop: int) -> tuple[Moment, ...]:
        return tuple(islice(self._moments, first - self.oldest, stop - self.oldest))
