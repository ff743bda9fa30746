"""Cuts text into words, in any script. Where a script has no spaces, each character counts as a word."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

# Thai to Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]"
)
_HANGUL = re.compile("[\uac00-\ud7a3]")  # it has spaces, but none between a name and its particle
# Over the characters' kinds, because `\w` would cut Hindi or Thai at each vowel sign.
_WORD = re.compile(r"um*|[ld](?:[ldm]|'(?=l)|(?<=d)[.](?=d))*")
_PUNCTUATED_WORD = re.compile(rf"[^\w\s]*{_UNSPACED.pattern}[^\w\s]*|(?:(?!{_UNSPACED.pattern})\S)+")


class Word(NamedTuple):
    folded: str  # equal for words that differ only in case or in Unicode's forms
    start: int  # in the text
    stop: int


def words_in(text: str) -> list[Word]:
    spans = (match.span() for match in _WORD.finditer("".join(map(_kind, text))))
    return [Word(_folded(text[start:stop]), start, stop) for start, stop in spans]


def folded_words(text: str) -> tuple[str, ...]:
    return tuple(word.folded for word in words_in(text))


def split_text(text: str) -> list[str]:
    """The words of `text` with their punctuation: split at white space, and at each unspaced letter."""
    return [text[start:stop] for start, stop in find_word_spans(text)]


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """The start and stop index of each word of `split_text`."""
    return [match.span() for match in _PUNCTUATED_WORD.finditer(text)]


def remove_last_word(text: str) -> str:
    """For audio that breaks off in speech, whose last word is a guess: "stocking" begins like "stop"."""
    words = words_in(text)
    return text[: words[-1].start] if words else text


def is_unspaced(character: str) -> bool:
    return bool(_UNSPACED.match(character))


def without_punctuation(text: str, kept: str = "") -> str:
    """Single spaces in place of all but letters, their marks, digits and what is in `kept`."""
    return " ".join("".join(c if _kind(c) in "uldm" or c in kept else " " for c in text).split())


def joined(texts: list[str]) -> str:
    """With spaces between them, unless their script has none."""
    whole = ""
    for text in filter(None, texts):
        whole += " " + text if whole and not _touches(whole, text) else text
    return whole


def _touches(before: str, after: str) -> bool:
    """Chinese and Japanese have no space even between sentences. Their punctuation is as wide as a letter."""
    return unicodedata.east_asian_width(before[-1]) in ("W", "F") and is_unspaced(after[0])


def _folded(word: str) -> str:
    # Turkish has a dotted capital I and a dotless small one.
    folded = unicodedata.normalize("NFKC", word).casefold()
    return folded.replace("\u2019", "'").replace("i\u0307", "i").replace("\u0131", "i")


@lru_cache(maxsize=4096)
def _kind(character: str) -> str:
    """Letter, unspaced letter, digit, mark, apostrophe, what parts a number, or none of them."""
    if character.isalnum():
        alone = is_unspaced(character) or _HANGUL.match(character)
        return "u" if alone else "d" if character.isdigit() else "l"
    if unicodedata.category(character).startswith("M"):
        return "m"
    return "'" if character in "'\u2019" else "." if character in ".,:" else " "
