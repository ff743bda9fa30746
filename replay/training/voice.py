"""python -m replay.training.voice DATA TEACHER OUT: the recipe for the speaker encoder."""

import pickle
from pathlib import Path

import numpy as np
import torch
import typer

from replay.training.corpus import files_of, read_audio
from replay.training.voice_calibration import calibrate, export, split_in_halves
from replay.training.voice_encoder import train_encoder
from replay.training.voice_examples import make_pool, read_speakers
from replay.training.voice_teacher import Teacher, make_targets
from robot_listen.errors import ListenError


def train(
    data: Path,
    teacher: Path,
    out: Path,
    hold_out: list[str] | None = None,
    updates: int = 6000,
    seed: int = 0,
) -> None:
    """Makes voiceprint.onnx in OUT. Run it again to resume. --hold-out: speech not to train on."""
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    if not (prepared := out / "pools.pickle").exists():
        rng, (seen, unseen) = np.random.default_rng(seed), read_speakers(data, hold_out or [])
        noises = [read_audio(path)[0] for path, _ in files_of(data, "noise")]
        halves, groups = split_in_halves(unseen)
        if len(seen) < 2 or len(halves) < 4 or not noises:
            raise ListenError(f"{data} holds too few speakers or noises to hold some out. Add more.")
        pool, held_out = (make_pool(said, noises, rng) for said in ([*seen.values()], halves))
        with (out / "pools.new").open("wb") as file:
            pickle.dump((pool, make_targets(pool, Teacher(teacher)), held_out, groups), file)
        (out / "pools.new").replace(prepared)
    with prepared.open("rb") as file:
        pool, targets, held_out, groups = pickle.load(file)
    network = train_encoder(pool, targets, out, updates, seed)
    torch.manual_seed(seed)
    export(network, calibrate(network, held_out, groups), out / "voiceprint.onnx")


if __name__ == "__main__":
    typer.run(train)
