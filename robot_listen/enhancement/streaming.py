"""Streams each talker's cleaned audio while they speak, as `sound` events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from robot_listen.dsp.geometry import Geometry
from robot_listen.dsp.stft import STEP_S
from robot_listen.enhancement.talker_sound import DELAY, TalkerSound
from robot_listen.events import AnyEvent, Sound, SpeechEnd, Stamper
from robot_listen.frontend.history import History
from robot_listen.settings import Settings
from robot_listen.units import RATE, Floats
from robot_listen.vad.track import Track

FADE_IN = RATE // 100  # samples
CONTEXT_STEPS = round(1.5 / STEP_S)  # before the talker, from which the noise is learnt


class OpenUtterance(Protocol):
    number: int
    first: int  # step


@dataclass
class Stream:
    """Where a talker's sound has got to."""

    sound: TalkerSound
    next_step: int
    next_sample: int  # on the audio clock
    first_sample: int  # what comes before it is left out
    utterance: int = 0


class SoundStreams:
    def __init__(self, geometry: Geometry, settings: Settings, history: History, stamper: Stamper) -> None:
        self._geometry, self._history, self._stamper = geometry, history, stamper
        self._pre_roll = round(settings.vad.pre_roll_s / STEP_S)
        self._streams: dict[Track, Stream] = {}

    def process(
        self, events: list[AnyEvent], utterances: Mapping[Track, OpenUtterance], at: float
    ) -> list[AnyEvent]:
        """A step's events, with each utterance's sound between its `speech_start` and its `speech_end`."""
        ended = {
            stream.utterance: self._streams.pop(track)
            for track, stream in list(self._streams.items())
            if track not in utterances
        }
        merged: list[AnyEvent] = []
        for event in events:
            if isinstance(event, SpeechEnd) and event.utterance in ended:
                stream = ended[event.utterance]
                merged += self._events(stream, [stream.sound.finish()], at)
            merged.append(event)
        for track, utterance in utterances.items():
            if track not in self._streams:
                self._streams[track] = self._open(track, utterance)
            stream = self._streams[track]  # it runs on where long speech is cut, under the new number
            moments = self._history.between(stream.next_step, self._history.next)
            stream.utterance, stream.next_step = utterance.number, self._history.next
            sounds = stream.sound.process(moments, track.at_last_speech[0].direction)
            merged += self._events(stream, sounds, at)
        return merged

    def _open(self, track: Track, utterance: OpenUtterance) -> Stream:
        history = self._history
        first = max(utterance.first - self._pre_roll, history.oldest)
        context = history.between(max(first - CONTEXT_STEPS, history.oldest), first)
        # A stream's first step is shorter than its samples, which the echo canceller delays.
        moment = history[first]
        start_s = moment.start_s if context else min(moment.start_s, moment.end_s - STEP_S)
        sound = TalkerSound(self._geometry, track.number, context)
        return Stream(sound, first, round(start_s * RATE) - DELAY, round(moment.start_s * RATE))

    def _events(self, stream: Stream, sounds: list[Floats], at: float) -> Iterator[Sound]:
        for whole in sounds:
            start = max(stream.next_sample, stream.first_sample)
            sound = whole[start - stream.next_sample :]
            stream.next_sample += len(whole)
            if len(sound):
                fade_in = np.minimum((start - stream.first_sample + np.arange(len(sound))) / FADE_IN, 1)
                pcm = np.rint(32767 * fade_in * sound).astype("<i2").tobytes()
                envelope = self._stamper.envelope(Sound, at)
                yield Sound(**envelope, utterance=stream.utterance, start=start / RATE, pcm=pcm)
