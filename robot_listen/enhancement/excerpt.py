"""One talker's speech, cut from the history with some of the noise before it."""

from dataclasses import dataclass, field

import numpy as np

from robot_listen.dsp.direction import Direction
from robot_listen.dsp.geometry import Geometry
from robot_listen.dsp.stft import STEP
from robot_listen.enhancement.enhance import ArrayAudio, enhance
from robot_listen.frontend.history import Moment
from robot_listen.settings import RecognitionSettings
from robot_listen.units import Doubles, Floats

PEAK = 0.5


@dataclass(frozen=True, eq=False)
class ArrayExcerpt:
    geometry: Geometry
    settings: RecognitionSettings
    moments: tuple[Moment, ...]
    context: int  # how many of the moments only show the noise
    track: int
    bearing: Direction  # in the world, at the end
    # Not a cached_property, which in Python 3.11 has one lock for all excerpts.
    _cleaned: list[Floats] = field(default_factory=list, init=False, repr=False)

    @property
    def start_s(self) -> float:
        return self.moments[self.context].start_s

    def clean(self) -> Floats:
        """Enhanced once, whoever asks. Each caller gets a copy that it may change."""
        if not self._cleaned:
            self._cleaned.append(self._enhanced())
        return self._cleaned[0].copy()

    def _enhanced(self) -> Floats:
        cleaned = enhance(self.audio(), self.settings.dereverberation)[self.context * STEP :]
        return cleaned * np.float32(PEAK / max(float(np.abs(cleaned).max()), 1e-12))

    def audio(self) -> ArrayAudio:
        moments = self.moments
        # A microphone that died or came back on the way is left out, unless that leaves too few.
        gains = np.array([moment.gains for moment in moments])
        alive = np.count_nonzero(gains, axis=0)
        second, best = np.sort(np.append(alive, 0))[-2:]
        working = np.flatnonzero(alive >= (second if 2 * second > best else best))
        levels = (gains.sum(axis=0) + 1e-6) / (alive + 1e-6)
        samples = np.concatenate([moment.samples for moment in moments], axis=1)
        others = sorted({track for moment in moments for track in moment.bearings} - {self.track})
        present = [[track in moment.bearings for moment in moments] for track in others]
        return ArrayAudio(
            samples=(samples / levels[:, None].astype(np.float32))[working],
            positions=self.geometry.positions[working],
            speech=np.concatenate([moment.speech for moment in moments]),
            paths=np.array([self._path(track) for track in (self.track, *others)]),
            present=np.array([np.arange(len(moments)) >= self.context, *present], np.float32),
            yaws_deg=np.array([moment.yaw_deg for moment in moments]),
        )

    def _path(self, track: int) -> Doubles:
        """(moments, 2): azimuth in the robot's axes, and elevation. Until a bearing settles, its first."""
        known = [moment.bearings[track] for moment in self.moments if track in moment.bearings]
        bearing = known[0] if known else self.bearing
        path = []
        for moment in self.moments:
            bearing = moment.bearings.get(track, bearing)
            path.append(bearing.seen_at(moment.yaw_deg))
        return np.array(path)
