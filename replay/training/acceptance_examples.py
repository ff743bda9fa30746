"""Labelled candidates for the acceptance rule: what the listener would transcribe in a labelled set."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypeVar, cast

import msgspec
import soundfile

from robot_listen import Array, Listener, ListenError, load_array, load_recogniser
from robot_listen.events import Ended, SpeechEnd
from robot_listen.recognition.jobs import Job, Result
from robot_listen.recognition.protocol import Recogniser, Transcript
from robot_listen.units import Floats

Value = TypeVar("Value")


class _Talker(msgspec.Struct):
    start: float
    end: float
    text: str


class _Truth(msgspec.Struct):
    audio: str
    talkers: list[_Talker]


@dataclass(frozen=True)
class Candidate:
    samples: Floats  # enhanced
    evidence: float
    is_guess: bool  # it stayed under the VAD's threshold
    reference: str | None  # the text of the talkers that it overlaps; None if there are none


@dataclass(frozen=True)
class Clip:
    has_speech: bool
    candidates: list[Candidate]


class _JobRecorder(Listener):
    """A listener that is its own runner, and retains the jobs of finals and of the best guess."""

    def __init__(self, array: Array, rate: int) -> None:
        super().__init__(array, rate=rate, runner=self)
        self.partials = False
        self.jobs: dict[int, Job] = {}  # by utterance; the best guess is 0

    def submit(self, job: Job) -> None:
        if job.kind == "final":
            self.jobs[job.utterance] = job

    def collect(self) -> list[Result]:
        return []

    def _transcribe(self, job: Job) -> Result:
        self.submit(job)
        return Result(job, "not_transcribed")


def collect_clips(set_directory: Path, cache_directory: Path) -> Iterator[Clip]:
    try:
        truths = msgspec.json.Decoder(_Truth).decode_lines((set_directory / "truth.jsonl").read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise ListenError(
            f"Cannot read truth.jsonl in {set_directory}: {error}. Give a set from `robot-listen simulate`."
        ) from error
    array = load_array(set_directory / "array.toml")
    for truth in truths:
        path = (set_directory / truth.audio).resolve()
        yield _load_or_compute(
            cache_directory / "clips", bytes(path), partial(_collect_clip, path, array, truth)
        )


def transcribe_candidate(candidate: Candidate, model: str, cache_directory: Path) -> Transcript:
    def compute_transcript() -> Transcript:
        transcript = _load_model(model).transcribe(candidate.samples)
        return Transcript(transcript.text, transcript.confidence)  # Other fields can refer to the model.

    return _load_or_compute(cache_directory / model, candidate.samples.tobytes(), compute_transcript)


def _collect_clip(path: Path, array: Array, truth: _Truth) -> Clip:
    samples, rate = soundfile.read(path, dtype="float32")
    listener = _JobRecorder(array, rate)

    def label_candidate(end: Ended, job: Job) -> Candidate:
        texts = [talker.text for talker in truth.talkers if talker.start < end.end and end.start < talker.end]
        reference = " ".join(texts) if texts else None
        return Candidate(job.excerpt.clean(), job.evidence, not end.utterance, reference)

    ends = [event for event in listener.feed(samples) + listener.finish() if isinstance(event, SpeechEnd)]
    candidates = [
        label_candidate(end, listener.jobs[end.utterance]) for end in ends if end.utterance in listener.jobs
    ]
    guess = listener.best_guess()
    if guess and not guess.utterance and all(candidate.reference is None for candidate in candidates):
        candidates.append(label_candidate(guess, listener.jobs[0]))
    return Clip(bool(truth.talkers), candidates)


@cache
def _load_model(model: str) -> Recogniser:
    return cast(Recogniser, load_recogniser(model))


def _load_or_compute(directory: Path, key: bytes, compute_value: Callable[[], Value]) -> Value:
    path = directory / f"{hashlib.sha256(key).hexdigest()[:24]}.pickle"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(pickle.dumps(compute_value()))
        path.with_suffix(".partial").rename(path)
    return cast(Value, pickle.loads(path.read_bytes()))
