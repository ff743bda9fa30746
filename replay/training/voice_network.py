"""The speaker encoder: a slim time-delay network with squeeze-excitation and attentive statistics pooling."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu

from robot_listen.dsp.stft import WINDOW
from robot_listen.units import RATE, Doubles, Floats

MELS, LOW_HZ, HIGH_HZ = 80, 50, 7000
WIDTH, POOLED, HEADS, EMBEDDING = 192, 512, 4, 128
DILATIONS = (1, 2, 3, 1)
FLOOR = 3e-3  # of the typical band power: what lies under it is the recording's own hiss


def band_edges_hz() -> Doubles:
    return np.geomspace(LOW_HZ + 700, HIGH_HZ + 700, MELS + 2) - 700


def mel_filters(warp: float = 1.0) -> Floats:
    """(bins, MELS), with pre-emphasis. Through them, every frequency seems `warp` times as high."""
    edges = band_edges_hz()
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE) * warp
    triangles = [np.interp(hertz, edges[band : band + 3], (0, 1, 0)) for band in range(MELS)]
    return np.asarray(np.transpose(triangles) * np.hypot(1, edges[1:-1] / 700), np.float32)


class _Norm(nn.BatchNorm1d):
    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values.reshape(-1, self.num_features)).reshape(values.shape)


class _Block(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.across, self.norm = nn.Linear(3 * WIDTH, WIDTH, bias=False), _Norm(WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH, bias=False)
        self.excite = nn.Sequential(nn.Linear(WIDTH, 32), nn.ReLU(), nn.Linear(32, WIDTH), nn.Sigmoid())

    def forward(self, frames: Tensor) -> Tensor:
        reach = self.dilation
        padded = pad(frames, (0, 0, reach, reach))
        context = torch.cat([padded[:, : -2 * reach], frames, padded[:, 2 * reach :]], dim=2)
        change = self.mix(relu(self.norm(self.across(context))))
        return torch.addcmul(frames, change, self.excite(change.mean(dim=1, keepdim=True)))


class VoiceNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Linear(3 * MELS, WIDTH, bias=False), _Norm(WIDTH), nn.ReLU())
        self.blocks = nn.Sequential(*map(_Block, DILATIONS))
        self.widen = nn.Sequential(_Norm(WIDTH), nn.Linear(WIDTH, POOLED), nn.ReLU())
        self.attention = nn.Linear(WIDTH, HEADS)
        self.embed = nn.Sequential(_Norm(2 * POOLED), nn.Linear(2 * POOLED, EMBEDDING), _Norm(EMBEDDING))

    def forward(self, power: Tensor) -> Tensor:
        """(batch, frames, MELS) at any level -> (batch, EMBEDDING)"""
        typical = power.sqrt().sqrt().mean(dim=(1, 2), keepdim=True) ** 4
        levels = (power / (typical + 1e-20) + FLOOR).log() / 3
        triples = torch.cat([levels[:, :-2:2], levels[:, 1:-1:2], levels[:, 2::2]], dim=2)
        frames = self.blocks(self.first(triples))
        weights = self.attention(frames).transpose(1, 2).softmax(dim=2)  # (batch, HEADS, frames)
        values = self.widen(frames)
        mean, square = (_own_heads(weights @ moment) for moment in (values, values * values))
        embedded: Tensor = self.embed(torch.cat([mean, (square - mean**2).clamp(min=1e-3).sqrt()], dim=1))
        return embedded


def _own_heads(pooled: Tensor) -> Tensor:
    """(batch, HEADS, POOLED) -> (batch, POOLED): each head pools its own share of the channels."""
    share = POOLED // HEADS
    return torch.cat([pooled[:, head, head * share : (head + 1) * share] for head in range(HEADS)], 1).float()
