"""Speech as it leaves the beamformer, imitated in the mel domain, where that costs next to nothing."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage, signal
from torch import Tensor
from torch.nn.functional import interpolate, relu

from replay.training.corpus import files_of, read_audio
from replay.training.voice_network import MELS, mel_filters
from robot_listen.attention.voiceprint import power_spectra
from robot_listen.dsp.stft import HOP, WINDOW
from robot_listen.enhancement.beamformer import MIN_GAIN
from robot_listen.units import RATE, Floats

WARPS = (0.86, 0.93, 1.0, 1.075, 1.155)  # each makes a new speaker of every speaker
ROOMS = 3  # versions of each recording; the first is dry
ROOM_S = 4  # after which a recording moves to another room
HELD_OUT = 12  # one speaker in this many calibrates the scores, and does not train
SPEECH_RANGE_DB = 28
NEPER_PER_DB = np.log(10) / 10
CODE_STEP, CODE_OF_MEAN = 0.5 * NEPER_PER_DB, 190  # band powers are kept as bytes

Speakers = dict[tuple[str, str], list[Floats]]  # utterances, by corpus and language, and by speaker


@dataclass(frozen=True)
class Pool:
    speech: Tensor  # (WARPS, ROOMS, frames, MELS) bytes, one speaker after another
    lengths: Tensor  # (speakers,) frames
    noise: Tensor  # (frames, MELS) bytes

    def frames(self, speakers: Tensor, ticks: Tensor) -> Tensor:
        """Where `ticks` (speakers, frames), which count from each speaker's start and wrap round, lie."""
        return (self.lengths.cumsum(0) - self.lengths)[speakers, None] + ticks % self.lengths[speakers, None]


def read_speakers(folder: Path, held_out: list[str]) -> tuple[Speakers, Speakers]:
    """Those to train on, and those held out. `held_out`: folders that are so as a whole."""
    parts: list[Speakers] = [defaultdict(list), defaultdict(list)]
    for path, row in files_of(folder, "speech"):
        speaker, group = (
            row["speaker"] or row["file"],
            f"{path.parent.name} {row['corpus']} {row['language']}",
        )
        part = parts[path.parent.name in held_out or zlib.crc32(speaker.encode()) % HELD_OUT == 0]
        starts = [round(float(start) * RATE) for start in (row["starts"] or "0").split(",")]
        pieces = (piece for piece in np.split(read_audio(path)[0], starts[1:]) if len(piece) > WINDOW)
        part[group, speaker] += [_without_pauses(piece) for piece in pieces if piece.any()]
    seen, unseen = ({key: said for key, said in part.items() if sum(map(len, said)) > RATE} for part in parts)
    return seen, unseen


def make_pool(speakers: list[list[Floats]], noises: list[Floats], rng: np.random.Generator) -> Pool:
    filters = np.concatenate([mel_filters(warp) for warp in WARPS], axis=1)
    streams = []
    for utterances in speakers:
        dry = np.concatenate(utterances).astype(np.float32)
        pieces = np.array_split(dry, max(1, round(len(dry) / RATE / ROOM_S)))
        wet = (np.concatenate([_in_a_room(piece, rng) for piece in pieces]) for _ in range(ROOMS - 1))
        streams.append(np.stack([_coded(power_spectra(sound) @ filters) for sound in (dry, *wet)]))
    speech = torch.unflatten(torch.from_numpy(np.concatenate(streams, axis=1)), 2, (len(WARPS), MELS))
    noise = np.concatenate([_coded(power_spectra(sound) @ mel_filters()) for sound in noises])
    lengths = torch.tensor([stream.shape[1] for stream in streams])
    return Pool(speech.permute(2, 0, 1, 3), lengths, torch.from_numpy(noise))


def draw_ticks(pool: Pool, speakers: Tensor, frames: int) -> Tensor:
    """(speakers, frames): a stretch of each one's frames, a little faster or slower."""
    starts = torch.rand(len(speakers), 1) * pool.lengths[speakers, None]
    return (starts + torch.arange(frames) * _uniform(len(speakers), 0.88, 1.12)[:, 0]).long()


