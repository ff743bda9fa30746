"""The recordings that training draws on, and their manifest. docs/training.md describes the folder."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile
import soxr
from faster_whisper.vad import VadOptions, get_speech_timestamps
from numpy.typing import NDArray
from scipy import ndimage

from replay.datasets.tsv import Row, read_tsv, write_tsv
from robot_listen.arrays import Array, load_array
from robot_listen.errors import ListenError
from robot_listen.units import RATE, Floats

ROLES = ("speech", "noise", "responses")
HELD_OUT = 6  # one file in this many never trains the mask, so that the track VAD is fitted on new sounds
WORD_RANGE_DB = 25  # under its peak, where a single word begins and ends


@dataclass(frozen=True)
class Voice:
    samples: NDArray[np.float16]
    spans: list[tuple[int, int]]  # of speech, model-labelled


@dataclass(frozen=True)
class MeasuredRoom:
    array: Array
    responses: list[tuple[float, Floats]]  # each source's azimuth, and (mics, taps)


@dataclass
class Corpus:
    sentences: list[Voice] = field(default_factory=list)
    words: list[Voice] = field(default_factory=list)
    noises: list[Floats] = field(default_factory=list)
    rooms: list[MeasuredRoom] = field(default_factory=list)


def read_corpus(folder: Path) -> tuple[Corpus, Corpus]:
    """For the mask, and held out. Measured rooms are few, so both get them all."""
    parts = Corpus(), Corpus()
    for role in ("speech", "noise"):
        for path, row in files_of(folder, role):
            part = parts[zlib.crc32((row["speaker"] or row["file"]).encode()) % HELD_OUT == 0]
            samples = read_audio(path)[0]
            if role == "noise":  # noise that passes for speech is the most instructive
                part.noises += [samples] * (3 if _spans(samples, 0.25) else 1)
                continue
            starts = [round(float(start) * RATE) for start in (row["starts"] or "0").split(",")]
            is_word = row["kind"] == "command"
            voices = (_labelled(piece, is_word) for piece in np.split(samples, starts[1:]) if piece.any())
            (part.words if is_word else part.sentences).extend(voice for voice in voices if voice.spans)
    rooms = defaultdict(list)
    for path, row in files_of(folder, "responses"):
        if row["azimuth"]:
            rooms[path.with_name("array.toml"), row["room"]].append((float(row["azimuth"]), read_audio(path)))
    for part in parts:
        part.rooms = [MeasuredRoom(load_array(file), responses) for (file, _), responses in rooms.items()]
        if not (part.sentences and part.noises):
            raise ListenError(f"{folder} holds too few sentences or noises to hold some out. Add more.")
    return parts


def write_manifest(folder: Path, path: Path) -> None:
    """A row for each role, licence and credit, with a digest of its files' contents."""
    groups = defaultdict(list)
    for role in ROLES:
        for file, row in files_of(folder, role):
            groups[role, row["corpus"], row["licence"], row["credit"]].append(file)
    rows = []
    for key, files in sorted(groups.items()):
        digest = hashlib.sha256(b"".join(sorted(hashlib.sha256(f.read_bytes()).digest() for f in files)))
        seconds = round(sum(soundfile.info(file).duration for file in files))
        rows.append((*key, len(files), seconds, digest.hexdigest()[:16]))
    write_tsv(path, ("role", "corpus", "licence", "credit", "files", "seconds", "sha256"), rows)


def files_of(folder: Path, role: str) -> Iterator[tuple[Path, Row]]:
    for index in sorted(folder.glob(f"{role}/*/index.tsv")):
        for row in read_tsv(index, ("file", "licence", "credit")):
            yield index.parent / row["file"], row


def read_audio(path: Path) -> Floats:
    """(channels, samples) with a peak of 1."""
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return np.asarray(soxr.resample(samples / np.abs(samples).max(), rate, RATE).T, np.float32)


def _spans(samples: Floats, threshold: float) -> list[tuple[int, int]]:
    options = VadOptions(threshold=threshold, min_silence_duration_ms=100, speech_pad_ms=0)
    spans = get_speech_timestamps(samples, options)
    return [
        (max(0, span["start"] - 256), span["end"] - 768) for span in spans
    ]  # Silero answers a little late


def _labelled(samples: Floats, is_word: bool) -> Voice:
    """Finds the speech, trims to it, and fades out the recording's own background between the words."""
    samples = samples / np.abs(samples).max()
    spans = _spans(samples, 0.3 if is_word else 0.5)
    if not spans:
        return Voice(samples.astype(np.float16), [])
    if is_word:
        power = ndimage.uniform_filter1d(samples**2, RATE // 50)
        loud = np.flatnonzero(power > power.max() * 10 ** (-WORD_RANGE_DB / 10))
        spans = [(max(int(loud[0]), spans[0][0] - 2048), min(int(loud[-1]), spans[-1][1] + 2048))]
    active = np.zeros_like(samples)
    for start, stop in spans:
        active[start:stop] = 1
    gate = ndimage.uniform_filter1d(ndimage.maximum_filter1d(active, RATE // 4), RATE // 20)
    first = max(0, spans[0][0] - RATE // 10)
    trimmed = (samples * gate)[first : spans[-1][1] + RATE // 6].astype(np.float16)
    return Voice(trimmed, [(start - first, stop - first) for start, stop in spans if stop > start])
