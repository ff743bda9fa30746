"""Asks a runner for text, and turns its results into `partial` and `final` events."""

from typing import Any, Protocol

from msgspec.structs import asdict

from robot_listen.events import AnyEvent, Final, Partial, Rejection, SpeechEnd, Stamper, TimedWord
from robot_listen.plain import plain
from robot_listen.recognition.acceptance import is_speech
from robot_listen.recognition.jobs import Excerpt, Job, Result, Runner, SpotWindow
from robot_listen.recognition.languages import AUTO
from robot_listen.recognition.own_words import OwnWords, Said
from robot_listen.recognition.partials import find_stable_prefix, join_partials
from robot_listen.recognition.protocol import Transcript
from robot_listen.recognition.rejection import OwnVoiceReason, get_rejection, withhold_text
from robot_listen.recognition.word_times import retime_words, shift_words
from robot_listen.recognition.words import remove_last_word
from robot_listen.units import RATE

PARTIAL_AGE_S = 1.0  # of its last words, when it arrives


class Reader(Protocol):
    """Follows what is said."""

    def overhear(self, utterance: int, text: str, at: float) -> list[AnyEvent]:
        """The latest words of an open utterance, whether or not partials are wanted."""
        ...

    def spot(self, utterance: int, text: str, at: float, window: SpotWindow) -> list[AnyEvent]:
        """The words in a short window, which may hold a stop word."""
        ...

    def conclude(self, final: Final, excerpt: Excerpt) -> list[AnyEvent]:
        """Finals come in the order of their `speech_end`. Gives the events to publish, `final` last."""
        ...


class Transcripts:
    def __init__(self, runner: Runner | None, stamper: Stamper, reader: Reader) -> None:
        self._runner, self.stamper, self._reader = runner, stamper, reader
        self._partials: dict[int, Transcript] = {}  # the text so far of each open utterance
        self.owed: dict[int, SpeechEnd] = {}
        self._answered: dict[int, Result] = {}  # ahead of their turn
        self.own_words = OwnWords()
        self._said: dict[int, Said | None] = {}  # by the robot, during each utterance that is owed

    def ask_early(self, job: Job) -> None:
        if self._runner is not None:
            self._partials.setdefault(job.utterance, Transcript(""))
            self._runner.submit(job)

    def close(self, end: SpeechEnd, job: Job, refusal: OwnVoiceReason | None) -> list[AnyEvent]:
        """Gives the final at once if there is nothing to transcribe, or nothing to do it with."""
        self._partials.pop(end.utterance, None)
        self.owed[end.utterance] = end
        self._said[end.utterance] = self.own_words.during(end.start, end.end)
        if refusal or self._runner is None:
            refused = refusal and Result(job, "own_voice", rejection=Rejection(refusal))
            self._answered[end.utterance] = refused or Result(job, "not_transcribed")
            return self._finals(end.at)
        self._runner.submit(job)
        return []

    def collect(self, at: float, partials: bool) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        for result in map(apply_acceptance, self._runner.collect() if self._runner is not None else ()):
            utterance = result.job.utterance
            if result.job.kind == "final":
                self._answered[utterance] = result
                events += self._finals(at)
            elif window := result.job.spot_window:
                events += self._reader.spot(utterance, result.transcript.text, at, window)
            elif result.status == "ok" and utterance in self._partials:
                said = self.own_words.during(at - PARTIAL_AGE_S, at)
                if not (said and said.explains(result.transcript.text)):
                    text = result.transcript.text
                    complete = remove_last_word(text) if result.job.kind == "partial" else text
                    events += self._reader.overhear(utterance, complete, at)
                    events += [self._partial(result, at)] if partials else []
        return events

    def _finals(self, at: float) -> list[AnyEvent]:
        """In order, as who spoke and to whom depends on the finals before."""
        events: list[AnyEvent] = []
        while self.owed and (utterance := next(iter(self.owed))) in self._answered:
            end, said, result = (
                self.owed.pop(utterance),
                self._said.pop(utterance),
                self._answered.pop(utterance),
            )
            if said and result.status == "ok" and said.explains(result.transcript.text, end.start, end.end):
                result = withhold_text(result, "own_voice", "speaking_text")
            events += self._reader.conclude(final_of(end, result, self.stamper, at), result.job.excerpt)
        return events

    def _partial(self, result: Result, at: float) -> Partial:
        """What two partials in a row agree on counts as stable."""
        job, text = result.job, " ".join(plain(result.transcript.text).split())
        # Without word times, the words are spread evenly over the excerpt.
        words = result.transcript.words or [TimedWord("", 0.0, len(job.excerpt.clean()) / RATE, 0.0)]
        latest = Transcript(text, words=shift_words(retime_words(words, text), job.excerpt.start_s))
        earlier = self._partials[job.utterance]
        self._partials[job.utterance] = latest = latest if job.whole else join_partials(earlier, latest)
        stable = find_stable_prefix(earlier.text, latest.text)
        envelope = self.stamper.envelope(Partial, at)
        return Partial(**envelope, utterance=job.utterance, text=latest.text, stable=stable)


def final_of(end: SpeechEnd, result: Result, stamper: Stamper, at: float) -> Final:
    text, confidence = plain(result.transcript.text), result.transcript.confidence
    fields: dict[str, Any] = {**asdict(end), **stamper.envelope(Final, at)}
    asked = result.job.hints.language
    language = result.transcript.language or (None if asked == AUTO else asked)
    fields |= {"text": text, "text_confidence": confidence, "language": language if text else None}
    if words := result.transcript.words:
        fields["words"] = shift_words(retime_words(words, text), result.job.excerpt.start_s)
    if text and (intent := result.transcript.intent):
        fields |= {"intent": intent.name, "slots": intent.slots, "intent_confidence": intent.confidence}
    return Final(**fields, status=result.status, rejection=get_rejection(result))


def apply_acceptance(result: Result, *, is_guess: bool = False) -> Result:
    """`result`, or one with the status `no_speech` if its text is not taken for speech."""
    if result.status != "ok" or is_speech(result.transcript, result.job.evidence, is_guess=is_guess):
        return result
    return withhold_text(result, "no_speech", "low_confidence")
