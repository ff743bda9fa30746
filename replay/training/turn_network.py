"""The end-of-turn network, and the pitch and levels that it works on. Both go into one ONNX file."""

import warnings
from pathlib import Path

import numpy as np
import torch
from faster_whisper.feature_extractor import FeatureExtractor
from torch import Tensor, nn
from torch.nn.functional import pad

from robot_listen.dsp.stft import BINS, FRAMES, FREQUENCIES, WINDOW
from robot_listen.units import RATE, Doubles
from robot_listen.vad.turn import CONTEXT_STEPS

CONTEXT_FRAMES = CONTEXT_STEPS * FRAMES
BANDS, RANGE_DB = 16, 45.0
PITCHES_HZ = 60 * 2 ** (np.arange(40) / 12)  # a semitone apart
REACH = 11  # semitones either side of the talker's usual pitch
PITCH_BINS = 64  # up to 2 kHz
FEATURES, WIDTH = BANDS + 2 * REACH + 1, 48


def _harmonic_combs() -> Doubles:
    """(PITCH_BINS, pitches): a lobe at the first and each prime harmonic, as in SWIPE' (Camacho, 2007).
    Without the other harmonics, half the pitch does not fit as well."""
    hertz = FREQUENCIES[:PITCH_BINS, None]
    harmonics = hertz / PITCHES_HZ
    combs = np.zeros_like(harmonics)
    for number in (1, 2, 3, 5, 7, 11, 13):
        off = np.abs(harmonics - number)
        combs += np.cos(2 * np.pi * harmonics) * np.select([off < 0.25, off < 0.75], [1.0, 0.5])
    combs /= np.sqrt(hertz)
    return np.asarray(combs / np.linalg.norm(combs.clip(0), axis=0))


class Prosody(nn.Module):
    """Nothing in its result depends on the level or on how high the voice is."""

    def __init__(self) -> None:
        super().__init__()
        semitones = np.arange(len(PITCHES_HZ))
        self._bands = torch.tensor(FeatureExtractor.get_mel_filters(RATE, WINDOW, BANDS)[:, 1:].T).float()
        self._combs = torch.tensor(_harmonic_combs()).float()
        self._blur = torch.tensor(np.exp(-(((semitones[:, None] - semitones) / 4.0) ** 2))).float()

    def forward(self, powers: Tensor) -> Tensor:
        """(batch, frames, BINS) -> (batch, FEATURES, frames) in 0..1"""
        powers = powers / (powers.amax((1, 2), keepdim=True) + 1e-30) + 1e-10
        bands = powers @ self._bands
        levels = (1 + 10 * (bands / bands.amax((1, 2), keepdim=True)).log10() / RANGE_DB).relu()
        roots = powers[..., :PITCH_BINS].sqrt().sqrt()
        fits = roots @ self._combs / roots.square().sum(2, keepdim=True).sqrt()
        voicing = (2.5 * fits.amax(2, keepdim=True)).clamp(0, 1) * levels.amax(2, keepdim=True).sqrt()
        pitches = (40 * fits).softmax(2) * voicing
        usual = (pitches.sum(1) @ self._blur).argmax(1)
        around = (usual[:, None, None] + torch.arange(2 * REACH + 1)).expand(-1, CONTEXT_FRAMES, -1)
        return torch.cat([levels, pad(pitches, (REACH, REACH)).gather(2, around)], 2).transpose(1, 2)


class TurnNetwork(nn.Sequential):
    """(batch, FEATURES, CONTEXT_FRAMES) -> (batch,) log odds that the talker goes on."""

    def __init__(self) -> None:
        layers: list[nn.Module] = []
        for inputs in (FEATURES, WIDTH, WIDTH, WIDTH):
            layers += [nn.Conv1d(inputs, WIDTH, 4, 2, 1, bias=False), nn.BatchNorm1d(WIDTH), nn.ReLU()]
        layers += [nn.Flatten(), nn.Dropout(0.25), nn.Linear(WIDTH * CONTEXT_FRAMES // 16, WIDTH), nn.ReLU()]
        super().__init__(*layers, nn.Linear(WIDTH, 1), nn.Flatten(0))


def export(network: TurnNetwork, path: Path) -> None:
    whole, example = nn.Sequential(Prosody(), network).eval(), torch.rand(1, CONTEXT_FRAMES, BINS)
    with warnings.catch_warnings(action="ignore"):  # about the tracing exporter, which is many times quicker
        torch.onnx.export(whole, (example,), path, input_names=["powers"], dynamo=False)
