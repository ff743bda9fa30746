"""Viterbi beam search of CTC scores through a `Graph`, by token passing (Young et al., 1989).

The graph holds characters, and a trie of the model's tokens is intersected with it during the search. So any
tokenisation of a word counts, and one graph serves every model.
"""

import string
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_listen.decoding.graph import END, EPSILON, FINAL_NODE, SPACE, START_NODE, Graph, Indices
from robot_listen.dsp.kernel import kernel
from robot_listen.units import Floats

BEAM_NATS, MAX_HYPOTHESES = 24.0, 192
TABLE_SIZE, STACK_SIZE = 1 << 14, 1 << 16
IMPOSSIBLE = -1e4  # a log probability; the kernels assume finite values
NODE, TOKEN, TAG, HISTORY, AFTER_SPACE = range(5)  # a hypothesis's columns; TAG is a hash of its outputs
CHARACTERS = (*string.ascii_lowercase, "'", " ", "")  # the tokens for `score_characters`
CHARACTER_EDIT_NATS = 3.0

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class TokenScores:
    log_probs: Floats  # (frames, tokens)
    tokens: tuple[str, ...]  # A leading space starts a word. The last is the blank.


def score_characters(spoken_text: str) -> TokenScores:
    """Scores under which the search finds the sentence at the least edit distance from `spoken_text`."""
    token_ids = [CHARACTERS.index(character) for character in f" {spoken_text}" if character in CHARACTERS]
    log_probs = np.full((2 * len(token_ids) + 1, len(CHARACTERS)), -CHARACTER_EDIT_NATS, np.float32)
    log_probs[::2, -1] = 0
    log_probs[1::2][np.arange(len(token_ids)), token_ids] = 0
    return TokenScores(log_probs, CHARACTERS)


def search_graph(graph: Graph, scores: TokenScores, count: int) -> list[tuple[float, str]]:
    """The log probability and text of the best path for each of the `count` best outputs, best first."""
    tokens = (*scores.tokens[:-1], f" {chr(END)}", "")
    log_probs = np.full((len(scores.log_probs) + 1, len(tokens)), IMPOSSIBLE, np.float32)
    log_probs[:-1, :-2], log_probs[:-1, -1] = scores.log_probs[:, :-1], scores.log_probs[:, -1]
    log_probs[-1, -2] = 0  # An extra frame ends the sentence.
    hypotheses, totals, history = _search(log_probs, _build_trie(tokens), graph.arc_starts, graph.arcs)
    paths = []
    for index in [index for index in (-totals).argsort() if hypotheses[index, NODE] == FINAL_NODE][:count]:
        text, entry = "", hypotheses[index, HISTORY]
        while entry >= 0:
            text, entry = tokens[history[entry, 0]] + text, history[entry, 1]
        paths.append((float(totals[index]), " ".join(text[:-1].split())))
    return paths


@lru_cache(maxsize=4)
def _build_trie(tokens: tuple[str, ...]) -> Indices:
    """(nodes, 128): the child for each ASCII code or -1. Column 0 holds the token that ends at the node."""
    trie, node_count = np.full((sum(map(len, tokens)) + 1, 128), -1, np.int32), 1
    for token_id, token in enumerate(tokens):
        if token and token.isascii():
            node = 0
            for label in token.encode():
                if trie[node, label] < 0:
                    trie[node, label], node_count = node_count, node_count + 1
                node = trie[node, label]
            trie[node, 0] = token_id
    return trie[:node_count].copy()


