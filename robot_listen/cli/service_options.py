"""What the commands that run the service share."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Exit, Option

from robot_listen.errors import ListenError
from robot_listen.plain import plain

if TYPE_CHECKING:
    from robot_listen.config import Config
    from robot_listen.service.memory import Heap
    from robot_listen.transport.sockets import Server

SWITCH_S = 0.001  # how long another thread may keep the interpreter from the one that hears

DeviceOption = Annotated[str | None, Option(metavar="NAME", help="Part of the input device's name.")]
InputOption = Annotated[
    str | None,
    Option("--input", metavar="PATH", help="Read interleaved PCM from this pipe, or - for standard input."),
]
FormatOption = Annotated[
    str | None,
    Option(
        "--format", metavar="NAME", help="Of raw --input: s16le (default), s24le, s24_32le, s32le or f32le."
    ),
]
PlaybackOption = Annotated[
    str | None,
    Option(metavar="NAME", help="A second input that carries what the robot plays, such as: monitor."),
]
PublishOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Where events go. Default: tcp://127.0.0.1:5556.")
]
KeysOption = Annotated[
    Path | None, Option(metavar="DIR", help="Encrypt, with the folder that `robot-listen keys` made.")
]


def with_service(config: "Config", **given: str | Path | None) -> "Config":
    """`config` with the service settings that were given on the command line."""
    from msgspec.structs import replace

    from robot_listen.service_settings import SampleFormat

    changes: dict[str, Any] = {name: str(value) for name, value in given.items() if value is not None}
    if changes.get("format", config.service.format) not in (formats := get_args(SampleFormat)):
        raise ListenError(f"'{changes['format']}' is no sample format. Give one of {', '.join(formats)}.")
    if "device" in changes and changes.setdefault("input", None) is not None:
        raise ListenError("--device and --input both name the microphones. Give one of them.")
    service = replace(config.service, **changes)
    if "format" in changes and service.input is None:
        raise ListenError("--format describes an --input. Give that too, or leave it out.")
    return replace(config, service=service)


def tune_process() -> "Heap":
    """Sets this whole process up for low latency and little memory. Call it before threads start."""
    from robot_listen.service.memory import Heap

    sys.setswitchinterval(SWITCH_S)
    heap = Heap()
    heap.share_among_threads()
    return heap


def open_server(keys: str | None) -> "closing[Server]":
    from robot_listen.transport.sockets import Server

    return closing(Server(Path(keys).expanduser() if keys else None))


@contextmanager
def prompt_exit() -> Iterator[None]:
    """On `Exit` or an error, skips the interpreter's shutdown, which a busy recogniser can block or crash."""
    from robot_listen.recognition.guard import recogniser_is_running

    try:
        yield
    except ListenError as error:
        if not recogniser_is_running():
            raise
        print(f"Error: {plain(error)}", file=sys.stderr, flush=True)
        os._exit(1)
    except Exit as done:
        if not recogniser_is_running():
            raise
        os._exit(done.exit_code)
