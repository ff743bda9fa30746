"""The speech and noise that scenes are drawn from: the user's folders, or what is bundled."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from replay import bundled
from replay.datasets.discovery import locate
from replay.datasets.tsv import MAX_MB, Row, read_tsv
from replay.simulation.description import BUNDLED, SYNTHETIC
from replay.simulation.sounds import file_seconds
from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.text_files import name_as_text, read_text

AUDIO_SUFFIXES = (".flac", ".wav", ".ogg", ".mp3")
SYNTHETIC_NOISES = {"ambient": ["air"], "point": ["machine", "water", "clatter"], "music": ["music"]}
UNKNOWN_SPEAKER = re.compile(r"(?i)(?<![a-z])unknown$")
VOICE_SAMPLES = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Utterance:
    file: str
    text: str
    speaker: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", " ".join(plain(self.text).split()))
        if UNKNOWN_SPEAKER.search(self.speaker):
            object.__setattr__(self, "speaker", "")

    @property
    def seconds(self) -> float:
        return file_seconds(self.file)


class Material:
    def __init__(self, speech: Path | None = None, noise: Path | None = None, min_words: int = 3) -> None:
        found = list(_bundled_speech() if speech is None else find_speech(speech.absolute()))
        if not found:
            raise ListenError(f"{speech} lists no utterances. Give each a row with its file and text.")
        self.utterances = [utterance for utterance in found if len(utterance.text.split()) >= min_words]
        if not self.utterances:
            raise ListenError(f"No utterance has {min_words} words or more. Lower --min-words.")
        log.info(
            "Drawing from %d of %d utterances (--min-words %d).", len(self.utterances), len(found), min_words
        )
        self._said_by: dict[str, list[Utterance]] = defaultdict(list)
        for utterance in self.utterances:
            self._said_by[utterance.speaker].append(utterance)
        given = find_noise(noise.absolute()) if noise else {}
        stand_ins = {"ambient": "point", "point": "ambient", "music": "music"}
        self.noises = {
            kind: given.get(kind) or given.get(stand_ins[kind]) or [SYNTHETIC + name for name in names]
            for kind, names in SYNTHETIC_NOISES.items()
        }

    def targets(self, rng: np.random.Generator, longest_s: float) -> Iterator[Utterance]:
        """Utterances without end. None comes again before all that are short enough have come."""
        while True:
            fitted = False
            for index in rng.permutation(len(self.utterances)):
                if self.utterances[index].seconds <= longest_s:
                    fitted = True
                    yield self.utterances[index]
            if not fitted:
                raise ListenError(f"No utterance fits in {longest_s:g} s. Raise --seconds, or lower --start.")

    def chatter(self, rng: np.random.Generator, seconds: float, target: Utterance) -> list[Utterance]:
        """Enough utterances to fill `seconds`: other words than the target's, and other voices if known."""
        picks = (self.utterances[index] for index in rng.integers(len(self.utterances), size=300))
        others = [pick for pick in dict.fromkeys(picks) if pick.text != target.text]
        pool = [pick for pick in others if not target.speaker or pick.speaker != target.speaker] or others
        if not pool:
            raise ListenError("Other voices in a scene need other sentences. Give --speech more than one.")
        chosen: list[Utterance] = []
        while seconds > 0:
            chosen.append(pool[len(chosen) % len(pool)])
            seconds -= chosen[-1].seconds
        return chosen

    def voice_samples(self, rng: np.random.Generator, target: Utterance) -> tuple[str, ...]:
        """Files in which the target's speaker says other things, if there are any."""
        own = self._said_by[target.speaker] if target.speaker else []
        picks = (
            own[index] for index in rng.choice(len(own), min(len(own), 3 * VOICE_SAMPLES), replace=False)
        )
        others = (pick.file for pick in picks if pick.text != target.text and pick.file != target.file)
        return tuple(others)[:VOICE_SAMPLES]

    def noise(self, rng: np.random.Generator, kind: str) -> tuple[str, float]:
        """A file of that kind, and a second to start from."""
        name = self.noises[kind][rng.integers(len(self.noises[kind]))]
        return name, round(rng.random() * file_seconds(name), 3)


