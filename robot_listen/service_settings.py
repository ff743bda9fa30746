"""Settings of the live service and of bag reading. docs/live.md and docs/bags.md explain them."""

from typing import Annotated, Literal

from msgspec import Meta

from robot_listen.toml_files import Table

SampleFormat = Literal["s16le", "s24le", "s24_32le", "s32le", "f32le"]


class ServiceSettings(Table, kw_only=True, frozen=True):
    device: str | None = None  # part of the input device's name; default: the array's
    input: str | None = None  # a pipe or file of interleaved PCM in place of a device; "-" is standard input
    format: SampleFormat = "s16le"  # of that, unless it has a WAV header
    playback: str | None = None  # a second input that carries what the robot plays
    publish: str = "tcp://127.0.0.1:5556"
    control: str = "tcp://127.0.0.1:5557"
    keys: str | None = None  # the folder that `robot-listen keys` made; turns CURVE on
    record_cap_mb: Annotated[int, Meta(ge=10, le=10_000_000)] = 2000
    recogniser_timeout_s: Annotated[float, Meta(ge=1, le=600)] = 60.0


class BagSettings(Table, kw_only=True, frozen=True):
    audio_topic: str | None = None
    format: SampleFormat | None = None  # in place of the bag's AudioInfo, at the array's rate and channels
    odometry_topic: str | None = None
    imu_topic: str | None = None
    head_joint: str | None = None
    head_joint_clockwise: bool = False
