"""The prompt for a transcription server, and checks of its text, which comes with no confidence."""

import re
from itertools import accumulate

from rapidfuzz import fuzz

from robot_listen.recognition.protocol import Request
from robot_listen.recognition.whisper.repetition import most_repeated
from robot_listen.recognition.words import folded_words, is_unspaced
from robot_listen.units import RATE

MAX_PROMPT_BYTES = 896  # Groq's limit in characters, which this meets however they are counted
SEPARATOR = ", "
MAX_WORDS_PER_S, SPARE_WORDS = 7, 5  # faster than anybody speaks
UNSPACED_LETTERS_PER_WORD, MAX_LETTERS_PER_WORD = 3, 10  # a longer word counts as several
MAX_REPEATS = 15  # of one phrase in a row
ECHO_PHRASE_COUNT = 3  # in the prompt's order, which marks an echo among other words
MIN_CONFIRMING_RATIO = 70  # percent
# Such as [BLANK_AUDIO], (wind blowing), *sighs*, <|nospeech|> and music notes, but not an area code.
ANNOTATION = re.compile(r"\[[^][]*\]|\([^()\d]*\)|\*[^*\d]+\*|<\|[^<>]*\|>|[\u2669-\u266c]")


def select_prompt_phrases(request: Request) -> list[str]:
    """The wake words, and as many of the vocabulary's first phrases as fit."""
    candidates = request.wake_words + request.vocabulary
    totals = accumulate(len((phrase + SEPARATOR).encode()) for phrase in candidates)
    selected = [phrase for phrase, total in zip(candidates, totals, strict=True) if total <= MAX_PROMPT_BYTES]
    wake_word_count = len(request.wake_words)
    return selected[wake_word_count:] + selected[:wake_word_count]  # of a long prompt, Whisper keeps the end


def remove_annotations(text: str) -> str:
    text = " ".join(ANNOTATION.sub(" ", text).split())
    return text if any(map(str.isalnum, text)) else ""


def is_repetition_loop(text: str, request: Request) -> bool:
    """Whether `text` is too long for the audio, or repeats a phrase more often than people do."""
    word_count = sum(
        1 / UNSPACED_LETTERS_PER_WORD if is_unspaced(word[0]) else max(1, len(word) / MAX_LETTERS_PER_WORD)
        for word in folded_words(text)
    )
    max_word_count = SPARE_WORDS + MAX_WORDS_PER_S * len(request.samples) / RATE
    return word_count > max_word_count or most_repeated(text)[0] > MAX_REPEATS


def may_be_echo(text: str, phrases: list[str]) -> bool:
    """Whether `text` could have been copied from the prompt. So could a listed phrase that was said alone."""
    if not (text and phrases):
        return False
    if set(folded_words(text)) <= set(folded_words(" ".join(phrases))):
        return True
    words = _join_words(text)
    starts = range(len(phrases) - ECHO_PHRASE_COUNT + 1)
    return any(_join_words(" ".join(phrases[start : start + ECHO_PHRASE_COUNT])) in words for start in starts)


def is_confirmed(prompted_text: str, unprompted_text: str) -> bool:
    """Whether the two differ only as spellings of the same sounds do."""
    letters = ("".join(folded_words(text)) for text in (prompted_text, unprompted_text))
    return fuzz.ratio(*letters) >= MIN_CONFIRMING_RATIO


def _join_words(text: str) -> str:
    """With a space at each end, so that a substring is a run of whole words."""
    return f" {' '.join(folded_words(text))} "
