"""Finds listed phrases in a transcript, and spells them as listed."""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from robot_listen.decoding.edits import Scorer, compute_log_odds, find_edits, is_homophone
from robot_listen.decoding.phonetic_keys import compute_key
from robot_listen.decoding.spoken_form import Term, list_spoken_forms, split_terms

log = logging.getLogger(__name__)

BOUNDARY = re.compile(r"[.?!]\s|[。\uff1f\uff01]|\d, \d")  # between sentences, or between two numbers
MAX_SPAN_RATIO = 1.3  # of a span's sounds to the longest phrase's
MIN_SIMILARITY = 0.55  # of the phonetic keys, for a span within a sentence
PRESELECTED_COUNT = 25  # phrases for each span; a list of more also lowers each phrase's prior
MAX_COMMAND_SOUNDS = 16  # Up to this length, the whole text may be any phrase, however unlike it.
RANK_PER_SIMILARITY, MIN_RANK = 5.0, -7.0  # for such a text, added to `Scorer.score_openings`


class Entry(NamedTuple):
    phrase: str  # as listed
    spoken: str  # one of its spoken forms
    key: str


class Span(NamedTuple):
    start: int  # in the text
    stop: int
    before: str  # These three are in spoken form.
    spoken: str
    after: str
    key: str


class Match(NamedTuple):
    span: Span
    entry: Entry

    def overlaps(self, other: "Match") -> bool:
        return self.span.start < other.span.stop and other.span.start < self.span.stop


class PhraseList:
    """Of phrases that differ only in case or punctuation, the first counts."""

    def __init__(self, phrases: Sequence[str], language: str) -> None:
        self._language = language
        self._by_spoken: dict[str, Entry] = {}
        self._by_key: dict[str, list[Entry]] = defaultdict(list)
        for phrase in map(_remove_decorations, phrases):
            for spoken in list_spoken_forms(phrase, language):
                entry = Entry(phrase, spoken, compute_key(spoken, language))
                self._by_spoken.setdefault(spoken, entry)
                self._by_key[entry.key].append(entry)
        self._entries = list(self._by_spoken.values())
        self._sounds = [entry.key[1::2] for entry in self._entries]  # half the key's length, so quicker
        self._max_key_length = MAX_SPAN_RATIO * max(map(len, self._by_key), default=0)
        self._prior_log_odds = -0.5 * math.log(max(len(phrases) / PRESELECTED_COUNT, 1))

    def find_homophones(self) -> list[list[str]]:
        """The groups of listed phrases that sound the same."""
        groups = (_list_distinct_phrases(entries) for entries in self._by_key.values() if len(entries) > 1)
        return [list(group) for group in dict.fromkeys(groups) if len(group) > 1]

    def respell(self, text: str, scorer: Scorer | None = None) -> tuple[str, tuple[str, ...]]:
        """`text` with each phrase that was said in its listed spelling, and those phrases."""
        spans = list(self._list_spans(text)) if self._entries else []
        exact = [Match(span, entry) for span in spans if (entry := self._by_spoken.get(span.spoken))]
        exact = _remove_overlaps(sorted(_filter_unbroken(exact, text), key=lambda m: -len(m.span.spoken)))
        candidates = self._find_candidates(spans, scorer, text, exact)
        log_odds = {match: self._compute_log_odds(match, scorer) for match in candidates}
        accepted = [match for match in candidates if _outweighs_alternatives(match, log_odds)]
        matches = _remove_overlaps(sorted(accepted, key=lambda match: -log_odds[match]) + exact)
        matches = [match for match in matches if not self._is_ambiguous(match, text)]
        matches.sort(key=lambda match: match.span.start)
        return self._substitute(text, matches), tuple(match.entry.phrase for match in matches)

    def _list_spans(self, text: str) -> Iterator[Span]:
        terms = split_terms(text, self._language)
        words = [term.readings[0] for term in terms]
        keys = [compute_key(word, self._language) for word in words]
        for first in range(len(terms)):
            key, before = "", " ".join(words[:first])
            for stop in range(first + 1, len(terms) + 1):
                key += keys[stop - 1]
                if len(key) > max(self._max_key_length, 2 * MAX_COMMAND_SOUNDS * (first == 0)):
                    break
                spoken, after = " ".join(words[first:stop]), " ".join(words[stop:])
                yield Span(terms[first].start, terms[stop - 1].stop, before, spoken, after, key)

    def _find_candidates(
        self, spans: list[Span], scorer: Scorer | None, text: str, exact: list[Match]
    ) -> list[Match]:
        """The likeliest first. A span may overlap an exact match only to extend it to a longer phrase."""
        spans = [span for span in spans if span.spoken not in self._by_spoken]
        if not spans:
            return []
        ranked: list[tuple[float, Match]] = []
        table = cdist(
            [span.key[1::2] for span in spans], self._sounds, scorer=Levenshtein.distance, dtype=np.uint8
        )
        for span, distances in zip(spans, table, strict=True):
            is_command = not (span.before or span.after) and len(span.key) <= 2 * MAX_COMMAND_SOUNDS
            is_command &= scorer is not None and not exact
            indices = np.flatnonzero(distances <= (255 if is_command else 0.6 * len(span.key) / 2))
            indices = indices[distances[indices].argsort(kind="stable")[:PRESELECTED_COUNT]]
            entries = [self._entries[index] for index in indices]
            similarities = np.array([Levenshtein.normalized_similarity(span.key, e.key) for e in entries])
            ranks = np.where(similarities >= MIN_SIMILARITY, RANK_PER_SIMILARITY * similarities, -np.inf)
            if scorer and is_command:
                openings = scorer.score_openings([entry.spoken for entry in entries])
                ranks = np.maximum(ranks, openings + RANK_PER_SIMILARITY * similarities)
            ranked += [(r, Match(span, e)) for r, e in zip(ranks, entries, strict=True) if r > MIN_RANK]
        ranked.sort(key=lambda pair: -pair[0] - math.log(len(pair[1].entry.key) + 1))
        matches = _filter_unbroken((match for _, match in ranked), text)
        matches = [match for match in matches if all(_preserves(match, other) for other in exact)]
        matches = _remove_padded(matches)
        return matches[: scorer.max_candidates] if scorer else matches

    def _compute_log_odds(self, match: Match, scorer: Scorer | None) -> float:
        """That of the weakest edit, so the words that match cannot carry one that does not."""
        span = match.span
        if is_homophone(span.spoken, match.entry.spoken, self._language):
            return math.inf
        edits, matched_count = find_edits(span.before, span.spoken, match.entry.spoken, span.after)
        log_odds = math.inf
        for edit in edits:
            if not edit.hinted:  # A phrase never removes a word.
                return -math.inf
            log_odds = min(log_odds, compute_log_odds(edit, matched_count, scorer, self._language))
        return log_odds + self._prior_log_odds

    def _is_ambiguous(self, match: Match, text: str) -> bool:
        """Whether another listed phrase is said in just the same way, as "Room 250" and "Room 2:50" are."""
        entries = [entry for entry in self._by_key[match.entry.key] if entry.spoken == match.entry.spoken]
        written = text[match.span.start : match.span.stop]
        return len(_list_distinct_phrases(entries)) > 1 and _fold(written) != _fold(match.entry.phrase)

    def _substitute(self, text: str, matches: list[Match]) -> str:
        for span, entry in reversed(matches):
            terms: list[Term] = split_terms(entry.phrase, self._language)
            # Punctuation at the phrase's edge stands for the text's own.
            before, after = text[: span.start].removesuffix(entry.phrase[: terms[0].start]), text[span.stop :]
            if entry.phrase[terms[-1].stop :]:
                after = re.sub(r"^[^\w\s]+", "", after)
            text = before + entry.phrase + after
        return text


