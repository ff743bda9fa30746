"""Knows a transcript that only repeats what the robot said it was saying."""

import math
import re
from collections import deque
from difflib import SequenceMatcher
from typing import NamedTuple

from anyascii import anyascii

from robot_listen.recognition.words import folded_words, is_unspaced

KEPT = 64  # sentences
ALIKE = 0.8  # of two words' letters, for one to be the other misheard or spelled another way
WORDS_FOR_A_SLIP = 8  # with fewer, a single word of a person's own may be the "not" that matters
# The robot may talk for longer than it said. But an answer often repeats a few words of the question.
OVERRUN_S, OVERRUN_WORDS = 0.6, 3
TIMING_ERROR_S = 2.0


class Said(NamedTuple):
    words: tuple[str, ...]
    start_s: float
    end_s: float

    def explains(self, text: str, start_s: float | None = None, end_s: float | None = None) -> bool:
        """Whether `text`, heard from `start_s` to `end_s`, has only its words, in their order."""
        start_s = self.start_s if start_s is None else start_s
        heard, place, slips = words_of(text), 0, 0
        stop = len(self.words)
        # A few words match by chance, so they must also fit in time. The robot's are taken as evenly spaced.
        if end_s is not None and len(heard) < OVERRUN_WORDS:
            words_per_s = len(self.words) / max(self.end_s - self.start_s, 0.1)
            place = max(0, math.floor((start_s - self.start_s - TIMING_ERROR_S) * words_per_s))
            stop = min(stop, math.ceil((end_s - self.start_s + TIMING_ERROR_S) * words_per_s))
        for word in heard:
            found = (n for n in range(place, stop) if _alike(word, self.words[n]))
            if (match := next(found, None)) is not None:
                place = match + 1
            elif (slips := slips + 1) > len(heard) // WORDS_FOR_A_SLIP:
                return False
        if start_s < self.end_s or not heard:
            return bool(heard)
        return len(heard) >= OVERRUN_WORDS and _alike(heard[-1], self.words[-1])


class OwnWords:
    def __init__(self) -> None:
        self._said: deque[Said] = deque(maxlen=KEPT)

    def add(self, text: str | None, start_s: float, end_s: float) -> None:
        """Whatever the robot was saying ends by `end_s` too."""
        self._said = deque((said._replace(end_s=min(said.end_s, end_s)) for said in self._said), KEPT)
        if words := words_of(text or ""):
            self._said.append(Said(words, start_s, end_s))

    def during(self, start_s: float, end_s: float) -> Said | None:
        """All that the robot said while something was heard, as one."""
        found = [said for said in self._said if said.start_s < end_s and start_s < said.end_s + OVERRUN_S]
        words = tuple(word for said in found for word in said.words)
        return Said(words, found[0].start_s, found[-1].end_s) if found else None


def words_of(text: str) -> tuple[str, ...]:
    """Chinese characters that sound the same are easily written for each other, so they go by their sound."""
    return tuple(
        anyascii(word).lower() if is_unspaced(word[0]) else re.sub("['.,:]", "", word)
        for word in folded_words(text)
    )


def _alike(heard: str, said: str) -> bool:
    if min(len(heard), len(said)) < 5 or heard[0] != said[0]:  # "no" is not "now", nor "unlock" "lock"
        return heard == said
    return SequenceMatcher(None, heard, said).ratio() >= ALIKE
