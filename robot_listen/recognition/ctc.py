"""Greedy decoding, scoring and forced alignment on a CTC model's output (Graves et al., 2006)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from robot_listen.events import TimedWord
from robot_listen.recognition.protocol import Transcript
from robot_listen.units import Floats

WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece's prefix for the first token of a word
UNKNOWN_TOKEN = "<unk>"

TokenPath = NDArray[np.intp]  # (frames,) a token id or the blank for each frame


class CtcTokenizer:
    def __init__(self, path: Path) -> None:
        self._tokenizer = Tokenizer.from_str(path.read_text(encoding="utf-8"))
        token_count = self._tokenizer.get_vocab_size()
        self.tokens: list[str] = [self._tokenizer.id_to_token(index) or "" for index in range(token_count)]
        self.blank_id = token_count - 1

    def encode(self, text: str) -> list[int]:
        """`text`: words with numbers spelled out, and no punctuation but apostrophes."""
        token_ids: list[int] = self._tokenizer.encode(text.lower(), add_special_tokens=False).ids
        return token_ids


@dataclass(frozen=True, eq=False)
class CtcScores:
    log_probs: Floats  # (frames, tokens)
    frame_s: float
    tokenizer: CtcTokenizer
    model: str | None = None  # as in `Transcript`

    @property
    def best_path_log_prob(self) -> float:
        """The upper bound of `score_text`."""
        return float(self.log_probs.max(axis=1).sum())

    def decode_greedy(self) -> Transcript:
        return self.decode_path(self.log_probs.argmax(axis=1))

    def score_text(self, text: str) -> float:
        """The log probability of the best alignment of `text`; -inf if it needs more frames than exist."""
        return self._run_viterbi(self.tokenizer.encode(text))[0]

    def align_text(self, text: str) -> Transcript:
        """`text` with times and confidences from forced alignment; empty if there is no alignment."""
        return self.decode_path(self._run_viterbi(self.tokenizer.encode(text))[1])

    def decode_path(self, path: TokenPath) -> Transcript:
        """A word's confidence is the product of its tokens' peak probabilities."""
        run_starts = np.flatnonzero(np.diff(path, prepend=-1))
        run_stops = np.append(run_starts[1:], len(path))
        peaks = np.maximum.reduceat(self.log_probs[np.arange(len(path)), path], run_starts)
        is_token = path[run_starts] != self.tokenizer.blank_id
        runs = zip(
            *(values[is_token].tolist() for values in (run_starts, run_stops, np.exp(peaks))), strict=True
        )
        words: list[TimedWord] = []
        for start, stop, probability in runs:
            token = self.tokenizer.tokens[path[start]].replace(UNKNOWN_TOKEN, "")
            if token.startswith(WORD_START) or not words:
                words.append(TimedWord("", start * self.frame_s, 0.0, 1.0))
            word = words[-1]
            text = word.word + token.removeprefix(WORD_START)
            words[-1] = TimedWord(text, word.start, stop * self.frame_s, word.confidence * probability)
        words = [word for word in words if word.word]
        if not words:
            return Transcript("")
        confidence = float(np.exp(peaks[is_token].mean()))
        return Transcript(
            " ".join(word.word for word in words), confidence, words=tuple(words), model=self.model
        )

    def _run_viterbi(self, token_ids: list[int]) -> tuple[float, TokenPath]:
        labels = np.full(2 * len(token_ids) + 1, self.tokenizer.blank_id)  # blanks around every token
        labels[1::2] = token_ids
        skip_penalty = np.where(labels[2:] == labels[:-2], -np.inf, 0.0)  # Equal tokens need a blank between.
        candidates = np.full((3, len(labels)), -np.inf)  # by how many states a transition advances
        scores = np.append(0.0, candidates[0, 1:])
        advances = np.empty((len(self.log_probs), len(labels)), np.intp)
        for frame, emissions in enumerate(self.log_probs[:, labels]):
            candidates[0], candidates[1, 1:], candidates[2, 2:] = (
                scores,
                scores[:-1],
                scores[:-2] + skip_penalty,
            )
            advances[frame], scores = candidates.argmax(axis=0), candidates.max(axis=0) + emissions
        state = len(labels) - 1 - int(scores[::-1][:2].argmax())
        log_prob, path = float(scores[state]), np.full(len(advances), self.tokenizer.blank_id)
        for frame in reversed(range(len(path) if np.isfinite(log_prob) else 0)):
            path[frame] = labels[state]
            state -= advances[frame, state]
        return log_prob, path
