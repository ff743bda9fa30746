"""Whisper on CTranslate2, in a window only a little longer than the utterance."""

import json
import logging
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import ctranslate2
import numpy as np

from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.recognition.languages import AUTO, ENGLISH, WHISPER_LANGUAGES, check_language
from robot_listen.recognition.number_readings import apply_readings, choose_readings
from robot_listen.recognition.protocol import Recogniser, Request, Transcript
from robot_listen.recognition.whisper.alignment import Alignment, decode_tokens
from robot_listen.recognition.whisper.features import FRAMES_PER_S, LogMel
from robot_listen.recognition.whisper.guard import (
    FULL_WINDOW_S,
    SPEECH_CONFIDENCE,
    Attempt,
    LoopGuard,
    confidence_of,
)
from robot_listen.recognition.whisper.language_habits import PROMPTS, likeliest, tokens_per_s
from robot_listen.recognition.whisper.repetition import remove_repeats, repeats, units
from robot_listen.recognition.whisper.scorer import Scorer, Speller
from robot_listen.recognition.word_times import retime_words, shift_words
from robot_listen.recognition.words import joined
from robot_listen.settings import RecognitionSettings
from robot_listen.units import RATE, Floats

# Brackets and stars open notes such as "[Music]"; "<" opens every special token, and "âĻ" is the
# vocabulary's spelling of the first bytes of "♪".
NOT_SPEECH = re.compile(r"[][(){}<>*]|âĻ")
FAMILY = "whisper"
END = "<|endoftext|>"
NUMERAL = re.compile(r"[0-9$%]|Â£|âĤ¬|Â°")  # the last three: the vocabulary's £, € and °
PREVIOUS = "<|startofprev|>"
SPARE_TOKENS, MOST_TOKENS = 10, 224  # the second is what Whisper was trained to write
# Beam search mends doubtful sentences. It gains nothing on a sure one, on a command or on noise.
SEARCH_BEAM_SIZE, SEARCH_TOKENS = 4, 5

log = logging.getLogger(__name__)
SPOTTING_WINDOW_S = 4  # Whisper may repeat itself in so short a window, but a stop word needs no count.


class Task(NamedTuple):
    language: str = ENGLISH
    search: bool = False  # there is time for beam search


PLAIN = Task()


