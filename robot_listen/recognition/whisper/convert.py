"""Converts a Whisper checkpoint in Hugging Face's layout to an int8 CTranslate2 folder, without torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors import SafetensorError

from robot_listen.errors import ListenError
from robot_listen.recognition.checkpoint import Checkpoint, read_json
from robot_listen.recognition.languages import ENGLISH_WHISPER_TOKENS, WHISPER_LANGUAGES

TIMESTAMP_STEP_S = 0.02


class WhisperCheckpoint(Checkpoint):
    """Copies named tensors, from one file or from shards, into CTranslate2's layer specifications."""

    def linear(self, spec: Any, *names: str) -> None:
        """Several names are stacked into one layer. Keys have no bias, which is a bias of zero."""
        weights = [self[f"{name}.weight"] for name in names]
        zeros = np.zeros(len(weights[0]), np.float32)
        spec.weight = np.concatenate(weights)
        spec.bias = np.concatenate([self.get(f"{name}.bias", zeros) for name in names])
        _quantise(spec)

    def norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self[f"{name}.weight"], self[f"{name}.bias"]

    def attention(self, spec: Any, name: str, *stacks: str) -> None:
        """`stacks`: which of the query, key and value projections share a layer, as in "q", "kv"."""
        for linear, stack in zip(spec.linear[:-1], stacks, strict=True):
            self.linear(linear, *(f"{name}.{letter}_proj" for letter in stack))
        self.linear(spec.linear[-1], f"{name}.out_proj")
        self.norm(spec.layer_norm, f"{name}_layer_norm")

    def transformer(self, spec: Any, name: str) -> None:
        spec.position_encodings.encodings = self[f"{name}.embed_positions.weight"]
        self.norm(spec.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(spec.layer):
            prefix = f"{name}.layers.{number}"
            self.attention(layer.self_attention, f"{prefix}.self_attn", "qkv")
            if hasattr(layer, "attention"):
                self.attention(layer.attention, f"{prefix}.encoder_attn", "q", "kv")
            self.linear(layer.ffn.linear_0, f"{prefix}.fc1")
            self.linear(layer.ffn.linear_1, f"{prefix}.fc2")
            self.norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")


def convert(source: Path, target: Path) -> None:
    """Writes a folder that faster-whisper loads too."""
    try:
        config = read_json(source / "config.json")
        spec = _read_spec(source, config)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise ListenError(
            f"{source} is not a whole Whisper checkpoint ({type(error).__name__}: {error}). It needs "
            "config.json, tokenizer.json and float32 or float16 weights in model.safetensors or its shards."
        ) from error
    spec.optimize()  # stores equal tensors once
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    (target / "preprocessor_config.json").write_text(json.dumps({"feature_size": config["num_mel_bins"]}))


def _read_spec(source: Path, config: dict[str, Any]) -> Any:
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    vocabulary = _read_vocabulary(source / "tokenizer.json", config["vocab_size"])
    spec.register_vocabulary(vocabulary)
    generation = source / "generation_config.json"
    decoding = config | (read_json(generation) if generation.exists() else {})
    spec.config.suppress_ids = decoding.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = decoding.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted((decoding.get("lang_to_id") or {}).values()) or _find_language_ids(
        vocabulary
    )
    spec.config.alignment_heads = decoding.get("alignment_heads") or _list_upper_heads(config)

    weights, embeddings, projection = (
        WhisperCheckpoint(source),
        spec.decoder.embeddings,
        spec.decoder.projection,
    )
    embeddings.weight = weights["model.decoder.embed_tokens.weight"]  # the largest, while little else is held
    _quantise(embeddings)
    if "proj_out.weight" in weights:
        projection.weight = weights["proj_out.weight"]
        _quantise(projection)
    else:
        projection.weight = embeddings.weight
    weights.transformer(spec.encoder, "model.encoder")
    weights.transformer(spec.decoder, "model.decoder")
    weights.linear(spec.encoder.conv1, "model.encoder.conv1")
    weights.linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.validate()
    return spec


def _find_language_ids(vocabulary: list[str]) -> list[int]:
    if len(vocabulary) == ENGLISH_WHISPER_TOKENS:  # it has the language tokens, but was not trained on them
        return []
    language_tokens = {f"<|{code}|>" for code in WHISPER_LANGUAGES}
    return [index for index, token in enumerate(vocabulary) if token in language_tokens]


def _list_upper_heads(config: dict[str, Any]) -> list[tuple[int, int]]:
    """(layer, head) for the upper half of the decoder, which is also CTranslate2's default for alignment."""
    layers = range(config["decoder_layers"] // 2, config["decoder_layers"])
    return [(layer, head) for layer in layers for head in range(config["decoder_attention_heads"])]


def _quantise(layer: Any) -> None:
    """Each layer as it is read, so that the whole model is never held in floats."""
    layer.validate()
    layer.optimize(quantization="int8")


def _read_vocabulary(path: Path, size: int) -> list[str]:
    tokenizer = read_json(path)
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)[:size]
    # Older tokenizers leave out the timestamps that end the model's vocabulary.
    return tokens + [f"<|{step * TIMESTAMP_STEP_S:.2f}|>" for step in range(size - len(tokens))]
