"""Streams one clip through a listener and chooses its row. Every kind of worker runs `hear_clip`."""

import gzip
import io
import threading
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from replay.batch.array_checks import pack
from replay.batch.guarded import GuardedRunner
from replay.batch.sources import open_source
from replay.batch.tasks import Outcome, Task
from replay.datasets.audio_files import CutShort
from replay.datasets.outputs import CannotWrite
from replay.datasets.overwriting import write_utterance
from robot_listen.errors import ListenError
from robot_listen.events import AnyEvent, Final, encode
from robot_listen.plain import plain
from robot_listen.recognition.guard import RecogniserUnusable
from robot_listen.recognition.jobs import Excerpt
from robot_listen.recognition.models import load_recogniser
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.settings import RecognitionSettings

if TYPE_CHECKING:
    from replay.batch.target import Target


def hear_clip(task: Task) -> Outcome:
    """A fault of this clip comes back as the outcome's `problem`. Only one that ends the run is raised."""
    try:
        return _hear(task)
    except (CannotWrite, RecogniserUnusable):
        raise
    except ListenError as error:
        return Outcome(problem=plain(error))
    except MemoryError:
        return Outcome(problem="The memory ran out. Free some, or use fewer --jobs.")
    except Exception as error:
        return Outcome(problem=f"Listening failed with {error!r}. Please report this, with the clip.")


def _hear(task: Task) -> Outcome:
    # Imported here, so that a parent that only hands out clips does not wait for numba.
    from replay.batch.rows import choose_answer
    from robot_listen.capture.checks import describe_faults

    runner = None
    if task.config.asr != "none":
        runner = _runner(task.config.asr, task.config.recognition, threading.get_ident())
        runner.reset()
    outcome, log = Outcome(), io.BytesIO()
    heard: list[AnyEvent] = []

    def for_row(final: Final) -> Final:
        text = runner.spoken_texts.get(final.text, final.text) if runner else final.text
        return replace(final, text=as_label(text, final.language))

    def on_utterance(utterance: int, excerpt: Excerpt) -> None:
        if task.enhanced:
            _save_utterance(task, outcome.enhanced, utterance, excerpt)
        if target:
            target.hear(utterance, excerpt)

    def best_guess() -> Final | None:
        return (guess := source.listener.best_guess()) and for_row(guess)

    target = _target(task, outcome)
    with open_source(task, runner, target) as source, gzip.open(log, "wb", compresslevel=1) as lines:
        source.listener.partials, source.listener.on_utterance = task.partials, on_utterance
        try:
            for event in source.events():
                heard.append(for_row(event) if isinstance(event, Final) else event)
                if task.enhanced and isinstance(event, Final):
                    outcome.enhanced_finals.append(event)
                if task.events:
                    event.audio = task.name
                    lines.write(encode(event) + b"\n")
        except CutShort as error:
            outcome.problem = f"{plain(error)} Its row is from the part before that."
        if len(source.listener.faults) < len(source.listener.levels_db):  # all of them: only silence
            outcome.faults = describe_faults(source.listener.faults, source.listener.array)
        outcome.observations = [pack(seen) for seen in source.listener.observations]
        if answer := choose_answer(heard, best_guess, target.log_odds if target else None):
            outcome.azimuth_deg, outcome.text = answer.azimuth_deg, answer.text
            outcome.guessed = answer.guessed
        outcome.sought_target = target is not None
    outcome.events = log.getvalue() if task.events else b""
    if runner and runner.failures:
        outcome.problem = outcome.problem or runner.failures[0]
    return outcome


def _target(task: Task, outcome: Outcome) -> "Target | None":
    if not task.target_samples:
        return None
    from replay.batch.target import Target

    try:
        return Target(task.target_samples)
    except ListenError as error:
        outcome.problem = f"{plain(error)} The row is chosen without the target's voice."
        return None


@cache
def _runner(asr: str, settings: RecognitionSettings, thread: int) -> GuardedRunner:
    """One for each thread, since a Dask worker may have several and a recogniser serves one."""
    return GuardedRunner(partial(load_recogniser, asr, settings))


def _save_utterance(task: Task, written: list[bytes], utterance: int, excerpt: Excerpt) -> None:
    path = Path(f"{task.enhanced}.{utterance:03d}.wav")
    write_utterance(path, excerpt.clean(), private=task.private)
    written.append(bytes(path))
