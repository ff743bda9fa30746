"""The contest's metric: bearing error, word error rate and the score that joins them."""

import logging
import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from statistics import fmean, median

import jiwer
import msgspec
from rapidfuzz.distance import Levenshtein

from replay.datasets.discovery import locate
from replay.datasets.json_lines import read_lines
from replay.datasets.tsv import SOLUTION_COLUMNS, MissingColumns, Row, number_or_nan, numbers, read_tsv
from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.recognition.words import is_unspaced, without_punctuation
from robot_listen.units import signed_angle

AUDIO, AZIMUTH, TEXT = SOLUTION_COLUMNS
SNR = "snr_db"  # an optional column of the labels
WORST_DEG = 180.0
NO_POINTS_DEG = 90.0
GROSS_DEG = 20.0
SNR_STEP_DB = 6

Figures = dict[str, float]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Label:
    name: str
    path: Path
    azimuth_deg: float
    text: str
    snr_db: float | None = None


@dataclass(frozen=True)
class Scored:
    label: Label
    azimuth_deg: float | None  # None where the solution gives none
    text: str
    error_deg: float
    edits: int
    words: int


class _Truth(msgspec.Struct):
    """What a line of the truth file of `simulate` adds to a label."""

    audio: str
    snr_db: float | None = None


def read_labels(path: Path) -> list[Label]:
    rows = list(_by_clip(read_tsv(path, SOLUTION_COLUMNS)).values())
    if not rows:
        raise ListenError(f"{path} has no labelled clips. Give the data set's val.tsv.")
    if nameless := [row for row in rows if not row[AUDIO]]:
        raise ListenError(f"{nameless[0].place} names no audio file. Fill in or remove the row.")
    snrs = {}
    if (truths := path.with_name("truth.jsonl")).is_file():
        snrs = {truth.audio: truth.snr_db for truth in read_lines(truths, _Truth)}
    with_snr = [row for row in rows if row[SNR]]
    snrs |= zip((row[AUDIO] for row in with_snr), numbers(with_snr, SNR), strict=True)
    return [
        Label(row[AUDIO], locate(path, row[AUDIO]), azimuth, row[TEXT], snrs.get(row[AUDIO]))
        for row, azimuth in zip(rows, numbers(rows, AZIMUTH), strict=True)
    ]


def score_clips(labels: Sequence[Label], solution: Path) -> list[Scored]:
    """Each label against its row. Whatever the contest's rules make a worst case is logged with its cause."""
    try:
        rows = _by_clip(read_tsv(solution, SOLUTION_COLUMNS, as_contest=True))
    except MissingColumns as error:
        _warn(f"{error} Every clip counts as its worst case.")
        rows = {}
    else:
        _explain(labels, rows, solution)
    return [_score(label, rows.get(_key(label.name), Row("", {}))) for label in labels]


def normalise(text: str) -> str:
    """Lower case, with single spaces for punctuation and white space."""
    return without_punctuation(unicodedata.normalize("NFC", text).lower())


def summarise(clips: Sequence[Scored]) -> Figures:
    errors = [clip.error_deg for clip in clips]
    figures = {
        "clips": len(clips),
        "mae_deg": round(fmean(errors), 2),
        "median_deg": round(median(errors), 2),
        "over_20_deg": round(fmean(error > GROSS_DEG for error in errors), 3),
    }
    if words := sum(clip.words for clip in clips):
        wer = sum(clip.edits for clip in clips) / words
        points = max(0.0, 1 - fmean(errors) / NO_POINTS_DEG) + max(0.0, 1 - wer)
        figures |= {"wer": round(wer, 4), "score": round(50 * points, 2)}
    if any(is_unspaced(character) for clip in clips for character in clip.label.text):
        figures["cer"] = round(character_error_rate([(clip.label.text, clip.text) for clip in clips]), 4)
    return figures


def character_error_rate(pairs: Sequence[tuple[str, str]]) -> float:
    """Of (reference, heard) texts. Spaces do not count, so it also suits the scripts that have none."""
    bare = [[normalise(text).replace(" ", "") for text in pair] for pair in pairs if normalise(pair[0])]
    return sum(Levenshtein.distance(*pair) for pair in bare) / max(sum(len(pair[0]) for pair in bare), 1)


def worst(clips: Sequence[Scored], count: int) -> list[Scored]:
    """The clips that cost the most points, worst first."""
    mean_words = max(fmean(clip.words for clip in clips), 1.0)
    return sorted(clips, key=lambda clip: -clip.error_deg / NO_POINTS_DEG - clip.edits / mean_words)[:count]


def by_snr(clips: Sequence[Scored], measure: Callable[[Sequence[Scored]], Figures]) -> dict[str, Figures]:
    bands = defaultdict(list)
    for clip in clips:
        if clip.label.snr_db is not None:
            bands[math.floor(clip.label.snr_db / SNR_STEP_DB) * SNR_STEP_DB].append(clip)
    return {f"{low} to {low + SNR_STEP_DB} dB": measure(bands[low]) for low in sorted(bands)}


def _score(label: Label, row: Row) -> Scored:
    reference, heard = normalise(label.text), normalise(row[TEXT])
    edits = 0
    if reference:  # a label without words leaves its clip out of the word error rate
        counts = jiwer.process_words(reference, heard)
        edits = counts.substitutions + counts.deletions + counts.insertions
    azimuth = number_or_nan(row[AZIMUTH])
    if math.isnan(azimuth):
        return Scored(label, None, row[TEXT], WORST_DEG, edits, len(reference.split()))
    error = abs(signed_angle(azimuth % 360.0 - label.azimuth_deg % 360.0))
    return Scored(label, azimuth % 360.0, row[TEXT], error, edits, len(reference.split()))


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _by_clip(rows: Sequence[Row]) -> dict[str, Row]:
    clips = {_key(row[AUDIO]): row for row in rows}
    if repeated := [row for row in rows if clips[_key(row[AUDIO])] is not row]:
        _warn(f"{repeated[0].place}: {repeated[0][AUDIO]} comes again later. A clip's last row counts.")
    return clips


def _explain(labels: Sequence[Label], rows: dict[str, Row], solution: Path) -> None:
    missing = [label.name for label in labels if _key(label.name) not in rows]
    found = [(label.name, rows[_key(label.name)]) for label in labels if _key(label.name) in rows]
    if not found:
        same_file = (name for name in rows if PureWindowsPath(name).name == PureWindowsPath(missing[0]).name)
        theirs = next(same_file, next(iter(rows), "nothing"))
        _warn(
            f"No row of {solution} matches a label, so every clip counts as its worst case. The labels have "
            f"{missing[0]} and the solution has {theirs}. Check that both are of one set, spelled alike."
        )
    elif missing:
        _warn(f"{solution} lacks {len(missing)} of the clips, such as {missing[0]}. Each is a worst case.")
    if blank := [row for _, row in found if math.isnan(number_or_nan(row[AZIMUTH]))]:
        _warn(
            f"{blank[0].place}: the azimuth {blank[0][AZIMUTH][:40]!r} is not a number such as 12.5. "
            f"It counts as 180 degrees off ({len(blank)} in all)."
        )
    if respelled := [(name, row) for name, row in found if row[AUDIO] != name]:
        name, row = respelled[0]
        _warn(f"{row.place}: {row[AUDIO]} is scored as {name}. The contest wants the labels' spelling.")


def _warn(message: str) -> None:
    log.warning(plain(message))
