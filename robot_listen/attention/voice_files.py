"""The format and the atomic update of the files that hold enrolled voices. See docs/voices.md."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from robot_listen.attention.voiceprint import Voiceprint, shipped_encoder
from robot_listen.control import Person, normalise_name
from robot_listen.errors import ListenError
from robot_listen.text_files import read_json

VERSION = 1
SUFFIX = ".voice.json"
MAX_PRINTS = 8
MAX_FILE_BYTES = 2**14  # of one with MAX_PRINTS embeddings

Prints = tuple[Voiceprint, ...]  # of one person: one for each way in which they have sounded


class _StoredPrint(msgspec.Struct):
    weight: Annotated[float, Meta(gt=0, le=1e9)]
    direction: list[Annotated[float, Meta(ge=-1, le=1)]]


class _StoredPerson(msgspec.Struct):
    version: int
    model: str
    person: Person
    prints: Annotated[list[_StoredPrint], Meta(min_length=1, max_length=MAX_PRINTS)]


class _StoredName(msgspec.Struct):
    person: str


def get_file_name(person: str) -> str:
    """Any name gives one that every file system takes, and no two differ in case alone."""
    return hashlib.sha256(person.encode()).hexdigest()[:24] + SUFFIX


def list_files(directory: Path) -> list[Path]:
    """Includes the hidden temporary files that a power cut can leave."""
    # Not `glob`, to which a directory that cannot be read is empty.
    return [path for path in directory.iterdir() if SUFFIX in path.name] if os.path.lexists(directory) else []


def read_person(path: Path) -> tuple[str, Prints]:
    """The normalised name, and the embeddings."""
    encoder, hint = shipped_encoder(), "Delete the file, and enrol that person again."
    stored = read_json(path, _StoredPerson, 1, hint, VERSION)
    if stored.model != encoder.name:
        raise ListenError(
            f"{path} holds the voice of {stored.person!r} for the model {stored.model[:80]!r}, "
            f"and this release has {encoder.name!r}. {hint}"
        )
    if path.name != (file_name := get_file_name(stored.person)):
        raise ListenError(f"{path} was renamed or edited. Name it {file_name}, or delete it.")
    prints = tuple(Voiceprint(np.array(one.direction, np.float32), one.weight) for one in stored.prints)
    if any(len(vector) != encoder.size or abs(np.linalg.norm(vector) - 1) > 0.01 for vector, _ in prints):
        raise ListenError(f"{path} is damaged. {hint}")
    return normalise_name(stored.person), prints


def write_person(directory: Path, person: str, prints: Sequence[Voiceprint]) -> None:
    """Call it inside `lock_directory`."""
    stored = [_StoredPrint(weight, vector.astype(float).round(5).tolist()) for vector, weight in prints]
    content = msgspec.json.encode(_StoredPerson(VERSION, shipped_encoder().name, person, stored))
    path = directory / get_file_name(person)
    # A directory with other files in it keeps its mode.
    is_owner = sys.platform != "win32" and directory.stat().st_uid == os.getuid()
    if is_owner and all(SUFFIX in name for name in os.listdir(directory)):
        directory.chmod(0o700)
    descriptor, temporary_path = tempfile.mkstemp(prefix=f".{path.name}.", dir=directory)  # mode 0600
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary_path, path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)


def delete_person(directory: Path, person: str) -> bool:
    """Whether `directory` held `person`, in any spelling. The file may be of any version or model."""
    if not os.path.lexists(directory):
        return False
    with lock_directory(directory):
        paths = [path for path in list_files(directory) if _belongs_to(path, normalise_name(person))]
        for path in paths:
            path.unlink(missing_ok=True)
    return bool(paths)


def check_writable(directory: Path, byte_count: int = 0) -> None:
    """Raises `ListenError` unless a file of `byte_count` bytes fits. A full disk still takes empty files."""
    with _translate_errors(directory):
        nearest = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
        with tempfile.TemporaryFile(dir=nearest) as probe:
            probe.write(os.urandom(byte_count))  # random, so that compression saves nothing


@contextmanager
def lock_directory(directory: Path, create: bool = False) -> Iterator[None]:
    """Serialises changes between processes. The lock is on the directory itself, so no lock file stays."""
    with _translate_errors(directory):
        if create:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if sys.platform == "win32":  # which cannot lock a directory
            from filelock import FileLock

            with FileLock(directory / ".lock"):
                yield
            return
        import fcntl

        descriptor = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _belongs_to(path: Path, person: str) -> bool:
    if path.name.removeprefix(".").startswith(get_file_name(person)):
        return True
    with suppress(ListenError):  # version 1 allows a name that is not normalised
        return normalise_name(read_json(path, _StoredName, 1, "").person) == person
    return False


@contextmanager
def _translate_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ListenError(
            f"Cannot change the people in {directory}: {error.strerror}. Fix that, or choose another path."
        ) from error
