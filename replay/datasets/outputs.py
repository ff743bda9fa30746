"""Writes results so that a run that dies leaves the earlier file as it was."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from replay.datasets.audio_files import AUDIO_SUFFIXES
from robot_listen.errors import ListenError

OWNER_ONLY = 0o600


class CannotWrite(ListenError):
    pass


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise CannotWrite(
            f"Cannot write {path}: {error.strerror}. Fix that, or choose another path."
        ) from error


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe or a device such as /dev/stdout, which must be written and not replaced."""
    return path.is_fifo() or path.is_char_device() or path == Path("/dev/stdout")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Fails now if writing one of the files `outputs` would fail later or destroy another file in use."""
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        with writing(path):
            if is_stream(path):
                continue
            if (real := os.path.realpath(path)) in taken:
                raise CannotWrite(f"{path} is an input or another output of this run. Choose another path.")
            if path.suffix.lower() in AUDIO_SUFFIXES:  # as in `--out *.wav`, where the name was forgotten
                raise CannotWrite(f"{path} is named as audio, which this output is not. Choose another path.")
            taken.add(real)
            if path.exists():
                path.open("ab").close()
        check_folder(Path(real).parent)


def check_folder(folder: Path) -> None:
    """Makes `folder`, and fails if it takes no files."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"\0")  # a full disk still takes empty files


def make_private(path: Path) -> None:
    """Leaves a file at `path` that only its owner can open."""
    with writing(path):
        if not is_stream(path):
            path.touch(OWNER_ONLY)
            path.chmod(OWNER_ONLY)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error.

    A `private` one is for its owner alone. Any other keeps the permissions of the file before it.
    """
    with writing(path):
        if is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            if private:
                make_private(draft)
            with draft.open("wb") as file:
                if target.exists() and not private:
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
