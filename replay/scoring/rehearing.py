"""Listens to a clip again for the report: its events, and its sound before and after cleaning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from msgspec.structs import replace

from replay.batch.planning import plan
from replay.batch.sources import Source, open_input, people_for
from replay.batch.tasks import Task
from replay.datasets.discovery import Entry
from replay.scoring.metric import Label
from robot_listen.arrays import load_array
from robot_listen.capture.pieces import length
from robot_listen.config import Config
from robot_listen.events import AnyEvent, Final, SpeechEnd
from robot_listen.recognition.protocol import Transcript
from robot_listen.units import RATE, Floats

MOST_UTTERANCES = 3  # of a clip, by their evidence
TAIL_S = 0.16  # by about this much, the cleaned sound outlasts the speech
CLIP_S = 30.0  # of a clip's own sound, from its start


@dataclass(frozen=True)
class Comparison:
    """One utterance, mono at 16 kHz."""

    end: SpeechEnd | Final  # a `Final` is the best guess, which stayed under the thresholds
    before: Floats  # one microphone
    after: Floats  # what a recogniser gets


@dataclass(frozen=True)
class Rehearing:
    events: list[AnyEvent]
    seconds: float
    microphone: Floats  # the clip's start, mono at 16 kHz
    comparisons: list[Comparison]


class _LastHeard:
    """Stands where a recogniser would, which is the one place that the best guess's sound reaches."""

    samples: Floats

    def transcribe(self, samples: Floats) -> Transcript:
        self.samples = samples
        return Transcript("")


def rehear(label: Label, config: Config, yaw: bool) -> Rehearing:
    from robot_listen.listener import Listener  # scoring without a report does not wait for numba

    config = replace(config, asr="none", voices=False, people=None, sound=False)
    [task] = plan([Entry(label.path, label.name)], config, paced=False, yaw=yaw)
    events: list[AnyEvent] = []
    strongest: list[tuple[SpeechEnd | Final, Floats]] = []
    cleaned: dict[int, Floats] = {}
    with open_input(task) as clip:
        last_heard, array = _LastHeard(), task.config.array or load_array()
        listener = Listener(
            array, last_heard, settings=task.config, rate=clip.rate, people=people_for(task.config)
        )
        listener.scope, listener.partials = True, False
        listener.on_utterance = lambda number, excerpt: cleaned.update({number: excerpt.clean()})
        for event in Source(listener, clip).events():
            events.append(event)
            if isinstance(event, SpeechEnd):
                strongest.append((event, cleaned.pop(event.utterance)))
                strongest = sorted(strongest, key=lambda pair: -pair[0].evidence)[:MOST_UTTERANCES]
    guess = listener.best_guess()
    if guess and all(guess.evidence > end.evidence for end, _ in strongest):
        strongest = [(guess, last_heard.samples), *strongest][:MOST_UTTERANCES]
    strongest.sort(key=lambda pair: pair[0].start)

    channel = min(listener.array.microphone_channels, key=lambda channel: channel in listener.faults)
    spans = [(end.end + TAIL_S - len(after) / RATE, len(after) / RATE) for end, after in strongest]
    microphone, *befores = _stretches(task, channel, [(0.0, CLIP_S), *spans])
    comparisons = [
        Comparison(end, before, after) for (end, after), before in zip(strongest, befores, strict=True)
    ]
    return Rehearing(events, listener.seconds, microphone, comparisons)


def _stretches(task: Task, channel: int, spans: Sequence[tuple[float, float]]) -> list[Floats]:
    """One channel at 16 kHz, for each start and length in seconds. A clip can be too long to hold whole."""
    parts, position = [[np.zeros(0, np.float32)] for _ in spans], 0
    with open_input(task) as clip:
        rate = clip.rate
        for piece in clip.pieces:
            if isinstance(piece, np.ndarray):
                for kept, (start_s, length_s) in zip(parts, spans, strict=True):
                    first = math.floor(max(start_s, 0) * rate) - position
                    stop = first + round(length_s * rate)
                    kept.append(piece[max(first, 0) : max(stop, 0), channel].astype(np.float32))
            position += length(piece)
    return [
        soxr.resample(np.nan_to_num(np.concatenate(kept), posinf=0, neginf=0), rate, RATE) for kept in parts
    ]
