"""Fits what turns the encoder's cosines into log odds, and exports both."""

import math
import warnings
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from scipy import optimize
from torch import Tensor, nn

from replay.training.voice_examples import WARPS, Pool, Speakers, degraded, draw_ticks
from replay.training.voice_network import EMBEDDING, VoiceNetwork, mel_filters
from robot_listen.attention.voiceprint import FRAME_S, Calibration
from robot_listen.units import Doubles, Floats

UTTERANCES = 8  # at most, of each half
LENGTHS_S = (0.4, 0.7, 1.2, 2.0, 3.0, 4.5, 6.0, 8.0)


def split_in_halves(speakers: Speakers) -> tuple[list[list[Floats]], list[str]]:
    """Each speaker as two in a row, who share no utterance. Also each half's corpus and language."""
    several = [(group, said[: 2 * UTTERANCES]) for (group, _), said in speakers.items() if len(said) > 1]
    halves = [half for _, said in several for half in (said[::2], said[1::2])]
    return halves, [group for group, _ in several for _ in range(2)]


def calibrate(network: VoiceNetwork, pool: Pool, groups: list[str]) -> Calibration:
    """`pool`, `groups`: of held-out speakers, in halves."""
    embeddings, seconds, halves = [], [], []
    for length_s in LENGTHS_S:
        frames = round(length_s / FRAME_S)
        if len(fitting := torch.nonzero(pool.lengths >= frames)[:, 0]):
            unwarped = torch.full_like(fitting, WARPS.index(1))
            with torch.no_grad():
                embeddings.append(
                    network(
                        degraded(pool, fitting, unwarped, draw_ticks(pool, fitting, frames), silence=0)
                    ).numpy()
                )
            seconds += [length_s] * len(fitting)
            halves += fitting.tolist()
    return fit(
        np.concatenate(embeddings, dtype=float), np.array(seconds), np.array(halves), np.array(groups)[halves]
    )


def fit(
    embeddings: Doubles, seconds: Doubles, halves: NDArray[np.intp], groups: NDArray[np.str_]
) -> Calibration:
    """By logistic regression over pairs of a first half and a second.

    Only pairs of one group count: the people round a robot share their language and its microphones.
    """
    lengths, first = np.linalg.norm(embeddings, axis=1), halves % 2 == 0
    one, other = np.nonzero(first[:, None] & ~first & (groups[:, None] == groups))
    cosines = (embeddings @ embeddings.T / np.outer(lengths, lengths))[one, other]
    same = halves[one] + 1 == halves[other]
    # Each group's pairs of two people count as much as its pairs of one.
    _, group = np.unique(groups[one], return_inverse=True)
    alike, unlike = (np.bincount(group, pairs)[group] for pairs in (same, ~same))
    shares = np.where(same, unlike > 0, alike / np.maximum(unlike, 1))

    def calibration_of(values: Doubles) -> Calibration:
        """The search runs on values of one scale, and on the gain at a typical length."""
        log_gain, seconds_power, length_power, ceiling, log_dimensions, bias = values.tolist()
        gain = math.exp(log_gain) / float(np.median(lengths)) ** length_power
        return Calibration(gain, seconds_power, length_power, ceiling, math.exp(log_dimensions), bias)

    def cost(values: Doubles) -> float:
        calibration = calibration_of(values)
        weights = calibration.weights(seconds, lengths)
        log_odds = calibration.log_odds(cosines, weights[one], weights[other])
        return float(np.average(np.logaddexp(0, np.where(same, -log_odds, log_odds)), weights=shares))

    bounds = [(-3, 3), (0.5, 1.5), (0, 3), (0.5, 0.95), (1, 5), (-3, 3)]
    return calibration_of(optimize.minimize(cost, [0, 1, 1, 0.8, 3, 0], bounds=bounds).x)


class _FromSpectra(nn.Module):
    def __init__(self, network: VoiceNetwork) -> None:
        super().__init__()
        self.network, self.filters = network, torch.from_numpy(mel_filters())

    def forward(self, power: Tensor) -> Tensor:
        embedded: Tensor = self.network((power @ self.filters)[None])
        return embedded.reshape(EMBEDDING)


def export(network: VoiceNetwork, calibration: Calibration, path: Path) -> None:
    """Writes the network as `Encoder` runs it. Its matrices are stored in half precision."""
    whole, example = _FromSpectra(network).eval(), (torch.ones(50, len(mel_filters())),)
    with warnings.catch_warnings(action="ignore"):  # about the tracing exporter, which is many times quicker
        axes = {"power": [0]}
        torch.onnx.export(whole, example, path, input_names=["power"], dynamic_axes=axes, dynamo=False)
    model = onnx.load(path)
    for stored in model.graph.initializer:
        if len(stored.dims) == 2:
            name, halved = stored.name, onnx.numpy_helper.to_array(stored).astype(np.float16)
            stored.CopyFrom(onnx.numpy_helper.from_array(halved, f"{name}.half"))
            model.graph.node.insert(
                0, onnx.helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT)
            )
    onnx.helper.set_model_props(model, {"calibration": msgspec.json.encode(calibration).decode()})
    onnx.save(model, path)
