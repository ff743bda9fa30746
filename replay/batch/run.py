"""Runs a data set's clips and writes the solution and the events."""

import gzip
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from replay.batch.array_checks import array_problems
from replay.batch.enhanced_index import write_index
from replay.batch.progress import counted
from replay.batch.resume import progress_for
from replay.batch.tasks import Outcome, Task
from replay.batch.workers import Outcomes
from replay.datasets.outputs import is_stream
from replay.datasets.overwriting import check_unmodified, write_output
from replay.datasets.privacy import is_private
from replay.datasets.tsv import SOLUTION_COLUMNS, encode_tsv
from robot_listen.errors import ListenError
from robot_listen.plain import plain

# A blank would count as 180 degrees off; any number is 90 off on average.
PLACEHOLDER_DEG = 0.0

log = logging.getLogger(__name__)


def run_batch(
    tasks: Sequence[Task],
    run: Callable[[Sequence[Task]], Outcomes],
    solution: Path,
    events: Path | None,
    enhanced_index: Path | None = None,
) -> int:
    """Gives every task a row, using `run` for those that no earlier run finished. Returns how many failed."""
    with progress_for(solution, tasks) as progress:
        remaining = [task for task in tasks if not progress.is_done(task)]
        if len(remaining) < len(tasks):
            log.info(f"Resuming: {len(tasks) - len(remaining)} of {len(tasks)} clips are already done.")
        if remaining:
            with closing(run(remaining)) as outcomes:
                for task, outcome in counted(outcomes, len(remaining), "Listening", "clips"):
                    progress.save(task, outcome)
        rows, observed, failed, unheard = [], [], 0, 0
        for task in tasks:
            outcome = progress.finished(task)
            rows.append(_row(task, outcome))
            failed += outcome.problem is not None
            unheard += outcome.problem is not None and outcome.azimuth_deg is None
            if outcome.observations:
                observed.append(task)
            if remark := _remark(outcome):
                log.warning(plain(f"{task.name}: {remark}"))
        for problem in array_problems(observed, progress.finished):
            log.warning(plain(problem))
        # As after a wrong --array: placeholders alone must not take the place of an earlier result.
        keep = unheard == len(tasks) and solution.is_file() and not is_stream(solution)
        if not keep:
            clips = [path for task in tasks for path in task.audio_paths]
            check_unmodified(solution)  # before the events are replaced, so that the two still match
            if events:
                chunks = (gzip.decompress(progress.finished(task).events) for task in tasks)
                write_output(events, chunks, private=is_private(clips, events))
            if enhanced_index:
                write_index(enhanced_index, tasks, progress.finished)
            write_output(solution, [encode_tsv(SOLUTION_COLUMNS, rows)], private=is_private(clips, solution))
    if keep:
        raise ListenError(f"No clip could be heard, for the causes above. {solution} is left as it was.")
    log.info(plain(f"Wrote {len(rows)} row{'s' * (len(rows) != 1)} to {solution}."))
    return failed


def _row(task: Task, outcome: Outcome) -> tuple[str, str, str]:
    azimuth = PLACEHOLDER_DEG if outcome.azimuth_deg is None else outcome.azimuth_deg
    return task.name, f"{round(azimuth, 2) % 360:.2f}", outcome.text


def _remark(outcome: Outcome) -> str:
    if outcome.azimuth_deg is None:
        unheard = "Nobody sounds like the target." if outcome.sought_target else "No sign of speech."
        return f"{outcome.problem or unheard} Its row is a placeholder."
    if outcome.problem:
        return outcome.problem
    remarks = [*outcome.faults, "The other microphones were used."] if outcome.faults else []
    if outcome.guessed:
        remarks.append(f"No clear speech. Its row is a guess{'' if outcome.text else ', without text'}.")
    return " ".join(remarks)
