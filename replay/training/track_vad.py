"""Fits the track VAD and its thresholds, on tracks that its earlier fits made."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.utils.rnn import pad_sequence

from replay.training.network import export_stateful
from replay.training.scenes import draw_scene
from replay.training.sounds import Sounds
from replay.training.tracks import TrackExample, follow
from robot_listen.vad.cues import CUES
from robot_listen.vad.track_vad import STATE, TrackVad

# Each round's share of the scenes, and how far the mask's training had come. Earlier masks make more
# mistakes to learn from, and their rounds can run beside that training.
ROUNDS = ((0.03, 0.75), (0.11, 0.75), (0.4, 0.8), (0.46, 1.0))
MISWIRED = 0.2  # of the arrays: the confidence must learn each kind of fault
EMPTY = 0.4  # of the scenes: a robot hears far more noise than speech
BATCH_STEPS, EPOCHS = 2400, 12
# The thresholds are where this share of the tracks that pass are no talker, among scenes not fitted on.
FALSE_SHARES = {"open": 0.07, "sure": 0.025}


class TrackNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cues = nn.Sequential(
            nn.Linear(CUES, 2 * STATE), nn.ReLU(), nn.Linear(2 * STATE, STATE), nn.Tanh()
        )
        self.memory = nn.GRU(STATE, STATE, batch_first=True)
        self.verdict = nn.Sequential(nn.Linear(2 * STATE, STATE), nn.ReLU(), nn.Linear(STATE, 3))

    def forward(self, cues: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, steps, CUES) -> logits (batch, steps, 3)"""
        now = self.cues(cues)
        remembered, state = self.memory(now, state)
        return self.verdict(torch.cat([now, remembered], dim=2)), state


def fit_track_vad(sounds: Sounds, rng: np.random.Generator, out: Path, mask_rounds: int, scenes: int) -> Path:
    """Gives the exported network. Each round is kept in `out`, so that a run can resume."""
    weights, earlier = None, list[TrackExample]()
    for number, (share, progress) in enumerate(ROUNDS):
        rng.bit_generator.state = np.random.default_rng([mask_rounds, scenes, number]).bit_generator.state
        mask, kept = out / f"{round(progress * mask_rounds):03}.onnx", out / f"tracks-{number}.pickle"
        if not kept.exists():
            drawn = (draw_scene(sounds, rng, MISWIRED, EMPTY) for _ in range(max(2, round(share * scenes))))
            made = [track for scene in drawn for track in follow(scene, mask, weights, rng)]
            kept.write_bytes(pickle.dumps(made))
        tracks = pickle.loads(kept.read_bytes())
        if not (weights := out / f"track-vad-{number}.onnx").exists():
            spare = len(tracks) // 4 + 1
            _export(_fitted(earlier + 2 * tracks[spare:], rng), tracks[:spare], weights)
        earlier += tracks
    assert weights is not None
    return weights


def _fitted(tracks: list[TrackExample], rng: np.random.Generator) -> TrackNetwork:
    tracks = sorted(tracks, key=lambda track: len(track.cues))  # so that a batch needs little padding
    cuts = np.cumsum([len(track.cues) for track in tracks]) // BATCH_STEPS
    batches = [_batch([tracks[i] for i in np.flatnonzero(cuts == cut)]) for cut in np.unique(cuts)]
    network = TrackNetwork()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for index in rng.permutation(len(batches)):
            cues, labels, valid = batches[index]
            logits, _ = network(cues + 0.05 * torch.randn_like(cues), torch.zeros(1, len(cues), STATE))
            network.zero_grad()
            torch.autograd.backward(
                cross_entropy(logits, labels, reduction="none")[valid].sum() / BATCH_STEPS
            )
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
    return network


def _batch(tracks: list[TrackExample]) -> tuple[Tensor, Tensor, Tensor]:
    cues = pad_sequence([torch.tensor(np.array(track.cues)) for track in tracks], batch_first=True)
    labels = pad_sequence([torch.tensor(track.labels) for track in tracks], batch_first=True)
    lengths = torch.tensor([len(track.cues) for track in tracks])
    return cues, labels, torch.arange(cues.shape[1]) < lengths[:, None]


def _export(network: TrackNetwork, spare: list[TrackExample], path: Path) -> None:
    export_stateful(network, {"cues": (CUES,), "state": (STATE,)}, unset := path.with_suffix(".unset"))
    _save(unset, dict.fromkeys(FALSE_SHARES, 0.0), unset)
    _save(unset, thresholds := fit_thresholds(unset, spare), path)
    print(f"{path.name}: thresholds {thresholds}", flush=True)


def fit_thresholds(weights: Path, tracks: list[TrackExample]) -> dict[str, float]:
    """In log odds of `Verdict.talker`, as the listener's own code gives it."""
    highest = np.array([max(v.talker for v in map(TrackVad(weights).process, t.cues)) for t in tracks])
    order = np.argsort(-highest)
    is_false = np.array([not track.labels[-1][1] for track in tracks])[order]
    false_share = is_false.cumsum() / np.arange(1, len(order) + 1)
    return {
        name: round(max(0.0, float(highest[order][false_share <= max(share, false_share.min())][-1])), 2)
        for name, share in FALSE_SHARES.items()
    }


def _save(source: Path, thresholds: dict[str, float], path: Path) -> None:
    model = onnx.load(source)
    onnx.helper.set_model_props(model, {name: str(value) for name, value in thresholds.items()})
    onnx.save(model, path)
