"""Examples for the track VAD: the listener's own tracks through a scene, with the right verdicts."""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from replay.training.scenes import STEPS, TrainingScene, frames_of
from robot_listen.dsp.geometry import Geometry
from robot_listen.dsp.stft import BINS, FRAMES
from robot_listen.frontend.analysis import Analyser
from robot_listen.settings import Settings, VadSettings
from robot_listen.units import signed_angle
from robot_listen.vad.cues import MASK, PEAK, SHARE
from robot_listen.vad.talkers import APART_DEG, Talkers
from robot_listen.vad.track import Track
from robot_listen.vad.track_vad import TrackVad, Verdict

ACTIVE = 0.25  # of a step
ACCURATE_DEG = 10.0
MATCH_DEG = 14.0  # a track this near a talker is at their place
SETTLED_STEPS = 5  # of one talker's speech, after which their track must not pass to another
AUDIBLE_RATIO = 2.0  # to the noise, from which speech counts for a track whatever its bearing
RIVAL_DEG = 25.0  # further from a second talker, a track that opens beside an active one is a phantom


@dataclass
class TrackExample:
    cues: list[Sequence[float]] = field(default_factory=list)
    labels: list[tuple[float, float, float]] = field(default_factory=list)  # as in `Verdict`


class _Watched(TrackVad):
    """Keeps its cues. Before there are weights, it goes by the mask alone."""

    def __init__(self, weights: Path | None, shift: float, made: list["_Watched"]) -> None:
        self._fitted, self.open_log_odds, self.sure_log_odds = weights is not None, 3.0, 3.0
        if weights:
            super().__init__(weights)
        self.open_log_odds += shift
        self.example = TrackExample()
        made.append(self)

    def process(self, cues: Sequence[float]) -> Verdict:
        self.example.cues.append(array("f", cues))
        if self._fitted:
            return super().process(cues)
        speaking = min(3 * cues[MASK], 2 + 4 * cues[SHARE])
        return Verdict(speaking, speaking + 2 * cues[PEAK], 0.0)


class _Referee:
    """Decides from the truth which talker, if any, each track follows. No talker has two."""

    def __init__(self, scene: TrainingScene, geometry: Geometry, ignored: int) -> None:
        self._talkers, self._geometry = scene.talkers[ignored:], geometry
        speech, noise = (
            (np.diff(part, prepend=0) ** 2).reshape(len(part), STEPS, -1).sum(axis=(0, 2))
            for part in (scene.speech, scene.noise)
        )
        self._stands_out = speech > AUDIBLE_RATIO * noise
        self._owners: dict[Track, int | None] = {}
        self._owned_steps: dict[Track, float] = defaultdict(float)

    def label(self, step: int, track: Track, opened: list[Track]) -> tuple[float, float, float]:
        """`opened`: the other tracks that were open before this step, or came before this one."""
        talkers = self._talkers
        off = [self._geometry.apart(track.estimate.azimuth_deg, float(t.azimuths_deg[step])) for t in talkers]
        taken = {owner for other in opened if (owner := self._owners.get(other)) is not None}
        speaks = [k for k, talker in enumerate(talkers) if talker.active[step] >= ACTIVE]
        free = [k for k in speaks if k not in taken]
        owner, nearest = self._owners.get(track), min(free, key=off.__getitem__, default=None)
        owner = None if owner in taken else owner
        if nearest is not None and nearest != owner:
            if owner is None or not track.is_open:
                if off[nearest] < RIVAL_DEG or (
                    len(free) == len(speaks) and owner not in free and self._stands_out[step]
                ):
                    owner = nearest
            elif (off[nearest] < MATCH_DEG < off[owner] and self._owned_steps[track] < SETTLED_STEPS) or (
                owner not in speaks
                and abs(
                    signed_angle(
                        float(talkers[owner].azimuths_deg[step] - talkers[nearest].azimuths_deg[step])
                    )
                )
                < APART_DEG
            ):
                owner = nearest
        self._owners[track] = owner
        speaking = 0.0 if owner is None else min(1.0, 2 * float(talkers[owner].active[step]))
        self._owned_steps[track] += speaking
        heard = [
            off[k] for k, talker in enumerate(talkers) if talker.active[max(0, step - 16) : step + 1].any()
        ]
        accurate = min(heard, default=math.inf) <= ACCURATE_DEG
        return speaking, float(self._owned_steps[track] >= 0.5), float(accurate)


def follow(
    scene: TrainingScene, mask: Path, vad: Path | None, rng: np.random.Generator
) -> list[TrackExample]:
    """Tracks depend on the verdicts, so they come from the latest weights."""
    geometry, made = Geometry(scene.array), list[_Watched]()
    analyser, shift = Analyser(geometry, mask), rng.uniform(-2.5, 1)
    settings = Settings(vad=VadSettings(model="webrtc" if rng.random() < 0.07 else "silero"))
    talkers = Talkers(geometry, settings, lambda: _Watched(vad, shift, made))
    ignored = int(rng.random() < 0.25 and _can_be_ignored(scene))
    if ignored:
        azimuth_deg = float(scene.talkers[0].azimuths_deg[0])
        analyser.ignore(((azimuth_deg - 15, azimuth_deg + 15),))
    referee, examples = _Referee(scene, geometry, ignored), dict[Track, TrackExample]()
    spectra = frames_of(scene.speech + scene.noise)[..., 1:].swapaxes(0, 1).reshape(STEPS, FRAMES, -1, BINS)
    for step, spectrum in enumerate(np.ascontiguousarray(spectra)):
        talkers.process(step, analyser.process(spectrum, None, talkers.doze_novelty), 0.0)
        for place, track in enumerate(talkers.tracks):
            if track not in examples:
                examples[track] = made[-1].example
            examples[track].labels.append(referee.label(step, track, talkers.tracks[:place]))
    return list(examples.values())


def _can_be_ignored(scene: TrainingScene) -> bool:
    """Whether the first talker stands still, apart from the others, where the array can tell."""
    if not scene.talkers or not scene.is_sound or np.ptp(scene.talkers[0].azimuths_deg):
        return False
    first, *others = (talker.azimuths_deg.astype(float) for talker in scene.talkers)
    return all(np.abs(signed_angle(other - first)).min() > 35 for other in others)
