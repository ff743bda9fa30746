"""Applies a request's phrases and grammar to a transcript, with whatever scores its model gives."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_listen.decoding.edits import Edit, Scorer
from robot_listen.decoding.search import TokenScores
from robot_listen.decoding.vocabulary import build_phrase_list
from robot_listen.decoding.weights import CTC_WEIGHTS
from robot_listen.recognition.ctc import WORD_START, CtcScores
from robot_listen.recognition.protocol import Request, Transcript
from robot_listen.units import Doubles

# With a longer list, each phrase's prior is so low that Whisper's slower scoring would accept almost none.
MAX_WHISPER_PHRASES = 100


class CtcScorer:
    """A `Scorer`. It scores the whole sentence by forced alignment, relative to the best path."""

    weights, max_candidates = CTC_WEIGHTS, 6

    def __init__(self, scores: CtcScores) -> None:
        self._scores = scores
        self._log_probs: dict[str, float] = {}

    def score_words(self, before: str, words: str, after: str) -> float:
        text = " ".join(filter(None, (before, words, after)))
        if text not in self._log_probs:
            self._log_probs[text] = self._scores.score_text(text) - self._scores.best_path_log_prob
        return self._log_probs[text]

    def estimate_confidence(self, edit: Edit) -> float:
        words = self._scores.align_text(" ".join(filter(None, (edit.before, edit.decoded, edit.after)))).words
        first = len(edit.before.split())
        return math.prod(word.confidence for word in (words or ())[first : first + len(edit.decoded.split())])

    def score_openings(self, phrases: Sequence[str]) -> Doubles:
        return np.zeros(len(phrases))


def apply_hints(transcript: Transcript, scores: CtcScores | None, request: Request) -> Transcript:
    """`transcript`: the result of unconstrained decoding. Without any scores, only its text is matched."""
    if not request.has_hints:
        return transcript
    scorer, token_scores = transcript.scorer, None
    transcript = replace(transcript, scorer=None, hints_applied=True)
    if scores:
        if scorer is None or len(request.vocabulary) > MAX_WHISPER_PHRASES:
            scorer = CtcScorer(scores)
        tokens = tuple(token.replace(WORD_START, " ") for token in scores.tokenizer.tokens)
        token_scores = TokenScores(scores.log_probs, tokens)
    if transcript.phrases is None:
        calls = request.wake_words + request.stop_words
        if request.partial and request.vocabulary:  # A partial must be quick, or it delays the final.
            transcript, scorer = _respell_phrases(transcript, calls, request, scorer), None
        transcript = _respell_phrases(transcript, calls + request.vocabulary, request, scorer)
    if request.grammar is None or request.partial:
        return transcript
    from robot_listen.decoding.intents import decode_intent

    intent = decode_intent(request.grammar, transcript.text, transcript.confidence, scorer, token_scores)
    return replace(transcript, intent=intent)


def _respell_phrases(
    transcript: Transcript, phrases: tuple[str, ...], request: Request, scorer: Scorer | None
) -> Transcript:
    phrase_list = build_phrase_list(phrases, transcript.language or request.language)
    text, matches = phrase_list.respell(transcript.text, scorer)
    spoken_text = transcript.spoken_text and phrase_list.respell(transcript.spoken_text, scorer)[0]
    respelled = transcript if text == transcript.text else transcript.with_text(text)
    return replace(respelled, phrases=matches, spoken_text=spoken_text)
