"""python -m replay.training DATA SOUNDFONT OUT: the one recipe for the listener's weights."""

import shutil
from pathlib import Path

import numpy as np
import torch
import typer

from replay.training.mask import train_mask
from replay.training.sounds import Sounds, decode_sounds, read_sounds
from replay.training.track_vad import fit_track_vad


def train(
    data: Path,
    soundfont: Path,
    out: Path,
    start: Path | None = None,
    rounds: int = 200,
    scenes: int = 48,
    track_scenes: int = 3600,
    tunes: int = 360,
    seed: int = 0,
) -> None:
    """Makes the speech mask, the track VAD and their manifest in OUT. Run it again to resume."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    rng = np.random.default_rng(seed)
    decode_sounds(data, soundfont, out, tunes, seed)
    seen, held_out, music = read_sounds(out)
    spare = len(music) // 6 + 1
    mask = train_mask(Sounds(seen, music[spare:], rng), rng, out, rounds, scenes, start)
    track_vad = fit_track_vad(Sounds(held_out, music[:spare], rng), rng, out, rounds, track_scenes)
    shutil.copy(mask, out / "speech_mask.onnx")
    shutil.copy(track_vad, out / "track_vad.onnx")


if __name__ == "__main__":
    typer.run(train)
