"""The seam between the listener, which asks for text, and the place where recognition runs."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from robot_listen.events import Rejection, Status
from robot_listen.recognition.plugin import adapt_recogniser
from robot_listen.recognition.protocol import Recogniser, Request, Transcript, UserRecogniser
from robot_listen.units import Floats

if TYPE_CHECKING:
    from robot_listen.decoding.grammar import Grammar

MAX_DRAFTS = 8  # an utterance can end without a final job, and leave its draft unclaimed


class Excerpt(Protocol):
    """A stretch of one talker's speech. It is immutable, so any thread may clean it."""

    @property
    def start_s(self) -> float:
        """The audio second of its first sample."""
        ...

    def clean(self) -> Floats:
        """(n,) mono at 16 kHz: dereverberated and beamformed. Only the first call does the work."""
        ...


class Hints(NamedTuple):
    """What a recogniser is to expect, as in `Request`."""

    language: str = "en"
    vocabulary: tuple[str, ...] = ()
    wake_words: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()
    grammar: "Grammar | None" = None


class SpotWindow(NamedTuple):
    """The audio seconds in which a job looks for stop words."""

    start_s: float
    end_s: float
    ends_in_pause: bool


NO_HINTS = Hints()


@dataclass(frozen=True, eq=False)
class Job:
    """
    partial: the last seconds of the utterance. It may be shed, and a later job of its utterance outdates it.
    draft: a pause has begun. If the pause ends the utterance, its final carries the very same `excerpt`
        object, so a worker can start early. It may be shed, and is outdated in the same way. Its result
        serves as a partial.
    final: needs exactly one `Result`.
    """

    kind: Literal["partial", "draft", "final"]
    utterance: int
    excerpt: Excerpt
    evidence: float = 1.0  # of near speech so far, as in `speech_end`
    whole: bool = True  # the excerpt begins with the utterance
    speculative: bool = False  # a draft that nobody wants as a partial: without a clock, it gains nothing
    hints: Hints = NO_HINTS
    spot_window: SpotWindow | None = None  # set on a partial that only looks for stop words

    def request(self) -> Request:
        return Request(
            self.excerpt.clean(),
            **self.hints._asdict(),
            partial=self.kind == "partial",
            spotting=self.spot_window is not None,
        )

    def repeats(self, other: "Job") -> bool:
        """Whether a recogniser would give both the same answer."""
        return self.excerpt is other.excerpt and self.hints == other.hints


@dataclass(frozen=True)
class Result:
    job: Job
    status: Status
    transcript: Transcript = Transcript("")
    rejection: Rejection | None = None  # where `status` alone does not give the reason


class Runner(Protocol):
    """Where recognition runs. The listener calls both methods from the thread that feeds it."""

    def submit(self, job: Job) -> None: ...

    def collect(self) -> list[Result]:
        """The results that came since the last call."""
        ...


def result_of(job: Job, transcript: Transcript) -> Result:
    return Result(job, "ok" if transcript.text else "no_speech", transcript)


def recognise(job: Job, recogniser: Recogniser) -> Result:
    return result_of(job, recogniser.transcribe_request(job.request()))


class Drafts:
    """Each utterance's finished draft, kept for the final that may repeat it."""

    def __init__(self) -> None:
        self._results: dict[int, Result] = {}

    def keep(self, result: Result) -> None:
        if result.job.kind == "draft" and result.status not in ("dropped", "error"):
            self._results[result.job.utterance] = result
            if len(self._results) > MAX_DRAFTS:
                del self._results[next(iter(self._results))]

    def claim(self, job: Job) -> Result | None:
        """The result of `job`, if its utterance's draft has it. Either way, that draft is spent."""
        draft = self._results.pop(job.utterance, None)
        return replace(draft, job=job) if draft and job.repeats(draft.job) else None


class InlineRunner:
    """Recognises at once, on the caller's thread."""

    def __init__(self, recogniser: UserRecogniser) -> None:
        self._recogniser = adapt_recogniser(recogniser)
        self._results: list[Result] = []
        self._drafts = Drafts()

    def submit(self, job: Job) -> None:
        if job.spot_window:  # It must not spend the utterance's draft.
            self._results.append(self._recognise(job))
        elif not job.speculative:
            result = self._drafts.claim(job) or self._recognise(job)
            self._drafts.keep(result)
            self._results.append(result)

    def collect(self) -> list[Result]:
        results, self._results = self._results, []
        return results

    def _recognise(self, job: Job) -> Result:
        return recognise(job, self._recogniser)
