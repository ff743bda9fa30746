"""Trains the speech mask on scenes that are rendered as it goes."""

from collections import deque
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from replay.training.examples import Example, ExampleMaker
from replay.training.network import Network, export, start_from
from replay.training.scenes import STEPS, draw_scene
from replay.training.sounds import Sounds
from robot_listen.dsp.stft import FREQUENCIES
from robot_listen.frontend.speech_mask import SCALARS, STATE

BATCH = 8
USES = 6  # of each example: one costs more to make than to learn from
KEPT_EXAMPLES = 1400  # 5 MB each
LEARNING_RATE = 2e-3
BLIND_SHARE = 0.5  # of examples without Silero's state, by which the network would know each noise by heart
BIN_WEIGHTS = torch.tensor(1.6 / (1 + FREQUENCIES / 4000), dtype=torch.float32)


def train_mask(
    sounds: Sounds, rng: np.random.Generator, out: Path, rounds: int, scenes: int, start: Path | None
) -> Path:
    """Gives the exported network. Goes on from the last finished round, if `out` holds one."""
    network, checkpoint, done = Network(), out / "checkpoint.pt", 0
    optimisers = _optimisers(network)
    holders: list[Network | torch.optim.Optimizer] = [network, *optimisers]
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for holder, saved in zip(holders, states, strict=True):
            holder.load_state_dict(saved)
    elif start:
        start_from(network, start)
    rng.bit_generator.state = np.random.default_rng([int(rng.integers(2**31)), done]).bit_generator.state
    examples: deque[Example] = deque(maxlen=KEPT_EXAMPLES)
    maker, state = ExampleMaker(rng), torch.zeros(1, BATCH, STATE)
    for number in range(done, rounds):
        export(network, weights := out / f"{number:03}.onnx")
        examples.extend(maker.make(draw_scene(sounds, rng), weights) for _ in range(scenes))
        for optimiser in optimisers:
            share = min((number - done + 1) / 5, 1, 1.4 * (1 - number / rounds))
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * share
        losses = []
        for _ in range(max(1, min(USES, 2 + (number - done)) * scenes // BATCH)):
            batch = [examples[i] for i in rng.integers(len(examples), size=BATCH)]
            state = state * torch.tensor([example.continues for example in batch])[None, :, None]
            for half in (slice(STEPS // 2), slice(STEPS // 2, None)):
                loss, state = _learn(network, optimisers, batch, half, state)
                losses.append(loss)
        states = [holder.state_dict() for holder in holders]
        torch.save([number + 1, *states], out / "checkpoint.new")
        (out / "checkpoint.new").replace(checkpoint)
        print(f"round {number + 1}: speech, direct, activity {np.mean(losses, axis=0).round(4)}", flush=True)
    export(network, weights := out / f"{rounds:03}.onnx")
    return weights


def _optimisers(network: Network) -> list[torch.optim.Optimizer]:
    """Muon for the inner matrices: it needs far fewer updates than Adam, which takes the rest."""
    matrices: list[Tensor] = []
    rest: list[Tensor] = []
    for name, values in network.named_parameters():
        inner = "weight" in name and values.ndim == 2 and not name.startswith(("shares", "chance", "context"))
        (matrices if inner else rest).append(values)
    muon = torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    return [muon, torch.optim.AdamW(rest, weight_decay=0.01)]


def _learn(
    network: Network,
    optimisers: list[torch.optim.Optimizer],
    batch: list[Example],
    steps: slice,
    state: Tensor,
) -> tuple[list[float], Tensor]:
    features = torch.from_numpy(np.stack([example.features[steps] for example in batch])).bfloat16()
    shares = torch.from_numpy(np.stack([example.shares[steps] for example in batch])) / 255
    context = torch.from_numpy(np.stack([example.context[steps] for example in batch]))
    context[..., SCALARS:] *= torch.rand(len(batch), 1, 1) >= BLIND_SHARE
    active = torch.from_numpy(np.stack([example.active[steps] for example in batch]))
    with torch.autocast("cpu", torch.bfloat16):
        share_logits, active_logits, state = network(features, context, state)
    errors = cross_entropy(share_logits.float(), shares, reduction="none").mean(dim=(0, 1, 3))
    speech, direct = (errors * BIN_WEIGHTS).mean(dim=1)
    activity = cross_entropy(active_logits.float(), active)
    network.zero_grad()
    (speech + 2 * direct + 0.4 * activity).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
    for optimiser in optimisers:
        optimiser.step()
    return [loss.item() for loss in (speech, direct, activity)], state.detach()