def degraded(pool: Pool, speakers: Tensor, warps: Tensor, ticks: Tensor, silence: float = 0.2) -> Tensor:
    """(speakers, frames, MELS) band powers. `silence`: the most of them before the words, and after."""
    size, frames = ticks.shape
    rooms, clock = (
        (torch.rand(size, 1) * (ROOMS - 0.6) + 0.6).long(),
        torch.arange(frames),
    )  # seldom the dry one
    speech = decoded(
        pool.speech[warps[:, None], rooms, pool.frames(speakers, ticks)], _colouring(size, 1.5, 1.2)
    )
    lead, tail = (_uniform(size, -silence, silence) * frames for _ in range(2))
    speech *= (clock[:, None] >= lead) & (clock[:, None] < frames - tail)

    ticks = torch.randint(len(pool.noise), (size, 1)) + clock
    noise = decoded(pool.noise[ticks % len(pool.noise)], _colouring(size, 5, 1.5))
    noise *= _share(size, 3, 32)
    noise += speech.roll(1, 0) * _share(size, 9, 50)  # somebody else
    noise += (_colouring(size, 6, 1) + 0.5 * torch.randn(frames, MELS)).exp() * _share(size, 10, 42)
    mixture = speech + noise
    masked = mixture * (speech / mixture).clamp(min=MIN_GAIN).square()
    return torch.where(_uniform(size, 0, 1) < 0.8, masked, mixture)


def _uniform(size: int, low: float, high: float) -> Tensor:
    return torch.empty(size, 1, 1).uniform_(low, high)


def _share(size: int, low_db: float, high_db: float) -> Tensor:
    """Of the speech's power, for a signal-to-noise ratio in that range."""
    return torch.exp(-NEPER_PER_DB * _uniform(size, low_db, high_db))


def _colouring(size: int, smooth_db: float, ripple_db: float) -> Tensor:
    """(size, 1, MELS) log gains: a microphone's curve and band limits, and the ripple of early echoes."""
    place = torch.linspace(0, 1, MELS)
    curve = interpolate(torch.randn(size, 1, 9), MELS, mode="linear", align_corners=True)
    gains_db = smooth_db * _uniform(size, 0.3, 1.7) * (curve + torch.randn(size, 1, 1) * (2 * place - 1))
    gains_db += ripple_db * _uniform(size, 0, 2) * torch.randn(size, 1, MELS) * (1.2 - 0.8 * place)
    gains_db -= 150 * (relu(place - _uniform(size, 0.7, 3.5)) + relu(_uniform(size, -0.25, 0.1) - place))
    return gains_db.mul(NEPER_PER_DB)


def _coded(power: Floats) -> np.ndarray:
    codes = np.log(power / power.mean() + 1e-12) / np.float32(CODE_STEP) + CODE_OF_MEAN
    return np.asarray(codes.round().clip(0, 255), np.uint8)


def decoded(codes: Tensor, log_gains: Tensor | float = 0.0) -> Tensor:
    """With a mean of 1."""
    power = codes.float().sub_(CODE_OF_MEAN).mul_(CODE_STEP).add_(log_gains).exp_()
    return power.div_(power.mean(dim=(1, 2), keepdim=True))


def _in_a_room(dry: Floats, rng: np.random.Generator) -> Floats:
    """With as much reverberation as WPE and the beam leave."""
    rt60 = rng.uniform(0.1, 0.7)
    seconds = np.arange(int(0.6 * rt60 * RATE), dtype=np.float32) / RATE
    response = rng.standard_normal(len(seconds), np.float32) * 10 ** (-3 * seconds / rt60)
    response *= rng.random(len(seconds)) < 0.01 + (seconds / 0.04) ** 2  # echoes come sparsely at first
    response[0] = np.linalg.norm(response) * 10 ** (rng.uniform(-4, 10) / 20)
    wet = signal.fftconvolve(dry, response / np.linalg.norm(response))
    return np.asarray(wet[: len(dry)], np.float32)


def _without_pauses(samples: Floats) -> Floats:
    """At unit power, in half precision."""
    hops = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    power = ndimage.uniform_filter1d(hops.var(axis=1), 3)
    quiet, loud = np.quantile(power, [0.1, 0.97])
    threshold = min(max(loud * 10 ** (-SPEECH_RANGE_DB / 10), 4 * quiet), loud / 10)
    kept = hops[ndimage.maximum_filter1d(power >= threshold, 11)].ravel()
    return np.asarray(kept / (kept.std() + 1e-9), np.float16)
