"""What the encoder learns to give: Resemblyzer's embedding of the dry speech."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from replay.training.voice_examples import WARPS, Pool, decoded
from replay.training.voice_network import EMBEDDING, band_edges_hz, mel_filters
from robot_listen.attention.voiceprint import FRAME_S
from robot_listen.recognition.mel import MelFilterBank
from robot_listen.recognition.whisper import features
from robot_listen.units import RATE

STRETCH = 100  # frames that share a target: the 1.6 s that the teacher was trained on
SPEAKER_SHARE = 0.5  # of a target that is the mean of all the speaker's stretches, and so free of their words
WHITENING = 0.3  # 0.5 would be whole. With none, the axis from men to women outweighs all others
BANDS, STATE, LAYERS, LEVEL_DB = 40, 256, 3, -27


class Teacher:
    """Resemblyzer's network, fed from our bands. Its own are Whisper's in all but their number."""

    def __init__(self, weights: Path) -> None:
        stored = torch.load(weights, map_location="cpu")["model_state"]
        self._memory, self._embed = (
            torch.nn.LSTM(BANDS, STATE, LAYERS, batch_first=True),
            torch.nn.Linear(STATE, STATE),
        )
        for prefix, layer in (("lstm", self._memory), ("linear", self._embed)):
            layer.load_state_dict({name: stored[f"{prefix}.{name}"] for name in layer.state_dict()})
        hertz, densities = np.fft.rfftfreq(features.FRAME, 1 / RATE), np.diag(1 / mel_filters().sum(axis=0))
        to_bins = np.array([np.interp(hertz, band_edges_hz()[1:-1], band, left=0) for band in densities])
        self._to_total = torch.tensor(to_bins.sum(axis=1), dtype=torch.float32)
        self._to_bands = torch.tensor(
            to_bins @ MelFilterBank(BANDS, features.FRAME).filters.T, dtype=torch.float32
        )

    @torch.no_grad()
    def __call__(self, power: Tensor) -> Tensor:
        """(batch, frames, MELS) at any level -> (batch, STATE)"""
        wanted = 3 / 16 * features.FRAME**2 * 10 ** (LEVEL_DB / 10)  # of half a spectrum under a Hann window
        bands = power @ self._to_bands * (wanted / (power @ self._to_total).mean(dim=1))[:, None, None]
        bands = interpolate(bands.mT, scale_factor=FRAME_S * features.FRAMES_PER_S, mode="linear").mT
        return normalize(self._embed(self._memory(bands)[1][0][-1]).relu())


def make_targets(pool: Pool, teacher: Teacher) -> Tensor:
    """(WARPS, stretches, EMBEDDING): each speaker's stretches in turn, along the teacher's principal axes."""
    counts = stretch_counts(pool)
    speakers = torch.repeat_interleave(counts)
    starts = (torch.arange(len(speakers)) - (counts.cumsum(0) - counts)[speakers]) / counts[speakers]
    frames = pool.frames(speakers, (starts * pool.lengths[speakers]).long()[:, None] + torch.arange(STRETCH))
    own = torch.stack(
        [
            torch.cat([teacher(decoded(pool.speech[warp, 0][batch])) for batch in torch.split(frames, 128)])
            for warp in range(len(WARPS))
        ]
    )
    own -= own.mean(dim=(0, 1))
    means = torch.zeros(len(WARPS), len(counts), STATE).index_add(1, speakers, own) / counts[:, None]
    targets = own.lerp(means[:, speakers], SPEAKER_SHARE)
    variances, axes = torch.linalg.eigh(targets.flatten(0, 1).T.cov())
    return torch.div(targets @ axes, variances.clamp(min=1e-9) ** WHITENING)[..., -EMBEDDING:]


def stretch_counts(pool: Pool) -> Tensor:
    return (pool.lengths / STRETCH).round().long().clamp(min=1)


def targets_at(pool: Pool, targets: Tensor, speakers: Tensor, warps: Tensor, ticks: Tensor) -> Tensor:
    """(batch, EMBEDDING) of unit length, for the frames `ticks` (batch, frames) of each speaker."""
    counts, lengths = stretch_counts(pool), pool.lengths[speakers, None]
    stretches = ticks[:, ::8] % lengths * counts[speakers, None] // lengths
    return normalize(
        targets[warps[:, None], (counts.cumsum(0) - counts)[speakers, None] + stretches].mean(dim=1)
    )
