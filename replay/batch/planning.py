"""Turns the clips found and the user's choices into one task for each clip."""

import logging
import os
from collections.abc import Iterator, Sequence, Set
from functools import cache, partial
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from replay.batch.sources import config_for
from replay.batch.tasks import Task
from replay.datasets.bags import is_bag
from replay.datasets.discovery import Entry, inert, is_recording
from replay.datasets.privacy import is_private
from replay.datasets.speaker_adapt import TargetSamples
from replay.datasets.takes import Take, TakeFinder
from robot_listen.arrays import load_array
from robot_listen.config import Config
from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.recognition.models import resolve_asr
from robot_listen.text_files import name_as_text

log = logging.getLogger(__name__)


def plan(
    entries: Sequence[Entry],
    config: Config,
    *,
    paced: bool,
    yaw: bool,
    events: bool = False,
    partials: bool = False,
    enhanced: Path | None = None,
    explicit_keys: Set[str] = frozenset(),
) -> list[Task]:
    """`paced` decides what `--asr auto` means. `explicit_keys`: as for `config_for`."""
    resolve = cache(partial(resolve_asr, paced=paced))
    if config.people:
        _check_people(config.people)
    target_samples = TargetSamples()
    tasks = [
        replace(
            task,
            config=replace(task.config, asr=resolve(task.config.asr, language=task.config.language)),
            target_samples=target_samples.of(task.path),
            yaw=yaw,
            events=events,
            partials=events and partials,
        )
        for task in _with_takes_joined(entries, config, explicit_keys)
    ]
    if takes := [task.take for task in tasks if task.take]:
        first, count = ", ".join(file.name for file in takes[0].files), len(takes)
        log.info(plain(f"Joined mono files into {count} clip{'s' * (count != 1)}, in this order: {first}."))
    if known := sum(bool(task.target_samples) for task in tasks):
        log.info(f"In {known} of {len(tasks)} scenes, the target's voice is known from speaker_adapt.")
    if enhanced is None:
        return tasks
    # Enhanced files keep the clips' folders below the one that holds them all, so that no two share a name.
    paths = [Path(os.path.normpath(task.path)) for task in tasks]
    root = os.path.commonpath([path.parent for path in paths])
    stems = (enhanced.absolute() / path.relative_to(root) for path in paths)
    return [
        replace(task, enhanced=stem, private=is_private(task.audio_paths, stem))
        for task, stem in zip(tasks, stems, strict=True)
    ]


def _check_people(folder: str) -> None:
    """Now, and not once for every clip."""
    from robot_listen.attention.people import People

    if not os.path.isdir(os.path.expanduser(folder)):
        raise ListenError(f"There is no folder {folder}. Give --people the one that `enrol` filled.")
    People(folder)


def _with_takes_joined(entries: Sequence[Entry], config: Config, explicit_keys: Set[str]) -> Iterator[Task]:
    """A take gets one row, unless a table asks for others."""
    finder, tasks = TakeFinder(), []
    for entry in entries:
        task = Task(path=entry.path, name=entry.name, config=config_for(entry.path, config, explicit_keys))
        if is_recording(entry.path) or is_bag(entry.path):
            tasks.append(task)
            continue
        try:
            tasks.append(replace(task, take=finder.find(task.path, task.config.array or load_array())))
        except ListenError as error:
            tasks.append(replace(task, refusal=plain(error)))
    names = {entry.name for entry in entries}
    have_rows = {task.take for task, entry in zip(tasks, entries, strict=True) if entry.listed}
    for task, entry in zip(tasks, entries, strict=True):
        if task.take is None or entry.listed:
            yield task
        elif task.take not in have_rows:
            have_rows.add(task.take)
            name = _name_of(task.take, entry.name)
            yield task if name in names else replace(task, name=name, path=task.take.whole)
            names.add(name)


def _name_of(take: Take, name_of_a_file: str) -> str:
    folder = PurePosixPath(name_of_a_file).parent
    if take.whole == take.files[0].parent and folder.name:
        return inert(str(folder))
    return inert(str(folder / name_as_text(take.whole.name)))
