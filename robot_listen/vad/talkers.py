"""Shares each step out among the talkers, and starts a track for speech that is none of theirs."""

from collections import deque
from collections.abc import Callable

import numpy as np

from robot_listen.dsp.direction import Direction, same_place
from robot_listen.dsp.geometry import SPACING_DEG, Geometry, height
from robot_listen.dsp.stft import BINS, FRAMES
from robot_listen.frontend.analysis import STEADY_NOVELTY, Analysis
from robot_listen.localisation.association import Share, fits_to, posteriors
from robot_listen.localisation.gcc_phat import gather
from robot_listen.localisation.plausibility import implausibility
from robot_listen.settings import Settings
from robot_listen.vad.cues import step_cues
from robot_listen.vad.endpointing import FAINT, ONSET_STEPS, VOICED, Phase
from robot_listen.vad.track import Heard, Track
from robot_listen.vad.track_vad import TrackVad

PRIMING_STEPS = 4
EXCESS_MEMORY_BINS = 3000.0  # of speech, some seconds
LATELY_DECAY = np.float32(0.7)
WORTH_A_TRACK = 0.12  # the mask's probability of speech
WORTH_ANOTHER = 0.5  # the same in an open track's pause
SETTLED = 6.0  # the strength from which a bearing no longer jumps, so speech elsewhere is someone else's
RIVAL_STRENGTH, ATTENDED_STRENGTH = 10.0, 3.0  # for a second voice, and for one that is expected there
APART_DEG = 18.0
CLAIM = 0.55  # a bin that fits no talker better than this is nobody's yet
OWN_SHARE = 0.25  # of a step's direct speech, without which it does not move a lone talker's bearing
RIVAL_SHARE = 0.15  # the same for one of several, or a newcomer
ATTENDED_SHARE = 0.02  # and for a newcomer who is attended to
LEAST_HEIGHT = 0.15  # of the map of the unclaimed bins, below which it shows nobody


