"""The Python interface: time for each block, cost of larger arrays, start-up, and memory over hours."""

import itertools
import os
import time

import numpy as np

from benchmarks.bench import PRODUCT, cost_of, show
from benchmarks.soak import resident_mb
from robot_listen import Array, Listener, load_array, load_recogniser
from robot_listen.service.memory import Heap
from robot_listen.service.worker import Worker
from tests.support.running import Live, until
from tests.support.scenes import free_field, speech
from tests.support.virtual_card import VirtualCard

BLOCK_S = 0.01
RING8 = Array(
    positions=tuple((0.05 * np.cos(a), 0.05 * np.sin(a), 0.0) for a in np.arange(8) * np.pi / 4), rate=48000
)


def _ready_worker(bench):
    worker = Worker(lambda: load_recogniser(bench.asr), lambda: None, 60, Heap())
    until(lambda: worker.ready, 60)
    return worker


def blocks(bench):
    """10 ms blocks at their own pace, while a worker recognises partials and finals."""
    ring8 = [free_field(speech(n)[0], 40 * n, RING8, rate=48000, snr_db=10, seed=n) for n in (9, 6, 8)]
    clip = np.concatenate(list(bench.audio(2)))
    usb = load_array("respeaker-usb")
    talking = np.concatenate([free_field(speech(n)[0], 40 * n, usb, snr_db=10, seed=n) for n in (9, 6, 8)])
    own_voice = np.resize(speech(4)[0], len(talking))
    talking += free_field(own_voice, 0, usb, lead_s=0, tail_s=0, snr_db=60)[: len(talking)]
    talking[:, usb.loopback] = own_voice
    rows = []
    for name, array, audio in (
        ("the folder's array", bench.array, clip),
        ("8 microphones, 48 kHz", RING8, np.concatenate(ring8)),
        ("respeaker-usb, cancelling its echo", usb, talking),
    ):
        worker = _ready_worker(bench)
        listener, size = Listener(array, runner=worker), round(BLOCK_S * array.rate)
        took, began, cpu_s = [], time.perf_counter(), time.thread_time()
        for start in range(0, len(audio), size):
            time.sleep(max(0, began + start / array.rate - time.perf_counter()))
            before = time.perf_counter()
            listener.feed(audio[start : start + size])
            took.append(1000 * (time.perf_counter() - before))
        share = (time.thread_time() - cpu_s) / listener.seconds
        worker.close()
        rows.append([name, float(np.mean(took)), float(np.quantile(took, 0.99)), max(took), 100 * share])
    show(
        "Listener.feed with 10 ms blocks while recognition runs",
        ["", "Mean ms", "p99 ms", "Max ms", "% of a core"],
        rows,
    )


def start(bench):
    helps, listening = [cost_of([*PRODUCT, "--help"]).wall_s for _ in range(5)], []
    with VirtualCard() as card:
        for _ in range(3):
            began = time.perf_counter()
            with Live(card, "--asr", bench.asr) as live:
                live.state("listening")
                listening.append(time.perf_counter() - began)
    rows = [["--help", float(np.median(helps))], ["live, until it is listening", float(np.median(listening))]]
    show("Start with warm caches", ["", "Median s"], rows)


def memory(bench, hours=10):
    """The folder's clips over and over at full speed, through the service's worker. No final is dropped."""
    Heap().share_among_threads()
    worker, rows, finals, began = _ready_worker(bench), [], 0, time.process_time()
    listener = Listener(bench.array, runner=worker)
    clips = (audio for _ in itertools.count() for audio in bench.audio(None))
    for hour in range(1, hours + 1):
        resident = []
        while listener.seconds < 3600 * hour:
            events = listener.feed(next(clips))
            while listener.pending:
                time.sleep(0.01)
                events += listener.poll()
            finals += sum(event.type == "final" for event in events)
            resident.append(resident_mb(os.getpid()))
        memory_mb = float(np.median(resident)), resident_mb(os.getpid(), "VmHWM")
        rows.append([hour, finals, time.process_time() - began, *memory_mb])
    worker.close()
    show("One listener, hour by hour", ["Hour", "Finals", "CPU s", "Median resident MB", "Peak MB"], rows)
