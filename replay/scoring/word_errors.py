"""Which words a solution got wrong."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jiwer

from replay.scoring.metric import Scored, normalise

KINDS = {"substitute": "Replaced", "delete": "Left out", "insert": "Added"}  # keyed as jiwer names them
MOST_FREQUENT = 10


class Chunk(NamedTuple):
    kind: str  # "equal", or one of KINDS
    said: list[str]
    written: list[str]


def aligned(reference: str, heard: str) -> list[Chunk]:
    """Nothing for a label without words, which leaves its clip out of the word error rate."""
    said, written = normalise(reference).split(), normalise(heard).split()
    if not said:
        return []
    return [
        Chunk(c.type, said[c.ref_start_idx : c.ref_end_idx], written[c.hyp_start_idx : c.hyp_end_idx])
        for c in jiwer.process_words(" ".join(said), " ".join(written)).alignments[0]
    ]


def error_table(clips: Sequence[Scored]) -> list[list[str]]:
    """A row for each kind of error, after the header. Some label must have words."""
    errors: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}
    for clip in clips:
        for kind, said, written in aligned(clip.label.text, clip.text):
            if kind == "substitute":
                errors[kind].update(f"{old} → {new}" for old, new in zip(said, written, strict=True))
            elif kind != "equal":
                errors[kind].update(said + written)
    words = sum(clip.words for clip in clips)
    rows = [["Words", "Count", "WER", "Most often"]]
    for kind, counts in errors.items():
        frequent = ", ".join(f"{error} ({count})" for error, count in counts.most_common(MOST_FREQUENT))
        rows.append([KINDS[kind], str(counts.total()), f"{counts.total() / words:.2%}", frequent])
    return rows
