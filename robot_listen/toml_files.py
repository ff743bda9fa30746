"""Reads the user's TOML files into validated structs."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from robot_listen.errors import ListenError
from robot_listen.text_files import read_text, reading

_PACKAGE = Path(__file__).parent
# A wheel holds configs/ inside the package, and a clone beside it.
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
MAX_MB = 1

T = TypeVar("T")


class Table(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A TOML table in which a mistyped key is an error."""


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_MB)
    try:
        with reading(path):
            return tomllib.loads(text)
    except ValueError as error:
        remedy = "Correct that line" + ", and write paths with /" * ("\\" in text)
        raise ListenError(f"{path} is not valid TOML: {error}. {remedy}.") from error


def validate(values: object, kind: type[T], origin: object) -> T:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise ListenError(f"{origin}: {error}. docs/settings.md lists the keys and their ranges.") from error