@lru_cache(maxsize=8)
def build_phrase_list(phrases: tuple[str, ...], language: str) -> PhraseList:
    phrase_list = PhraseList(phrases, language)
    if group_count := len(phrase_list.find_homophones()):  # Only the count: a list may hold guests' names.
        log.warning("%d groups of listed phrases sound the same, and cannot be told apart.", group_count)
    return phrase_list


def _remove_decorations(phrase: str) -> str:
    """Emoji and trade mark signs are never said."""
    return " ".join("".join(c for c in phrase if c == "°" or unicodedata.category(c) != "So").split())


def _fold(phrase: str) -> str:
    return re.sub(r"(?<!\d)\W|\W(?!\d)", "", phrase.casefold())


def _list_distinct_phrases(entries: Iterable[Entry]) -> tuple[str, ...]:
    return tuple({_fold(entry.phrase): entry.phrase for entry in entries}.values())


def _filter_unbroken(matches: Iterable[Match], text: str) -> list[Match]:
    return [
        match
        for match in matches
        if BOUNDARY.search(match.entry.phrase)
        or not BOUNDARY.search(text[match.span.start : match.span.stop])
    ]


def _preserves(match: Match, exact: Match) -> bool:
    is_extension = f" {exact.entry.spoken} " in f" {match.entry.spoken} " and match.entry != exact.entry
    contains = match.span.start <= exact.span.start and exact.span.stop <= match.span.stop
    return not match.overlaps(exact) or (is_extension and contains)


def _remove_padded(matches: list[Match]) -> list[Match]:
    """Of the overlapping spans for one phrase, only the most similar remains, so no adjacent word is lost."""
    by_phrase: dict[str, list[Match]] = defaultdict(list)
    for match in sorted(matches, key=lambda m: Levenshtein.normalized_distance(m.span.key, m.entry.key)):
        by_phrase[match.entry.phrase].append(match)
    retained = {match for group in by_phrase.values() for match in _remove_overlaps(group)}
    return [match for match in matches if match in retained]


def _outweighs_alternatives(match: Match, log_odds: dict[Match, float]) -> bool:
    """Whether it is likelier than the decoded words and all other phrases for them together."""
    others = [v for m, v in log_odds.items() if m.overlaps(match) and m.entry.phrase != match.entry.phrase]
    return bool(log_odds[match] > np.logaddexp.reduce([0.0, *others]))


def _remove_overlaps(matches: Iterable[Match]) -> list[Match]:
    """An earlier match has priority."""
    retained: list[Match] = []
    for match in matches:
        if not any(map(match.overlaps, retained)):
            retained.append(match)
    return retained
