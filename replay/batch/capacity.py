"""How many worker processes this machine has room for."""

import math
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from replay.batch.tasks import Task
from robot_listen.errors import ListenError
from robot_listen.recognition.models import model_path

WORKER_BYTES = 2 * 10**9  # with the largest of the usual recognisers


def default_jobs() -> int:
    """One for each core that this process may use, as far as the memory goes."""
    return max(1, min(_cores(), round(_memory_bytes() / WORKER_BYTES)))


def replay_jobs(tasks: Sequence[Task], asked: int | None) -> int:
    """`asked`, or else as many as fit. Each NeMo worker first unpacks its model into the temporary folder."""
    models = [model_path(name) for name in {task.config.asr for task in tasks} - {"none"}]
    unpacked = max((model.stat().st_size for model in models if model.is_file()), default=0)
    jobs = asked or max(1, default_jobs() // max(task.config.recognition.threads for task in tasks))
    if not unpacked:
        return jobs
    folder = tempfile.gettempdir()
    room = shutil.disk_usage(folder).free // unpacked
    if room < min(asked or 1, len(tasks)):
        fewer = f", or use --jobs {room}" if room else ""
        raise ListenError(
            f"Each worker unpacks the model's {unpacked / 1e6:.0f} MB into {folder}, "
            f"which has room for {room}. Set TMPDIR to a larger folder{fewer}."
        )
    # That folder is often in memory.
    return asked or max(1, min(jobs, room, _memory_bytes() // (WORKER_BYTES + unpacked)))


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container sees the whole machine, whatever its share.
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def _memory_bytes() -> int:
    memory: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory
