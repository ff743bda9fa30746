"""Connects a listener to a clip or a recording, with the settings and headings that go with it."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from replay.batch.guarded import GuardedRunner
from replay.batch.tasks import Task
from replay.datasets import clarity
from replay.datasets.audio_files import CutShort, open_files
from replay.datasets.bags import is_bag
from replay.datasets.discovery import contest_root, is_recording
from replay.datasets.downmix import downmix_stereo
from replay.datasets.simultaneity import checking_simultaneity
from replay.datasets.yaw_files import read_yaw, with_yaw
from robot_listen.arrays import Array, load_array
from robot_listen.capture.pieces import Piece, give
from robot_listen.config import Config, override_settings
from robot_listen.control import Attend, Yaw
from robot_listen.errors import ListenError
from robot_listen.events import AnyEvent
from robot_listen.plain import plain
from robot_listen.recognition.models import needs_consent
from robot_listen.recording.format import Recording

if TYPE_CHECKING:
    from replay.batch.target import Target
    from robot_listen.attention.people import People
    from robot_listen.listener import Listener

BLOCK_S = 0.5  # any length gives the same results; this one makes the calls' cost negligible

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    rate: int
    channels: int
    pieces: Iterable[Piece]  # everything that a listener is to be given
    duration_s: int | None  # approximate, for progress
    get_time: Callable[[float], float] | None = None  # from audio seconds to a bag's clock


@dataclass(frozen=True)
class Source:
    listener: "Listener"
    input: Input

    def events(self) -> Iterator[AnyEvent]:
        return chain.from_iterable(self.feed_pieces())

    def feed_pieces(self) -> Iterator[list[AnyEvent]]:
        """The events of each piece. If the clip is cut short, open utterances end before that is raised."""
        try:
            for piece in self.input.pieces:
                yield self._set_times(give(self.listener, piece))
        except CutShort:
            yield self._set_times(self.listener.finish())
            raise
        yield self._set_times(self.listener.finish())

    def _set_times(self, events: list[AnyEvent]) -> list[AnyEvent]:
        if self.input.get_time:
            for event in events:
                event.time = self.input.get_time(event.instant)
        return events


def config_for(path: Path, config: Config, explicit_keys: Set[str] = frozenset()) -> Config:
    """`config`, with what the recording or the data set says about anything that the user left open.

    `explicit_keys` override a recording's settings even where `config` has the default value.
    """
    if is_recording(path):
        stored = replace(Recording(path).config, sound=False)  # only the user can ask for audio out
        merged = override_settings(stored, config, explicit_keys)
        if config.asr == Config().asr:
            merged = replace(merged, asr=_stored_asr(merged.asr))
        if merged.people and not config.people and not _can_open(merged.people):
            merged = replace(merged, people=None, voices=True)
        return merged
    if config.array is None and clarity.scene_of(path):
        return replace(config, array=clarity.head_array())
    return replace(config, array=config.array or _data_set_array(contest_root(path)))


@contextmanager
def open_input(task: Task, block_s: float = BLOCK_S) -> Iterator[Input]:
    """With the channels of the task's array."""
    from replay.datasets.microphones import checking_microphones

    array = task.config.array or load_array()
    if task.refusal:
        raise ListenError(task.refusal)
    with _open_raw_input(task, array, block_s) as raw:
        if raw.channels == 2 and array.channel_count == 1 and array.channels is None:
            raw = dataclasses.replace(raw, channels=1, pieces=downmix_stereo(raw.pieces))
        array.check_channels(raw.channels)
        yield dataclasses.replace(raw, pieces=checking_microphones(raw.pieces, array, raw.rate, task.path))


@contextmanager
def _open_raw_input(task: Task, array: Array, block_s: float) -> Iterator[Input]:
    if is_recording(task.path):
        recording = Recording(task.path)
        pieces = recording.pieces(round(block_s * recording.rate))
        pieces = (piece for piece in pieces if task.yaw or not isinstance(piece, Yaw))
        yield Input(recording.rate, recording.channels, pieces, recording.estimate_duration_s())
    elif is_bag(task.path):
        from replay.datasets.bags.reader import open_bag

        with open_bag(task.path, task.config.bag, array) as bag:
            channels, rate, _ = bag.format
            pieces = bag.read_pieces(round(block_s * rate), use_yaw=task.yaw and not array.is_mono)
            yield Input(rate, channels, pieces, int(bag.duration_s), bag.get_time)
    else:
        with open_files(task.audio_paths) as clip:
            blocks = clip.blocks(round(block_s * clip.rate))
            if task.take and not task.take.labelled:
                blocks = checking_simultaneity(blocks, clip.rate)
            pieces = with_yaw(blocks, read_yaw(task.yaw_clip) if task.yaw else [], clip.rate)
            yield Input(clip.rate, clip.channels, pieces, clip.frames and clip.frames // clip.rate)


@contextmanager
def open_source(task: Task, runner: GuardedRunner | None, target: "Target | None" = None) -> Iterator[Source]:
    with open_input(task) as clip:
        # Imported here, so that a parent that only hands out clips does not wait for numba.
        from robot_listen.listener import Listener

        array = task.config.array or load_array()
        people = people_for(task.config)
        if target:
            people = target.enrolled_among(people)
        listener = Listener(array, runner, settings=task.config, rate=clip.rate, runner=runner, people=people)
        if target:
            listener.control(Attend(person=target.PERSON))
        yield Source(listener, clip)


def people_for(config: Config) -> "People | None":
    """A copy, so that a recorded `enrol` or `forget` reaches neither the folder nor the next clip."""
    if not config.people:
        return None
    from robot_listen.attention.people import People

    return People(config.people).in_memory()


@cache
def _can_open(people: str) -> bool:
    """The folder that a recording names."""
    from robot_listen.attention.people import People

    try:
        if not os.path.isdir(os.path.expanduser(people)):
            raise ListenError(f"A recording names the people in {people}, which is not here.")
        People(people)
    except ListenError as error:
        log.warning(plain(f"{error} Going on without those names. To have them, give --people."))
        return False
    return True


@cache
def _stored_asr(name: str) -> str:
    """A recording can come from anyone, so it cannot choose a server or code to run."""
    if not needs_consent(name):
        return name
    log.warning(
        "A recording names the recogniser %s, which would run code or send audio away. "
        "Using auto instead. If you trust it, give it to --asr.",
        plain(name),
    )
    return "auto"


@cache
def _data_set_array(root: Path | None) -> Array:
    """The array that `simulate` wrote beside the tables, or else the default."""
    if root is None or not os.path.isfile(file := root / "array.toml"):
        return load_array()
    log.info(plain(f"Array: {file}"))
    return load_array(file)
