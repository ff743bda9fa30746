"""Finds repetition in a transcript, in any script."""

from robot_listen.recognition.words import Word, words_in

LONGEST_PHRASE = 12  # units
LONGEST_WORD = 24  # letters


def units(text: str) -> list[str]:
    """Its words. A run of letters that is too long for a word counts letter by letter."""
    return [unit.folded for unit in _units(text)]


def _units(text: str) -> list[Word]:
    found: list[Word] = []
    for word in words_in(text):
        letters = (Word(text[at].casefold(), at, at + 1) for at in range(word.start, word.stop))
        found += letters if word.stop - word.start > LONGEST_WORD else [word]
    return found


def repeats(text: str) -> bool:
    """Whether `text` is one phrase several times over, or has the same four units in a row twice."""
    said = units(text)
    runs = list(zip(said, said[1:], said[2:], said[3:], strict=False))
    periodic = any(said[period:] == said[:-period] for period in range(1, len(said) // 2 + 1))
    return periodic or len(set(runs)) < len(runs)


def most_repeated(text: str) -> tuple[int, list[str]]:
    """The most times that a phrase comes in a row, and that phrase."""
    said = units(text)
    most, phrase = min(1, len(said)), said[:1]
    for period in range(1, LONGEST_PHRASE + 1):
        matched = 0
        for index in range(period, len(said)):
            matched = matched + 1 if said[index] == said[index - period] else 0
            if 1 + matched // period > most:
                most, phrase = 1 + matched // period, said[index + 1 - period : index + 1]
    return most, phrase


def remove_repeats(text: str) -> str:
    """`text` up to the end of the first round, if it is one phrase said several times."""
    said = units(text)
    period = next((n for n in range(1, len(said) // 2 + 1) if said[n:] == said[:-n]), None)
    return text if period is None else text[: _units(text)[period - 1].stop]


def without_loop(text: str) -> str:
    """`text` up to the end of the first round of the loop that it ends in."""
    spans = _units(text)
    said = units(text)[:-1]  # the last may be cut short
    for end in range(1, len(said)):
        for period in range(1, min(end, len(said) - end) + 1):
            if said[end:] == said[end - period : -period]:
                return text[: spans[end - 1].stop]
    return text
