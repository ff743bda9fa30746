"""`robot-listen watch` and `robot-listen keys`."""

import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from robot_listen.plain import plain


def watch(
    address: Annotated[str, Argument(help="The listener's --publish address.")] = "tcp://127.0.0.1:5556",
    json: Annotated[bool, Option("--json", help="Print each event as a line of JSON.")] = False,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="TYPE", help="Print only this type. Default: all but scope and sound."),
    ] = None,
    keys: Annotated[
        Path | None, Option(metavar="DIR", help="This client's folder from `robot-listen keys`.")
    ] = None,
) -> None:
    """Show a running listener on the dashboard, or print its events."""
    from robot_listen.events import encode
    from robot_listen.transport.client import USUAL_TYPES, subscribe

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):  # on a broken pipe, as in `watch | head`, typer ends quietly
        if json or types:
            for event in subscribe(address, types or USUAL_TYPES, keys=keys):
                sys.stdout.buffer.write(encode(event) + b"\n")
                sys.stdout.buffer.flush()
        else:
            _show(address, keys)


def _show(address: str, keys: Path | None) -> None:
    from robot_listen.dashboard.display import Display
    from robot_listen.transport.client import subscribe

    waiting = f"Waiting for a listener at {address}."
    display = Display(waiting=waiting)
    types = {"speech_start", "bearing", "speech_end", "final", "health"} | display.wants
    with subscribe(address, types, keys=keys) as events:
        print(plain(waiting), file=sys.stderr)
        with display:
            for event in events:
                display.show(event)
                if display.broken_pipe:
                    raise display.broken_pipe


def keys(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the listener's keys are kept.")] = Path(
        "keys"
    ),
    client: Annotated[
        list[str] | None, Option(metavar="NAME", help="A client to allow; may be repeated. Default: client.")
    ] = None,
) -> None:
    """Make the keys that let other machines connect. Run it again to add a client."""
    from robot_listen.transport.keys import add_client

    bundles = [add_client(folder, name) for name in client or ["client"]]
    quoted = plain(shlex.quote(str(folder)))
    print(f"On the robot:  robot-listen live --keys {quoted} --publish tcp://0.0.0.0:5556")
    for bundle in bundles:
        print(f"Copy {plain(bundle)} to that client, and there:")
        print(f"  robot-listen watch tcp://ROBOT:5556 --keys {bundle.name}")
