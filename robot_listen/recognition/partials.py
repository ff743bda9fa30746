"""Joins an utterance's partial transcripts, each of which covers only its last seconds."""

from dataclasses import replace
from itertools import zip_longest

from robot_listen.events import TimedWord
from robot_listen.recognition.protocol import Transcript
from robot_listen.recognition.words import find_word_spans, folded_words, joined, words_in

MAX_TIME_DIFFERENCE_S = 1.0  # between two transcripts' times for one spoken word


def join_partials(earlier: Transcript, tail: Transcript) -> Transcript:
    """Continues `earlier` with `tail` from the equal word whose times agree best, or else from its start.

    Both have `words` in audio seconds, one for each word of `split_text`.
    """
    if not earlier.words or not tail.words:
        return tail
    tail_keys = [folded_words(word.word) for word in tail.words]
    anchors = [
        (difference_s, earlier_index, tail_index)
        for earlier_index, word in enumerate(earlier.words)
        for tail_index, other in enumerate(tail.words)
        if (difference_s := abs(_get_centre_s(word) - _get_centre_s(other))) <= MAX_TIME_DIFFERENCE_S
        and folded_words(word.word) == tail_keys[tail_index]
    ]
    preceding_count = sum(_get_centre_s(word) < tail.words[0].start for word in earlier.words)
    _, earlier_index, tail_index = min(anchors, default=(0.0, preceding_count, 0))
    earlier_starts = [start for start, _ in find_word_spans(earlier.text)] + [len(earlier.text)]
    head, rest = (
        earlier.text[: earlier_starts[earlier_index]],
        tail.text[find_word_spans(tail.text)[tail_index][0] :],
    )
    text = head + rest if anchors else joined([head.rstrip(), rest])
    return replace(tail, text=text, words=earlier.words[:earlier_index] + tail.words[tail_index:])


def find_stable_prefix(earlier_text: str, text: str) -> str:
    """`text` up to its first word that `earlier_text` does not have at the same index."""
    pairs = zip_longest(words_in(text), folded_words(earlier_text)[: len(words_in(text))])
    stop = next((word.start for word, earlier_word in pairs if word.folded != earlier_word), len(text))
    return text[:stop].rstrip() if words_in(text[:stop]) else ""


def _get_centre_s(word: TimedWord) -> float:
    return (word.start + word.end) / 2
