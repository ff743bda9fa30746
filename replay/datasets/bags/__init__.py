"""Reads audio and yaw from ROS 2 bags, without ROS. Only `reader` imports the optional `rosbags`."""

import os
from pathlib import Path

METADATA = "metadata.yaml"
STORAGE_SUFFIXES = (".mcap", ".db3")


def list_bag_files(path: Path) -> list[Path]:
    """The files of a bag's directory, or `path` if it is one storage file. Empty if `path` is no bag."""
    if os.path.isfile(path):
        return [path] if path.suffix in STORAGE_SUFFIXES else []
    if not os.path.isfile(path / METADATA):
        return []
    storage = [file for file in path.iterdir() if file.name.removesuffix(".zstd").endswith(STORAGE_SUFFIXES)]
    return [path / METADATA, *sorted(storage)] if storage else []


def is_bag(path: Path) -> bool:
    return bool(list_bag_files(path))
