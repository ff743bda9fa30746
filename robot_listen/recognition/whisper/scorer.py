"""Asks Whisper's decoder how likely a given text is, for audio that has been encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from robot_listen.recognition.words import is_unspaced
from robot_listen.units import Doubles, Floats

FEWEST_FRAMES = 8  # for `align`, whose time warping is not wanted here
MOST_TOKENS = 440  # of a prompt and a text together: the decoder's 448 positions, less its special tokens

TokenScores = Sequence[
    tuple[int, float]
]  # the place in a text where each token stops, and its log probability


class Speller:
    """Turns text into tokens. Its tables take 20 MB, so they wait for the first use."""

    def __init__(self, file: Path, previous_id: int) -> None:
        self._file, self._previous_id = file, previous_id
        self.first_ids = lru_cache(maxsize=2048)(self._first_ids)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self._file.read_text(encoding="utf-8"))

    def tokens(self, text: str) -> list[tuple[int, int]]:
        """Each token's id, and the place in `text` where it stops."""
        space = "" if is_unspaced(text[0]) else " "
        # Without its "<|", a listed phrase cannot be one of the model's special tokens.
        encoding = self._tokenizer.encode(space + text.replace("<|", "  "), add_special_tokens=False)
        return [
            (id_, stop - len(space)) for id_, (_, stop) in zip(encoding.ids, encoding.offsets, strict=True)
        ]

    def prompt(self, text: str) -> list[int]:
        """What makes the decoder take `text` for the sentence before."""
        return [self._previous_id, *(id_ for id_, _ in self.tokens(text))]

    def _first_ids(self, phrase: str) -> list[int]:
        return list({self.tokens(form)[0][0] for form in (phrase, phrase.lower(), phrase.capitalize())})


@dataclass(frozen=True)
class Scorer:
    model: ctranslate2.models.Whisper
    speller: Speller
    encoded: ctranslate2.StorageView
    start_ids: list[int]  # the last is <|notimestamps|>
    suppressed: list[int]

    def openings(self, phrases: Sequence[str]) -> Doubles:
        """For each phrase, the log probability that the transcript begins with its first token."""
        (result,) = self.model.generate(
            self.encoded,
            [self.start_ids],
            beam_size=1,
            max_length=len(self.start_ids),  # one step
            suppress_tokens=self.suppressed,
            return_logits_vocab=True,
        )
        probabilities = _softmax(result.logits[0][0])
        return _log([probabilities[self.speller.first_ids(phrase)].sum() for phrase in phrases])

    def log_probabilities(self, text: str, prompt: str = "") -> TokenScores:
        """Of `text`, when `prompt` was the sentence before."""
        ids, stops = zip(*self.speller.tokens(text)[:MOST_TOKENS], strict=True)
        start = (self.speller.prompt(prompt) if prompt else [])[: MOST_TOKENS - len(ids)] + self.start_ids[
            :-1
        ]
        (result,) = self.model.align(self.encoded, start, [list(ids)], FEWEST_FRAMES, median_filter_width=1)
        return list(zip(stops, _log(result.text_token_probs).tolist(), strict=True))


def _softmax(logits: ctranslate2.StorageView) -> Floats:
    odds: Floats = np.exp(np.asarray(logits) - np.max(logits))
    odds /= odds.sum()
    return odds


def _log(probabilities: Sequence[float]) -> Doubles:
    logs: Doubles = np.log(np.array(probabilities, float) + 1e-30)
    return logs
