"""Converts a checkpoint of transformers' `ParakeetForCTC` to an int8 ONNX graph, without torch.

The architecture is FastConformer (Rekesh et al., 2023), with Transformer-XL's relative positions.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from safetensors import SafetensorError

from robot_listen.errors import ListenError
from robot_listen.recognition.checkpoint import Checkpoint, read_json
from robot_listen.recognition.parakeet.features import BAND_COUNT
from robot_listen.recognition.parakeet.graph import CONTRIB_DOMAIN, GraphBuilder
from robot_listen.recognition.parakeet.recogniser import GRAPH_FILE, MAX_FRAME_COUNT, TOKENIZER_FILE
from robot_listen.units import Floats

WEIGHTS_FILE = "weights.bin"
MAX_QUANTISED_WEIGHT = 63  # 7 bits: on AVX2 without VNNI, sums of uint8 x int8 products saturate at 8 bits.
NORM_EPSILON = 1e-5


def convert_checkpoint(checkpoint_directory: Path, output_directory: Path) -> None:
    """One layer's weights are in memory at a time."""
    with (output_directory / WEIGHTS_FILE).open("wb") as weights_file:
        try:
            config = read_json(checkpoint_directory / "config.json")["encoder_config"]
            graph = GraphBuilder(weights_file, WEIGHTS_FILE)
            model = _FastConformer(graph, Checkpoint(checkpoint_directory), config).build_model()
        except (ValueError, KeyError, SafetensorError) as error:
            raise ListenError(
                f"{checkpoint_directory} is not a ParakeetForCTC checkpoint "
                f"({type(error).__name__}: {error}). Delete it and fetch the model again."
            ) from error
    (output_directory / GRAPH_FILE).write_bytes(model.SerializeToString())
    shutil.copyfile(checkpoint_directory / TOKENIZER_FILE, output_directory / TOKENIZER_FILE)


