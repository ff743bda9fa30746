"""`live --input` on a file beside `replay` of it, and how soon a paced pipe is answered."""

import subprocess
import threading
import time

import numpy as np
import soundfile

from benchmarks.bench import PRODUCT, cost_of, show
from robot_listen.capture.pieces import BLOCK_S
from robot_listen.units import RATE
from tests.support.running import Live, free_addresses
from tests.support.scenes import free_field, speech

SCENE = np.concatenate([free_field(speech(n)[0], 40 * n, seed=n) for n in (9, 6, 8)])


def run(bench):
    rows, path = [], bench.scratch / "input.wav"
    for seconds in (3, 600):
        soundfile.write(path, np.resize(SCENE, (seconds * RATE, 4)), RATE, "PCM_16")
        publish, control = free_addresses(2)
        for name, words in (
            ("live --input", ["live", "--input", path, "--publish", publish, "--control", control]),
            ("replay", ["replay", path, "--jobs", "1", "--out", bench.scratch / f"{seconds}.tsv"]),
        ):
            cost = cost_of([*PRODUCT, *words, "--asr", "none"])
            rows.append([seconds, name, cost.wall_s, cost.cpu_s, cost.peak_mb])
    show("A WAV file at full speed, with no recogniser", ["Audio s", "", "Wall s", "CPU s", "Peak MB"], rows)
    rows = [[kind, float(np.median(ms)), max(ms)] for kind, ms in _delays_ms().items()]
    show(
        "From the write of the sample that an event describes to its arrival", ["", "Median ms", "Max"], rows
    )


def _delays_ms():
    delays, size = {"bearing": [], "sound": []}, round(BLOCK_S * RATE)
    options = "--input", "-", "--format", "f32le", "--asr", "none", "--sound"
    types = [*delays, "speech_start", "health"]
    with Live(None, *options, device=None, stdin=subprocess.PIPE, types=types) as live:
        live.state("no_audio")
        began, opened_at = time.monotonic(), 0.0

        def write():
            with live.process.stdin as pipe:
                for start in range(0, len(SCENE), size):
                    time.sleep(max(0, began + (start + size) / RATE - time.monotonic()))
                    pipe.write(SCENE[start : start + size].tobytes())
                    pipe.flush()

        threading.Thread(target=write).start()
        while event := live.subscription.receive(3):
            if event.type == "speech_start":
                opened_at = event.at
            elif event.type in delays and event.at > opened_at:  # the first pieces reach back on purpose
                delays[event.type].append(1000 * (time.monotonic() - began - event.instant))
    return delays
