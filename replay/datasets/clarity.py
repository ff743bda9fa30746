"""The Clarity challenge's Task 1 format: its files, metadata, head and true bearings."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
from msgspec import Meta, Struct

from robot_listen.arrays import Array, Position
from robot_listen.errors import ListenError
from robot_listen.text_files import read_json
from robot_listen.units import Doubles, signed_angle

RATE = 44_100  # Hz, of the audio and of every time in the metadata
TAIL_SAMPLES = 255  # the mixtures are this much longer than a scene's `duration`
DATA_FOLDER = Path("task1", "clarity_data")  # holds metadata/ and <dataset>/scenes/
MAX_METADATA_MB = 200

HEAD_RADIUS_M = 0.0875
MICROPHONE_SPACING_M = 0.0076
# (x ahead, y left, z up) in metres, in channel order: left and right of the front, middle and back pairs.
# They lie on the sphere, one, two and three spacings behind the ears.
MICROPHONES: tuple[Position, ...] = tuple(
    (-HEAD_RADIUS_M * math.sin(behind), side * HEAD_RADIUS_M * math.cos(behind), 0.0)
    for behind in (pair * MICROPHONE_SPACING_M / HEAD_RADIUS_M for pair in (1, 2, 3))
    for side in (1, -1)
)
# Sound goes round the head, so its delays are those of a larger array in free field: 1.5 times at low
# frequencies and about 1 at high ones. This scale best matches a rigid sphere's phases from 200 to 7500 Hz.
FREE_FIELD_SCALE = 1.2

_FIRST_MIX = "_mix_CH1.wav"

T = TypeVar("T")


class Placed(Struct):
    position: Position


class Facing(Placed):
    view_vector: Position


class Room(Struct):
    name: str
    dimensions: str  # "5.0x5.0x2.0", in metres
    target: Facing
    listener: Facing
    interferers: list[Placed]


class Target(Struct):
    name: str
    time_start: int
    time_end: int


class Interferer(Struct):
    position: int  # counts from 1 in the room's `interferers`
    time_start: int
    time_end: int
    type: Literal["speech", "music", "noise"]
    name: str
    offset: int


class Rotation(Struct):
    sample: float
    angle: float  # the head's yaw in the room: degrees counter-clockwise from +x


class Head(Struct):
    rotation: Annotated[list[Rotation], Meta(min_length=2, max_length=2)]  # the turn's start and end
    hrir_filename: list[str] = []


class SceneEntry(Struct):
    dataset: str
    room: str
    scene: str
    target: Target
    duration: int
    interferers: list[Interferer]
    SNR: float  # dB, speech-weighted, at the better ear
    listener: Head


class Sentence(Struct):
    """An entry of target_speech_list.json."""

    wavfile: str  # a scene's `target.name`
    prompt: str


def mix_paths(folder: Path, scene: str) -> list[Path]:
    """The stereo files of the front, middle and back pairs."""
    return [folder / f"{scene}_mix_CH{pair}.wav" for pair in (1, 2, 3)]


def rotation_path(folder: Path, scene: str) -> Path:
    return folder / f"{scene}_hr.wav"


def reference_path(folder: Path, scene: str) -> Path:
    return folder / f"{scene}_reference.wav"


def voice_samples_folder(scenes: Path) -> Path:
    """Clean speech of the targets, beside the folder of the scenes."""
    return scenes.with_name("speaker_adapt")


def scenes_path(metadata: Path, dataset: str) -> Path:
    return metadata / f"scenes.{dataset}.json"


def rooms_path(metadata: Path, dataset: str) -> Path:
    return metadata / f"rooms.{dataset}.json"


def sentences_path(metadata: Path) -> Path:
    return metadata / "target_speech_list.json"


def scene_of(path: Path) -> str | None:
    """The scene that `path` stands for, if it is a scene's first mixture file."""
    return path.name.removesuffix(_FIRST_MIX) if path.name.endswith(_FIRST_MIX) else None


def is_companion(path: Path, scenes: Collection[str]) -> bool:
    """Whether `path` is one of the other files of one of `scenes`, and so no clip of its own."""
    prefixes = (path.name[:end] for end, letter in enumerate(path.name) if letter == "_")
    return scene_of(path) is None and any(prefix in scenes for prefix in prefixes)


def read_metadata(path: Path, kind: type[T]) -> T:
    return read_json(path, kind, MAX_METADATA_MB, "Give Clarity metadata, or correct it.")


def room_of(scene: SceneEntry, rooms: dict[str, Room]) -> Room:
    """The third challenge's scenes say R20001 for the room that its rooms file calls R001."""
    room = rooms.get(scene.room) or rooms.get(f"R{scene.room[-3:]}")
    if room is None:
        raise ListenError(f"The rooms file lacks {scene.room}, the room of {scene.scene}. Use its own one.")
    return room


def head_yaw_deg(scene: SceneEntry, samples: Doubles) -> Doubles:
    """The head's yaw in the room at each of `samples`. It turns the shorter way, along a smoothstep."""
    start, end = scene.listener.rotation
    progress = np.clip((samples - start.sample) / max(end.sample - start.sample, 1.0), 0.0, 1.0)
    return start.angle + signed_angle(end.angle - start.angle) * progress**2 * (3 - 2 * progress)


def true_bearing_deg(scene: SceneEntry, room: Room, samples: Doubles) -> Doubles:
    """The target's bearing from the head, in [0, 360), at each of `samples`."""
    x, y, _ = np.subtract(room.target.position, room.listener.position)
    return (math.degrees(math.atan2(y, x)) - head_yaw_deg(scene, samples)) % 360.0


def encode_rotation(yaw_deg: Doubles, room: Room) -> Doubles:
    """The head's yaw in the room as the -1..1 of an _hr.wav file."""
    x, y, _ = room.listener.view_vector
    return ((yaw_deg - math.degrees(math.atan2(y, x))) % 360.0 - 180.0) / 180.0


def decode_rotation(coded: Doubles) -> Doubles:
    """An _hr.wav file's samples as degrees counter-clockwise from the listener's `view_vector`."""
    return signed_angle(coded * 180.0 + 180.0)


def head_array() -> Array:
    """The six microphones as the listener, which steers in free field, should see them."""
    scale = FREE_FIELD_SCALE
    return Array(positions=tuple((scale * x, scale * y, z) for x, y, z in MICROPHONES), rate=RATE)