class WhisperRecogniser(Recogniser):
    def __init__(self, folder: Path, settings: RecognitionSettings) -> None:
        self.settings, self.name = settings, folder.name if folder.name.startswith(FAMILY) else FAMILY
        try:
            vocabulary = _read_vocabulary(folder)
            self._aligns = bool(json.loads((folder / "config.json").read_bytes()).get("alignment_heads"))
            self._model = ctranslate2.models.Whisper(
                str(folder), compute_type="int8", intra_threads=settings.threads
            )
        except (OSError, RuntimeError, ValueError, MemoryError) as error:
            raise ListenError(
                f"Cannot load the Whisper model in {folder}: {error}. "
                "If the folder is damaged, delete it and fetch the model again."
            ) from error
        if not self._aligns:
            log.warning(
                "%s has no `alignment_heads` in config.json, so there are no word times and phrases are "
                "matched only by sound. Give --asr the checkpoint that it was converted from.",
                plain(folder),
            )
        self._log_mel = LogMel(self._model.n_mels)
        self._special_ids = {token: n for n, token in enumerate(vocabulary) if token.startswith("<|")}
        codes = [code for code in WHISPER_LANGUAGES if f"<|{code}|>" in self._special_ids]
        self.languages = frozenset(codes if self._model.is_multilingual else [ENGLISH])
        # -1 stands for the model's own list.
        self._suppressed = [-1] + [
            number for number, token in enumerate(vocabulary) if token != END and NOT_SPEECH.search(token)
        ]
        self._numerals = [number for number, token in enumerate(vocabulary) if NUMERAL.search(token)]
        self._speller = None
        if (folder / "tokenizer.json").is_file() and PREVIOUS in self._special_ids:
            self._speller = Speller(folder / "tokenizer.json", self._special_ids[PREVIOUS])

    def decode_request(self, request: Request) -> Transcript:
        samples = np.asarray(request.samples, np.float32)
        check_language(request.language, self.languages)
        if len(samples) > FULL_WINDOW_S * RATE:
            raise ListenError(f"Whisper takes {FULL_WINDOW_S} s at most. Feed longer audio to a Listener.")
        if not samples.any():  # Whisper finds words even in digital silence
            return Transcript("")

        task = Task(request.language, not request.partial)

        def decode(samples: Floats, window_s: int, spell_numbers: bool) -> Attempt:
            nonlocal task
            attempt = self.decode(samples, window_s, spell_numbers, task)
            task = task._replace(language=attempt.language)  # told once, from the whole utterance
            return attempt

        guard = LoopGuard(decode, self.settings.padding_s)
        if request.spotting:
            attempt = decode(samples, SPOTTING_WINDOW_S, False)
            pieces = [replace(attempt, text=remove_repeats(attempt.text))]
        else:
            pieces = guard.pieces(samples)
        pieces = [piece for piece in pieces if units(piece.text)]
        if not pieces:
            return Transcript("")
        transcript = Transcript(joined([piece.text for piece in pieces]), confidence_of(pieces))
        if request.has_hints:
            from robot_listen.recognition.whisper.rescoring import build_scorer

            transcript = replace(transcript, scorer=build_scorer(pieces))
        if request.spotting:
            return transcript
        if request.needs_spoken_text and task.language == ENGLISH:
            readings = {
                number: reading for piece in pieces for number, reading in _choose_readings(piece).items()
            }
            transcript = replace(transcript, spoken_text=apply_readings(transcript.text, readings))
        words = [word for piece in pieces for word in shift_words(piece.align_words(), piece.offset_s)]
        return replace(
            transcript,
            model=self.name,
            language=task.language if request.language == AUTO else None,
            words=retime_words(words, transcript.text) if words else None,
        )

    def decode(self, samples: Floats, window_s: int, spell_numbers: bool, task: Task = PLAIN) -> Attempt:
        features = self._log_mel(samples, window_s * FRAMES_PER_S)
        encoded = self._model.encode(ctranslate2.StorageView.from_array(features[None]))
        language = task.language
        if language == AUTO:
            language = likeliest(self._model.detect_language(encoded)[0])
        orders = [f"<|{language}|>", "<|transcribe|>"] if self._model.is_multilingual else []
        start_ids = [self._special_ids[t] for t in ("<|startoftranscript|>", *orders, "<|notimestamps|>")]
        prompt = self._speller.prompt(PROMPTS[language]) if self._speller and language in PROMPTS else []
        limit = min(math.ceil(len(samples) / RATE * tokens_per_s(language)) + SPARE_TOKENS, MOST_TOKENS)
        scorer = None
        if self._speller and self._aligns:
            scorer = Scorer(self._model, self._speller, encoded, start_ids, self._suppressed)

        def generate(beam_size: int) -> Attempt:
            (result,) = self._model.generate(
                encoded,
                [prompt + start_ids],
                beam_size=beam_size,
                max_length=2 * limit,  # CTranslate2 keeps half of it for the prompt
                suppress_tokens=self._suppressed + self._numerals * spell_numbers,
                return_scores=True,
            )
            tokens, ids = result.sequences[0], result.sequences_ids[0]
            alignment = Alignment(
                self._model if self._aligns else None, samples, encoded, start_ids[:-1], ids, tokens
            )
            return Attempt(
                text=decode_tokens(tokens),
                confidence=math.exp(result.scores[0]),
                tokens=len(ids),
                ran_on=len(ids) >= limit,
                token_starts_s=alignment.get_token_starts_s,
                language=language,
                scorer=scorer,
                align_words=alignment.align_words,
            )

        first = generate(self.settings.beam_size)
        if not (task.search and self.settings.beam_size == 1 and self._is_doubtful(first)):
            return first
        searched = generate(SEARCH_BEAM_SIZE)
        if searched.text == first.text or _loops(searched):
            return first
        return replace(searched, confidence=first.confidence)  # which the gate on invented words is fitted to

    def _is_doubtful(self, attempt: Attempt) -> bool:
        is_sentence = attempt.tokens >= SEARCH_TOKENS and not _loops(attempt)
        return is_sentence and SPEECH_CONFIDENCE <= attempt.confidence < self.settings.search_below


def _choose_readings(attempt: Attempt) -> dict[str, str]:
    if (scorer := attempt.scorer) is None:
        return {}
    return choose_readings(
        attempt.text, lambda text: sum(score for _, score in scorer.log_probabilities(text))
    )


def _loops(attempt: Attempt) -> bool:
    return attempt.ran_on or repeats(attempt.text)


def _read_vocabulary(folder: Path) -> list[str]:
    """The tokens, in either of CTranslate2's two formats."""
    if (folder / "vocabulary.txt").exists():
        return (folder / "vocabulary.txt").read_text(encoding="utf-8").split("\n")
    return list(json.loads((folder / "vocabulary.json").read_bytes()))
