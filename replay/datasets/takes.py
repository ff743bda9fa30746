"""Finds the files of a take that is kept as one mono file for each microphone."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from replay.datasets.audio_files import AUDIO_SUFFIXES, open_clip
from robot_listen.arrays import Array
from robot_listen.errors import ListenError

# A number that follows such a word, or that is too short to count clips, may be a microphone's.
_NUMBER = re.compile(
    r"[-_. ]*(?:(?:(?<![a-z])|(?=[A-Z]))(?P<label>(?i:ch|chan|channel|mic|microphone|track))[-_. ]?)?"
    r"(?P<digits>(?(label)[0-9]{1,4}|(?<![0-9])[0-9]{1,2}))(?![0-9])"
)


@dataclass(frozen=True)
class Take:
    whole: Path  # the files' name without the microphone's number; their folder if that is all of it
    files: tuple[Path, ...]  # in the order of their numbers
    numbers: tuple[int, ...]
    labelled: bool  # the names say that the numbers are channels

    def fits(self, array: Array) -> bool:
        first, count = self.numbers[0], len(self.files)
        with suppress(ListenError):
            array.check_channels(count)
            return first <= 1 and self.numbers == tuple(range(first, first + count))
        return False


class TakeFinder:
    """Lists each folder once, so that the cost grows with the clips alone."""

    def __init__(self) -> None:
        self._takes_in = cache(_takes_in)

    def find(self, path: Path, array: Array) -> Take | None:
        """The take that `path` is a file of, or stands for. An error if the names leave that in doubt."""
        takes = self._takes_in(path if os.path.isdir(path) else path.parent).get(path, [])
        takes = [take for take in takes if take.labelled] or takes
        if (
            not takes
            or array.channel_count == 1
            or not _is_mono(path if os.path.isfile(path) else takes[0].files[0])
        ):
            return None
        fitting = [take for take in takes if take.fits(array)]
        if len(fitting) > 1:
            one, other = (take.files[-1].name for take in fitting[:2])
            raise ListenError(
                f"It is mono, and its name does not tell whether it goes with {one} or {other}. "
                "Put ch or mic before the microphones' numbers."
            )
        if not fitting:
            numbers = ", ".join(map(str, takes[-1].numbers[:20])) + ", ..." * (len(takes[-1].numbers) > 20)
            raise ListenError(
                f"It is one of the mono files numbered {numbers}, and the array needs {array.channel_count}, "
                "numbered from 0 or 1 without a gap. Add the missing ones, or give their array with "
                "--array. For one microphone, give --array mono."
            )
        return fitting[0]


def _takes_in(folder: Path) -> dict[Path, list[Take]]:
    """Each set of files whose names differ in one number alone, under each of its paths."""
    sets: dict[tuple[str, str, str, str], list[tuple[int, Path]]] = defaultdict(list)
    with suppress(OSError):  # opening the clip names the cause
        for path in folder.iterdir():
            if path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith("."):
                for found in _NUMBER.finditer(stem := path.stem):
                    around = stem[: found.start()], stem[found.end() :]
                    key = *around, (found["label"] or "").lower(), path.suffix.lower()
                    sets[key].append((int(found["digits"]), path))
    takes = defaultdict(list)
    for (before, after, label, suffix), members in sorted(sets.items()):
        if len(members) > 1:
            stem = before + after if before else after.lstrip("-_. ")
            numbers, files = zip(*sorted(members), strict=True)
            take = Take(folder / f"{stem}{suffix}" if stem else folder, files, numbers, bool(label))
            for path in files if os.path.isfile(take.whole) else (take.whole, *files):
                takes[path].append(take)
    return takes


def _is_mono(path: Path) -> bool:
    with suppress(ListenError), open_clip(path) as clip:
        return clip.channels == 1
    return False
