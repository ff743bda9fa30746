"""scenes.json: all that the renderer needs to know, in a form that people can edit."""

import math
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from replay.datasets import clarity
from replay.datasets.outputs import replacing
from robot_listen.arrays import MIN_RATE, Array, Position
from robot_listen.text_files import name_as_text, read_json
from robot_listen.toml_files import Table
from robot_listen.units import SPEED_OF_SOUND

FILE_NAME = "scenes.json"
VERSION = 1
MAX_MB = 200
MAX_SECONDS = 300
MAX_SAMPLES = 100_000_000  # of one scene, over all channels
MAX_ORDER = 6
ONE_SAMPLE_S = 1 / MIN_RATE
BUNDLED, SYNTHETIC = "bundled:", "synthetic:"  # prefixes of sounds that are no file of the user's

Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Length = Annotated[float, Meta(ge=0.01, le=MAX_SECONDS)]
Angle = Annotated[float, Meta(ge=-3600, le=3600)]
Level = Annotated[float, Meta(ge=-200, le=60)]  # dB over full scale; a mixture that would clip is scaled down
Side = Annotated[float, Meta(ge=1, le=100)]
Role = Literal["talker", "robot", "speech", "music", "noise"]


class Room(Table, frozen=True, kw_only=True):
    """A shoebox with one corner at the origin."""

    size: tuple[Side, Side, Side]  # metres
    rt60_s: Annotated[float, Meta(ge=0, le=2)]  # 0 is anechoic

    def __post_init__(self) -> None:
        if 0 < self.rt60_s <= (shortest := self.shortest_rt60_s):
            raise ValueError(f"a room of this size needs `rt60_s` over {shortest:.2f}, or 0 for no echo")

    @property
    def shortest_rt60_s(self) -> float:
        """With walls that take all the energy, by Sabine's formula."""
        x, y, z = self.size
        return 12 * math.log(10) * x * y * z / (SPEED_OF_SOUND * (x * y + y * z + z * x))

    @property
    def absorption(self) -> float:
        """The share of energy that a wall takes."""
        return self.shortest_rt60_s / self.rt60_s


class Turn(Table, frozen=True, kw_only=True):
    start_s: Seconds
    seconds: Length
    degrees: Angle  # counter-clockwise


class Listener(Table, frozen=True, kw_only=True, omit_defaults=True):
    position: Position  # of the head's centre, or the microphones'
    heading_deg: Angle  # before any turn, counter-clockwise from the room's +x
    turn: Turn | None = None
    view_deg: Angle = (
        0.0  # Clarity's `view_vector`: the x axis of measured responses, and the zero of _hr.wav
    )


class Source(Table, frozen=True, kw_only=True, omit_defaults=True):
    role: Role  # a talker is labelled; the robot is its own loudspeaker; speech is not meant for the robot
    files: Annotated[tuple[str, ...], Meta(min_length=1, max_length=1000)]  # played one after the other
    text: str = ""
    voice_samples: Annotated[tuple[str, ...], Meta(max_length=100)] = ()  # other speech of a Clarity talker
    start_s: Seconds = 0.0
    seconds: Length | None = None  # looped or cut to this; None plays the files once
    offset_s: Annotated[float, Meta(ge=0, le=1e6)] = 0.0  # into the files
    level_db: Level  # at the microphones, while it sounds
    position: Position | None = None  # None is diffuse. The robot's is in its own axes, from the listener
    walk_deg_s: Annotated[float, Meta(ge=-180, le=180)] = 0.0  # round the listener, counter-clockwise
    response: str | None = None  # a measured ambisonic impulse response, in place of the room's
    delay_s: Annotated[float, Meta(ge=0, le=1)] = 0.0  # from the loopback to the loudspeaker
    distortion: Annotated[float, Meta(ge=0, le=10)] = 0.0  # how hard the loudspeaker is driven

    def __post_init__(self) -> None:
        if self.position is None and (self.role in ("talker", "robot") or self.walk_deg_s or self.response):
            raise ValueError(
                "a talker, the robot, and a source that walks or has a `response` need a `position`"
            )
        if self.role == "talker" and (self.seconds or self.offset_s):
            raise ValueError("a talker says all of `text`: remove `seconds` and `offset_s`")
        if self.role == "talker" and not self.text.strip():
            raise ValueError("a talker needs its `text`")
        if self.role != "talker" and self.voice_samples:
            raise ValueError("only a talker has `voice_samples`")
        if self.role != "robot" and (self.delay_s or self.distortion):
            raise ValueError("only the robot has `delay_s` and `distortion`")
        if self.walk_deg_s and (self.response or self.role == "robot"):
            raise ValueError("neither the robot nor a source with a measured `response` can walk")
        if not self.seconds and any(file.startswith(SYNTHETIC) for file in self.files):
            raise ValueError("a synthetic sound needs `seconds`")


