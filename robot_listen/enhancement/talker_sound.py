"""Cleans one talker causally, step by step: a beam, a post-filter and a steady level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_listen.dsp.direction import Direction
from robot_listen.dsp.geometry import Geometry, plane_wave
from robot_listen.dsp.stft import BINS, HOP, InverseStft, Stft
from robot_listen.enhancement.enhance import HANN, WINDOW
from robot_listen.enhancement.streaming_beamformer import OnlineBeamformer
from robot_listen.enhancement.streaming_level import Leveller
from robot_listen.frontend.history import Moment
from robot_listen.units import RATE, Floats, Spectra, signed_angle

FREQUENCIES = np.linspace(RATE / WINDOW, RATE / 2, WINDOW // 2, dtype=np.float64)
RUMBLE_BINS = 3  # up to 47 Hz
DELAY = WINDOW - HOP  # samples
MIN_GAIN = 0.45  # of the post-filter: deeper masking costs a recogniser more than the noise does
MIN_GAIN_IN_PLAYBACK = 0.1  # what the echo canceller leaves is speech, and must not be understood
SPEECH_SHARE = 0.2  # of the bins, in a step of full speech
STALE_DEG = 20.0  # a movement after which little of what was learnt holds
JITTER_DEG = 4.0  # of a bearing
STILL_DEG = 0.3  # in a step: less is the jitter of the robot's odometry


class Step(NamedTuple):
    spectra: Spectra  # (FRAMES, mics, bins)
    wanted: Floats  # (FRAMES, bins) the talker's share
    min_gain: float


class TalkerSound:
    """One talker's audio, from steps of the history. It comes `DELAY` samples late."""

    def __init__(self, geometry: Geometry, track: int, context: Sequence[Moment]) -> None:
        self._positions, self._track = geometry.positions, track
        mics = len(self._positions)
        self._stft, self._inverse, self._leveller = Stft(mics, HANN), InverseStft(HANN), Leveller()
        self._beamformer = OnlineBeamformer(mics, len(FREQUENCIES))
        self._gains = np.ones(mics, np.float32)
        self._last_speech = np.zeros((1, BINS), np.float32)
        self._yaw_deg: float | None = None
        self._azimuth_deg: float | None = None  # in the robot's axes
        for moment in context:
            self._beamformer.learn_noise(self._spectra(moment))

    def process(self, moments: Sequence[Moment], bearing: Direction) -> list[Floats]:
        """A step of sound for each moment. All of them are learnt from first. `bearing`: in the world."""
        steps = [self._learn(moment, bearing) for moment in moments]
        self._beamformer.steer(self._wave(bearing, moments[-1]))
        sounds = []
        for step in steps:
            beam = self._beamformer.apply(step.spectra) * np.maximum(step.wanted, np.float32(step.min_gain))
            beam[:, :RUMBLE_BINS] = 0
            sounds.append(self._inverse.process(beam))
            self._leveller.hear(sounds[-1], min(1.0, float(step.wanted.mean()) / SPEECH_SHARE))
        return [self._leveller.process(sound) for sound in sounds]

    def finish(self) -> Floats:
        """The rest, which fades out."""
        self._leveller.hear(self._inverse.tail, 0.0)
        return self._leveller.process(self._inverse.tail)

    def _spectra(self, moment: Moment) -> Spectra:
        turn_deg = 0.0 if self._yaw_deg is None else abs(signed_angle(moment.yaw_deg - self._yaw_deg))
        self._yaw_deg = moment.yaw_deg
        if turn_deg > STILL_DEG:
            self._beamformer.forget_rest(min(1.0, turn_deg / STALE_DEG))
        if moment.gains.any():  # a step that was passed over has none
            if not np.array_equal(moment.gains > 0, self._gains > 0):  # a microphone died or came back
                self._beamformer.forget_talker(1.0)
                self._beamformer.forget_rest(1.0)
            self._gains = moment.gains
        return self._stft.process(moment.samples * (self._gains > 0)[:, None])

    def _learn(self, moment: Moment, bearing: Direction) -> Step:
        spectra = self._spectra(moment)
        self._follow(bearing.azimuth_deg - moment.yaw_deg)
        # The longer frames are centred a hop earlier than the mask's, and have two bins for each of its.
        speech = np.repeat(np.concatenate([self._last_speech, moment.speech[:-1]]), 2, axis=1)
        self._last_speech = moment.speech[-1:]
        others = [other for track, other in moment.bearings.items() if track != self._track]
        waves = np.array([self._wave(direction, moment) for direction in (bearing, *others)])
        wanted = self._beamformer.learn(spectra, speech, waves)
        return Step(spectra, wanted, MIN_GAIN if moment.barge_in is None else MIN_GAIN_IN_PLAYBACK)

    def _follow(self, azimuth_deg: float) -> None:
        """Whether they walk or the robot turns, their sound now reaches the microphones another way."""
        moved_deg = STALE_DEG if self._azimuth_deg is None else signed_angle(azimuth_deg - self._azimuth_deg)
        if abs(moved_deg) > JITTER_DEG:
            self._beamformer.forget_talker(min(1.0, abs(moved_deg) / STALE_DEG))
            self._azimuth_deg = azimuth_deg

    def _wave(self, bearing: Direction, moment: Moment) -> Spectra:
        wave = plane_wave(self._positions, bearing.seen_at(moment.yaw_deg), FREQUENCIES)
        return np.asarray(wave * self._gains[:, None], np.complex64)
