"""The `robot-listen` command. Each command imports its heavy parts when it runs, so `--help` is quick."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from robot_listen.cli.calibrate import calibrate
from robot_listen.cli.doctor import doctor
from robot_listen.cli.enrol import enrol
from robot_listen.cli.live import live
from robot_listen.cli.models import models
from robot_listen.cli.paced import demo
from robot_listen.cli.replay import replay
from robot_listen.cli.score import score
from robot_listen.cli.simulate import simulate
from robot_listen.cli.transcribe import transcribe
from robot_listen.cli.watch import keys, watch
from robot_listen.errors import ListenError
from robot_listen.plain import plain

app = typer.Typer(
    help="Hearing for a service robot: talker bearings and text from a microphone array.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(live)
app.command()(replay)
app.command()(transcribe)
app.command()(watch)
app.command()(score)
app.command()(simulate)
app.command()(doctor)
app.command()(calibrate)
app.command()(enrol)
app.command()(models)
app.command()(keys)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"robot-listen {version('robot-listen')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # The matrices here are tiny: pools of BLAS threads only spin and fight the recogniser.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an old locale lacks ° and most names
    logging.basicConfig(format="%(message)s")
    for package in ("robot_listen", "replay"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="robot-listen")
    except ListenError as error:
        _fail(str(error))
    except MemoryError:
        _fail("The memory ran out. Free some, or use fewer --jobs or a smaller model.")
    except OSError as error:  # printing, and even asking whether a file exists, can be refused
        if error.errno is None:
            raise
        _fail(f"{error.filename or 'The system says'}: {error.strerror}. Fix that, and run this again.")


def _fail(message: str) -> None:
    sys.exit("\n".join(map(plain, f"Error: {message}".splitlines())))
