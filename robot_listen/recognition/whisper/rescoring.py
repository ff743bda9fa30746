"""Checks hints against the audio with Whisper's decoder, which reuses the encoder's output."""

from collections.abc import Sequence

from robot_listen.decoding.edits import Edit
from robot_listen.decoding.weights import WHISPER_WEIGHTS
from robot_listen.recognition.whisper.guard import Attempt
from robot_listen.recognition.whisper.scorer import Scorer
from robot_listen.units import Doubles

LAST_LATIN_LETTER = "\u024f"


class WhisperScorer:
    """A `decoding.edits.Scorer`. Each new text takes one pass of the decoder.

    Whisper copies a name from the sentence before, however it is spelled. So words are scored with
    themselves as that sentence, which takes their rarity out of the comparison.
    """

    weights, max_candidates = WHISPER_WEIGHTS, 3

    def __init__(self, decoder: Scorer, confidence: float) -> None:
        self._decoder, self._confidence = decoder, confidence
        self._log_probs: dict[tuple[str, str, str], float] = {}

    def score_words(self, before: str, words: str, after: str) -> float:
        """The next word or the full stop counts too: it shows if `words` end in the wrong place."""
        if (before, words, after) not in self._log_probs:
            text = " ".join(filter(None, (before, words, after.partition(" ")[0]))) + "." * (not after)
            prompt = words and f"{words if before else words.capitalize()}."
            tokens = self._decoder.log_probabilities(text.capitalize(), prompt)
            self._log_probs[before, words, after] = sum(score for stop, score in tokens if stop > len(before))
        return self._log_probs[before, words, after]

    def estimate_confidence(self, edit: Edit) -> float:
        return self._confidence

    def score_openings(self, phrases: Sequence[str]) -> Doubles:
        return self._decoder.openings(phrases)


def build_scorer(pieces: list[Attempt]) -> WhisperScorer | None:
    """None for audio that was decoded in pieces, and for another script, as spoken forms are ASCII."""
    (piece, *others) = pieces
    is_latin = all(character <= LAST_LATIN_LETTER for character in piece.text if character.isalpha())
    return WhisperScorer(piece.scorer, piece.confidence) if piece.scorer and is_latin and not others else None
