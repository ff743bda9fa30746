"""Keeps each finished clip beside the solution until the run is complete."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import filelock
import msgspec

import replay
import robot_listen
from replay.batch.tasks import Outcome, Task
from replay.datasets.outputs import is_stream, writing
from replay.datasets.yaw_files import yaw_path
from robot_listen.errors import ListenError

_CODE_SUFFIXES = (".py", ".npz", ".onnx")
_LIBRARIES = ("ctranslate2", "faster-whisper", "nemo_toolkit", "numba", "numpy", "onnxruntime", "soxr")


@cache
def code_version() -> str:
    """A digest of the code and its weights. A version number would miss an edit in a checkout."""
    digest = hashlib.sha256()
    for package in (robot_listen, replay):
        for path in sorted(Path(package.__path__[0]).rglob("*")):
            if path.suffix in _CODE_SUFFIXES:
                digest.update(path.read_bytes())
    return digest.hexdigest()


class Progress:
    """Outcomes, each filed under a digest of everything that it depends on."""

    def __init__(self, folder: Path, tasks: Iterable[Task]) -> None:
        self._folder = folder
        self._keys = {task.name: _key(task) for task in tasks}

    def save(self, task: Task, outcome: Outcome) -> None:
        with writing(self._folder):
            (self._folder / self._keys[task.name]).write_bytes(msgspec.msgpack.encode(outcome))

    def load(self, task: Task) -> Outcome | None:
        """None also where a killed run left half a file."""
        try:
            return msgspec.msgpack.decode((self._folder / self._keys[task.name]).read_bytes(), type=Outcome)
        except (OSError, msgspec.DecodeError):
            return None

    def finished(self, task: Task) -> Outcome:
        if outcome := self.load(task):
            return outcome
        raise ListenError(f"{self._folder} was changed during the run. Run the command again.")

    def is_done(self, task: Task) -> bool:
        """A clip that had a problem is tried again, as is one whose enhanced audio has been removed."""
        outcome = self.load(task)
        return outcome is not None and not outcome.problem and all(map(os.path.isfile, outcome.enhanced))


@contextmanager
def progress_for(solution: Path, tasks: Iterable[Task]) -> Iterator[Progress]:
    """The progress of earlier runs toward `solution`. It is removed when the block ends without an error."""
    if is_stream(solution):
        with tempfile.TemporaryDirectory() as scratch:
            yield Progress(Path(scratch), tasks)
        return
    folder = solution.with_name(f".{solution.name}.resume")
    with writing(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise ListenError(
                f"Another replay is writing {solution}. Wait, or choose another --out."
            ) from error
    with lock:
        yield Progress(folder, tasks)
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Windows lets go of the lock's file only now
        folder.rmdir()


def _key(task: Task) -> str:
    inputs = [*task.audio_paths, yaw_path(task.yaw_clip), Path(task.config.asr), *task.target_samples]
    inputs.append(Path(task.config.people).expanduser() if task.config.people else None)
    facts = code_version(), _library_versions(), task, [_stamp(path) for path in inputs if path]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _stamp(path: Path) -> object:
    """Changes whenever the file or a file in the folder does. The change time cannot be set back."""
    try:
        if path.is_dir():
            return [(child.name, _stamp(child)) for child in sorted(path.iterdir()) if child.is_file()]
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _library_versions() -> list[str]:
    versions = []
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions.append(f"{name} {version(name)}")
    return versions
