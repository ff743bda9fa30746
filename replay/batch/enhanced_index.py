"""The index of the files that `--enhanced` wrote."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from replay.batch.tasks import Outcome, Task
from replay.datasets.discovery import inert, is_formula
from replay.datasets.overwriting import write_output
from replay.datasets.tsv import encode_tsv
from robot_listen.events import Final, Rejection
from robot_listen.text_files import name_as_text

INDEX_NAME = "index.tsv"
COLUMNS = (
    *("file", "clip", "utterance", "start", "end", "azimuth_deg", "status", "text_confidence", "text"),
    *("rejection", "withheld_text"),
)


def write_index(path: Path, tasks: Sequence[Task], get_outcome: Callable[[Task], Outcome]) -> None:
    rows = []
    for task in tasks:
        outcome = get_outcome(task)
        for file, final in zip(outcome.enhanced, outcome.enhanced_finals, strict=True):
            file_name = Path(os.fsdecode(file)).relative_to(path.parent.absolute()).as_posix()
            rows.append([inert(name_as_text(file_name)), task.name, *_format_cells(final)])
    write_output(path, [encode_tsv(COLUMNS, rows)], private=any(task.private for task in tasks))


def _format_cells(final: Final) -> list[object]:
    rejection = final.rejection or Rejection("")
    confidence = (final.rejection or final).text_confidence
    return [
        *(final.utterance, final.start, final.end, final.azimuth_deg, final.status),
        "" if confidence is None else round(confidence, 3),
        *("'" * is_formula(text) + text for text in (final.text, rejection.reason, rejection.text or "")),
    ]
