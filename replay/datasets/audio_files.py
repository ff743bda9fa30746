"""Streams audio files in blocks, as an array would deliver them."""

import io
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from replay.datasets import clarity
from robot_listen.arrays import MAX_CHANNELS, MAX_RATE, MIN_RATE
from robot_listen.errors import ListenError
from robot_listen.recording.format import SequentialFile
from robot_listen.units import Floats

# Of the formats that libsndfile reads, those whose endings nothing else goes by.
AUDIO_SUFFIXES = (
    *(".flac", ".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aifc", ".aiff", ".au", ".snd", ".caf"),
    *(".nist", ".sph", ".ircam", ".voc", ".mp3", ".oga", ".ogg", ".opus"),
)
# Recorders that cannot go back to the header leave a size near 2 or 4 GB in it.
_PLACEHOLDER_BYTES = 0x7FFF_0000
_UNKNOWN_FRAMES = 2**62
_TRAILING_TAGS = (b"ID3", b"id3", b"TAG", b"APE", b"LIS")
_MAX_CHUNKS = 100
# The listener takes 16-bit values stored as floats, and zeroes a stray huge one. Many would be the speech.
_HUGE, _HUGE_SHARE = 2**16, 0.01


class CutShort(ListenError):
    """The file ended early. All the audio before that point has been delivered."""


class _Tail(io.FileIO):
    """A file from byte `start` on."""

    def __init__(self, path: Path, start: int) -> None:
        super().__init__(path)
        self._start = start
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(offset + self._start * (whence == os.SEEK_SET), whence) - self._start

    def tell(self) -> int:
        return super().tell() - self._start


class _Track:
    """One open audio file."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path = path
        if not os.path.isfile(path):
            raise ListenError(f"There is no file {path}. Check the path.")
        try:
            samples_at, self._cut = _inspect_wav(path)
            # As bytes, a name need not be valid text. Windows takes only text whole.
            name = str(path) if os.name == "nt" else os.fsencode(path)
            self.file = file = stack.enter_context(SequentialFile(name))
            if samples_at is not None:
                tail = stack.enter_context(_Tail(path, samples_at))
                layout = file.samplerate, file.channels, file.subtype, "LITTLE", "RAW"
                self.file = stack.enter_context(SequentialFile(tail, "r", *layout))
        except OSError as error:
            raise ListenError(f"Cannot read {path}: {error.strerror}.") from error
        except (soundfile.SoundFileError, TypeError, ValueError) as error:
            cause = getattr(error, "error_string", error) if path.stat().st_size else "The file is empty."
            raise ListenError(
                f"Cannot read {path} as audio: {cause} Copy it again, or export it as WAV or FLAC."
            ) from error

    def blocks(self, size: int) -> Iterator[Floats]:
        done, more = 0, True
        while more:
            block = np.empty((size, self.file.channels), np.float32)
            try:
                count = len(self.file.read(out=block))
                more = count == size
            except soundfile.SoundFileError:
                count, more = max(0, self.file.tell() - done), False
                self._cut = True
            done += count
            if count:
                self._check_scale(block[:count], size)
                yield block[:count]
        if not done:
            raise ListenError(f"{self.path} holds no audio. Copy or record it again.")
        if self._cut or done < self.file.frames < _UNKNOWN_FRAMES:
            seconds = done / self.file.samplerate
            raise CutShort(f"{self.path} is cut short or damaged at {seconds:.1f} s. Copy it again.")

    def _check_scale(self, block: Floats, size: int) -> None:
        if self.file.subtype in ("FLOAT", "DOUBLE"):
            huge = np.count_nonzero(np.isfinite(block) & (np.abs(block) > _HUGE))
            if huge > _HUGE_SHARE * size * self.file.channels:
                raise ListenError(f"{self.path} holds floats far over full scale. Scale them to -1..1.")


class Clip:
    """One file, or the files of a take or a Clarity scene side by side."""

    def __init__(self, tracks: Sequence[_Track]) -> None:
        self._tracks = tracks
        self.path = tracks[0].path
        self.rate: int = tracks[0].file.samplerate
        frames = tracks[0].file.frames
        self.frames: int | None = frames if frames < _UNKNOWN_FRAMES else None  # as the header says
        self.channels: int = sum(track.file.channels for track in tracks)
        if len({(track.file.samplerate, track.file.frames) for track in tracks}) > 1:
            raise ListenError(f"The files beside {self.path} differ in rate or length. Copy them again.")
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise ListenError(f"{self.path} is at {self.rate} Hz. Resample it to {MIN_RATE}-{MAX_RATE} Hz.")
        if self.channels > MAX_CHANNELS:
            raise ListenError(f"{self.path} has {self.channels} channels. Keep {MAX_CHANNELS} or fewer.")

    def blocks(self, size: int) -> Iterator[Floats]:
        """(size, channels) blocks; the last may be shorter. A damaged file then raises `CutShort`."""
        for parts in zip(*(track.blocks(size) for track in self._tracks), strict=False):
            yield parts[0] if len(parts) == 1 else np.hstack(parts)


@contextmanager
def open_files(paths: Sequence[Path]) -> Iterator[Clip]:
    with ExitStack() as stack:
        yield Clip([_Track(path, stack) for path in paths])


def open_clip(path: Path) -> AbstractContextManager[Clip]:
    return open_files(audio_paths(path))


def audio_paths(path: Path) -> list[Path]:
    """The files that hold the clip's channels."""
    scene = clarity.scene_of(path)
    return clarity.mix_paths(path.parent, scene) if scene else [path]


def _inspect_wav(path: Path) -> tuple[int | None, bool]:
    """
    Where the samples start if the header was never finished, and whether the file is shorter than its
    header says. libsndfile passes over both in silence.
    """
    length = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(12)
        if head[:4] == b"RF64":  # WAV for over 4 GB. Its first chunk holds the length
            return None, 8 + int.from_bytes(file.read(16)[8:], "little") > length
        if head[:4] != b"RIFF" or head[8:] != b"WAVE":
            return None, False
        for _ in range(_MAX_CHUNKS):
            name, size = struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))
            start, end = file.tell(), file.seek(size + size % 2, os.SEEK_CUR)
            if name == b"data":
                is_last = not end < 8 + int.from_bytes(head[4:8], "little") <= length
                runs_on = end < length and is_last and file.read(3) not in _TRAILING_TAGS
                unfinished = runs_on or (size >= _PLACEHOLDER_BYTES and end > length)
                return (start, False) if unfinished else (None, start + size > length)
    return None, False