class Talkers:
    def __init__(
        self, geometry: Geometry, settings: Settings, new_vad: Callable[[], TrackVad] = TrackVad
    ) -> None:
        self._geometry, self._settings, self._new_vad = geometry, settings, new_vad
        self._recent: deque[Analysis] = deque(maxlen=PRIMING_STEPS)
        self._lately = np.zeros(geometry.map_shape, np.float32)
        self._nothing = Share(np.zeros((FRAMES, BINS), np.float32), self._lately.copy())
        self._excess = self._bins = 0.0
        self.attended_deg: float | None = None  # in the world: where somebody is expected to speak
        self.hangover_s: float | None = None  # a fixed wait for all, as for an expected answer
        self.tracks: list[Track] = []  # at most one of them is unsure

    def process(self, step: int, analysis: Analysis, yaw_deg: float) -> None:
        """Afterwards `tracks` holds, for this one step, those that are over too."""
        self._recent.append(analysis)
        self.tracks = [track for track in self.tracks if track.endpointer.phase is not Phase.OVER]
        if not self.tracks and analysis.probability < WORTH_A_TRACK:
            self._lately[:] = 0
            return
        gather(self._lately, analysis.directions, LATELY_DECAY)
        excess, bins = implausibility(self._geometry, analysis.spectra, analysis.gains, analysis.speech)
        self._bins = min(self._bins + bins, EXCESS_MEMORY_BINS)
        self._excess += min(1.0, bins / (self._bins + 20)) * (excess - self._excess)
        heard = Heard(
            step, self._recent, self._lately, step_cues(analysis, excess, bins), self._excess, yaw_deg
        )
        opened = [track for track in self.tracks if track.is_open]
        whole = Share(analysis.direct, analysis.directions)
        shares, moves, rest = self._divide(analysis, whole, opened, yaw_deg)
        for track, share in zip(opened, shares, strict=True):
            track.weigh(heard, share, [other for other in opened if other is not track])
        if analysis.clear_since and len(self.tracks) == len(opened) == 1 and not opened[0].is_placed:
            opened[0].take_clear_speech(step - analysis.clear_since + 1)
        for track, share, own in zip(opened, shares, moves, strict=True):
            track.yield_to_neighbour(share, whole, yaw_deg)
            if track.is_placed and not own:
                track.speaking = min(track.speaking, FAINT / 2)
            # The next talker's first words must not pull this one's bearing over.
            track.tracker.update(
                share.directions * min(1, track.speaking / VOICED) if own else None,
                yaw_deg,
                APART_DEG if track.is_placed else 180.0,
                analysis.probability,
            )
            track.endpointer.fixed_hangover_s = self.hangover_s
            track.advance(heard, share, may_open=True)

        claimed = any(track.speaking >= VOICED for track in opened)
        if not claimed and analysis.probability >= (WORTH_ANOTHER if opened else 0):
            rest = whole
        room = self._settings.max_talkers + self._is_attended_peak(rest, yaw_deg)
        if rest and len(self.tracks) == len(opened) < room:
            self.tracks.append(Track(self._geometry, self._settings.vad, self._new_vad(), step))
        for track in self.tracks[len(opened) :]:
            track.tracker.update(rest.directions if rest else None, yaw_deg, probability=analysis.probability)
            track.weigh(heard, rest or self._nothing, opened)
            if analysis.clear_since and not opened:
                track.take_clear_speech(step - analysis.clear_since + 1)
            elif track.speaking >= VOICED and not opened:  # the mask can miss a first word that Silero heard
                track.endpointer.date_back(step - min(analysis.voiced_steps, ONSET_STEPS))
            beside_placed = bool(opened) and all(other.is_placed for other in opened)
            needed = ATTENDED_STRENGTH if self._is_attended(track.estimate.azimuth_deg) else RIVAL_STRENGTH
            is_strong = track.estimate.strength >= needed
            if rest and beside_placed and is_strong:
                track.take_second_voice()
            may_open = all(_stands_out(track, is_strong, other, heard) for other in opened)
            track.advance(heard, rest or self._nothing, may_open)
            if track.estimate.strength >= RIVAL_STRENGTH and any(_follows(track, o, yaw_deg) for o in opened):
                track.endpointer.phase = Phase.OVER  # or it would drift off, and open on that strength

    @property
    def doze_novelty(self) -> float:
        """For `Analyser.process`. Nothing is passed over while somebody is being followed."""
        return -1.0 if self.tracks else 1.0 if self._settings.vad.doze else STEADY_NOVELTY

    @property
    def is_speaking(self) -> bool:
        """Whether any open utterance has speech in the last step."""
        return any(track.is_open and track.speaking >= FAINT for track in self.tracks)

    def settled_bearings(self) -> dict[int, Direction]:
        settled = (track for track in self.tracks if track.is_open and track.estimate.strength >= SETTLED)
        return {track.number: track.estimate.direction for track in settled}

    def clear(self) -> list[Track]:
        """Forgets everyone, and gives the tracks that were not over."""
        tracks, self.tracks = self.tracks, []
        self._recent.clear()
        return [track for track in tracks if track.endpointer.phase is not Phase.OVER]

    def _is_attended(self, azimuth_deg: float) -> bool:
        return self.attended_deg is not None and same_place(azimuth_deg, self.attended_deg)

    def _is_attended_peak(self, share: Share | None, yaw_deg: float) -> bool:
        return bool(self.attended_deg is not None and share and self._is_attended(_peak_deg(share) + yaw_deg))

    def _divide(
        self, analysis: Analysis, whole: Share, opened: list[Track], yaw_deg: float
    ) -> tuple[list[Share], list[bool], Share | None]:
        """Each open track's share, whether it is enough to move their bearing, and a newcomer's share."""
        if not opened or (len(opened) == 1 and opened[0].estimate.strength < SETTLED):
            return [whole] * len(opened), [True] * len(opened), None
        fits = fits_to(analysis.unit, analysis.whitened([track.steering(yaw_deg) for track in opened]))
        rest = analysis.share(fits.max(axis=0) < CLAIM)
        rest_deg = _peak_deg(rest)
        shares = [whole] if len(opened) == 1 else [analysis.share(part) for part in posteriors(fits)]
        bearings = [track.estimate.azimuth_deg - yaw_deg for track in opened]
        heights = [height(share.directions, own) for share, own in zip(shares, bearings, strict=True)]
        other = height(rest.directions, rest_deg)
        if other < LEAST_HEIGHT or any(self._geometry.apart(rest_deg, own) < APART_DEG for own in bearings):
            other = 0.0
        total = sum(heights) + other
        least = total * (OWN_SHARE if len(opened) == 1 else RIVAL_SHARE)
        newcomers = ATTENDED_SHARE if self._is_attended(rest_deg + yaw_deg) else RIVAL_SHARE
        return shares, [own >= least for own in heights], rest if other > newcomers * total else None


def _peak_deg(share: Share) -> float:
    return float(share.directions.max(axis=0).argmax()) * SPACING_DEG


def _follows(unsure: Track, other: Track, yaw_deg: float) -> bool:
    return other.speaking >= VOICED and unsure.apart_deg(other, yaw_deg) < APART_DEG / 2


def _stands_out(unsure: Track, is_strong: bool, other: Track, heard: Heard) -> bool:
    """Only sure bearings can tell two at once apart. With weak ones, the second is the first's reflection."""
    overlaps = other.endpointer.last >= heard.step - 1
    is_sure = other.is_placed and (unsure.confidence >= 0.5 or is_strong)
    return unsure.apart_deg(other, heard.yaw_deg) >= APART_DEG and (is_sure or not overlaps)
