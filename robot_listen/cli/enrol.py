"""`robot-listen enrol`."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from robot_listen.cli.options import ArrayOption, ConfigOption
from robot_listen.cli.service_options import DeviceOption
from robot_listen.errors import ListenError
from robot_listen.plain import plain

if TYPE_CHECKING:
    from robot_listen.arrays import Array
    from robot_listen.attention.voiceprint import Voiceprint
    from robot_listen.capture.pieces import Piece

WANTED_S, MIN_S, PATIENCE_S = 10.0, 3.0, 45.0


def enrol(
    name: Annotated[str, Argument(metavar="NAME", help="What `person` is to be in events.")],
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE...]", help="About 10 s of their speech. Default: listen.")
    ] = None,
    people: Annotated[
        Path | None, Option("--people", metavar="DIR", help="Where voices are kept. Default: the settings'.")
    ] = None,
    forget: Annotated[bool, Option("--forget", help="Delete this person's voice.")] = False,
    force: Annotated[
        bool, Option("--force", help="Add to an enrolled name even if the voice sounds different.")
    ] = False,
    device: DeviceOption = None,
    config: ConfigOption = None,
    array: ArrayOption = None,
) -> None:
    """Store a person's voice, so that `--people` can name them."""
    from replay.datasets.voice_samples import print_of_files
    from robot_listen.attention.people import People, VoiceMismatch, check_name
    from robot_listen.attention.voice_files import delete_person
    from robot_listen.capture.devices import choose_array
    from robot_listen.config import load_config
    from robot_listen.control import normalise_name

    settings = load_config(config, array, "none")
    if not (folder := people or settings.people):
        raise ListenError("Say where voices are kept, with --people DIR.")
    folder = Path(folder).expanduser()
    check_name(composed := normalise_name(name))
    if forget:
        if files:
            raise ListenError("--forget takes no files. Put a name of several words in quotes.")
        if not delete_person(folder, composed):
            raise ListenError(f"Nobody is enrolled as {name!r} in {folder}. Spell it as it was enrolled.")
        print(plain(f"Forgot {composed}."))
        return
    if Path(name).suffix and os.path.isfile(name):
        raise ListenError(f"{name} is a file. Give the person's name first: enrol NAME {name}")
    store = People(folder)
    store.check(composed)
    if files:
        voiceprint = print_of_files(files, array=settings.array, min_s=MIN_S)
    else:
        voiceprint = _listen(choose_array(settings.array, device or settings.service.device))
    alike = [other for other, odds in store.log_odds(voiceprint).items() if odds > 0 and other != composed]
    verb = "Added to the voice of" if composed in store.prints else "Enrolled"
    try:
        store.enrol(composed, voiceprint, force=force)
    except VoiceMismatch as error:
        raise ListenError(f"{error} If it is the same person, give --force.") from error
    print(plain(f"{verb} {composed} in {folder}."))
    if alike:
        print(plain(f"They sound like {', '.join(alike)}. If that is the same person, --forget one name."))


def _listen(array: "Array") -> "Voiceprint":
    from replay.datasets.voice_samples import print_of_speech, utterances_in
    from robot_listen.units import RATE

    heard = []
    with closing(_capture(array)) as pieces:
        for utterance in utterances_in(pieces, array, array.rate):
            heard.append(utterance)
            if (seconds := sum(map(len, heard)) / RATE) >= WANTED_S:
                break
            print(f"Heard {seconds:.0f} s. Go on.", flush=True)
    return print_of_speech(heard, MIN_S)


def _capture(array: "Array") -> Generator["Piece", None, None]:
    """`PATIENCE_S` of the array's sound."""
    from robot_listen.capture.microphone import captured
    from robot_listen.capture.pieces import length

    samples = 0
    with closing(captured(array)) as pieces:
        while samples < PATIENCE_S * array.rate:
            piece = next(pieces)
            if not samples:  # nobody is asked before the card runs
                print(f"Speak alone for {WANTED_S:.0f} seconds, a metre or two away, then pause.", flush=True)
            samples += length(piece)
            yield piece
