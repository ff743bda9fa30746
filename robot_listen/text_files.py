"""Reads the user's text files, within a size, and names what is wrong with them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from robot_listen.errors import ListenError

T = TypeVar("T")


class _Stamp(msgspec.Struct):
    version: int = 1


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what can go wrong with any text file, whatever its format, into a message for the user."""
    try:
        yield
    except OSError as error:
        raise ListenError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise ListenError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise ListenError(f"{path} has brackets nested too deeply. Check the path.") from error


def name_as_text(name: str | Path) -> str:
    """A file's name for a table or an event. Names are UTF-8 in any locale; other bytes become \\xfc."""
    return os.fsencode(name).decode(errors="backslashreplace")


def text_as_name(text: str) -> str:
    """What the system calls the file that a text file names."""
    return os.fsdecode(text.encode())


def read_text(path: Path, max_mb: int) -> str:
    limit = max_mb * 10**6
    if "\0" in str(path):
        raise ListenError(f"{str(path)!r} is no file name. Check the path.")
    with reading(path), path.open(encoding="utf-8-sig") as file:
        # A pipe or a device has no size to ask for.
        if path.stat().st_size > limit or len(text := file.read(limit + 1)) > limit:
            raise ListenError(f"{path} is over {max_mb} MB, the limit for such a file. Check the path.")
    return text


def read_json(path: Path, kind: type[T], max_mb: int, remedy: str, version: int | None = None) -> T:
    """`version`: the latest that this release knows, for a format that has one."""
    text = read_text(path, max_mb)
    try:
        with reading(path):
            if version and msgspec.json.decode(text, type=_Stamp, strict=False).version > version:
                raise ListenError(f"{path} is from a later release. Open it with that one.")
            return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = f", line {len(text.encode()[: int(byte[1]) + 1].splitlines())}" if byte else ""
        raise ListenError(f"{path}{line}: {error}. {remedy}") from error
