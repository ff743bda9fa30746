"""python -m replay.training.turn DATA OUT: the recipe for the end-of-turn network."""

import pickle
from pathlib import Path

import numpy as np
import torch
import typer
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from replay.training.corpus import Corpus, read_corpus
from replay.training.turn_examples import Degrader, pauses
from replay.training.turn_network import Prosody, TurnNetwork, export

BATCH = 128
LEVELS = 255  # features are kept as bytes

Examples = tuple[Tensor, Tensor]  # features, and 1 where the talker goes on


def train(data: Path, out: Path, copies: int = 4, epochs: int = 7, seed: int = 0) -> None:
    """Makes OUT/turn.onnx from that many degraded copies of each pause. Run it again to resume."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    files = [out / f"pauses-{seed}-{number}.pt" for number in range(copies + 1)]
    if missing := [file for file in files if not file.exists()]:
        seen, held_out = _corpus(data, out)
        for file in missing:
            number = files.index(file)
            examples = _examples(seen if number else held_out, np.random.default_rng([seed, number]))
            torch.save(examples, file.with_suffix(".new"))
            file.with_suffix(".new").replace(file)
    (features, labels), *training = map(torch.load, files)
    network = _fitted(training, epochs).eval()
    with torch.no_grad():
        log_odds = network(features / LEVELS)
    going_on, finished = log_odds[labels == 1], log_odds[labels == 0]
    area = mannwhitneyu(going_on, finished).statistic / (len(going_on) * len(finished))
    print(f"Held out: {len(going_on)} pauses, {len(finished)} ends, area under the ROC curve {area:.3f}")
    export(network, out / "turn.onnx")


def _corpus(data: Path, out: Path) -> tuple[Corpus, Corpus]:
    """As the main recipe decoded it into the same folder, or else from DATA."""
    if (decoded := out / "sounds.pickle").exists():
        seen, held_out, _ = pickle.loads(decoded.read_bytes())
        return seen, held_out
    return read_corpus(data)


def _examples(corpus: Corpus, rng: np.random.Generator) -> Examples:
    degrader, prosody, found = Degrader(corpus.noises, rng), Prosody(), list(pauses(corpus, rng))
    features = []
    for first in range(0, len(found), 16):
        powers = np.array([degrader.heard(pause) for pause in found[first : first + 16]])
        features.append((LEVELS * prosody(torch.from_numpy(powers))).round().byte())
    return torch.cat(features), torch.tensor([float(pause.unfinished) for pause in found])


def _fitted(parts: list[Examples], epochs: int) -> TurnNetwork:
    features, labels = (torch.cat(column) for column in zip(*parts, strict=True))
    network, batches = TurnNetwork(), -(-len(labels) // BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.15)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=epochs * batches)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).tensor_split(batches):
            network.zero_grad()
            torch.autograd.backward(cross_entropy(network(features[batch] / LEVELS), labels[batch]))
            optimiser.step()
            schedule.step()
    return network


if __name__ == "__main__":
    typer.run(train)
