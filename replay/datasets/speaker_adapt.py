"""Finds the clean speech that a Clarity data set gives of each scene's target."""

import os
from collections import defaultdict
from functools import cache
from pathlib import Path

from msgspec import Struct

from replay.datasets import clarity
from replay.datasets.audio_files import AUDIO_SUFFIXES


class _Target(Struct):
    name: str  # T010_G0N_02468: the talker, and then the sentence


class _Scene(Struct):
    """All that is taken from the metadata: nothing of where and when the target speaks."""

    scene: str
    target: _Target


class TargetSamples:
    """Reads each folder and each metadata file once."""

    def __init__(self) -> None:
        self._files, self._talkers = cache(_files_by_owner), cache(_talkers)

    def of(self, clip: Path) -> tuple[Path, ...]:
        """The files that are named after the scene, or else after its target talker."""
        if (scene := clarity.scene_of(clip)) is None or clip.parent.name != "scenes":
            return ()
        files = self._files(clarity.voice_samples_folder(clip.parent))
        if files and scene not in files:
            scene = self._talkers(clip.parents[1]).get(scene, "")
        return tuple(files.get(scene, ()))


def _files_by_owner(folder: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for path in sorted(folder.iterdir()) if os.path.isdir(folder) else ():
        if path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith((".", "_")):
            files[path.stem.partition("_")[0]].append(path)
    return files


def _talkers(dataset: Path) -> dict[str, str]:
    path = clarity.scenes_path(dataset.parent / "metadata", dataset.name)
    scenes = clarity.read_metadata(path, list[_Scene]) if os.path.isfile(path) else []
    return {entry.scene: entry.target.name.partition("_")[0] for entry in scenes}