class Scene(Table, frozen=True, kw_only=True, omit_defaults=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}\Z")]
    split: Literal["val", "test"] = "val"
    seed: Annotated[int, Meta(ge=0)]  # of the room's fine structure and of synthetic sounds
    seconds: Length
    room: Room
    listener: Listener
    sources: Annotated[tuple[Source, ...], Meta(min_length=1, max_length=32)]
    snr_db: Annotated[float, Meta(ge=-60, le=100)] | None = None  # Clarity's: scales all but the talkers
    sensor_noise_db: Level | None = None

    def __post_init__(self) -> None:
        if self.snr_db is not None and not 0 < len(self.talkers) < len(self.sources):
            raise ValueError("`snr_db` needs a talker and another source: remove it")
        if any(source.start_s > self.seconds - ONE_SAMPLE_S for source in self.sources):
            raise ValueError("a source's `start_s` is past the scene's `seconds`")

    @property
    def talkers(self) -> list[Source]:
        return [source for source in self.sources if source.role == "talker"]


class Description(Table, frozen=True, kw_only=True):
    version: int = VERSION
    style: Literal["contest", "clarity"]  # clarity hears through ambisonics
    array: Array | None = None  # None is a head with two hearing aids
    head: tuple[str, ...] = ()  # its SOFA files; without any it is a rigid sphere
    order: Annotated[int, Meta(ge=1, le=MAX_ORDER)] = MAX_ORDER  # of the ambisonics
    scenes: Annotated[tuple[Scene, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if self.array is None and self.style == "contest":
            raise ValueError("the contest style needs an `array`")
        if self.array and self.head:
            raise ValueError("give an `array` or a `head`, not both")
        name, count = Counter(scene.name.lower() for scene in self.scenes).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} scenes are called {name}")
        for scene in self.scenes:
            if problem := self._problem(scene):
                raise ValueError(f"{scene.name}: {problem}")

    @property
    def rate(self) -> int:
        return self.array.rate if self.array else clarity.RATE

    def _problem(self, scene: Scene) -> str | None:
        if self.style == "contest" and any(source.response for source in scene.sources):
            return "a measured `response` needs the clarity style"
        if self.array and any(source.voice_samples for source in scene.sources):
            return "`voice_samples` are for the hearing aids. Remove them, or the `array`"
        if self.array:
            longest_s = MAX_SAMPLES // (self.array.rate * self.array.channel_count)
            return f"`seconds` is at most {longest_s} for this array" if scene.seconds > longest_s else None
        still = all(s.position and not s.walk_deg_s and s.role != "robot" for s in scene.sources)
        if len(scene.talkers) != 1 or not still:
            return "Clarity's metadata holds one talker, and sources that stand in the room. Give an `array`"
        if scene.listener.turn and abs(scene.listener.turn.degrees) > 180:
            return "Clarity's metadata holds turns of up to 180 degrees. Turn less, or give an `array`"
        if "_" in scene.name or scene.split != "val":
            return "a Clarity scene has no underscore in its name, and no `split`"
        return None


def read_description(path: Path) -> Description:
    """Relative paths in the file count from its folder, and come back absolute."""
    found = read_json(path, Description, MAX_MB, "docs/simulate.md lists the keys.", VERSION)
    folder = Path(name_as_text(path.absolute().parent))

    def whole(name: str) -> str:
        return name if name.startswith((BUNDLED, SYNTHETIC)) else str(folder / name)

    def located(source: Source) -> Source:
        response = source.response and whole(source.response)
        files, samples = (tuple(map(whole, names)) for names in (source.files, source.voice_samples))
        return replace(source, files=files, voice_samples=samples, response=response)

    scenes = tuple(replace(scene, sources=tuple(map(located, scene.sources))) for scene in found.scenes)
    return replace(found, head=tuple(map(whole, found.head)), scenes=scenes)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
