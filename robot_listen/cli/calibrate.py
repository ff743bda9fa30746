"""`robot-listen calibrate`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from robot_listen.cli.options import ArrayOption, ConfigOption
from robot_listen.cli.service_options import DeviceOption, with_service
from robot_listen.errors import ListenError
from robot_listen.plain import plain

if TYPE_CHECKING:
    from robot_listen.arrays import Array
    from robot_listen.calibration.observation import Observation
    from robot_listen.capture.takes import TakeFinder

PATIENCE_S, OPTIONAL_PATIENCE_S = 60, 15
MAX_RECORDINGS = 32


def calibrate(
    recordings: Annotated[list[Path] | None, Argument(metavar="[FRONT LEFT MORE...]", hidden=True)] = None,
    recorded: Annotated[
        bool,
        Option(
            "--from", help="Learn from the recordings that follow: the front, the left, then other sides."
        ),
    ] = False,
    out: Annotated[Path, Option(metavar="FILE.toml", help="The array file to write.")] = Path("array.toml"),
    device: DeviceOption = None,
    config: ConfigOption = None,
    array: ArrayOption = None,
) -> None:
    """Learn the array's order, polarity, delays, positions and mounting from speech on several sides."""
    from msgspec.structs import replace

    from replay.datasets.outputs import check_outputs, replacing
    from robot_listen.arrays import load_array
    from robot_listen.calibration.array_file import HEADER, encode_array
    from robot_listen.calibration.learning import learn
    from robot_listen.capture.devices import choose_array
    from robot_listen.config import load_config

    paths = recordings or []
    if (recorded or paths) and not (recorded and 2 <= len(paths) <= MAX_RECORDINGS):
        raise ListenError(f"Give 2 to {MAX_RECORDINGS} recordings: --from FRONT LEFT MORE...")
    settings = with_service(load_config(config, array, "none"), device=device)
    if settings.array and settings.array.is_mono:
        raise ListenError("One microphone gives no bearing, so there is nothing to calibrate.")
    if out.exists() and not (array and Path(array).exists() and out.samefile(array)):
        raise ListenError(f"{out} exists. Give it as --array to calibrate it again, or choose another --out.")
    check_outputs([out], paths)
    original = out.read_bytes() if out.exists() else HEADER
    if paths:
        stated = settings.array or load_array()
        stated = replace(stated, device=settings.service.device or stated.device)
        takes, names = [_read(path, stated) for path in paths], [str(path) for path in paths]
    else:
        stated = choose_array(settings.array, settings.service.device)
        takes, names = _ask(stated)
    result = learn(stated, takes, names)
    if result.doubt:
        raise ListenError(f"{result.doubt} Nothing was written.")
    if out.exists() and out.read_bytes() != original:
        raise ListenError(f"{out} was modified during the calibration, so nothing was written. Run it again.")
    with replacing(out) as file:
        file.write(encode_array(result.array, original))
    for line in (*(result.changes or ["The array was right, and nothing is changed."]), *result.fit):
        print(plain(line))
    print(f"Use it with: robot-listen live --array {plain(shlex.quote(str(out)))}")


def _read(path: Path, array: "Array") -> "Observation":
    from replay.datasets.audio_files import open_clip
    from robot_listen.capture.takes import TakeFinder, best_take

    with open_clip(path) as clip:
        finder = TakeFinder(array, clip.rate)
        try:
            array.check_channels(clip.channels)
        except ListenError as error:
            raise ListenError(f"{path}: {error}") from error
        take = best_take(clip.blocks(clip.rate), finder)
    _check_microphones(finder, take, array, f"In {path}: ")
    if take is None:
        raise ListenError(f"{path} holds no clear speech. Record a whole sentence, a metre or two away.")
    return take


def _ask(array: "Array") -> tuple[list["Observation"], list[str]]:
    from contextlib import closing

    from robot_listen.capture.takes import SIDES, TakeFinder, interview

    print(
        f"After the first two places you may stop: stay silent for {OPTIONAL_PATIENCE_S} seconds.", flush=True
    )
    finder, takes = TakeFinder(array, array.rate), []
    sides = [(side, PATIENCE_S if number < 2 else OPTIONAL_PATIENCE_S) for number, side in enumerate(SIDES)]
    with closing(interview(array, finder, sides)) as dialogue:
        for turn in dialogue:
            if isinstance(turn, str):
                print(turn, flush=True)
            else:
                _check_microphones(finder, turn, array)
                takes.append(turn)
    if len(takes) < 2:
        _check_microphones(finder, None, array)
        raise ListenError("No clear speech came from both places, so nothing was written. Try `doctor`.")
    return takes, list(SIDES[: len(takes)])


def _check_microphones(
    finder: "TakeFinder", take: "Observation | None", array: "Array", where: str = ""
) -> None:
    from robot_listen.capture.checks import describe_faults

    if take is None or len(take.mics) < len(array.positions):
        channels = array.microphone_channels
        left_out = {c: "left out" for mic, c in enumerate(channels) if take and mic not in take.mics}
        if faults := describe_faults(finder.survey.monitor.faults(channels) or left_out, array):
            raise ListenError(
                f"{where}{' '.join(faults)} Every microphone must work before it is calibrated."
            )
