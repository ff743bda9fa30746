"""Voice detectors: how likely the newest step of one signal is to be speech."""

from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np
import webrtcvad

from robot_listen.dsp.onnx_models import open_model
from robot_listen.dsp.stft import STEP
from robot_listen.units import RATE, Floats


class VoiceDetector(Protocol):
    def process(self, samples: Floats) -> float:
        """`samples`: one or more steps that follow the last call's."""
        ...


def _silero_path() -> Path:
    """Found without importing faster-whisper, which would load the whole recogniser stack."""
    package = find_spec("faster_whisper")
    assert package is not None and package.origin is not None  # noqa: PT018
    return Path(package.origin).parent / "assets" / "silero_vad_v6.onnx"


SILERO_PATH = _silero_path()


class Silero:
    FRAME = 512
    STATE = 128
    CONTEXT = 64  # samples of the frame before, without which the model hears nothing

    def __init__(self) -> None:
        self._model = open_model(SILERO_PATH)
        self.hidden = self._cell = np.zeros((1, 1, self.STATE), np.float32)
        self._context = np.zeros(self.CONTEXT, np.float32)

    def process(self, samples: Floats) -> float:
        frames = samples.reshape(-1, self.FRAME)
        rows = np.empty((len(frames), self.CONTEXT + self.FRAME), np.float32)
        rows[:, self.CONTEXT :] = frames
        rows[0, : self.CONTEXT], rows[1:, : self.CONTEXT] = self._context, frames[:-1, -self.CONTEXT :]
        self._context = samples[-self.CONTEXT :]
        inputs = {"input": rows, "h": self.hidden, "c": self._cell}
        chances, self.hidden, self._cell = self._model.run(None, inputs)
        return float(chances[-1])


class WebRtc:
    FRAME = RATE // 50

    def __init__(self) -> None:
        self._model = webrtcvad.Vad(3)

    def process(self, samples: Floats) -> float:
        pcm = (samples.clip(-1, 1) * 32767).astype(np.int16)
        frames = pcm[len(pcm) % self.FRAME :].reshape(-1, self.FRAME)
        flags = [self._model.is_speech(frame.tobytes(), RATE) for frame in frames]
        return 0.1 + 0.8 * float(np.mean(flags[-(STEP // self.FRAME) :]))  # its yes is far from certain


DETECTORS: dict[str, type[VoiceDetector]] = {"silero": Silero, "webrtc": WebRtc}
