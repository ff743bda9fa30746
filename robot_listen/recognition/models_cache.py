"""The folder of fetched models. A model is either there whole or not there at all."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from robot_listen.errors import ListenError

CONTENTS = "contents.json"
SHA256_DIGITS = 64
CHUNK_BYTES = 2**16
MAX_TIMEOUT_S = 86_400  # The hub's timeouts come from the environment, and a socket overflows on a huge one.


class _Contents(msgspec.Struct, kw_only=True):
    version: int = 1
    sizes: dict[str, int]  # bytes of each file


def cache_folder() -> Path:
    return user_cache_path("robot-listen") / "models"


def is_whole(folder: Path) -> bool:
    """Whether `build` finished `folder`, and no file has since been lost or cut short."""
    try:
        sizes = msgspec.json.decode((folder / CONTENTS).read_bytes(), type=_Contents).sizes
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError, msgspec.DecodeError):
        return False


def build(folder: Path, fill: Callable[[Path, Path], None]) -> None:
    """
    Makes `folder` unless it is whole. `fill(target, downloads)` writes the model's files into `target`.
    What it leaves in `downloads` is kept for the next try, until one succeeds.
    """
    if is_whole(folder):  # before the lock, so that a read-only cache works
        return
    from filelock import FileLock

    downloads = _downloads_of(folder)
    target = downloads / "model"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if is_whole(folder):  # another process made it while this one waited
                return
            shutil.rmtree(target, ignore_errors=True)  # left by a process that was killed
            try:
                target.mkdir(parents=True)
                fill(target, downloads)
                _seal(target)
                shutil.rmtree(folder, ignore_errors=True)
                target.rename(folder)
                shutil.rmtree(downloads, ignore_errors=True)
            finally:
                shutil.rmtree(target, ignore_errors=True)
                with suppress(OSError):
                    downloads.rmdir()  # if nothing came
    except OSError as error:
        raise ListenError(
            f"Cannot store {folder.name} in {folder.parent}: {error}. "
            "Make room there, or set XDG_CACHE_HOME to a folder that you can write to."
        ) from error


def fetched_bytes(folder: Path) -> int:
    """How far the downloads for `folder` have come."""
    try:
        return sum(path.stat().st_size for path in _downloads_of(folder).iterdir() if path.is_file())
    except OSError:  # they have not begun, or have just ended
        return 0


def _downloads_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.partial")


def _seal(folder: Path) -> None:
    sizes = {}
    for path in sorted(folder.iterdir()):
        with path.open("rb+") as file:
            os.fsync(file.fileno())  # robots lose power
        sizes[path.name] = path.stat().st_size
    (folder / CONTENTS).write_bytes(msgspec.json.encode(_Contents(sizes=sizes)))


def stop_hub_telemetry() -> None:
    """Call before importing huggingface_hub, which reads this once."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def download(repository: str, name: str, folder: Path) -> None:
    """Fetches one file of a Hugging Face repository into `folder`, going on from what is there of it."""
    stop_hub_telemetry()
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
    from huggingface_hub.file_download import http_get  # hf_hub_download would throw a partial file away
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined, unused-ignore]

    constants.DOWNLOAD_CHUNK_SIZE = CHUNK_BYTES  # a broken link loses the chunk, and the hub's is 10 MB
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_S)
    path = folder / name
    try:
        # Asked first, as it fails at once with no network, where the download would keep retrying.
        remote = get_hf_file_metadata(hf_hub_url(repository, name), timeout=constants.HF_HUB_ETAG_TIMEOUT)
        # The tag of a large file is its SHA-256. Without one, a bad join could not be told.
        sha256 = remote.etag if len(remote.etag or "") == SHA256_DIGITS else None
        resumable = sha256 and path.exists() and path.stat().st_size <= (remote.size or 0)
        with path.open("ab" if resumable else "wb") as file:
            http_get(
                hf_hub_url(repository, name, revision=remote.commit_hash),
                file,
                resume_size=file.tell(),
                headers=build_hf_headers(),
                expected_size=remote.size,
                displayed_filename=name,
            )
    except Exception as error:  # each of the hub's transports has its own exceptions
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise  # the disk, not the network
        raise ListenError(
            f"Cannot download {name} of {repository}: {' '.join(str(error).split())}\n"
            "Check the network and run the command again: it goes on where it stopped. For a machine with no "
            "network, fetch the model with `robot-listen models NAME` on another and copy its folder into "
            f"{cache_folder()}."
        ) from error
    if sha256 and _sha256(path) != sha256:
        path.unlink()
        raise ListenError(
            f"The download of {name} of {repository} is corrupt: its checksum is wrong. Run this again."
        )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
