"""Reads a file of JSON lines, one at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from robot_listen.errors import ListenError
from robot_listen.text_files import reading

MAX_LINE = 1_000_000  # characters

T = TypeVar("T")


def read_lines(path: Path, kind: type[T]) -> Iterator[T]:
    decode, number = msgspec.json.Decoder(kind).decode, 0
    try:
        with reading(path), path.open(encoding="utf-8-sig") as file:
            while line := file.readline(MAX_LINE):
                number += 1
                if line.strip():
                    yield decode(line)
    except msgspec.DecodeError as error:
        raise ListenError(f"{path}, line {number}: {error}. Each line must be one JSON object.") from error
