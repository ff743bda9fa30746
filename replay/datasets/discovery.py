"""Finds the clips in folders, files and tables, and names each as its data set does."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath

from replay.datasets import clarity
from replay.datasets.audio_files import AUDIO_SUFFIXES
from replay.datasets.bags import STORAGE_SUFFIXES, is_bag, list_bag_files
from replay.datasets.tsv import read_tsv
from replay.datasets.yaw_files import yaw_path
from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.recording.format import MANIFEST, segments
from robot_listen.text_files import name_as_text, text_as_name

TABLES = ("test.tsv", "val.tsv")
TABLE_SUFFIXES = (".tsv", ".csv", ".txt")
_ENHANCED = re.compile(rf"(?i)({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\.\d{{3,}}\.wav$")  # by --enhanced
_FORMULA = re.compile(r'[\s\x00-\x1f\x7f-\x9f"]*[-=+@]')

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    path: Path  # absolute: an audio file, a Clarity scene's first file, a bag, or a recording's folder
    name: str  # the `audio` column
    listed: bool = False  # the name is a table's, and stays as it is


def find_clips(paths: Sequence[Path]) -> list[Entry]:
    """Each clip once, under a name of its own, in the order of `paths` and of each table's rows."""
    finder = _Finder()
    entries: dict[Path, Entry] = {}
    for given in paths:
        found = list(finder.find(Path(os.path.abspath(given))))
        if not found:
            raise ListenError(f"{given} holds no clips. Give audio files, their folder, or a test.tsv.")
        for entry in found:
            entries.setdefault(finder.identity(entry.path), entry)
    return _named_apart(list(entries.values()))


def files_of(entries: Sequence[Entry]) -> set[Path]:
    """The clips, their yaw files and the files of recordings and bags, which no output may replace."""
    clips = {entry.path for entry in entries}
    parts = [part for run in filter(is_recording, clips) for part in segments(run)]
    recorded = {file for part in parts for file in part.files()}
    recorded |= {file for clip in clips for file in list_bag_files(clip)}
    return clips | set(filter(None, map(yaw_path, clips))) | recorded


def is_recording(path: Path) -> bool:
    return os.path.isfile(path / MANIFEST)


def inert(name: str) -> str:
    """A relative path, spelled so that a spreadsheet does not take it for a formula."""
    return f"./{name}" if is_formula(name) else name


def is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell))


def locate(table: Path, spelling: str) -> Path:
    """The file that a table's `audio` cell means."""
    written = PureWindowsPath(spelling)
    names = [written.as_posix()]
    names += [unicodedata.normalize(form, names[0]) for form in ("NFC", "NFD")]  # macOS stores accents apart
    if written.drive:  # from another machine: the longest ending of it that exists beside the table
        names += ["/".join(written.parts[cut:]) for cut in range(1, len(written.parts))]
    paths = [table.parent / text_as_name(name) for name in names]
    return next(filter(os.path.isfile, paths), paths[0])


def contest_root(clip: Path) -> Path | None:
    """ROOT, if `clip` is ROOT/audio/SPLIT/FILE."""
    return clip.parents[2] if clip.parent.parent.name == "audio" else None


class _Finder:
    """Remembers the folders and tables that it has seen, so that the cost grows with the clips alone."""

    def __init__(self) -> None:
        self._real = cache(os.path.realpath)
        self._listing = cache(self._read_listing)
        self._listings_above = cache(self._find_listings)

    def identity(self, path: Path) -> Path:
        # Only the folder is resolved: two links to one file are two clips.
        return Path(self._real(path.parent), path.name)

    def find(self, path: Path) -> Iterator[Entry]:
        if os.path.isdir(path):
            clips = list(_walk(path, set()))
            # A Clarity data set holds much other audio: sources, responses, voice samples.
            scenes = [clip for clip in clips if clarity.scene_of(clip) and clip.parent.name == "scenes"]
            yield from (self._entry(clip, path) for clip in scenes or clips)
        elif not os.path.exists(path):
            raise ListenError(f"There is no file or folder {path}. Check the path.")
        elif path.suffix.lower() in TABLE_SUFFIXES:
            yield from _listed(path)
        else:
            yield self._entry(path, path.parent)

    def _entry(self, clip: Path, given: Path) -> Entry:
        if scene := clarity.scene_of(clip):
            return _unlisted(clip, Path(scene))
        for listing in self._listings_above(clip.parent):
            if name := listing.get(self.identity(clip)):
                return Entry(clip, name, listed=True)
        if contest_root(clip):
            return _unlisted(clip, Path(*clip.parts[-3:]))
        return _unlisted(clip, Path(clip.name) if clip == given else clip.relative_to(given))

    def _find_listings(self, folder: Path) -> list[dict[Path, str]]:
        real = Path(self._real(folder))
        above = dict.fromkeys([folder, *folder.parents, real, *real.parents])
        names = dict.fromkeys([f"{folder.name}.tsv", *TABLES])
        return [self._listing(root / name) for root in above for name in names if os.path.isfile(root / name)]

    def _read_listing(self, table: Path) -> dict[Path, str]:
        try:
            return {self.identity(entry.path): entry.name for entry in _listed(table)}
        except ListenError as error:
            log.warning(plain(f"Clips are not named after this table. {error}"))
            return {}


def _listed(table: Path) -> Iterator[Entry]:
    for row in read_tsv(table, ["audio"]):
        if not row["audio"] or "\0" in row["audio"]:
            raise ListenError(f"{row.place} names no audio file. Fill in or remove the row.")
        yield Entry(locate(table, row["audio"]), row["audio"], listed=True)


def _unlisted(clip: Path, name: Path) -> Entry:
    return Entry(clip, inert(name_as_text(name.as_posix())))


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    try:
        children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    except OSError as error:
        raise ListenError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    if folder / MANIFEST in children or is_bag(folder):
        yield folder
        return
    scenes = {scene for child in children if (scene := clarity.scene_of(child))}
    for child in children:
        if os.path.isdir(child):
            yield from _walk(child, seen)
        elif child.suffix.lower() in AUDIO_SUFFIXES + STORAGE_SUFFIXES and not (
            clarity.is_companion(child, scenes) or _ENHANCED.search(child.name)
        ):
            yield child


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """If two clips share a name, all are named by their paths from the folder that holds them."""
    if len({entry.name for entry in entries}) == len(entries):
        return entries
    root = os.path.commonpath([entry.path for entry in entries])
    return [_unlisted(entry.path, entry.path.relative_to(root)) for entry in entries]
