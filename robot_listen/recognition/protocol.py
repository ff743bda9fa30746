"""What the listener needs from a speech recogniser."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, Self

from robot_listen.events import TimedWord
from robot_listen.recognition.word_times import retime_words
from robot_listen.units import Floats

if TYPE_CHECKING:
    from robot_listen.decoding.edits import Scorer
    from robot_listen.decoding.grammar import Grammar
    from robot_listen.decoding.intents import Intent


@dataclass(frozen=True)
class Transcript:
    text: str
    confidence: float | None = None  # 0..1, where the model gives one
    language: str | None = None  # where the model chose it
    phrases: tuple[str, ...] | None = None  # the listed ones that it holds; None if nobody has looked
    words: tuple[TimedWord, ...] | None = None  # of `text`, in seconds from the request's first sample
    spoken_text: str | None = None  # `text` with its digits as they were said, if the request asks for it
    model: str | None = None  # the built-in model's name, which selects its acceptance weights
    intent: "Intent | None" = None  # if a sentence of the request's grammar was said
    scorer: "Scorer | None" = None  # of other words for the same audio, until the hints are applied
    hints_applied: bool = field(default=False, compare=False)

    def with_text(self, text: str) -> Self:
        """A copy with another `text`, whose `words` take their times from the words that they replace."""
        return replace(self, text=text, words=retime_words(self.words, text) if self.words else None)


@dataclass(frozen=True, eq=False)
class Request:
    samples: Floats  # as for `Recogniser.transcribe`
    language: str = "en"  # an ISO 639-1 code, or "auto"
    vocabulary: tuple[str, ...] = ()  # names and phrases to expect
    wake_words: tuple[str, ...] = ()  # the robot's names, to expect anywhere in a sentence
    partial: bool = False  # the talker goes on, and empty text loses nothing
    timeout_s: float = 60.0  # after which the caller takes the recogniser for hung
    needs_spoken_text: bool = False
    stop_words: tuple[str, ...] = ()  # to expect anywhere in a sentence
    grammar: "Grammar | None" = None
    spotting: bool = False  # only `stop_words` matter, and speed

    @property
    def has_hints(self) -> bool:
        return bool(self.vocabulary or self.wake_words or self.stop_words or self.grammar)


class UserRecogniser(Protocol):
    """The minimum that a user's class provides. `plugin.adapt_recogniser` makes a `Recogniser` of it."""

    def transcribe(self, samples: Floats) -> Transcript: ...


class Recogniser(ABC):
    """The one interface inside the package. A backend implements `decode_request`."""

    @abstractmethod
    def decode_request(self, request: Request) -> Transcript:
        """Sets `scorer` if it can check the request's hints against the audio."""

    def transcribe_request(self, request: Request) -> Transcript:
        transcript = self.decode_request(request)
        if transcript.hints_applied or not request.has_hints:
            return transcript
        from robot_listen.recognition.hints import apply_hints

        return apply_hints(transcript, None, request)

    def transcribe(self, samples: Floats) -> Transcript:
        """`samples`: (n,) mono at 16 kHz, peaking near 0.5, at most 27 s. Equal samples give equal text."""
        return self.transcribe_request(Request(samples))
