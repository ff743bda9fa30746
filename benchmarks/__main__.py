"""Runs robot-listen beside the usual stack on a labelled folder, such as `robot-listen simulate` makes."""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import batch, latency, pipe, scale, sound, stages, streaming
from benchmarks.bench import Bench
from replay.scoring.metric import read_labels
from robot_listen.recognition.models import ensure_model

PARTS = {
    "batch": batch.run,
    "latency": latency.run,
    "blocks": streaming.blocks,
    "start": streaming.start,
    "memory": streaming.memory,
    "sound": sound.accuracy,
    "sound-cost": sound.cost,
    "pipe": pipe.run,
    "scale": scale.run,
    "stages": stages.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("folder", type=Path, help="with val.tsv and array.toml; the latency needs truth.jsonl")
parser.add_argument("parts", nargs="*", default=["batch"], help=f"of {', '.join(PARTS)}; default: batch")
parser.add_argument("--clips", type=int, default=100)
parser.add_argument("--asr", default="whisper-base.en")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no part is called {', '.join(unknown)}")
ensure_model(options.asr)
# A process for each part: what one left in memory would count in the next one's peaks, its children's too.
with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as apart:
    labels = read_labels(options.folder / "val.tsv")[: options.clips]
    for part in options.parts:
        apart.submit(PARTS[part], Bench(options.folder, labels, options.asr, Path(scratch))).result()
