"""The two layouts of a rendered set: the contest's for an array, and Clarity's for the hearing aids."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from replay.datasets import clarity, yaw_files
from replay.datasets.outputs import check_folder, replacing, writing
from replay.datasets.tsv import SOLUTION_COLUMNS, write_tsv
from replay.scoring.metric import SNR
from replay.simulation import motion
from replay.simulation.description import Description, Listener, Scene, Source, Turn, write_json
from replay.simulation.render import (
    PLAYBACK_PEAK,
    Rendering,
    make_receiver,
    render,
    render_reference,
    talker_samples,
)
from replay.simulation.sounds import dry_sound, file_seconds, played_seconds
from replay.simulation.truth import Truth, truth_of
from robot_listen.arrays import Array, Position
from robot_listen.units import Doubles, Floats, signed_angle

YAW_READINGS_PER_S = 100
FLAC_CHANNELS = 8  # the format's limit
DATASET = "dev"
METADATA = clarity.DATA_FOLDER / "metadata"
# All that describes a whole set, in either layout
LABEL_FILES = (
    *map(Path, ("array.toml", "val.tsv", "test.tsv", "test_labels.tsv")),
    clarity.scenes_path(METADATA, DATASET),
    clarity.rooms_path(METADATA, DATASET),
    clarity.sentences_path(METADATA),
)
VOICE_SAMPLES_S = 20.0
NO_NOISE_DB = 100.0  # Clarity's metadata needs a number


class Folder(ABC):
    """Renders scenes into `root`. It travels to the worker processes, so it keeps no list of scenes."""

    def __init__(self, root: Path, description: Description, parts: bool) -> None:
        self.root, self.parts, self.receiver = root, parts, make_receiver(description)
        self.array = description.array or clarity.head_array()
        self.head_names = [Path(name).stem for name in description.head] or ["rigid_sphere"]

    @abstractmethod
    def write_scene(self, scene: Scene) -> Truth: ...

    @abstractmethod
    def write_labels(self, scenes: Sequence[Scene], truths: Sequence[Truth]) -> None: ...

    def _write_audio(self, name: Path | str, channels: Floats | Doubles, subtype: str = "PCM_16") -> str:
        path, encoded = self.root / name, io.BytesIO()
        soundfile.write(encoded, channels.T, self.receiver.rate, subtype, format=path.suffix[1:])
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:  # libsndfile would not say that the disk is full
            file.write(encoded.getbuffer())
        return Path(name).as_posix()

    def _write_parts(self, stem: Path, rendering: Rendering) -> list[str]:
        parts = {"target": rendering.target, "interference": rendering.interference} if self.parts else {}
        return [self._write_audio(f"{stem}_{name}.wav", part, "FLOAT") for name, part in parts.items()]

    def write_array(self) -> None:
        given = msgspec.structs.asdict(self.array).items()
        defaults = {field.name: field.default for field in msgspec.structs.fields(Array)}
        lines = [
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
            for key, value in given
            if value != defaults[key]
        ]
        with replacing(self.root / "array.toml") as file:
            file.write("".join(lines).encode())


class ContestFolder(Folder):
    def write_scene(self, scene: Scene) -> Truth:
        rendering = render(scene, self.receiver)
        channels = np.zeros((self.array.channel_count, len(rendering.playback)), np.float32)
        channels[list(self.array.microphone_channels)] = rendering.target + rendering.interference
        if self.array.loopback is not None:
            channels[self.array.loopback] = rendering.playback
        stem = f"audio/{scene.split}/{scene.name}"
        files = [self._write_audio(stem + (".flac" if len(channels) <= FLAC_CHANNELS else ".wav"), channels)]
        yaw_file = f"{stem}.yaw.tsv"
        (self.root / yaw_file).unlink(missing_ok=True)  # an interrupted run may have left one, before an edit
        if scene.listener.turn:
            seconds = np.arange(int(scene.seconds * YAW_READINGS_PER_S) + 1) / YAW_READINGS_PER_S
            yaw = signed_angle(motion.heading_deg(scene.listener, seconds)).round(3)
            files.append(yaw_file)
            write_tsv(self.root / yaw_file, yaw_files.COLUMNS, zip(seconds, yaw, strict=True))
        files += self._write_parts(Path("parts", scene.name), rendering)
        return truth_of(scene, rendering, self.receiver, files[0], files)

    def write_labels(self, scenes: Sequence[Scene], truths: Sequence[Truth]) -> None:
        for split, name in (("val", "val.tsv"), ("test", "test_labels.tsv")):
            clips = [truth for scene, truth in zip(scenes, truths, strict=True) if scene.split == split]
            # A row has room for one talker. Other clips are labelled in the truth file alone.
            rows = [
                (
                    clip.audio,
                    clip.talkers[0].azimuth,
                    clip.talkers[0].text,
                    "" if clip.snr_db is None else clip.snr_db,
                )
                for clip in clips
                if len(clip.talkers) == 1
            ]
            write_tsv(self.root / name, (*SOLUTION_COLUMNS, SNR), rows)
            if split == "test":
                write_tsv(self.root / "test.tsv", SOLUTION_COLUMNS[:1], [[clip.audio] for clip in clips])


class ClarityFolder(Folder):
    def write_scene(self, scene: Scene) -> Truth:
        rendering, folder = (
            render(scene, self.receiver, clarity.TAIL_SAMPLES),
            clarity.DATA_FOLDER / DATASET / "scenes",
        )
        pairs = np.split(rendering.target + rendering.interference, 3)
        files = list(map(self._write_audio, clarity.mix_paths(folder, scene.name), pairs))
        yaw = motion.heading_deg(scene.listener, np.arange(_samples(scene.seconds)) / clarity.RATE)
        coded = clarity.encode_rotation(yaw, _room(scene, ""))
        files.append(self._write_audio(clarity.rotation_path(folder, scene.name), coded, "FLOAT"))
        reference = render_reference(scene, self.receiver, clarity.TAIL_SAMPLES)[:2]
        files.append(self._write_audio(clarity.reference_path(folder, scene.name), reference))
        if samples := scene.talkers[0].voice_samples:
            seconds = min(sum(map(file_seconds, samples)), VOICE_SAMPLES_S)
            source = Source(role="speech", files=samples, seconds=max(seconds, 0.01), level_db=0)
            sound = PLAYBACK_PEAK * dry_sound(source, clarity.RATE, np.random.default_rng(scene.seed))
            files.append(self._write_audio(clarity.voice_samples_folder(folder) / f"{scene.name}.wav", sound))
        files += self._write_parts(folder / scene.name, rendering)
        return truth_of(scene, rendering, self.receiver, scene.name, files)

    def write_labels(self, scenes: Sequence[Scene], truths: Sequence[Truth]) -> None:
        # Rooms follow from the scenes, so that the metadata stays true when one scene has been edited.
        rooms: dict[object, clarity.Room] = {}
        sentences: dict[tuple[str, str], clarity.Sentence] = {}
        entries = []
        for scene, truth in zip(scenes, truths, strict=True):
            listener, talker = scene.listener, scene.talkers[0]
            layout = scene.room, listener.position, listener.view_deg, talker.position
            room = rooms.setdefault(layout, _room(scene, f"R{len(rooms) + 1:05d}"))
            said = clarity.Sentence(f"T{len(sentences) + 1:05d}_{Path(talker.files[0]).stem}", talker.text)
            said, span = (
                sentences.setdefault((talker.files[0], talker.text), said),
                talker_samples(scene, clarity.RATE),
            )
            entry = clarity.SceneEntry(
                dataset=DATASET,
                room=room.name,
                scene=scene.name,
                target=clarity.Target(said.wavfile, span.start, span.stop),
                duration=_samples(scene.seconds),
                interferers=[
                    _interferer(source, scene, room) for source in scene.sources if source is not talker
                ],
                SNR=NO_NOISE_DB if truth.snr_db is None else truth.snr_db,
                listener=clarity.Head(_rotation(listener), self.head_names),
            )
            entries.append(entry)
        metadata = self.root / METADATA
        check_folder(metadata)
        write_json(clarity.scenes_path(metadata, DATASET), entries)
        write_json(clarity.rooms_path(metadata, DATASET), list(rooms.values()))
        write_json(clarity.sentences_path(metadata), list(sentences.values()))


def _samples(seconds: float) -> int:
    return round(seconds * clarity.RATE)


def _room(scene: Scene, name: str) -> clarity.Room:
    """Without its interferers. The target faces the listener."""
    here, there = scene.listener.position, scene.talkers[0].position
    assert there is not None

    def toward(degrees: float) -> Position:
        x, y, z = motion.turned((1, 0, 0), degrees).round(6).tolist()
        return x, y, z

    target = clarity.Facing(there, toward(motion.direction_deg(there, here)))
    listener = clarity.Facing(here, toward(scene.listener.view_deg))
    return clarity.Room(name, "x".join(map(str, scene.room.size)), target, listener, [])


def _interferer(source: Source, scene: Scene, room: clarity.Room) -> clarity.Interferer:
    """Adds its place to `room`, if it is a new one."""
    assert source.position is not None
    assert source.role in ("speech", "music", "noise")
    if (place := clarity.Placed(source.position)) not in room.interferers:
        room.interferers.append(place)
    end_s = min(scene.seconds, source.start_s + played_seconds(source))
    return clarity.Interferer(
        position=room.interferers.index(place) + 1,
        time_start=_samples(source.start_s),
        time_end=_samples(end_s),
        type=source.role,
        name=Path(source.files[0]).name,
        offset=_samples(source.offset_s),
    )


def _rotation(listener: Listener) -> list[clarity.Rotation]:
    turn = listener.turn or Turn(start_s=0, seconds=1, degrees=0)
    # Readers take the shorter way round, so half a circle must fall just short to keep its direction.
    angles = listener.heading_deg, listener.heading_deg + turn.degrees * (1 - 1e-9)
    times = turn.start_s, turn.start_s + turn.seconds
    return [clarity.Rotation(s * clarity.RATE, signed_angle(a)) for s, a in zip(times, angles, strict=True)]