def find_speech(path: Path) -> Iterator[Utterance]:
    """From a table, or a folder with index.tsv, with Common Voice's validated.tsv, or of LibriSpeech."""
    table = _table(path, "index.tsv", "validated.tsv")
    if table is None:
        transcripts = [file for file in _files(path) if file.name.endswith(".trans.txt")]
        if not transcripts:
            raise ListenError(
                f"{path} holds no transcripts. Give a LibriSpeech or Common Voice folder, or a TSV with the "
                "columns file and text."
            )
        for transcript in transcripts:
            yield from _librispeech(transcript)
    elif (table.parent / "clips").is_dir() and _is_common_voice(table):
        clips = name_as_text(table.parent / "clips")
        for row in read_tsv(table, ["path", "sentence"]):
            yield Utterance(os.path.join(clips, row["path"]), row["sentence"], row["client_id"])
    else:
        for row in read_tsv(table, ["file", "text"]):
            if not row["file"]:
                raise ListenError(f"{row.place} names no file. Fill in or remove the row.")
            file = name_as_text(locate(table, row["file"]))
            yield Utterance(file, row["text"], row["speaker"] or row["voice"])


def find_noise(path: Path) -> dict[str, list[str]]:
    """By kind: a table's `kind`, or a folder of that name on the way to the file; otherwise `point`."""
    if table := _table(path, "index.tsv"):
        listed = [(locate(table, row["file"]), _stated_kind(row)) for row in read_tsv(table, ["file"])]
    else:
        listed = [(file, "") for file in _files(path) if file.suffix.lower() in AUDIO_SUFFIXES]
    if not listed:
        raise ListenError(f"{path} holds no noise. Give a folder of {', '.join(AUDIO_SUFFIXES)} files.")
    found: dict[str, list[str]] = {}
    for file, stated in listed:
        hints = [stated, *Path(os.path.relpath(file, (table.parent if table else path).parent)).parts[-2::-1]]
        kind = next((hint.lower() for hint in hints if hint.lower() in SYNTHETIC_NOISES), "point")
        found.setdefault(kind, []).append(name_as_text(file))
    return found


def _stated_kind(row: Row) -> str:
    if row["kind"].lower() not in ("", *SYNTHETIC_NOISES):
        raise ListenError(
            f"{row.place}: kind is {row['kind'][:40]!r}. Write {', '.join(SYNTHETIC_NOISES)} or nothing."
        )
    return row["kind"]


def _bundled_speech() -> Iterator[Utterance]:
    # Named apart from where the package lies, so that a description renders on any machine.
    for utterance in find_speech(bundled.FOLDER / "speech"):
        yield replace(utterance, file=f"{BUNDLED}speech/{Path(utterance.file).name}")


def _table(path: Path, *names: str) -> Path | None:
    if not path.exists():
        raise ListenError(f"There is no file or folder {path}. Check the path.")
    return next((table for table in (path, *(path / name for name in names)) if table.is_file()), None)


def _files(folder: Path) -> list[Path]:
    walk = os.walk(folder, followlinks=True)
    return sorted(Path(root, name) for root, _, names in walk for name in names if not name.startswith("."))


def _is_common_voice(table: Path) -> bool:
    with table.open("rb") as file:
        return b"client_id" in file.readline(1000)


def _librispeech(transcript: Path) -> Iterator[Utterance]:
    lines, folder = read_text(transcript, MAX_MB).splitlines(), name_as_text(transcript.parent)
    for name, *words in filter(None, map(str.split, lines)):
        yield Utterance(os.path.join(folder, f"{name}.flac"), " ".join(words), name.split("-")[0])
