"""End-of-turn detection from prosody: whether a talker who has paused sounds as if they will go on."""

from collections import deque
from pathlib import Path

import numpy as np

from robot_listen.dsp.onnx_models import open_model
from robot_listen.dsp.stft import BINS, FRAMES
from robot_listen.units import Floats

WEIGHTS = Path(__file__).with_name("turn.onnx")
CONTEXT_STEPS = 32  # that the network hears, the pause included
_SILENCE = np.zeros((FRAMES, BINS), np.float32)


class TurnDetector:
    """`replay.training.turn` makes the network, which finds the pitch and the bands' levels itself."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._model = open_model(weights)
        self._powers = deque([_SILENCE] * CONTEXT_STEPS, maxlen=CONTEXT_STEPS)

    def hear(self, powers: Floats) -> None:
        """(FRAMES, BINS): one step's power of speech, at any level."""
        self._powers.append(powers)

    def unfinished_log_odds(self) -> float:
        """To be asked `SHORTEST_WAIT_STEPS` into a pause, as in training."""
        return float(self._model.run(None, {"powers": np.concatenate(self._powers)[None]})[0][0])
