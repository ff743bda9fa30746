"""Reads a checkpoint in Hugging Face's layout, one tensor at a time."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from robot_listen.units import Floats


class Checkpoint:
    """Named tensors from model.safetensors or its shards, as float32."""

    def __init__(self, directory: Path) -> None:
        names = {"model.safetensors"}
        if not (directory / "model.safetensors").exists():
            names = set(read_json(directory / "model.safetensors.index.json")["weight_map"].values())
        shards = {directory / name: safe_open(directory / name, "numpy").keys() for name in names}
        self._shard_by_key = {key: shard for shard, keys in shards.items() for key in keys}

    def __getitem__(self, key: str) -> Floats:
        # Opened for each tensor, so that the mapped file never stays in memory beside its copy.
        with safe_open(self._shard_by_key[key], "numpy") as shard:
            return np.asarray(shard.get_tensor(key), np.float32)

    def __contains__(self, key: str) -> bool:
        return key in self._shard_by_key

    def get(self, key: str, default: Floats) -> Floats:
        return self[key] if key in self._shard_by_key else default


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
