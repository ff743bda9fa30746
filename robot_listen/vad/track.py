"""One talker, or what may be one: their bearing, their beam and their stretch of speech."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_listen.dsp.geometry import Geometry, peak_from
from robot_listen.dsp.signature import SpatialSignature
from robot_listen.dsp.stft import STEP_S
from robot_listen.frontend.analysis import Analysis
from robot_listen.frontend.detectors import DETECTORS
from robot_listen.frontend.noise import mean_power
from robot_listen.localisation.association import Share
from robot_listen.localisation.tracker import MEMORY_S, BearingTracker, Estimate
from robot_listen.settings import VadSettings
from robot_listen.units import Floats, Spectra, log_odds, probability
from robot_listen.vad.beam import Beam
from robot_listen.vad.cues import Rival, track_cues
from robot_listen.vad.endpointing import VOICED, Endpointer, Phase
from robot_listen.vad.track_vad import TrackVad, Verdict
from robot_listen.vad.turn import TurnDetector

SURELY, SURELY_NOT = 0.9, 0.04  # probabilities of speech
DIRECT_DECAY = math.exp(-STEP_S / MEMORY_S)  # as the bearing's strength decays
NEIGHBOUR_DEG, NEIGHBOUR_HEIGHT, NEIGHBOUR_STEPS = (16.0, 50.0), 1.0, 2
PLACED_S, PLACED_CONFIDENCE = 0.4, 0.7
SECOND_VOICE = 0.3  # the least probability of speech in the beam of a newcomer who talks over another
START_ALLOWANCE = 1.5  # in log odds: as a stream starts, there is no noise yet for speech to stand out from
CLEAR_SPEECH_SHORTFALL = 2.0  # in log odds, at most, for what one microphone alone heard as clear speech


class Heard(NamedTuple):
    """One step, as all tracks get it."""

    step: int
    recent: Sequence[Analysis]  # ends with this step
    lately: Floats  # the direction map of the last few steps
    cues: list[float]
    excess: float  # the `implausibility` of the last seconds of speech
    yaw_deg: float


class Track:
    def __init__(self, geometry: Geometry, settings: VadSettings, vad: TrackVad, step: int) -> None:
        self._geometry, self._vad = geometry, vad
        self.number = step  # no two begin in the same step
        self.tracker = BearingTracker(geometry)
        self._turn = TurnDetector()
        unfinished = self._turn.unfinished_log_odds if settings.adaptive_hangover else None
        self.endpointer = Endpointer(settings.hangover_s, step, unfinished)
        self._beam, self._detector = Beam(), DETECTORS[settings.model]()
        self._is_webrtc, self._shift = settings.model == "webrtc", log_odds(settings.threshold)
        self._signature = SpatialSignature(len(geometry.positions))
        self.verdict = Verdict(-9.0, -9.0, -9.0)
        self.speaking = 0.0  # the probability, in this step
        self.at_last_speech = self.tracker.estimate, 0.0  # the estimate and its confidence
        self.is_placed = False  # heard from a sure bearing, so speech from elsewhere is somebody else's
        self._beside_steps, self._contested = 0, False
        self.speech_s = self.voiced_s = self._direct = 0.0
        self._voice, self._was_clear = 0.0, False

    @property
    def estimate(self) -> Estimate:
        return self.tracker.estimate

    @property
    def confidence(self) -> float:
        """The probability that a talker is within 10 degrees of `estimate`."""
        return probability(self.verdict.accurate)

    @property
    def log_odds_shortfall(self) -> float:
        """How far, in log odds, it is from surely being a talker."""
        needed = self._vad.sure_log_odds + self._shift
        shortfall = max(0.0, needed - self.verdict.talker)
        return min(shortfall, CLEAR_SPEECH_SHORTFALL) if self._was_clear else shortfall

    @property
    def is_word(self) -> bool:
        return self.endpointer.is_word and self.verdict.talker >= self._vad.open_log_odds + self._shift - 1

    @property
    def evidence(self) -> float:
        """`voiced_s`, times about the probability that this is a talker at all."""
        return self.voiced_s * probability(self.verdict.talker - self._vad.sure_log_odds + 1)

    def steering(self, yaw_deg: float) -> Spectra:
        return self._geometry.steering(self.estimate.direction.seen_at(yaw_deg))

    def apart_deg(self, other: "Track", yaw_deg: float) -> float:
        return self._geometry.apart(*(track.estimate.azimuth_deg - yaw_deg for track in (self, other)))

    def signature_fit(self, analysis: Analysis, weights: Floats) -> float:
        """0 for bins that fit this talker by chance, up to 1."""
        mics = max(2, int(np.count_nonzero(analysis.gains)))
        fits = self._signature.fit(analysis.unit, mics)
        return float(np.vdot(fits, weights) / (weights.sum() + 0.1)) / (mics - 1)

    def weigh(self, heard: Heard, share: Share, others: Sequence["Track"]) -> None:
        """Sets `verdict` and `speaking`. `others`: the open tracks beside this one."""
        analysis, yaw_deg = heard.recent[-1], heard.yaw_deg
        if heard.step == self.number:
            self._shift -= START_ALLOWANCE * analysis.newness
        self._direct = self._direct * DIRECT_DECAY + float(share.weights.sum())
        self._listen(heard, bool(share.directions.any()), bool(others))
        rival = None
        self._contested = any(other.speaking >= VOICED for other in others)
        if others:
            other = max(others, key=lambda track: track.speaking)
            fit = other.signature_fit(analysis, share.weights)
            rival = Rival(
                other.estimate, other.confidence, other.speaking, self.apart_deg(other, yaw_deg), fit
            )
        own = (
            self._voice * analysis.near_end,
            self._is_webrtc,
            float(share.weights.sum()),
            self.signature_fit(analysis, share.weights),
            float(self._signature.frames.sum()) / 100,
            heard.step - self.number,
            self.estimate.strength / (self._direct + 3),
            heard.excess,
        )
        maps = share.directions, analysis.directions, heard.lately
        cues = track_cues(maps, self.estimate.azimuth_deg - yaw_deg, self.estimate, own, rival)
        self.verdict = self._vad.process(heard.cues + cues)
        self.speaking = probability(self.verdict.speaking - analysis.babble)  # a crowd must not prolong it

    def yield_to_neighbour(self, share: Share, whole: Share, yaw_deg: float) -> None:
        """A small array cannot share bins out between close talkers, but its peak shows whose turn it is."""
        directions = (whole if self._beside_steps else share).directions
        peak, off_deg = peak_from(directions, self.estimate.azimuth_deg - yaw_deg)
        off_deg *= math.cos(math.radians(self.estimate.elevation_deg))
        if peak >= NEIGHBOUR_HEIGHT and self._geometry.line_deg is None:
            beside = NEIGHBOUR_DEG[0] <= off_deg <= NEIGHBOUR_DEG[1] and (
                self.is_placed or self._beside_steps > 0
            )
            self._beside_steps = self._beside_steps + 1 if beside else 0
        if self._beside_steps >= NEIGHBOUR_STEPS:
            self.speaking = 0.0

    def _listen(self, heard: Heard, has_share: bool, has_rival: bool) -> None:
        """Runs the detector on the beam, unless the mask leaves it nothing to decide: it costs the most."""
        analysis = heard.recent[-1]
        if heard.step == self.number:  # a new detector first hears the steps before, to learn the background
            spectra = np.concatenate([past.spectra for past in heard.recent])
        elif analysis.probability < SURELY_NOT or (has_rival and not has_share and not self.is_open):
            self._voice *= 0.5
            return
        elif min(analysis.probability, self.speaking, self._voice + 0.3) > SURELY and not has_rival:
            return
        else:
            spectra = analysis.spectra
        self._voice = self._detector.process(
            self._beam.process(spectra, analysis, self.steering(heard.yaw_deg))
        )

    def take_clear_speech(self, since: int) -> None:
        """One microphone hears clear speech, and it can only be this track's, whatever the verdict."""
        self.speaking, self._was_clear = max(self.speaking, 0.5), True
        self.endpointer.date_back(since)

    def take_second_voice(self) -> None:
        """A strong bearing of its own beside a placed talker is a talker, before the network says so."""
        if self._voice < SECOND_VOICE:  # a noise has a strong bearing too
            return
        talker = max(self.verdict.talker, self._vad.open_log_odds)
        self.verdict, self.speaking = self.verdict._replace(talker=talker), max(self.speaking, 0.5)

    def advance(self, heard: Heard, share: Share, may_open: bool) -> None:
        convinced = self._was_clear or self.verdict.talker >= self._vad.open_log_odds + self._shift
        self._turn.hear(mean_power(heard.recent[-1].spectra) * heard.recent[-1].speech)
        self.endpointer.process(heard.step, self.speaking, may_open and convinced, self._contested)
        self.speech_s += STEP_S * self.speaking
        self.voiced_s += (
            STEP_S * self.speaking * max(self._voice, 0.05)
        )  # noise fools the beam's detector less
        self.is_placed |= self.speech_s >= PLACED_S and self.confidence >= PLACED_CONFIDENCE
        if self.speaking > 0.2:
            self._signature.learn(heard.recent[-1].unit, np.sqrt(share.weights * np.float32(self.speaking)))
        if self.endpointer.last == heard.step:
            self.at_last_speech = self.estimate, self.confidence

    @property
    def is_open(self) -> bool:
        return self.endpointer.phase is Phase.SPEAKING
