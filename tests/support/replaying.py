"""Runs commands in the test's own process, and stands in for a clip's work where a worker must die."""

import os
import signal
from pathlib import Path

import soundfile
from typer.testing import CliRunner

from replay.batch.tasks import Outcome, Task
from replay.datasets.tsv import SOLUTION_COLUMNS, read_tsv
from robot_listen.cli import app
from robot_listen.errors import ListenError

ASCII_LOCALE = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def run(*arguments: object) -> str:
    """The command's standard output. It runs in this process, where the kernels are already loaded."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows_of(solution: Path) -> dict[str, tuple[float, str]]:
    rows = read_tsv(solution, SOLUTION_COLUMNS)
    return {row["audio"]: (float(row["azimuth_rel_robot_deg"]), row["text"]) for row in rows}


def save(path: Path, samples, rate: int = 16_000, subtype: str | None = None) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype)
    return path


def die_as_named(task: Task) -> Outcome:
    tried = task.path.exists()
    task.path.touch()
    if task.name.startswith("always") or (task.name == "once" and not tried):
        os.kill(os.getpid(), signal.SIGKILL)
    if task.name == "fatal":
        raise ListenError("The model is gone.")
    return Outcome(azimuth_deg=1.0, text=task.name)
