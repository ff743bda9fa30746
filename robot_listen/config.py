"""A whole settings file: the listener's settings, and the array, recogniser and service round it."""

import os
from collections.abc import Set
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from robot_listen.arrays import Array, load_array
from robot_listen.decoding.phrase_file import read_phrases as read_phrases
from robot_listen.errors import ListenError
from robot_listen.grammar_file import GrammarFile, read_grammar
from robot_listen.service_settings import BagSettings, ServiceSettings
from robot_listen.settings import Settings
from robot_listen.text_files import text_as_name
from robot_listen.toml_files import BUNDLED, Table, read_toml, validate

T = TypeVar("T", bound=Table)


class Config(Settings, kw_only=True, frozen=True):
    array: Array | None = None  # None leaves the choice to the device, the recording or the default
    asr: str = "auto"
    service: ServiceSettings = ServiceSettings()
    bag: BagSettings = BagSettings()


def load_config(path: Path | None = None, array: str | None = None, asr: str | None = None) -> Config:
    """The file at `path`, or the bundled one of that name, with `array` and `asr` put over it."""
    return load_config_with_keys(path, array, asr)[0]


def load_config_with_keys(path: Path | None, array: str | None, asr: str | None) -> tuple[Config, set[str]]:
    """As `load_config`, with the keys that were given explicitly, such as "vad.threshold"."""
    config, keys = Config(), {"asr"} if asr else set[str]()
    if path is not None:
        bundled = BUNDLED / f"{path}.toml"
        path = bundled if not os.path.isfile(path) and os.path.isfile(bundled) else path
        values = read_toml(path)
        for name, value in values.items():
            keys |= {f"{name}.{key}" for key in value} if isinstance(value, dict) else {name}
        config = _parse_config(values, path)
    return replace(config, array=load_array(array) if array else config.array, asr=asr or config.asr), keys


def override_settings(base: T, overrides: T, explicit_keys: Set[str], prefix: str = "") -> T:
    """`base` with each value of `overrides` that is not the default or whose key is in `explicit_keys`."""
    defaults, changes = type(base)(), {}
    for name, value in asdict(overrides).items():
        default = getattr(defaults, name)
        if isinstance(default, Table):
            changes[name] = override_settings(getattr(base, name), value, explicit_keys, f"{prefix}{name}.")
        elif value != default or prefix + name in explicit_keys:
            changes[name] = value
    return replace(base, **changes)


def with_options(config: Config, changes: dict[str, object]) -> Config:
    """`config` with `changes` to its top level, which are held to the same limits as a file's."""
    valid = validate(changes, Config, "The options")
    return replace(config, **{name: getattr(valid, name) for name in changes})


def load_grammar(path: Path) -> GrammarFile:
    """Also compiles it, so that a template that cannot be decoded is refused before anything starts."""
    from robot_listen.decoding.grammar import compile_grammar

    grammar = read_grammar(path)
    try:
        compile_grammar(grammar)
    except ListenError as error:
        raise ListenError(f"{path}: {error}") from error
    return grammar


def _parse_config(values: dict[str, Any], path: Path) -> Config:
    array, asr = values.get("array"), values.get("asr")
    if isinstance(asr, str) and asr and os.path.exists(_beside(path, asr)):
        values["asr"] = str(_beside(path, asr).resolve())
    if isinstance(service := values.get("service"), dict):
        for key in ("keys", "input"):
            if isinstance(service.get(key), str) and service[key] != "-":
                service[key] = str(_beside(path, service[key]))
    if isinstance(vocabulary := values.get("vocabulary"), str):
        values["vocabulary"] = read_phrases(_beside(path, vocabulary))
    if isinstance(grammar := values.get("grammar"), str):
        values["grammar"] = load_grammar(_beside(path, grammar))
    if isinstance(people := values.get("people"), str) and people:
        values["people"] = str(_beside(path, people))
    if not isinstance(array, str):
        return validate(values, Config, path)
    try:
        named = load_array(_beside(path, array) if array.lower().endswith(".toml") else array)
    except ListenError as error:
        raise ListenError(f"{path}, `array`: {error}") from error
    return replace(validate(values | {"array": None}, Config, path), array=named)


def _beside(file: Path, written: str) -> Path:
    """Paths in a file count from its folder, so that it works from anywhere."""
    path = text_as_name(written.replace("\\", "/"))
    return file.parent.resolve() / (os.path.expanduser(path) if path.startswith("~/") else path)
