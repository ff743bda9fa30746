"""Finds the sentence of a grammar that was said, if one was."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from robot_listen.decoding.edits import Edit, Scorer, compute_log_odds, find_edits
from robot_listen.decoding.grammar import Grammar
from robot_listen.decoding.search import TokenScores, score_characters, search_graph
from robot_listen.decoding.spoken_form import split_terms

PATH_COUNT = 6
TEMPERATURE = 1.5  # CTC scores are overconfident.
MIN_SIMILARITY, MAX_COMMAND_CHARACTERS = 0.6, 12  # A longer text that is less like its path is not scored.
ERROR_PER_UNCERTAINTY = 0.15  # P(wrong) of a text that matches, against 1 - its confidence
DEFAULT_CONFIDENCE = 0.5  # for a recogniser that gives none


class Intent(NamedTuple):
    name: str
    slots: dict[str, Any]
    confidence: float


def decode_intent(
    grammar: Grammar, text: str, confidence: float | None, scorer: Scorer | None, scores: TokenScores | None
) -> Intent | None:
    """`text`: what was decoded without the grammar. `scores`: from a CTC model, if there is one."""
    terms = split_terms(text, grammar.language)
    spoken = " ".join(term.readings[0] for term in terms)
    with_digits = " ".join(
        text[start:stop] if re.fullmatch("[0-9]+", text[start:stop]) else readings[0]
        for start, stop, readings in terms
    )
    if not spoken:
        return None
    variants = (
        with_digits,
        spoken,
        _remove_skip_words(with_digits, grammar),
        _remove_skip_words(spoken, grammar),
    )
    parse = next(filter(None, map(grammar.graph.parse, filter(None, dict.fromkeys(variants)))), None)
    paths = search_graph(grammar.graph, scores, PATH_COUNT) if scores else []
    probability = 1 - ERROR_PER_UNCERTAINTY * (1 - (DEFAULT_CONFIDENCE if confidence is None else confidence))
    if parse is None:
        best = paths or search_graph(grammar.graph, score_characters(variants[-1]), 1)
        if not best or not _is_similar(variants[-1], _remove_skip_words(best[0][1], grammar)):
            return None
        for edit, matched_count in list_sentence_edits(spoken, best[0][1], grammar):
            if (log_odds := compute_log_odds(edit, matched_count, scorer, grammar.language)) <= 0:
                return None
            probability /= 1 + float(np.exp(-log_odds))
        parse = grammar.graph.parse(best[0][1])
    if parse is None:
        return None
    return Intent(*parse, round(probability * _compute_posterior(parse, paths, grammar), 3))


def list_sentence_edits(spoken: str, sentence: str, grammar: Grammar) -> Iterator[tuple[Edit, int]]:
    edits, matched_count = find_edits("", spoken, sentence, "")
    for edit in edits:
        if _remove_skip_words(edit.decoded, grammar) != _remove_skip_words(edit.hinted, grammar):
            yield edit, matched_count


def _is_similar(spoken: str, sentence: str) -> bool:
    is_command = 0 < len(spoken) <= MAX_COMMAND_CHARACTERS
    return is_command or Levenshtein.normalized_similarity(spoken, sentence) >= MIN_SIMILARITY


def _remove_skip_words(spoken: str, grammar: Grammar) -> str:
    phrases = sorted(grammar.skip_words, key=len, reverse=True)
    return " ".join(re.sub(rf"(?<!\S)(?:{'|'.join(phrases)})(?!\S)", "", spoken).split())


def _compute_posterior(
    parse: tuple[str, dict[str, Any]], paths: list[tuple[float, str]], grammar: Grammar
) -> float:
    """Of `parse` among the grammar's other sentences that fit the audio."""
    weights: dict[str, float] = {}
    for log_prob, sentence in paths:
        other = grammar.graph.parse(sentence)
        weights.setdefault(
            "" if other == parse else repr(other), float(np.exp((log_prob - paths[0][0]) / TEMPERATURE))
        )
    return weights.get("", 1.0) / (sum(weights.values()) + ("" not in weights))
