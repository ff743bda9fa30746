"""A small recurrent network that weighs one track's cues. `replay.training` makes it, thresholds and all."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robot_listen.dsp.onnx_models import open_model
from robot_listen.vad.cues import HAS_RIVAL, MASK, STRENGTH, VOICE

WEIGHTS = Path(__file__).with_name("track_vad.onnx")
STATE = 48
# A vote of the mask, the beam's detector and the bearing's strength errs on other noises than the network
# does, so the two are averaged. It cannot count far against the network, as speech needs no bearing.
VOICE_WEIGHT, SMOOTHING, EVEN_VOTE, MOST_AGAINST = 0.65, 0.6, 1.8, 0.8


class Verdict(NamedTuple):
    """Each in log odds."""

    speaking: float  # that this track's talker speaks in this step
    talker: float  # that the track has heard a talker of its own: no noise, crowd or reflection
    accurate: float  # that its bearing is within 10 degrees of a talker


class TrackVad:
    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._model = open_model(weights)
        self._state = np.zeros((1, 1, STATE), np.float32)
        self._vote, self._best_vote = 0.0, -math.inf
        thresholds = self._model.get_modelmeta().custom_metadata_map
        # Of `Verdict.talker`: where an utterance opens, and from where no recogniser has to confirm it.
        self.open_log_odds, self.sure_log_odds = float(thresholds["open"]), float(thresholds["sure"])

    def process(self, cues: Sequence[float]) -> Verdict:
        verdict, self._state = self._model.run(
            None, {"cues": np.array([[cues]], np.float32), "state": self._state}
        )
        speaking, talker, accurate = verdict[0, 0].tolist()
        vote = 3 * (cues[MASK] + VOICE_WEIGHT * (cues[VOICE] - cues[MASK]))
        self._vote += SMOOTHING * (vote - self._vote)
        if not cues[HAS_RIVAL]:  # the vote cannot tell a second talker from the first one's reflection
            self._best_vote = max(self._best_vote, self._vote + 2 * cues[STRENGTH] - EVEN_VOTE)
        if self._best_vote > -math.inf:
            talker += max((self._best_vote - talker) / 2, -MOST_AGAINST)
        return Verdict(speaking, talker, accurate)
