"""The speech mask network: a U-shape over frequency with one recurrent layer at its narrowest."""

import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu

from robot_listen.dsp.stft import BINS, FRAMES
from robot_listen.frontend.speech_mask import CONTEXT, FEATURES, STATE

WIDTH = 48
FOLD = 4  # neighbouring bins that each level down joins


class Network(nn.Module):
    """Convolutions are written as matrix products, which train faster on a CPU."""

    def __init__(self) -> None:
        super().__init__()
        summary = BINS // FOLD**2 * WIDTH
        self.bins = nn.Linear(3 * FEATURES * FRAMES, WIDTH, bias=False)
        self.bin_bias = nn.Parameter(torch.zeros(BINS, WIDTH))
        self.to_bands = nn.Linear(FOLD * WIDTH, WIDTH)
        self.bands = nn.Linear(3 * WIDTH, WIDTH)
        self.to_regions = nn.Linear(FOLD * WIDTH, WIDTH)
        self.to_memory = nn.Linear(summary, STATE)
        self.context = nn.Linear(CONTEXT, STATE, bias=False)
        self.norm = nn.LayerNorm(STATE)
        self.memory = nn.GRU(STATE, STATE, batch_first=True)
        self.from_memory = nn.Linear(STATE, summary)
        self.from_regions = nn.Linear(WIDTH, FOLD * WIDTH)
        self.bands_again = nn.Linear(3 * WIDTH, WIDTH)
        self.from_bands = nn.Linear(WIDTH, FOLD * WIDTH)
        self.shares = nn.Linear(WIDTH, 2 * FRAMES)
        self.chance = nn.Linear(STATE, 1)

    def forward(self, features: Tensor, context: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(batch, steps, FEATURES, FRAMES, BINS) -> logits (batch, steps, 2, FRAMES, BINS), (batch, steps)"""
        batch, steps = features.shape[:2]

        def rows(values: Tensor, width: int) -> Tensor:
            return values.reshape(batch * steps, -1, width)

        inputs = rows(features, BINS).transpose(1, 2).contiguous() * 0.5
        bins = self.bins(_with_neighbours(inputs))
        bins = relu(bins + self.bin_bias.to(bins.dtype))
        bands = relu(self.bands(_with_neighbours(relu(self.to_bands(rows(bins, FOLD * WIDTH))))))
        regions = relu(self.to_regions(rows(bands, FOLD * WIDTH)))
        summary = self.to_memory(regions.reshape(batch, steps, -1)).float()
        with torch.autocast("cpu", enabled=False):
            remembered, state = self.memory(self.norm(summary) + self.context(context), state)
        regions = relu(regions + rows(self.from_memory(remembered), WIDTH))
        bands = relu(bands + rows(self.from_regions(regions), WIDTH))
        bands = relu(self.bands_again(_with_neighbours(bands)))
        bins = relu(bins + rows(self.from_bands(bands), WIDTH))
        shares = self.shares(bins).transpose(1, 2).reshape(batch, steps, 2, FRAMES, BINS)
        return shares, self.chance(remembered)[..., 0], state


def _with_neighbours(values: Tensor) -> Tensor:
    padded = pad(values, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], values, padded[:, 2:]], dim=2)


class _Probabilities(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor, context: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shares, activity, state = self.network(features, context, state)
        return shares.sigmoid(), activity.sigmoid(), state


def export(network: Network, path: Path) -> None:
    """Writes the network for one step at a time, as `SpeechMask` runs it."""
    export_stateful(
        _Probabilities(network),
        {"features": (FEATURES, FRAMES, BINS), "context": (CONTEXT,), "state": (STATE,)},
        path,
    )


def export_stateful(network: nn.Module, inputs: dict[str, tuple[int, ...]], path: Path) -> None:
    """`inputs`: the name and shape of each, for one step of one stream."""
    example = tuple(torch.zeros(1, 1, *shape) for shape in inputs.values())
    with warnings.catch_warnings(action="ignore"):  # about the tracing exporter, which is many times quicker
        torch.onnx.export(network, example, path, input_names=list(inputs), dynamo=False)


def start_from(network: Network, path: Path) -> None:
    """Takes the weights of an exported network. Inputs that it lacks start with no influence."""
    graph = onnx.load(path).graph
    stored = {one.name: torch.tensor(onnx.numpy_helper.to_array(one)) for one in graph.initializer}
    weights = {name.removeprefix("network."): values for name, values in stored.items() if "network." in name}
    weights["context.weight"] = torch.zeros(STATE, CONTEXT)
    for node in graph.node:
        if node.op_type == "MatMul":
            weights[f"{node.name.split('/')[-2]}.weight"] = stored[node.input[1]].T
        elif node.op_type == "GRU":
            inputs, hidden, biases = (stored[name][0] for name in node.input[1:4])
            names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            for name, values in zip(names, (inputs, hidden, *biases.chunk(2)), strict=True):
                update, reset, new = values.chunk(3)  # torch has the first two gates the other way round
                weights[f"memory.{name}_l0"] = torch.cat([reset, update, new])
    weights["bin_bias"] = next(values for values in stored.values() if values.shape == (BINS, WIDTH))
    first = weights["bins.weight"].reshape(WIDTH, 3, -1)
    weights["bins.weight"] = pad(first, (0, FEATURES * FRAMES - first.shape[2])).reshape(WIDTH, -1)
    network.load_state_dict(weights)
