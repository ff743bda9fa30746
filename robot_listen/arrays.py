"""Microphone arrays: their geometry, channels and mounting, from a preset or a file."""

import itertools
import math
import os
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from robot_listen.errors import ListenError
from robot_listen.toml_files import BUNDLED, Table, read_toml, validate

DEFAULT_PRESET = "ring16"
MAX_MICROPHONES = 16
MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 8_000, 192_000
MAX_WIDTH_M = 1.0
MAX_DELAY_MS = 10

Channel = Annotated[int, Meta(ge=0, lt=MAX_CHANNELS)]
Coordinate = Annotated[float, Meta(ge=-1e6, le=1e6)]  # metres
Delay = Annotated[float, Meta(ge=0, le=MAX_DELAY_MS)]
Position = tuple[Coordinate, Coordinate, Coordinate]


class Array(Table, kw_only=True, frozen=True):
    positions: tuple[Position, ...]  # (x, y, z) in metres, one for each microphone
    channels: tuple[Channel, ...] | None = None  # which channel each microphone is; default 0, 1, ...
    device_channels: Annotated[int, Meta(ge=1, le=MAX_CHANNELS)] | None = None  # how many the device has
    loopback: Channel | None = None  # the channel that carries the robot's own playback
    rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)] = 16_000  # Hz at which the device is opened
    device: str | None = None  # part of the device's name
    mirror: bool = False  # upside down: y is negated, before the rotation
    rotation_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0  # the bearing of the array's +x axis
    polarity: tuple[Literal[1, -1], ...] | None = None  # -1 for each microphone that is wired in reverse
    delays_ms: tuple[Delay, ...] | None = None  # how late each microphone's converter gives its samples

    def __post_init__(self) -> None:
        if not 1 <= len(self.positions) <= MAX_MICROPHONES:
            raise ValueError(f"`positions` needs 1 to {MAX_MICROPHONES} microphones")
        pairs = list(itertools.combinations(self.positions, 2))
        if not all(math.dist(a, b) <= MAX_WIDTH_M for a, b in pairs):
            raise ValueError(f"`positions` must lie within {MAX_WIDTH_M:g} m of each other: give metres")
        if pairs and max(math.dist(a[:2], b[:2]) for a, b in pairs) < 0.005:
            raise ValueError("`positions` must be 5 mm or more apart in x or y to give a bearing")
        for key in ("channels", "polarity", "delays_ms"):
            if (values := getattr(self, key)) is not None and len(values) != len(self.positions):
                raise ValueError(f"`{key}` needs one entry for each of `positions`")
        if len(set(self.used_channels)) < len(self.used_channels):
            raise ValueError("`channels` and `loopback` name a channel twice")
        if self.channel_count <= max(self.used_channels):
            raise ValueError("`device_channels` must be above every one of `channels` and `loopback`")

    @property
    def is_mono(self) -> bool:
        """One microphone, which gives no bearing."""
        return len(self.positions) == 1

    @property
    def microphone_channels(self) -> tuple[int, ...]:
        return tuple(range(len(self.positions))) if self.channels is None else self.channels

    @property
    def used_channels(self) -> tuple[int, ...]:
        return self.microphone_channels + (() if self.loopback is None else (self.loopback,))

    @property
    def channel_count(self) -> int:
        """How many channels to open on the device."""
        return self.device_channels or max(self.used_channels) + 1

    @property
    def mounted_positions(self) -> list[Position]:
        """The positions in the robot's axes: x ahead, y to the left, z up."""
        cos, sin = math.cos(math.radians(self.rotation_deg)), math.sin(math.radians(self.rotation_deg))
        flip = -1.0 if self.mirror else 1.0
        return [(cos * x - sin * flip * y, sin * x + cos * flip * y, flip * z) for x, y, z in self.positions]

    def check_channels(self, count: int) -> None:
        """Refuses audio with `count` channels unless it can come from this array."""
        # An array that picks channels without saying how many there are takes them from any wider audio.
        picks = self.channels is not None and self.device_channels is None
        if count == self.channel_count or (picks and self.channel_count < count <= MAX_CHANNELS):
            return
        fitting = [f"--array {name}" for name, array in presets().items() if array.channel_count == count]
        remedy = f"Try {' or '.join(fitting)}, or" if fitting else "Record every raw microphone, or"
        raise ListenError(
            f"The audio has {count} channel{'s' * (count != 1)} and the array needs {self.channel_count}. "
            f"{remedy} give your own array file with --array."
        )


def presets() -> dict[str, Array]:
    return {path.stem: _read(path) for path in sorted((BUNDLED / "arrays").glob("*.toml"))}


def load_array(name_or_path: str | Path = DEFAULT_PRESET) -> Array:
    """The preset of that name, or the array in that TOML file."""
    known, path = presets(), Path(name_or_path)
    if isinstance(name_or_path, str) and name_or_path in known:
        return known[name_or_path]
    if not path.suffix and not os.path.isfile(path):
        raise ListenError(f"No array preset is called '{path}'. Use {', '.join(known)} or a .toml file.")
    return _read(path)


def _read(path: Path) -> Array:
    return validate(read_toml(path), Array, path)
