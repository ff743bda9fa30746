"""The options with which `replay` and `transcribe` read a ROS 2 bag."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from robot_listen.config import Config

AudioTopicOption = Annotated[
    str | None, Option(metavar="TOPIC", help="A bag's audio topic. Default: its only one.")
]
BagFormatOption = Annotated[
    str | None,
    Option("--format", metavar="NAME", help="The samples of a bag without AudioInfo, such as s16le."),
]
OdometryTopicOption = Annotated[
    str | None, Option(metavar="TOPIC", help="Take the base's yaw from this topic of a bag.")
]
ImuTopicOption = Annotated[str | None, Option(metavar="TOPIC", help="The same, from an IMU's orientation.")]
HeadJointOption = Annotated[
    str | None, Option(metavar="NAME", help="Add the angle of this joint of a bag to the yaw.")
]
ClockwiseOption = Annotated[
    bool, Option("--head-joint-clockwise", help="That joint's positive direction is clockwise.")
]


def apply_bag_options(config: "Config", **options: str | bool | None) -> "Config":
    """`config` with those of `options`, keys of its `bag` table, that were given."""
    from msgspec.structs import asdict, replace

    from robot_listen.service_settings import BagSettings
    from robot_listen.toml_files import validate

    values = asdict(config.bag) | {key: value for key, value in options.items() if value}
    return replace(config, bag=validate(values, BagSettings, "The options"))
