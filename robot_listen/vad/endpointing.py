"""The VAD state machine of one talker: from each step's probability of speech to an utterance's limits."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from robot_listen.dsp.stft import STEP_S

VOICED = 0.25  # a step with this probability begins or prolongs a stretch of speech
FAINT = 0.1  # and with this, it may be a word's start
RESUMED, PAUSE_STEPS = (
    0.5,
    2,
)  # after a pause of that many steps, a lone step under this is a flicker of noise
WAIT_STEPS = 2  # beyond the wait, for a faint sound to become a word
SHORTEST_WAIT_STEPS = 4  # longer than the gaps within a command
LONGEST_WAIT_STEPS = round(3 / STEP_S)  # with the longest utterance, this still fits a recogniser
TAIL_STEPS = 2  # after the last step of speech; once they have passed, the final's audio is known
WORD_TAIL_STEPS = 3  # a word alone needs its last consonant, which can follow a silent closure
WORD_STEPS = round(1.2 / STEP_S)
SYLLABLE_STEPS = 2  # anything shorter has no prosody to judge
ONSET_STEPS = 8  # by how much faint sound can date a start back


class Wait(NamedTuple):
    """The pause that ends an utterance, in hangovers. Fitted to the splits and delays of simulated rooms."""

    undecided: float  # at even odds that the talker goes on
    per_log_odds: float
    least: float
    most: float = 1.5

    def hangovers(self, unfinished_log_odds: float) -> float:
        return min(max(self.undecided + self.per_log_odds * unfinished_log_odds, self.least), self.most)


# Talkers often go on after a finished sentence, and its prosody hardly tells when, so none ends sooner.
WORD_WAIT, SENTENCE_WAIT = Wait(0.625, 0.35, least=0.5), Wait(1.5, 0.5, least=1.0)


class Phase(Enum):
    UNSURE = auto()  # something is heard, and nothing has been said about it yet
    SPEAKING = auto()
    OVER = auto()


class Endpointer:
    def __init__(self, hangover_s: float, step: int, unfinished: Callable[[], float] | None = None) -> None:
        """`unfinished`: gives the log odds that the talker goes on. Without it, the wait is the hangover."""
        self._hangover = self._wait = round(hangover_s / STEP_S)
        self._unfinished = unfinished
        self.fixed_hangover_s: float | None = None  # overrides the wait of an open utterance
        self.phase = Phase.UNSURE
        self.first = self.last = step  # of speech; until there is any, of faint sound
        self._onset = step
        self._voiced = False
        self._before = 0.0  # the probability of speech a step ago

    @property
    def is_word(self) -> bool:
        return self.last - self.first < WORD_STEPS

    @property
    def tail_steps(self) -> int:
        return WORD_TAIL_STEPS if self.is_word else TAIL_STEPS

    def process(self, step: int, speaking: float, opens: bool, contested: bool = False) -> None:
        """`speaking`: a probability. `opens`: this is known to be a talker. `contested`: another speaks."""
        is_open = self.phase is Phase.SPEAKING
        is_flicker = (
            is_open and step - self.last > PAUSE_STEPS and speaking < RESUMED and self._before < VOICED
        )
        self._before = speaking
        if speaking >= VOICED and not is_flicker:
            if not self._voiced:
                self.first, self._voiced = max(self._onset, step - ONSET_STEPS), True
            self.last, self._wait = step, self._hangover
        elif speaking < FAINT:
            self._onset = step + 1
        elif not self._voiced:
            self.last = step
        if contested:  # the sound is no longer this talker's alone
            self._wait = self._hangover
        elif is_open and step - self.last == SHORTEST_WAIT_STEPS:
            self._wait = self._judged_wait()
        wait = round(self.fixed_hangover_s / STEP_S) if is_open and self.fixed_hangover_s else self._wait
        if step - self.last >= wait + WAIT_STEPS * (is_open and speaking >= FAINT):
            self.phase = Phase.OVER
        elif opens and speaking >= VOICED:
            self.phase = Phase.SPEAKING

    def _judged_wait(self) -> int:
        if self._unfinished is None or self.last - self.first < SYLLABLE_STEPS:
            return self._hangover
        hangovers = (WORD_WAIT if self.is_word else SENTENCE_WAIT).hangovers(self._unfinished())
        return min(round(self._hangover * hangovers), LONGEST_WAIT_STEPS)

    def date_back(self, step: int) -> None:
        """Speech is known to have begun by then. An utterance that has been announced keeps its start."""
        if self.phase is Phase.UNSURE:
            self.first, self._voiced = min(self.first, step) if self._voiced else step, True
