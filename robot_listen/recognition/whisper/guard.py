"""Decodes again what Whisper got wrong by its nature: it loops, miscounts repeats and skips them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import geometric_mean
from typing import Protocol

from robot_listen.events import TimedWord
from robot_listen.recognition.languages import ENGLISH
from robot_listen.recognition.whisper.pauses import Envelope
from robot_listen.recognition.whisper.repetition import most_repeated, repeats, units, without_loop
from robot_listen.recognition.whisper.scorer import Scorer
from robot_listen.units import RATE, Floats

FULL_WINDOW_S = 30
# A short window is quicker, but Whisper was trained on full ones and may fail to stop in it.
SHORTEST_WINDOW_S = 7
RETRY_PADDING_S = 14.0
COUNTABLE = 3  # rounds of a phrase; of more, Whisper guesses the number
SHORTEST_PIECE_S = 0.3
PAUSE_DB = -12.0  # against the loud frames
ONE_PHRASE_S = 2.5  # shorter audio is cut only at a pause
# A word that runs on has been heard as well as a retry would hear it, but the loop inflates its confidence.
ONE_WORD_S, WORD_CONFIDENCE = 1.6, 0.35
LED_IN_WORD_S, WORD_SOUND_S = 2.3, 1.0  # the same after a lead-in, if no more of it than this is sound
SKIPPED_S = 1.5  # of sound under one token
GIVEN_UP_S = 2.0  # for each of a few unlikely tokens: Whisper can answer a whole sentence with "What?"
QUICK_TOKENS_PER_S = 7.0
# The stretch may be noise. It is decoded only beside likely words or where Whisper gave up, and counts only
# if it adds likely ones.
SPEECH_CONFIDENCE, RECOVERED_CONFIDENCE, RECOVERED_UNITS = 0.3, 0.5, 2
WORD_S = 1.0  # how far into a skipped stretch the words beside it may reach
NOISE_CONFIDENCE = 0.1  # under this, a piece's words were invented for noise


@dataclass(frozen=True)
class Attempt:
    text: str
    confidence: float  # the geometric mean of the tokens' probabilities
    tokens: int
    ran_on: bool  # it was still writing at the limit on tokens
    token_starts_s: Callable[[], Sequence[float]]  # costs another pass of the decoder
    language: str = ENGLISH
    scorer: Scorer | None = None  # of other texts for the same audio
    align_words: Callable[[], Sequence[TimedWord]] = tuple  # shares its pass with `token_starts_s`
    offset_s: float = 0.0  # of its audio in the utterance


class Decode(Protocol):
    def __call__(self, samples: Floats, window_s: int, spell_numbers: bool) -> Attempt: ...


@dataclass(frozen=True)
class LoopGuard:
    decode: Decode
    padding_s: float
    spell_numbers: bool = False
    is_piece: bool = False

    def pieces(self, samples: Floats) -> list[Attempt]:
        """One attempt if its text can be trusted. Otherwise the audio is cut, and each part decoded alone."""
        seconds, envelope = len(samples) / RATE, Envelope(samples)
        is_led_in_word = seconds <= LED_IN_WORD_S and envelope.sounding_s(0, seconds) <= WORD_SOUND_S
        is_word = (seconds <= ONE_WORD_S or is_led_in_word) and not self.is_piece
        for window_s in self._windows_s(seconds):
            attempt = self.decode(samples, window_s, self.spell_numbers)
            rounds, phrase = most_repeated(attempt.text)
            is_only_repeats = rounds > 1 and rounds * len(phrase) == len(units(attempt.text))
            is_miscountable = is_only_repeats and self.is_piece and seconds > ONE_PHRASE_S
            looped = attempt.ran_on or rounds > COUNTABLE or is_miscountable
            if attempt.ran_on and rounds > COUNTABLE and is_word:
                confidence = min(attempt.confidence, WORD_CONFIDENCE)
                return [replace(attempt, text=without_loop(attempt.text), confidence=confidence)]
            # A short window can make Whisper say a phrase again. A longer one does not count real repeats.
            really_repeats = self.is_piece or (looped and seconds > ONE_PHRASE_S)
            if really_repeats or not (looped or repeats(attempt.text)):
                break
        cut_s = _middle_pause(envelope, seconds) if looped else _edge_of_skip(attempt, envelope, seconds)
        if cut_s is None:
            return [replace(attempt, text=without_loop(attempt.text)) if attempt.ran_on else attempt]
        # Whisper runs digits together, which hides how many there are.
        spell = self.spell_numbers or (looped and "".join(phrase).isdigit())
        guard, cut = replace(self, spell_numbers=spell, is_piece=True), round(cut_s * RATE)
        pieces = [
            replace(piece, offset_s=offset_s + piece.offset_s)
            for offset_s, part in ((0.0, samples[:cut]), (cut_s, samples[cut:]))
            if not envelope.is_silence(part)
            for piece in guard.pieces(part)
        ]
        pieces = [piece for piece in pieces if piece.confidence > NOISE_CONFIDENCE]
        return pieces if looped or _recovered(pieces, attempt) else [attempt]

    def _windows_s(self, seconds: float) -> list[int]:
        # Whole seconds keep the shapes few, as the matrix library keeps a plan for each.
        lengths = (round(seconds + padding) for padding in (self.padding_s, RETRY_PADDING_S))
        return sorted({min(max(length, SHORTEST_WINDOW_S), FULL_WINDOW_S) for length in lengths})


def confidence_of(pieces: Sequence[Attempt]) -> float:
    return geometric_mean(piece.confidence for piece in pieces for _ in range(piece.tokens))


def _recovered(pieces: Sequence[Attempt], whole: Attempt) -> bool:
    gained = sum(len(units(piece.text)) for piece in pieces) - len(units(whole.text))
    return gained >= RECOVERED_UNITS and confidence_of(pieces) >= RECOVERED_CONFIDENCE


def _middle_pause(envelope: Envelope, seconds: float) -> float | None:
    margin_s = max(SHORTEST_PIECE_S, seconds / 4)
    if seconds <= 2 * margin_s:
        return None
    cut_s, level_db = envelope.quietest(margin_s, seconds - margin_s)
    return cut_s if level_db < PAUSE_DB or seconds > ONE_PHRASE_S else None


def _edge_of_skip(attempt: Attempt, envelope: Envelope, seconds: float) -> float | None:
    """Where to part the written words from a stretch of sound that has none. None if there is no such."""
    if attempt.confidence < SPEECH_CONFIDENCE:
        gave_up = envelope.sounding_s(0, seconds) > GIVEN_UP_S * max(attempt.tokens, 2)
        return _middle_pause(envelope, seconds) if gave_up else None
    if envelope.sounding_s(0, seconds) < SKIPPED_S + attempt.tokens / QUICK_TOKENS_PER_S:
        return None
    spans = list(pairwise([0.0, *attempt.token_starts_s(), seconds]))
    start_s, end_s = longest = max(spans, key=lambda span: envelope.sounding_s(*span))
    if len(spans) == 1 or envelope.sounding_s(start_s, end_s) < SKIPPED_S:
        return None
    if end_s - start_s > 0.75 * seconds:  # peeling off a word at a time would take long
        return envelope.quietest(0.25 * seconds, 0.75 * seconds)[0]
    if 2 * spans.index(longest) < len(spans):  # most words come after it
        return envelope.quietest(end_s - WORD_S, end_s - SHORTEST_PIECE_S)[0]
    return envelope.quietest(start_s + SHORTEST_PIECE_S, start_s + WORD_S)[0]
