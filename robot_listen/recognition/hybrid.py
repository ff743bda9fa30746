"""Parakeet for sentences, with a second opinion from Whisper on short utterances, where Parakeet is weak."""

from dataclasses import replace
from itertools import groupby

from robot_listen.recognition.ctc import CtcScores
from robot_listen.recognition.hints import apply_hints
from robot_listen.recognition.languages import check_language
from robot_listen.recognition.number_readings import apply_readings, choose_readings
from robot_listen.recognition.parakeet.recogniser import ParakeetRecogniser
from robot_listen.recognition.protocol import Recogniser, Request, Transcript
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.units import RATE

# docs/recognisers.md has the measurements behind these values.
MAX_SHORT_S, MAX_SHORT_WORD_COUNT = 5.0, 5
CERTAIN_WORD_CONFIDENCE = 0.9
MAX_SCORE_DEFICIT = 15.0  # nats of CTC score by which Whisper's text may trail Parakeet's
# Whisper's confidence above which its text needs no support from the CTC scores.
MIN_SINGLE_WORD_CONFIDENCE, MIN_PHRASE_CONFIDENCE = 0.3, 0.5
MIN_REPEAT_COUNT, REPEAT_LEAD_IN_S = 3, 0.8
ONSET_LAG_S = 0.08  # of a word's first token behind its sound


class HybridRecogniser(Recogniser):
    """Its text is in Parakeet's style, whichever model wrote it."""

    def __init__(self, parakeet: ParakeetRecogniser, whisper: Recogniser) -> None:
        self._parakeet, self._whisper = parakeet, whisper

    def decode_request(self, request: Request) -> Transcript:
        check_language(request.language, self._parakeet.languages)
        if not request.samples.any():
            return Transcript("")
        if request.spotting:
            return self._whisper.decode_request(request)
        scores = self._parakeet.compute_scores(request.samples)
        transcript = scores.decode_greedy()
        if needs_second_opinion(transcript, request):
            second = self._whisper.decode_request(replace(request, needs_spoken_text=False))
            transcript = choose_transcript(transcript, _normalise_style(second, scores), scores)
            transcript = replace(transcript, scorer=second.scorer)  # Whisper also judges short hints better.
        elif not request.partial:
            transcript = self._review_repeated_word(transcript, request)
        return apply_hints(transcript, scores, request)

    def _review_repeated_word(self, transcript: Transcript, request: Request) -> Transcript:
        """A word that is said many times is a single word too. Parakeet counts it, and Whisper spells it."""
        words = transcript.words or ()
        runs = (list(run) for _, run in groupby(range(len(words)), key=lambda index: words[index].word))
        run = max(runs, key=len, default=[])
        if len(run) < MIN_REPEAT_COUNT:
            return transcript
        start_s = max(words[run[0] - 1].end if run[0] else 0.0, words[run[0]].start - REPEAT_LEAD_IN_S)
        samples = request.samples[round(start_s * RATE) : round((words[run[1]].start - ONSET_LAG_S) * RATE)]
        second = self._whisper.decode_request(Request(samples))
        if not _is_confident_word(second):
            return transcript
        texts = (as_label(second.text) if index in run else word.word for index, word in enumerate(words))
        return transcript.with_text(" ".join(texts))


def needs_second_opinion(transcript: Transcript, request: Request) -> bool:
    if request.partial and not request.wake_words:  # A partial must be quick, or it delays the final.
        return False
    words = transcript.words or ()
    if len(words) > MAX_SHORT_WORD_COUNT or len(request.samples) > MAX_SHORT_S * RATE:
        return False
    # On a single word, Parakeet is often confident and wrong.
    return len(words) <= 1 or min(word.confidence for word in words) < CERTAIN_WORD_CONFIDENCE


def choose_transcript(parakeet: Transcript, whisper: Transcript, scores: CtcScores) -> Transcript:
    """`whisper`: in Parakeet's style."""
    text = as_label(whisper.text)
    if not text or text == parakeet.text:
        return parakeet
    is_confident = _is_confident_word(whisper) or (whisper.confidence or 0.0) > MIN_PHRASE_CONFIDENCE
    is_supported = scores.best_path_log_prob - scores.score_text(text) < MAX_SCORE_DEFICIT
    return whisper if is_confident or is_supported else parakeet


def _is_confident_word(whisper: Transcript) -> bool:
    return (
        len(as_label(whisper.text).split()) == 1 and (whisper.confidence or 0.0) > MIN_SINGLE_WORD_CONFIDENCE
    )


def _normalise_style(transcript: Transcript, scores: CtcScores) -> Transcript:
    """Lower case, no punctuation, and numbers as they were said."""
    readings = choose_readings(transcript.text, lambda text: scores.score_text(as_label(text)))
    return transcript.with_text(as_label(apply_readings(transcript.text, readings)))
