"""Scores Clarity scenes, whose true bearing moves, beside the answer that is always straight ahead."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np

from replay.datasets import clarity
from replay.datasets.discovery import find_clips
from replay.datasets.json_lines import read_lines
from replay.scoring.metric import Figures, Label, Scored, summarise
from robot_listen.errors import ListenError
from robot_listen.text_files import text_as_name
from robot_listen.units import Doubles, signed_angle

COVERS_S = 0.2  # how long a bearing event stands for; they come about every 0.1 s


@dataclass(frozen=True, kw_only=True)
class SceneLabel(Label):
    """`azimuth_deg` is the bearing at the target's last word, the instant that a row describes."""

    scene: clarity.SceneEntry
    room: clarity.Room

    @property
    def span_s(self) -> tuple[float, float]:
        return self.scene.target.time_start / clarity.RATE, self.scene.target.time_end / clarity.RATE

    def bearing_deg(self, seconds: Doubles) -> Doubles:
        return clarity.true_bearing_deg(self.scene, self.room, seconds * clarity.RATE)


@dataclass(frozen=True)
class Tracking:
    """One scene's bearing events while the target speaks. The errors are means, in degrees."""

    error: float
    best_talker_error: float
    constant_error: float
    covered: float


class _Line(msgspec.Struct):
    """The fields of an event that the score needs."""

    type: str
    at: float
    audio: str = ""
    talker: int = 0
    azimuth_deg: float | None = None


def is_clarity(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".json"


def read_scene_labels(path: Path) -> list[SceneLabel]:
    """The scenes in a scenes.*.json file, or those whose audio is in a folder."""
    if path.is_dir():
        audio = {entry.path for entry in find_clips([path]) if clarity.scene_of(entry.path)}
        datasets = sorted({clip.parent.parent for clip in audio})
        files = [clarity.scenes_path(dataset.parent / "metadata", dataset.name) for dataset in datasets]
        labels = [label for file in files for label in _labels(file) if label.path in audio]
    else:
        labels = list(_labels(path.absolute()))
    if not labels:
        raise ListenError(
            f"{path} holds no Clarity scenes. Give a Clarity folder, or a table such as val.tsv."
        )
    return labels


def read_tracking(path: Path, labels: Sequence[SceneLabel]) -> dict[str, Tracking]:
    """By scene. A scene without a bearing event while its target speaks is left out."""
    bearings: dict[str, list[tuple[float, float, int]]] = defaultdict(list)
    names = set()
    for event in read_lines(path, _Line):
        names.add(event.audio)
        if event.type in ("speech_start", "bearing") and event.azimuth_deg is not None:
            bearings[event.audio].append((event.at, event.azimuth_deg, event.talker))
    if names and names.isdisjoint(label.name for label in labels):
        raise ListenError(f"No event in {path} is from these scenes. Give the --events file of their replay.")
    tracked = {label.name: _track(label, np.array(bearings[label.name]).reshape(-1, 3)) for label in labels}
    return {name: tracking for name, tracking in tracked.items() if tracking}


def summarise_scenes(clips: Sequence[Scored], tracking: dict[str, Tracking] | None) -> Figures:
    figures = summarise(clips)
    figures["constant_mae_deg"] = round(fmean(abs(signed_angle(clip.label.azimuth_deg)) for clip in clips), 2)
    if tracking is None:
        return figures
    heard = [tracking[clip.label.name] for clip in clips if clip.label.name in tracking]
    figures["moving_covered"] = round(sum(scene.covered for scene in heard) / len(clips), 3)
    if heard:
        figures["moving_mae_deg"] = round(fmean(scene.error for scene in heard), 2)
        figures["moving_best_talker_mae_deg"] = round(fmean(scene.best_talker_error for scene in heard), 2)
        figures["moving_constant_mae_deg"] = round(fmean(scene.constant_error for scene in heard), 2)
    return figures


def by_interferers(clips: Sequence[Scored]) -> dict[str, list[Scored]]:
    """The scenes of each mix of interferer types, then those without and with speech among them."""
    mixes, totals = defaultdict(list), defaultdict(list)
    for clip in clips:
        assert isinstance(clip.label, SceneLabel)
        types = sorted({interferer.type for interferer in clip.label.scene.interferers})
        mixes["+".join(types) or "none"].append(clip)
        totals["all with speech" if "speech" in types else "all without speech"].append(clip)
    return dict(sorted(mixes.items()) + sorted(totals.items(), reverse=True))


def _labels(scenes: Path) -> Iterator[SceneLabel]:
    listed = clarity.read_metadata(scenes, list[clarity.SceneEntry])
    rooms_file = scenes.with_name(scenes.name.replace("scenes", "rooms", 1))
    rooms = {room.name: room for room in clarity.read_metadata(rooms_file, list[clarity.Room])}
    prompts = {}
    if (sentences := clarity.sentences_path(scenes.parent)).is_file():
        prompts = {
            one.wavfile: one.prompt for one in clarity.read_metadata(sentences, list[clarity.Sentence])
        }
    for scene in listed:
        room = clarity.room_of(scene, rooms)
        [bearing] = clarity.true_bearing_deg(scene, room, np.array([scene.target.time_end], float))
        folder = scenes.parent.parent / text_as_name(scene.dataset) / "scenes"
        audio = clarity.mix_paths(folder, text_as_name(scene.scene))[0]
        text = prompts.get(scene.target.name, "")
        yield SceneLabel(scene.scene, audio, float(bearing), text, scene.SNR, scene=scene, room=room)


def _track(label: SceneLabel, bearings: Doubles) -> Tracking | None:
    """`bearings`: (events, 3) of audio second, azimuth and talker."""
    start, end = label.span_s
    seconds, azimuths, talkers = bearings[(start <= bearings[:, 0]) & (bearings[:, 0] <= end)].T
    if not len(seconds) or end <= start:
        return None
    truth = label.bearing_deg(seconds)
    errors = np.abs(signed_angle(azimuths - truth))
    return Tracking(
        error=float(errors.mean()),
        best_talker_error=float(min(errors[talkers == talker].mean() for talker in np.unique(talkers))),
        constant_error=float(np.abs(signed_angle(truth)).mean()),
        covered=float(np.diff(np.sort(seconds), append=end).clip(max=COVERS_S).sum() / (end - start)),
    )
