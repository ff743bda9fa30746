"""Carries word times over to a rewritten text."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from robot_listen.events import TimedWord
from robot_listen.recognition.words import folded_words, split_text


def retime_words(words: Sequence[TimedWord], text: str) -> tuple[TimedWord, ...]:
    """The words of `text`. Those that replace some of `words` divide their span, at their lowest confidence.

    An inserted word has no duration, and the confidence of its neighbour. `words` must not be empty.
    """
    new_words = split_text(text)
    old_keys, new_keys = [folded_words(word.word) for word in words], list(map(folded_words, new_words))
    retimed: list[TimedWord] = []
    for operation, old_start, old_stop, new_start, new_stop in SequenceMatcher(
        None, old_keys, new_keys, autojunk=False
    ).get_opcodes():
        sources, targets = words[old_start:old_stop], new_words[new_start:new_stop]
        if operation == "insert":
            neighbour = words[max(old_start - 1, 0)]
            instant = neighbour.end if old_start else neighbour.start
            retimed += (TimedWord(target, instant, instant, neighbour.confidence) for target in targets)
        elif len(sources) == len(targets):
            retimed += (
                TimedWord(target, source.start, source.end, source.confidence)
                for source, target in zip(sources, targets, strict=True)
            )
        elif targets:
            start, duration = sources[0].start, (sources[-1].end - sources[0].start) / len(targets)
            confidence = min(source.confidence for source in sources)
            retimed += (
                TimedWord(target, start + index * duration, start + (index + 1) * duration, confidence)
                for index, target in enumerate(targets)
            )
    return tuple(retimed)


def shift_words(words: Sequence[TimedWord], offset_s: float) -> tuple[TimedWord, ...]:
    """Also rounds them as events are: to milliseconds, and three decimals of confidence."""
    return tuple(
        TimedWord(
            word.word,
            round(word.start + offset_s, 3),
            round(word.end + offset_s, 3),
            round(word.confidence, 3),
        )
        for word in words
    )