class _FastConformer:
    """By default, an `_add_` method takes and returns the name of a (frames, width) tensor."""

    def __init__(self, graph: GraphBuilder, weights: Checkpoint, config: dict[str, Any]) -> None:
        self._graph, self._add_node, self._weights = graph, graph.add_node, weights
        self._layer_count: int = config["num_hidden_layers"]
        self._width: int = config["hidden_size"]
        self._head_count: int = config["num_attention_heads"]
        self._head_size = self._width // self._head_count
        distances = np.arange(MAX_FRAME_COUNT - 1, -MAX_FRAME_COUNT, -1)
        angles = distances[:, None] * 10_000.0 ** (-np.arange(0, self._width, 2) / self._width)
        sinusoids = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
        self._position_encodings = sinusoids.reshape(len(distances), self._width).astype(np.float32)

    def build_model(self) -> ModelProto:
        """features (10 ms frames, bands) -> log probabilities (80 ms frames, tokens)"""
        x = self._add_subsampling("features")
        frame_count = self._add_node("Shape", x, end=1)
        for layer in (f"encoder.layers.{index}" for index in range(self._layer_count)):
            x = self._add_feed_forward(x, layer, 1)
            x = self._add_attention(x, layer, frame_count)
            x = self._add_convolution(x, layer)
            x = self._add_feed_forward(x, layer, 2)
            x = self._add_layer_norm(x, f"{layer}.norm_out")
        log_probs = self._add_node("LogSoftmax", self._add_float_linear(x, "ctc_head"))
        features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["frames", BAND_COUNT])
        return self._graph.build_model(features, log_probs)

    def _add_subsampling(self, features: str) -> str:
        def add_conv(x: str, index: int, **attributes: Any) -> str:
            parameters = self._read_parameters(f"encoder.subsampling.layers.{index}")
            return self._add_node("Conv", x, *parameters, **attributes)

        halving = {"strides": [2, 2], "pads": [1] * 4}
        channel_count = len(self._weights["encoder.subsampling.layers.0.bias"])
        x = self._add_node("Relu", add_conv(self._add_node("Unsqueeze", features, (0, 1)), 0, **halving))
        for index in (2, 5):  # depthwise, then pointwise
            x = self._add_node(
                "Relu", add_conv(add_conv(x, index, group=channel_count, **halving), index + 1)
            )
        x = self._add_node("Flatten", self._add_node("Transpose", x, perm=[0, 2, 1, 3]), axis=2)
        return self._add_float_linear(x, "encoder.subsampling.linear", gain=self._width**0.5)

    def _add_feed_forward(self, x: str, layer: str, index: int) -> str:
        hidden = self._add_layer_norm(x, f"{layer}.norm_feed_forward{index}")
        hidden = self._add_silu(self._add_linear(hidden, f"{layer}.feed_forward{index}.linear1"))
        return self._add_node(
            "Add", x, self._add_linear(hidden, f"{layer}.feed_forward{index}.linear2", gain=0.5)
        )

    def _add_attention(self, x: str, layer: str, frame_count: str) -> str:
        add_node, name = self._add_node, f"{layer}.self_attn"

        def split_heads(tensor: str, permutation: list[int]) -> str:
            return add_node(
                "Transpose", add_node("Reshape", tensor, (0, self._head_count, -1)), perm=permutation
            )

        normalised = self._add_layer_norm(x, f"{layer}.norm_self_att")
        projected = self._add_linear(normalised, *(f"{name}.{kind}_proj" for kind in "qkv"))
        query, key, value = self._graph.add_split(projected, 3)
        query = split_heads(query, [1, 0, 2])
        content_query = add_node("Add", query, self._weights[f"{name}.bias_u"][:, None])
        content_scores = add_node("MatMul", content_query, split_heads(key, [1, 2, 0]))
        scores = add_node("Add", content_scores, self._add_position_scores(query, name, frame_count))
        attention = add_node("Softmax", add_node("Mul", scores, np.array(self._head_size**-0.5, np.float32)))
        context = add_node(
            "Transpose", add_node("MatMul", attention, split_heads(value, [1, 0, 2])), perm=[1, 0, 2]
        )
        return add_node("Add", x, self._add_linear(add_node("Flatten", context), f"{name}.o_proj"))

    def _add_position_scores(self, query: str, name: str, frame_count: str) -> str:
        """(heads, frames, head_size) -> (heads, frames, frames)"""
        add_node = self._add_node
        # Projected here for every distance, which saves a twelfth of each inference.
        keys = self._weights[f"{name}.relative_k_proj.weight"] @ self._position_encodings.T
        start = add_node("Sub", (MAX_FRAME_COUNT,), frame_count)
        stop = add_node("Add", (MAX_FRAME_COUNT - 1,), frame_count)
        sliced_keys = add_node(
            "Slice", keys.reshape(self._head_count, self._head_size, -1), start, stop, (2,)
        )
        position_query = add_node("Add", query, self._weights[f"{name}.bias_v"][:, None])
        by_distance = add_node("MatMul", position_query, sliced_keys)  # (heads, frames, 2 * frames - 1)
        # The relative shift: pad one column and reshape, so that row i starts at distance i.
        padded = add_node("Pad", by_distance, (0, 0, 1, 0, 0, 0))
        skewed = add_node("Reshape", padded, add_node("Concat", (self._head_count, -1), frame_count, axis=0))
        skewed = add_node("Slice", skewed, (1,), (2 * MAX_FRAME_COUNT,), (1,))
        shifted = add_node("Reshape", skewed, add_node("Shape", by_distance))
        return add_node("Slice", shifted, (0,), frame_count, (2,))

    def _add_convolution(self, x: str, layer: str) -> str:
        add_node, name = self._add_node, f"{layer}.conv"
        expanded = self._add_linear(self._add_layer_norm(x, f"{layer}.norm_conv"), f"{name}.pointwise_conv1")
        value, gate = self._graph.add_split(expanded, 2)
        hidden = add_node("Transpose", add_node("Mul", value, add_node("Sigmoid", gate)))
        # The batch norm is folded into the depthwise convolution.
        kernel, bias = self._read_parameters(f"{name}.depthwise_conv")
        gain, offset = self._read_parameters(f"{name}.norm")
        gain = gain / np.sqrt(self._weights[f"{name}.norm.running_var"] + NORM_EPSILON)
        bias = (bias - self._weights[f"{name}.norm.running_mean"]) * gain + offset
        kernel, padding = (kernel * gain[:, None, None])[:, :, None], [0, kernel.shape[-1] // 2] * 2
        hidden = add_node("Reshape", hidden, (1, self._width, 1, -1))
        hidden = add_node("Conv", hidden, kernel, bias, pads=padding, group=self._width)
        hidden = self._add_silu(add_node("Transpose", add_node("Flatten", hidden, axis=2)))
        return add_node("Add", x, self._add_linear(hidden, f"{name}.pointwise_conv2"))

    def _add_linear(self, x: str, *names: str, gain: float = 1.0) -> str:
        """In int8, with a scale for each output. Several `names` are stacked into one layer."""
        weight, bias = (
            np.concatenate(parts) for parts in zip(*map(self._read_parameters, names), strict=True)
        )
        weight = weight.reshape(weight.shape[:2])
        scale = np.abs(weight).max(axis=1) / MAX_QUANTISED_WEIGHT + 1e-12
        quantised = np.round(weight / scale[:, None]).astype(np.int8).T
        operands = x, quantised, gain * scale, "", gain * bias
        return self._add_node("DynamicQuantizeMatMul", *operands, domain=CONTRIB_DOMAIN)

    def _add_float_linear(self, x: str, name: str, gain: float = 1.0) -> str:
        weight, bias = self._read_parameters(name)
        return self._add_node("Gemm", x, gain * weight.reshape(weight.shape[:2]), gain * bias, transB=1)

    def _add_layer_norm(self, x: str, name: str) -> str:
        return self._add_node("LayerNormalization", x, *self._read_parameters(name), epsilon=NORM_EPSILON)

    def _add_silu(self, x: str) -> str:
        return self._add_node("QuickGelu", x, alpha=1.0, domain=CONTRIB_DOMAIN)

    def _read_parameters(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
