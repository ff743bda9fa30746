"""From the true end of speech to the final at a ZeroMQ subscriber, with the audio played at its own speed.

The usual stack runs twice: with a fixed wait, and with Pipecat's Smart Turn if that is installed.
"""

import json
import subprocess
import time
from collections import defaultdict
from importlib import metadata
from itertools import pairwise

import numpy as np
import soundfile
import zmq

from benchmarks.bench import PRODUCT, show
from tests.support.running import free_addresses

LEAD_S, TAIL_S = 2.0, 1.5
# The seconds of speech, and how many are played at most.
KINDS = {"commands": (0, 1.2, 60), "sentences": (1.2, 6.5, 30), "sentences over 6.5 s": (6.5, 20, 20)}
GET_SMART_TURN = "pip install --no-deps pipecat-ai==1.19.0"


def run(bench):
    truths = [json.loads(line) for line in (bench.folder / "truth.jsonl").read_text().splitlines()]
    peers = {"usual stack": []}
    if weights := smart_turn_weights():
        peers["with Smart Turn"] = [weights]
    else:
        print(f"Smart Turn is left out. To add it: {GET_SMART_TURN}")
    for kind, limits in KINDS.items():
        if not (spans := _cut(bench, truths, *limits)):
            continue
        files = {name: [bench.scratch / name] for name in spans}
        [address] = free_addresses(1)
        options = ["--array", bench.array_file, "--asr", bench.asr, "--publish", address]
        commands = {name: [*bench.peer(files, bench.asr, address), *more] for name, more in peers.items()}
        commands["robot-listen"] = [*PRODUCT, "replay", *(paths[0] for paths in files.values()), *options]
        rows = [[name, *_figures(_received(command, address), spans)] for name, command in commands.items()]
        columns = [
            "",
            "Heard",
            "Split",
            "Median s",
            "p95 s",
            "First partial: median, share in 1 s, and of those with text",
            "Gaps: median, max",
        ]
        ratios = " and ".join(f"{rows[-1][3] / row[3]:.2f}" for row in rows[:-1])
        show(f"{len(spans)} {kind}; the median is {ratios} of the others'", columns, rows)


def smart_turn_weights():
    """The model file alone is used, so none of Pipecat's code is imported."""
    try:
        return next(
            (f.locate() for f in metadata.files("pipecat-ai") if f.match("smart-turn-v3*.onnx")), None
        )
    except metadata.PackageNotFoundError:
        return None


def _cut(bench, truths, shortest, longest, count):
    """Writes the stretch round each fitting utterance, and gives the speech's start and end in it."""
    spans = {}
    for truth in filter(lambda truth: truth["talkers"], truths):
        samples, rate = soundfile.info(bench.folder / truth["audio"]).frames, bench.array.rate
        start, end = truth["talkers"][0]["start"], truth["talkers"][0]["end"]
        first, stop = round((start - LEAD_S) * rate), round((end + TAIL_S) * rate)
        if shortest <= end - start <= longest and first >= 0 and stop <= samples and len(spans) < count:
            name = f"{shortest}-{len(spans)}.wav"
            audio = soundfile.read(bench.folder / truth["audio"], start=first, stop=stop)[0]
            soundfile.write(bench.scratch / name, audio, rate)
            spans[name] = LEAD_S, LEAD_S + end - start
    return spans


def _received(command, address):
    """Each clip's partials and finals, with `came`: the audio second at which the subscriber had them."""
    events = defaultdict(list)
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.connect(address)
        for kind in ("final ", "partial "):
            socket.subscribe(kind)
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while (waiting := socket.poll(200)) or process.poll() is None:
            if waiting:
                now, event = time.time(), json.loads(socket.recv().partition(b" ")[2])
                event["came"] = now - event["time"] + event["end" if event["type"] == "final" else "at"]
                events[event["audio"].split("/")[-1]].append(event)
    assert process.returncode == 0, f"{command} failed"
    return events


def _figures(events, spans):
    waits, split, firsts, gaps, texts = [], 0, [], [], []
    for name, (start, end) in spans.items():
        finals = [e for e in events[name] if e["type"] == "final" and e["start"] < end and e["end"] > start]
        split += len(finals) > 1
        texts.append(any(final["text"] for final in finals))
        if finals and finals[-1]["end"] > end - 0.5:  # one that missed the end would look quick
            waits.append(finals[-1]["came"] - end)
        partials = [e for e in events[name] if e["type"] == "partial" and e["came"] > start]
        firsts.append(partials[0]["came"] - start if partials else np.inf)
        gaps += [b["came"] - a["came"] for a, b in pairwise(partials) if a["utterance"] == b["utterance"]]
    figures = [len(waits), split, *map(float, np.quantile(waits or [np.nan], [0.5, 0.95]))]
    if gaps:
        in_time = np.less_equal(firsts, 1)
        figures.append(f"{np.median(firsts):.2f}, {in_time.mean():.0%}, {in_time[texts].mean():.0%}")
        figures.append(f"{np.median(gaps):.2f}, {max(gaps):.2f}")
    return figures
