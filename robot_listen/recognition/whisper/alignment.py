"""Token and word times, from dynamic time warping of Whisper's cross-attention."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property

import ctranslate2
from tokenizers.decoders import ByteLevel

from robot_listen.events import TimedWord
from robot_listen.recognition.whisper.features import FRAMES_PER_S, HOP
from robot_listen.recognition.whisper.pauses import Envelope
from robot_listen.recognition.words import find_word_spans, words_in
from robot_listen.units import Floats

ENCODER_STEP_S = 2 / FRAMES_PER_S
MIN_FRAME_COUNT = 8  # for the median filter of `align`


def decode_tokens(tokens: list[str]) -> str:
    return " ".join(ByteLevel().decode(tokens).replace("\N{REPLACEMENT CHARACTER}", "").split())


@dataclass(frozen=True)
class Alignment:
    """Runs one pass of the decoder, on first use. Its results are empty if `model` is None."""

    model: ctranslate2.models.Whisper | None
    samples: Floats
    encoded: ctranslate2.StorageView
    start_ids: list[int]  # without <|notimestamps|>
    token_ids: list[int]
    tokens: list[str]

    def get_token_starts_s(self) -> list[float]:
        """The last is the start of the end-of-text token."""
        return self._starts_and_probabilities[0]

    def align_words(self) -> list[TimedWord]:
        """A word's confidence is the product of its tokens' probabilities, without its final punctuation."""
        starts_s, probabilities = self._starts_and_probabilities
        if not starts_s:
            return []
        text, envelope, words = decode_tokens(self.tokens), Envelope(self.samples), []
        token_stops = [len(decode_tokens(self.tokens[: index + 1])) for index in range(len(self.tokens))]
        for start, stop in find_word_spans(text):
            letters_stop = start + max((word.stop for word in words_in(text[start:stop])), default=1)
            first, last = bisect_right(token_stops, start), bisect_left(token_stops, letters_stop)
            # Time warping assigns every pause to a token.
            start_s, end_s = envelope.trim_span(starts_s[first], starts_s[last + 1])
            words.append(
                TimedWord(text[start:stop], start_s, end_s, math.prod(probabilities[first : last + 1]))
            )
        return words

    @cached_property
    def _starts_and_probabilities(self) -> tuple[list[float], list[float]]:
        if self.model is None or not self.token_ids:
            return [], []
        frame_count = max(len(self.samples) // HOP, MIN_FRAME_COUNT)
        (result,) = self.model.align(self.encoded, self.start_ids, [self.token_ids], frame_count)
        first_steps = dict(reversed(result.alignments))
        return [step * ENCODER_STEP_S for step in sorted(first_steps.values())], result.text_token_probs
