"""Shared by the tests of `simulate`: the command, and measures that share no code with the renderer."""

import json
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile
import soxr
from scipy import signal, special

from tests.support.replaying import run

SCENES = "task1/clarity_data/dev/scenes"
METADATA = "task1/clarity_data/metadata"


def simulate(out: Path, *options: object) -> Path:
    """Runs the command in this process. An option may hold several words."""
    words = [word for option in options for word in (option.split() if isinstance(option, str) else [option])]
    jobs = [] if "--jobs" in words else ["--jobs", "1"]
    run("simulate", out, *words, *jobs)
    return out


def load(path: Path):
    return json.loads(path.read_text(encoding="utf-8"))


def truths(root: Path) -> list[dict]:
    return [json.loads(line) for line in (root / "truth.jsonl").read_text(encoding="utf-8").splitlines()]


def edited(root: Path, change) -> Path:
    """Calls `change` on the folder's description, and saves it."""
    description = load(root / "scenes.json")
    change(description)
    (root / "scenes.json").write_text(json.dumps(description), encoding="utf-8")
    return root / "scenes.json"


def noise_speech(folder: Path, seconds: float = 2.0) -> Path:
    """A table of one 'sentence' of white noise, which shows its direction at every moment."""
    soundfile.write(folder / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, int(seconds * 16000)), 16000)
    (folder / "speech.tsv").write_text("file\ttext\nhiss.wav\tone two three\nhiss.wav\tfour five six\n")
    return folder / "speech.tsv"


def hearing_aids(root: Path, scene: str) -> np.ndarray:
    return np.hstack([soundfile.read(root / SCENES / f"{scene}_mix_CH{pair}.wav")[0] for pair in (1, 2, 3)])


def on_a_sphere(positions: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
    """(bins, microphones, azimuths): the phase of a plane wave on a rigid sphere, by Rayleigh's series."""
    radius = np.linalg.norm(positions[0])
    cosines = positions[:, :2] @ np.array([np.cos(azimuths), np.sin(azimuths)]) / radius
    n, ka = np.arange(25)[:, None], 2 * np.pi * np.fft.rfftfreq(256, 1 / 16000).clip(1) * radius / 343
    terms = (
        (2 * n + 1)
        * 1j ** (n - 1)
        / (special.spherical_jn(n, ka, True) - 1j * special.spherical_yn(n, ka, True))
    )
    return np.exp(1j * np.angle(np.tensordot(terms.T, special.eval_legendre(n[..., None], cosines), 1)))


def localise(audio, rate, positions, start, end, *, sphere=False) -> float:
    """The bearing from pyroomacoustics' SRP-PHAT, over those seconds of `audio` (samples, microphones)."""
    piece = soxr.resample(audio[round(start * rate) : round(end * rate)], rate, 16000)
    spectra = signal.stft(piece.T, nperseg=256, boundary=None, padded=False)[2]
    grid = np.radians(np.arange(0, 360, 0.5))
    finder = pra.doa.SRP(np.array(positions).T, 16000, 256, azimuth=grid)
    if sphere:
        finder.mode_vec = on_a_sphere(np.array(positions), grid)
    finder.locate_sources(spectra, freq_range=[500, 3000])
    return float(np.degrees(grid[finder.grid.values.argmax()]))


def track_at(talker: dict, seconds: float, column: int = 1) -> float:
    track = np.array(talker["track"])
    return float(np.interp(seconds, track[:, 0], np.unwrap(track[:, column], period=360)))


def decibels(top: np.ndarray, bottom: np.ndarray) -> float:
    return float(10 * np.log10(np.mean(top**2) / np.mean(bottom**2)))
