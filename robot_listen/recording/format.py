"""The format of `live --record`, and its reader. docs/live.md describes the files."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import soundfile

from robot_listen.arrays import MAX_CHANNELS, MAX_RATE, MIN_RATE
from robot_listen.capture.pieces import Gap, Piece, length
from robot_listen.config import Config
from robot_listen.control import Control
from robot_listen.errors import ListenError
from robot_listen.text_files import read_json, read_text
from robot_listen.units import Floats

log = logging.getLogger(__name__)

VERSION = 1
MANIFEST = "recording.json"
MAX_MANIFEST_MB, MAX_MARKS_MB = 20, 200
FLAC_CHANNELS = 8  # the most that one FLAC file holds

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Manifest(msgspec.Struct):
    version: int
    rate: Annotated[int, msgspec.Meta(ge=MIN_RATE, le=MAX_RATE)]
    channels: Annotated[int, msgspec.Meta(ge=1, le=MAX_CHANNELS)]
    config: Config  # with the array and the model resolved


class Mark(msgspec.Struct, omit_defaults=True):
    """Something that happened at `sample`, which counts lost samples too. A segment's first mark is bare."""

    sample: Count
    gap: Count | None = None
    control: Control | None = None
    is_channel_order_known: bool = True  # after the gap


@dataclass(frozen=True)
class Segment:
    """The files of one stretch of a run."""

    stem: Path

    @property
    def marks(self) -> Path:
        return self.stem.with_suffix(".marks.jsonl")

    @property
    def events(self) -> Path:
        return self.stem.with_suffix(".events.jsonl")

    def audio(self, channels: int) -> list[Path]:
        further = range(FLAC_CHANNELS, channels, FLAC_CHANNELS)
        return [self.stem.with_suffix(end) for end in (".flac", *(f".from{n}.flac" for n in further))]

    def files(self) -> list[Path]:
        return [path for path in (*self.audio(MAX_CHANNELS), self.events, self.marks) if path.exists()]

    def delete(self) -> None:
        for path in self.files():
            path.unlink()


class SequentialFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # soundfile would seek after each read, which is slow in FLAC and fails in an unfinished one.
        return False


def segments(run: Path) -> list[Segment]:
    stems = {path.name[:8] for path in run.glob("[0-9]" * 8 + ".*")}
    return [Segment(run / stem) for stem in sorted(stems)]


def runs(path: Path) -> list[Path]:
    """The folders of the runs in `path`, oldest first. `path` may be one of them."""
    if (path / MANIFEST).is_file():
        return [path]
    return sorted(manifest.parent for manifest in path.glob(f"*/{MANIFEST}"))


class Recording:
    """One run of `live --record`. Replay it by passing each of `pieces` to `pieces.give`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        manifest = read_json(folder / MANIFEST, Manifest, MAX_MANIFEST_MB, "Copy it again.", VERSION)
        self.config, self.rate, self.channels = manifest.config, manifest.rate, manifest.channels

    def estimate_duration_s(self) -> int | None:
        """Without gaps in the last segment, and without its audio if that file was never finished."""
        for segment in segments(self.folder)[-1:]:
            sample_count = sum(mark.sample for mark in _read_marks(segment.marks)[:1])
            with suppress(OSError, soundfile.SoundFileError), segment.audio(1)[0].open("rb") as file:
                sample_count += frames if (frames := soundfile.info(file).frames) < 2**53 else 0
            return sample_count // self.rate
        return None

    def pieces(self, size: int = 4096) -> Iterator[Piece]:
        """Blocks of at most `size` samples, gaps and control messages. Missing audio is a gap."""
        sample = 0
        for segment in segments(self.folder):
            for piece in self._read(segment, sample, size):
                sample += length(piece)
                yield piece

    def _read(self, segment: Segment, sample: int, size: int) -> Iterator[Piece]:
        marks = _read_marks(segment.marks)
        if not marks:  # cut off while it was being opened
            return
        with ExitStack() as stack:
            files = self._open(segment, stack)
            for index, mark in enumerate(marks):
                for block in _blocks(files, size, mark.sample - sample if index else 0):
                    sample += len(block)
                    yield block
                if mark.sample > sample:
                    since, until = sample / self.rate, mark.sample / self.rate
                    log.warning("%s has no audio from %.1f to %.1f s.", self.folder, since, until)
                    yield Gap(mark.sample - sample)
                    sample = mark.sample
                if mark.gap is not None:
                    sample += mark.gap
                    yield Gap(mark.gap, mark.is_channel_order_known)
                if mark.control is not None:
                    yield mark.control
            yield from _blocks(files, size, 2**53)

    def _open(self, segment: Segment, stack: ExitStack) -> list[SequentialFile]:
        paths = segment.audio(self.channels)
        try:
            if not all(path.stat().st_size for path in paths):  # no sample ever came
                return []
            # Python opens them: libsndfile takes only some names, and other ones on each system.
            files = [
                stack.enter_context(SequentialFile(stack.enter_context(path.open("rb")))) for path in paths
            ]
        except (OSError, soundfile.SoundFileError) as error:
            log.warning("Cannot read %s, so it counts as a gap: %s", paths[0], error)
            return []
        if sum(file.channels for file in files) != self.channels or files[0].samplerate != self.rate:
            raise ListenError(f"{paths[0]} is not in the format that {MANIFEST} names. Copy it again.")
        return files


def _read_marks(path: Path) -> list[Mark]:
    *lines, last = read_text(path, MAX_MARKS_MB).split("\n")
    try:
        marks = [msgspec.json.decode(line, type=Mark) for line in lines if line.strip()]
        with suppress(msgspec.DecodeError):  # a power cut or a full disk can leave half a line
            marks.append(msgspec.json.decode(last, type=Mark))
        return marks
    except (msgspec.DecodeError, RecursionError) as error:
        raise ListenError(f"Cannot read {path}: {error}. Copy the whole recording again.") from error


def _blocks(files: list[SequentialFile], size: int, total: int) -> Iterator[Floats]:
    """The next `total` samples, or as many as can be decoded."""
    for done in range(0, total if files else 0, size):
        wanted = min(size, total - done)
        try:
            parts = [file.read(wanted, "float32", always_2d=True) for file in files]
        except soundfile.SoundFileError:
            log.warning("%s is cut short.", files[0].name.name)
            files.clear()
            return
        count = min(map(len, parts))
        if count:
            yield np.hstack([part[:count] for part in parts])
        if count < wanted:
            return
