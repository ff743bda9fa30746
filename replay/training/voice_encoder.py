"""Trains the speaker encoder to give, from degraded speech, what its teacher gives for the dry recording."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from replay.training.voice_examples import WARPS, Pool, degraded, draw_ticks
from replay.training.voice_network import EMBEDDING, VoiceNetwork
from replay.training.voice_teacher import targets_at

BATCHES = ((192, 65), (128, 97), (128, 97), (96, 129), (64, 193))  # examples, and frames of 16 ms
LEARNING_RATE = 3e-3
UPDATES_PER_ROUND = 100


def train_encoder(pool: Pool, targets: Tensor, out: Path, updates: int, seed: int) -> VoiceNetwork:
    """Goes on from the last finished round, if `out` holds one."""
    torch.manual_seed(seed)
    network, checkpoint, done = VoiceNetwork(), out / "checkpoint.pt", 0
    matrices: list[Tensor] = []
    rest: list[Tensor] = []
    for values in network.parameters():
        (matrices if values.ndim == 2 and min(values.shape) >= EMBEDDING else rest).append(values)
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, weight_decay=0.02, fused=True),
    ]
    holders: list[nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for holder, saved in zip(holders, states, strict=True):
            holder.load_state_dict(saved)
    for first in range(done, updates, UPDATES_PER_ROUND):
        torch.manual_seed(seed * 10**7 + first)
        losses, last = [], min(first + UPDATES_PER_ROUND, updates)
        for update in range(first, last):
            size, frames = BATCHES[update % len(BATCHES)]
            speakers = torch.multinomial(pool.lengths**0.8, size, replacement=True)
            warps, ticks = torch.randint(len(WARPS), (size,)), draw_ticks(pool, speakers, frames)
            power = degraded(pool, speakers, warps, ticks)
            with torch.autocast("cpu", torch.bfloat16):
                embeddings = network(power)
            wanted = targets_at(pool, targets, speakers, warps, ticks)
            loss = 1 - (normalize(embeddings.float()) * wanted).sum(dim=1).mean()
            torch.autograd.backward(loss)
            for optimiser in optimisers:
                share = min((update + 1) / 50, 1, 1.2 * (1 - update / updates))
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * share
                optimiser.step()
                optimiser.zero_grad()
            losses.append(loss.item())
        torch.save([last, *(holder.state_dict() for holder in holders)], out / "checkpoint.new")
        (out / "checkpoint.new").replace(checkpoint)
        print(f"update {last}: loss {np.mean(losses):.3f}", flush=True)
    return network.eval()
