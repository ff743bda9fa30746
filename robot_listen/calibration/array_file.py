"""Writes a calibrated array as TOML, preserving the comments and layout of an existing file."""

import codecs
from typing import Any

import msgspec
import tomlkit

from robot_listen.arrays import Array

HEADER = b"# Written by `robot-listen calibrate`.\n"


def encode_array(array: Array, original: bytes = HEADER) -> bytes:
    """`original`, a valid array file, with only the values that differ from `array` rewritten."""
    document = tomlkit.parse(original.decode("utf-8-sig").replace("\r\n", "\n"))
    defaults = {field.name: field.default for field in msgspec.structs.fields(Array)}
    for key, value in msgspec.json.decode(msgspec.json.encode(array)).items():
        if key not in document:
            if value != defaults[key]:
                document[key] = value
        elif value is not None:
            _update_value(document, key, value)
        else:  # TOML has no null, and removing the key would remove its comments
            _update_value(document, key, _get_neutral_values(array, key))
    text = document.as_string().replace("\n", "\r\n" if b"\r\n" in original else "\n")
    return text.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8")


def _update_value(container: Any, key: str | int, value: object) -> None:
    """Updates a list element by element, since each row may have a comment."""
    if isinstance(value, list):
        for index, element in enumerate(value):
            _update_value(container[key], index, element)
    elif container[key] != value:
        container[key] = value


def _get_neutral_values(array: Array, key: str) -> list[int]:
    """The explicit equivalent of an unset per-microphone `key`."""
    count = len(array.positions)
    return {"channels": list(range(count)), "polarity": [1] * count, "delays_ms": [0] * count}[key]
