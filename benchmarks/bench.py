"""What the benchmarks share: the labelled clips, whole-process timing, and the table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import soundfile
from rich.console import Console
from rich.table import Table

from replay.scoring.metric import Label
from robot_listen import load_array
from robot_listen.recognition.models import model_path

PRODUCT = [sys.executable, "-m", "robot_listen"]


@dataclass(frozen=True)
class Bench:
    folder: Path  # holds val.tsv, array.toml, and for the latency truth.jsonl
    labels: list[Label]
    asr: str
    scratch: Path

    @property
    def array_file(self):
        return self.folder / "array.toml"

    @property
    def array(self):
        return load_array(self.array_file)

    def audio(self, count):
        for label in self.labels[:count]:
            yield soundfile.read(label.path, dtype="float32")[0]

    def peer(self, clips, asr, target):
        """The command that runs the usual stack on `clips`, a mapping from name to files."""
        listing = self.scratch / "clips.json"
        listing.write_text(json.dumps(clips, default=str))
        model = asr if asr == "none" else model_path(asr)
        return [sys.executable, "-m", "benchmarks.peer", listing, self.array_file, model, target]


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float  # children included
    peak_mb: float  # of the largest process


def cost_of(command):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - began
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)


def show(title, columns, rows):
    table = Table(*columns, title=title, title_justify="left")
    for row in rows:
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(markup=False, width=120).print(table)
