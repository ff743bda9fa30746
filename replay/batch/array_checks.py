"""Judges each array on what all its clips showed, since one clip seldom has speech from several sides."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

import numpy as np

from replay.batch.tasks import Outcome, Task
from replay.datasets import clarity
from robot_listen.arrays import Array, load_array
from robot_listen.calibration.diagnosis import ArrayCheck
from robot_listen.calibration.observation import Observation

MAX_CLIPS = 64  # for each array, evenly spread over the run, so that a long run costs no more


def pack(observation: Observation) -> bytes:
    file = io.BytesIO()
    np.savez(file, **asdict(observation))
    return file.getvalue()


def unpack(packed: bytes) -> Observation:
    with np.load(io.BytesIO(packed)) as fields:
        return Observation(**{**fields, "mics": tuple(fields["mics"].tolist())})


def array_problems(tasks: Sequence[Task], outcome_of: Callable[[Task], Outcome]) -> Iterator[str]:
    """What seems wrong with the arrays of `tasks`, each with its remedy."""
    clips = defaultdict[Array, list[Task]](list)
    for task in tasks:
        clips[task.config.array or load_array()].append(task)
    for array, own in clips.items():
        if array == clarity.head_array():
            continue  # a head is no free field, and the user has no file to correct
        # A clip with a broken microphone must not displace the others.
        pools = defaultdict[tuple[int, ...], list[Observation]](list)
        for task in own[:: -(-len(own) // MAX_CLIPS)]:
            for seen in map(unpack, outcome_of(task).observations):
                pools[seen.mics].append(seen)
        which = f"The array of {own[0].name}" if len(clips) > 1 else "The array"
        largest: list[Observation] = max(pools.values(), key=len)
        for problem in ArrayCheck(array, largest).problems:
            yield f"{which} does not fit its file, so bearings may be wrong. {problem}"
