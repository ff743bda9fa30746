"""Finds speech that Parakeet skipped: beside a sentence, it can give only blanks for a repeated word."""

from collections.abc import Iterator

import numpy as np

from robot_listen.recognition.ctc import CtcScores

MIN_ANCHOR_CONFIDENCE, MIN_GAP_S = 0.9, 1.2
MIN_MISSING_TOKEN_COUNT = 2.0  # Noise stays under 0.5.
MIN_RECOVERED_CONFIDENCE = 0.8


def find_skipped_frames(scores: CtcScores) -> Iterator[slice]:
    """Gaps beside confident words, in which the scores expect more tokens than the best path has."""
    anchors = [
        word for word in scores.decode_greedy().words or () if word.confidence >= MIN_ANCHOR_CONFIDENCE
    ]
    if not anchors:
        return
    edges = [
        0,
        *(round(s / scores.frame_s) for word in anchors for s in (word.start, word.end)),
        len(scores.log_probs),
    ]
    blank_id = scores.tokenizer.blank_id
    # For each frame on which the best path is blank, the probability of a token.
    missing_tokens = (1 - np.exp(scores.log_probs[:, blank_id])) * (
        scores.log_probs.argmax(axis=1) == blank_id
    )
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        if (stop - start) * scores.frame_s >= MIN_GAP_S and missing_tokens[
            start:stop
        ].sum() >= MIN_MISSING_TOKEN_COUNT:
            yield slice(start, stop - 1)  # A word's sound starts a frame before its first token.


def is_recovered(gap_scores: CtcScores) -> bool:
    """`gap_scores`: from the gap's audio alone."""
    return (gap_scores.decode_greedy().confidence or 0.0) >= MIN_RECOVERED_CONFIDENCE
