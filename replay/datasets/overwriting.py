"""An output replaces only an unmodified earlier output, identified by its SHA-256 digest.

Content cannot decide this: labels and corrected rows have exactly the form of a solution.
"""

import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from replay.datasets.outputs import CannotWrite, is_stream, replacing, writing
from robot_listen.units import RATE, Floats

_UTTERANCE_FILE = re.compile(r"(.*)\.\d{3,}\.wav", re.DOTALL)
_DIGEST_PREFIX = "robot-listen sha256 "


def check_replaceable(path: Path | None, is_own: Callable[[Path], bool], kind: str) -> None:
    """Fails if `path` holds anything but an earlier `kind`, which `is_own` recognises."""
    if path is None or is_stream(path) or not os.path.isfile(path):
        return
    with writing(path):
        if path.stat().st_size and not is_own(path):
            raise CannotWrite(f"{path} exists, and is not {kind}. Choose another path, or remove it.")


def check_unmodified(path: Path | None) -> None:
    """Fails unless `path` is absent, empty or as `write_output` left it."""
    check_replaceable(path, _has_recorded_digest, "an unmodified output with its .sha256 file beside it")


def write_output(path: Path, chunks: Iterable[bytes], *, private: bool = False) -> None:
    """Replaces `path` atomically and records the digest of its new content."""
    check_unmodified(path)  # again, since a run may take hours
    digest = hashlib.sha256()
    with replacing(path, private=private) as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
        if not is_stream(path):
            _record_digest(path, digest.hexdigest())  # before the rename, so a crash leaves a listed file


def record_file_digest(path: Path) -> None:
    """For an output that was written incrementally."""
    if os.path.isfile(path) and not is_stream(path):
        _record_digest(path, _compute_file_digest(path))


def check_enhanced(stems: Iterable[Path], inputs: Iterable[Path]) -> None:
    """`stems`: how the names of each clip's utterance files begin."""
    input_paths, names_by_directory = set(map(os.path.realpath, inputs)), defaultdict(set)
    for stem in stems:
        names_by_directory[stem.parent].add(stem.name)
    for directory, names in names_by_directory.items():
        for path in directory.glob("*.wav"):
            if (match := _UTTERANCE_FILE.fullmatch(path.name)) and match[1] in names:
                if os.path.realpath(path) in input_paths:
                    raise CannotWrite(f"{path} is an input of this run. Choose another path for --enhanced.")
                _check_utterance(path)


def write_utterance(path: Path, samples: Floats, *, private: bool) -> None:
    """`samples`: (n,) at 16 kHz. The WAV's comment holds the digest of its PCM, so it needs no other file."""
    _check_utterance(path)
    pcm, wav = np.rint(samples * 2**15).clip(-(2**15), 2**15 - 1).astype("<i2"), io.BytesIO()
    with soundfile.SoundFile(wav, "w", RATE, 1, "PCM_16", format="WAV") as audio:
        audio.write(pcm)
        audio.comment = _format_pcm_digest(pcm)  # set last, so the header keeps its usual 44 bytes
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, private=private) as file:
        file.write(wav.getvalue())


def _record_digest(path: Path, digest: str) -> None:
    with writing(_get_digests_path(path)), _get_digests_path(path).open("a") as digests:
        digests.write(f"{digest}\n")


def _get_digests_path(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.sha256")


def _compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _has_recorded_digest(path: Path) -> bool:
    digests_path = _get_digests_path(path)
    return digests_path.exists() and _compute_file_digest(path).encode() in digests_path.read_bytes()


def _format_pcm_digest(pcm: NDArray[np.int16]) -> str:
    return _DIGEST_PREFIX + hashlib.sha256(pcm.astype("<i2").tobytes()).hexdigest()


def _check_utterance(path: Path) -> None:
    check_replaceable(path, _is_unmodified_utterance, "an unmodified utterance from an earlier --enhanced")


def _is_unmodified_utterance(path: Path) -> bool:
    with suppress(soundfile.SoundFileError), path.open("rb") as file, soundfile.SoundFile(file) as audio:
        comment: str = audio.comment
        return comment.startswith(_DIGEST_PREFIX) and comment == _format_pcm_digest(audio.read(dtype="int16"))
    return False
