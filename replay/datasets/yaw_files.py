"""The array's heading over a clip, from the file beside it."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from replay.datasets import clarity
from replay.datasets.audio_files import open_clip
from replay.datasets.tsv import numbers, read_tsv
from robot_listen.control import Yaw
from robot_listen.errors import ListenError
from robot_listen.units import Floats

COLUMNS = ("seconds", "yaw_deg")
MAX_YAW_DEG = 1e9
MAX_START_S = 1e8  # later than this is Unix time
HEAD_READINGS_PER_S = 100


def yaw_path(clip: Path) -> Path | None:
    """For a.flac, a.yaw.tsv or a.flac.yaw.tsv; for a Clarity scene, its head rotation file."""
    candidates = [clip.parent / f"{name}.yaw.tsv" for name in (clip.stem, clip.name)]
    if scene := clarity.scene_of(clip):
        candidates.append(clarity.rotation_path(clip.parent, scene))
    return next(filter(os.path.isfile, candidates), None)


def read_yaw(clip: Path) -> list[Yaw]:
    """The headings in order, with `time` in audio seconds. Empty where the clip has no yaw file."""
    path = yaw_path(clip)
    if path is None:
        return []
    return _read_table(path) if path.suffix == ".tsv" else _read_head_rotation(path)


def with_yaw(
    blocks: Iterable[Floats], headings: Iterable[Yaw], rate: int, first_sample: int = 0
) -> Iterator[Floats | Yaw]:
    """The blocks, cut so that each heading comes at its own sample whatever their size."""
    waiting = deque((round((heading.time or 0.0) * rate), heading) for heading in headings)
    done = first_sample
    for block in blocks:
        while waiting and waiting[0][0] < done + len(block):
            sample, heading = waiting.popleft()
            if sample > done:
                yield block[: sample - done]
                block, done = block[sample - done :], sample
            yield heading
        yield block
        done += len(block)


def _read_table(path: Path) -> list[Yaw]:
    rows = read_tsv(path, COLUMNS)
    if not rows:
        raise ListenError(f"{path} has no headings. Fill it in or remove it.")
    readings = sorted(zip(numbers(rows, "seconds"), numbers(rows, "yaw_deg"), range(len(rows)), strict=True))
    for seconds, yaw_deg, index in readings:
        if abs(seconds) > MAX_START_S or abs(yaw_deg) > MAX_YAW_DEG:
            raise ListenError(f"{rows[index].place} is out of range. Count seconds from the clip's start.")
    for first, second in itertools.pairwise(readings):
        if first[0] == second[0] and first[1] != second[1]:
            raise ListenError(f"{rows[second[2]].place}: a second heading at {first[0]:g} s. Remove one.")
    return [Yaw(yaw_deg, seconds) for seconds, yaw_deg, _ in readings]


def _read_head_rotation(path: Path) -> list[Yaw]:
    with open_clip(path) as clip:
        step = clip.rate // HEAD_READINGS_PER_S
        coded = np.concatenate([block[::step, 0] for block in clip.blocks(step * HEAD_READINGS_PER_S)])
    if not np.isfinite(coded).all():
        raise ListenError(f"{path} holds values that are not numbers. Copy it again, or use --no-yaw.")
    headings = clarity.decode_rotation(coded.astype(np.float64))
    return [Yaw(float(heading), index * step / clip.rate) for index, heading in enumerate(headings)]
