"""Turns speech into a voice print (a speaker embedding), and weighs whether two prints are of one person."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from robot_listen.dsp.onnx_models import open_model
from robot_listen.dsp.stft import HANN, HOP, WINDOW, transform
from robot_listen.units import RATE, Doubles, Floats

WEIGHTS = Path(__file__).with_name("voiceprint.onnx")
FRAME_S = HOP / RATE
MAX_FRAMES = round(10 / FRAME_S)  # of speech in one print, which bounds its cost
MIN_FRAMES = 8
SPEECH_RANGE_DB = 28  # under the loudest frames
MARGIN_FRAMES = 5  # kept round speech
OUTLIER_LOG_ODDS = -3.0


class Voiceprint(NamedTuple):
    direction: Floats  # of unit length
    weight: float  # how much of it is the voice, against the words and the room: a signal-to-noise ratio


class Calibration(msgspec.Struct, frozen=True):
    """Fitted by the training recipe, on speakers that the encoder has not heard."""

    gain: float  # a print's weight is gain * seconds^seconds_power * (the embedding's length)^length_power
    seconds_power: float
    length_power: float
    ceiling: float  # the cosine between two endless recordings of one person
    dimensions: float  # in which voices differ, in effect
    bias: float

    def weights(self, seconds: Doubles, lengths: Doubles) -> Doubles:
        return np.asarray(self.gain * seconds**self.seconds_power * lengths**self.length_power)

    def log_odds(self, cosines: Doubles, first: Doubles, second: Doubles) -> Doubles:
        """The likelihood ratio of spherical PLDA, for prints of the weights `first` and `second`."""
        expected = self.ceiling * np.sqrt(first / (1 + first) * second / (1 + second))
        rest = 1 - expected**2
        return np.asarray(
            self.dimensions * (expected * (cosines - expected) / rest - np.log(rest) / 2) + self.bias
        )


class Encoder:
    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._model = open_model(weights)
        stored = self._model.get_modelmeta().custom_metadata_map
        self.calibration = msgspec.json.decode(stored["calibration"], type=Calibration)
        self.name = f"{weights.stem}-{hashlib.sha256(weights.read_bytes()).hexdigest()[:12]}"
        self.size: int = self._model.get_outputs()[0].shape[-1]

    def print_of(self, samples: Floats) -> Voiceprint | None:
        """`samples`: mono at 16 kHz, at any level. None if they hold next to no sound."""
        if len(samples) < WINDOW + MIN_FRAMES * HOP or not (peak := np.abs(samples).max()) > 0:
            return None
        power = power_spectra(samples / peak)
        power = power[speech_frames(power)][:MAX_FRAMES]
        if len(power) < MIN_FRAMES:
            return None
        (embedding,) = self._model.run(None, {"power": power})
        length = np.linalg.norm(embedding)
        weight = self.calibration.weights(np.array(len(power) * FRAME_S), np.array(length))
        return Voiceprint(embedding / length, float(weight))

    def log_odds(self, one: Voiceprint, others: Sequence[Voiceprint]) -> Doubles:
        """That `one` is of the same person as each of `others`, from even odds."""
        directions = np.reshape([other.direction for other in others], (-1, self.size))
        weights = np.array([other.weight for other in others])
        cosines = np.einsum("pd,d->p", directions, one.direction)
        return self.calibration.log_odds(cosines, np.array(one.weight), weights)

    def consensus(self, prints: Sequence[Voiceprint]) -> Voiceprint:
        """Pools those that sound like the most of them, so that somebody else's do no harm."""
        alike = np.array([self.log_odds(one, prints) > OUTLIER_LOG_ODDS for one in prints])
        np.fill_diagonal(alike, True)
        best = int((alike * [one.weight for one in prints]).sum(axis=1).argmax())
        return pooled(one for one, kept in zip(prints, alike[best], strict=True) if kept)


@cache
def shipped_encoder() -> Encoder:
    return Encoder()


def pooled(prints: Iterable[Voiceprint]) -> Voiceprint:
    """Of several pieces of one person's speech."""
    directions, weights = zip(*prints, strict=True)
    total = np.average(directions, axis=0, weights=weights).astype(np.float32)
    return Voiceprint(total / np.linalg.norm(total), sum(weights))


def power_spectra(samples: Floats) -> Floats:
    """(frames, WINDOW / 2 + 1): the encoder's input."""
    spectra = transform(sliding_window_view(samples, WINDOW)[::HOP], HANN)
    return np.asarray(spectra.real**2 + spectra.imag**2, np.float32)


def speech_frames(power: Floats) -> NDArray[np.intp]:
    """The numbers of the frames that are no part of a long pause."""
    levels = np.convolve(power[:, 3:].sum(axis=1), np.ones(3))[1:-1]  # without the hum under 90 Hz
    quiet, loud = np.quantile(levels, [0.1, 0.97])
    threshold = min(max(loud * 10 ** (-SPEECH_RANGE_DB / 10), 4 * quiet), loud / 10)
    near = np.convolve(levels > threshold, np.ones(2 * MARGIN_FRAMES + 1))
    return np.flatnonzero(near[MARGIN_FRAMES:-MARGIN_FRAMES])
