"""A second opinion on the speech mask, from a network that knows only small, sound arrays.

It leans on the geometry, so it finds more speech under loud noise, but not on a wrong array or in a crowd.
"""

from pathlib import Path

import numpy as np

from robot_listen.dsp.onnx_models import open_model
from robot_listen.frontend.speech_mask import STATE
from robot_listen.units import Floats

WEIGHTS = Path(__file__).with_name("loud_mask.onnx")
FEATURES = 9  # the first of the speech mask's
MAX_RADIUS_M = 0.12
MAX_SNR_DB = 16.0  # clearer speech needs no second opinion


class LoudMask:
    def __init__(self) -> None:
        self._model = open_model(WEIGHTS)
        self._state = np.zeros((1, 1, STATE), np.float32)

    def process(
        self, features: Floats, first: tuple[Floats, Floats, float], counts: bool
    ) -> tuple[Floats, Floats, float]:
        """Blends `first`, from `SpeechMask.process`, with its own opinion if that `counts`."""
        inputs = {"features": features[None, None, :FEATURES], "state": self._state}
        shares, own, self._state = self._model.run(None, inputs)
        if not counts:
            return first
        speech, direct, probability = first
        # It may add speech but not take any away, as a wrong array deafens it.
        return (
            np.maximum(speech, (speech + shares[0, 0, 0]) / 2),
            (direct + shares[0, 0, 1]) / 2,
            max(probability, (probability + float(own[0, 0])) / 2),
        )