@kernel
def _search(
    log_probs: Floats, trie: Indices, arc_starts: Indices, arcs: Indices
) -> tuple[Integers, Floats, Integers]:
    """The last frame's hypotheses, their log probabilities, and the history: (token, previous entry)."""
    blank = log_probs.shape[1] - 1
    hypotheses, totals = np.zeros((1, 5), np.int64), np.zeros(1, np.float32)
    hypotheses[0, NODE], hypotheses[0, TOKEN], hypotheses[0, HISTORY] = START_NODE, blank, -1
    history, history_count = np.empty((len(log_probs) * MAX_HYPOTHESES, 2), np.int64), 0
    # `candidates` has one more column: 1 if its token is new, and so needs an entry in the history.
    candidates, candidate_totals = (
        np.empty((TABLE_SIZE // 2, 6), np.int64),
        np.empty(TABLE_SIZE // 2, np.float32),
    )
    table, stack = np.empty(TABLE_SIZE, np.int32), np.empty((STACK_SIZE, 4), np.int64)
    visits, serial = np.zeros(len(arc_starts), np.int64), 0
    for frame in log_probs:
        table[:] = -1
        count, best = 0, IMPOSSIBLE / 2
        for index in range(len(hypotheses)):
            node, last, tag, entry, after_space = hypotheses[index]
            for token in (blank, last):
                total = totals[index] + frame[token]
                if total > best - BEAM_NATS:
                    row = (node, token, tag, entry, after_space, np.int64(0))
                    count, best = (
                        _relax(table, candidates, candidate_totals, count, row, total),
                        max(best, total),
                    )
            stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = node, 0, tag, after_space
            depth, serial = 1, serial + 1
            while depth:  # over the pairs of a graph node and a trie node that spell the same characters
                depth -= 1
                source, prefix, source_tag, is_after_space = stack[depth]
                visit = (serial * 1_000_003 + prefix) * 1_000_003 + source_tag
                if visits[source] == visit:
                    continue
                visits[source] = visit
                for arc in range(arc_starts[source], arc_starts[source + 1]):
                    label, target, output = arcs[arc]
                    is_free = label == EPSILON or (label == SPACE and is_after_space == 1)
                    child = prefix if is_free else trie[prefix, label]
                    if child < 0 or depth == STACK_SIZE:
                        continue
                    new_tag = source_tag if output < 0 else (source_tag * 1_000_003 + output + 1) % (1 << 40)
                    spaced = is_after_space if is_free else np.int64(label == SPACE)
                    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = (
                        target,
                        child,
                        new_tag,
                        spaced,
                    )
                    depth += 1
                    token = np.int64(trie[child, 0])
                    if not is_free and token >= 0 and token != last:
                        total = totals[index] + frame[token]
                        if total > best - BEAM_NATS:
                            row = (np.int64(target), token, new_tag, entry, spaced, np.int64(1))
                            count = _relax(table, candidates, candidate_totals, count, row, total)
                            best = max(best, total)
        order = np.argsort(-candidate_totals[:count])[:MAX_HYPOTHESES]
        hypotheses, totals = np.empty((len(order), 5), np.int64), np.empty(len(order), np.float32)
        for index, candidate in enumerate(order):
            totals[index] = candidate_totals[candidate]
            for column in range(5):
                hypotheses[index, column] = candidates[candidate, column]
            if candidates[candidate, 5]:
                history[history_count, 0] = hypotheses[index, TOKEN]
                history[history_count, 1] = hypotheses[index, HISTORY]
                hypotheses[index, HISTORY], history_count = history_count, history_count + 1
    return hypotheses, totals, history


@kernel
def _relax(
    table: Indices, candidates: Integers, totals: Floats, count: int, row: tuple[Any, ...], total: float
) -> int:
    """Retains `row` unless a candidate in the same state is better. Returns the new count of candidates."""
    slot = (row[NODE] * 7919 + row[TOKEN] * 104_729 + row[TAG]) % TABLE_SIZE
    index = np.int64(table[slot])
    while (
        index >= 0 and (candidates[index, NODE], candidates[index, TOKEN], candidates[index, TAG]) != row[:3]
    ):
        slot = (slot + 1) % TABLE_SIZE
        index = np.int64(table[slot])
    if index < 0:
        if count == len(totals):
            return count
        index, table[slot] = np.int64(count), count
        count += 1
    elif totals[index] >= total:
        return count
    totals[index] = total
    for column in range(6):
        candidates[index, column] = row[column]
    return count
