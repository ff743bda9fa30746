"""Talks to `live` through a virtual card for a long time, and counts what is lost.

    python -m benchmarks.soak --minutes 10
    python -m benchmarks.soak --minutes 60 --faults

Other options, such as --voices, go to `live`. It needs pulseaudio and the `test` extra.
It exits with 1 if anything was lost outside an outage.
"""

import argparse
import itertools
import math
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.running import Live, off_by
from tests.support.scenes import SPEECH, free_field, speech
from tests.support.virtual_card import VirtualCard

PAUSE_S = 1.5
OUTAGE_S = 3.0
REPORT_WITHIN_S = 2.0
SLACK_S = 1.0  # the card's own delay, and what it held when a fault came
MAX_SLIP_S = 0.25
MONOLOGUE_EVERY = 25  # utterances; it is longer than `max_length_s`, and so needs the most memory


@dataclass
class Spoken:
    start: float  # Unix time
    end: float
    azimuth_deg: float


@dataclass
class Outage:
    kind: str
    start: float
    reported: float = math.inf
    end: float = math.inf  # when audio flowed again

    def touches(self, start, end):
        return self.start - SLACK_S < end and start < self.end + SLACK_S


def resident_mb(pid, field="VmRSS"):
    """Of the process and its capture child."""
    children = [
        c for task in Path(f"/proc/{pid}/task").iterdir() for c in (task / "children").read_text().split()
    ]
    lines = [line for p in (pid, *children) for line in Path(f"/proc/{p}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def listen(live, seconds):
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if (event := live.subscription.receive(left)) and event.type not in ("bearing", "sound"):
            live.seen.append(event)


def break_card(card, live, kind):
    outage = Outage(kind, time.time())
    (card.kill if kind == "kill" else card.freeze)()
    outage.reported = live.state("no_audio").sent
    listen(live, OUTAGE_S)
    (card.start if kind == "kill" else card.thaw)()
    outage.end = live.next("health", lambda health: health.state != "no_audio").sent
    listen(live, card.queued_s)
    return outage


def talk(card, live, minutes, fault_every_s):
    spoken, outages, memory = [], [], []
    began, kinds = time.monotonic(), itertools.cycle(["kill", "freeze"])
    for number in itertools.count():
        elapsed = time.monotonic() - began
        if elapsed >= minutes * 6 * len(memory):
            memory.append((elapsed / 60, resident_mb(live.process.pid)))
        if elapsed >= 60 * minutes:
            break
        mono, azimuth_deg = speech(number % len(SPEECH))[0], number * 137.5 % 360
        if number % MONOLOGUE_EVERY == MONOLOGUE_EVERY - 1:
            mono = np.concatenate([np.trim_zeros(speech(n)[0].round(3)) for n in (9, 8, 6, 9)])
        scene = free_field(mono, azimuth_deg, lead_s=0, tail_s=PAUSE_S, snr_db=60)
        start = time.time() + card.queued_s
        spoken.append(Spoken(start, start + len(mono) / 16000, azimuth_deg))
        card.play(scene)
        if elapsed > fault_every_s * (len(outages) + 0.5):
            listen(live, 1.5)  # so that it comes in mid-sentence
            outages.append(break_card(card, live, next(kinds)))
        listen(live, card.queued_s)
    return spoken, outages, memory


def answers(final, said):
    overlaps = final.time - (final.end - final.start) < said.end + SLACK_S and said.start < final.time
    return overlaps and final.status == "ok" and off_by(final.azimuth_deg, said.azimuth_deg) < 10


def losses(live, spoken, outages):
    starts, finals, healths = (
        [e for e in live.seen if e.type == t] for t in ("speech_start", "final", "health")
    )
    clear = [said for said in spoken if not any(outage.touches(said.start, said.end) for outage in outages)]
    # A check that does not trust the listener's own count: its audio clock must keep pace with the wall.
    origins = [h.sent - h.at - h.lag_s for h in healths if h.state == "listening"]
    slip_s = min(origins[-10:]) - min(origins[:10])
    print(f"{len(spoken)} utterances, {len(clear)} outside outages; the audio clock slipped {slip_s:.3f} s")
    latency_s = statistics.median(final.sent - final.time for final in finals)
    print(
        f"End of speech to final: median {latency_s:.2f} s. Worst lag {max(h.lag_s for h in healths):.2f} s"
    )
    unanswered = [said for said in clear if not any(answers(final, said) for final in finals)]
    for said in unanswered:
        print(f"No final for {said}. Round it:", [f for f in finals if abs(f.time - said.end) < 3])
    return {
        "samples lost outside outages": sum(
            after.dropped["samples"] - before.dropped["samples"]
            for before, after in itertools.pairwise(healths)
            if not any(outage.touches(after.sent, after.sent) for outage in outages)
        ),
        "finals lost outside outages": len(unanswered),
        "utterances without exactly one final": abs(len(starts) - len(finals)),
        "finals dropped or failed": sum(final.status in ("dropped", "error") for final in finals),
        "events missed by the subscriber": live.subscription.missed.total(),
        f"outages not reported in {REPORT_WITHIN_S:g} s": sum(
            o.reported - o.start > REPORT_WITHIN_S for o in outages
        ),
        "slips of the audio clock": int(abs(slip_s) > MAX_SLIP_S),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--faults", action="store_true", help="kill and freeze the sound server in turn")
    parser.add_argument("--asr", default="whisper-base.en")
    options, live_options = parser.parse_known_args()
    fault_every_s = min(120, 30 * options.minutes) if options.faults else math.inf
    with VirtualCard() as card, Live(card, "--asr", options.asr, *live_options) as live:
        live.state("listening")
        spoken, outages, memory = talk(card, live, options.minutes, fault_every_s)
        listen(live, 3)
        peak_mb = resident_mb(live.process.pid, "VmHWM")
        status = live.stop()
    for outage in outages:
        reported_s, lasted_s = outage.reported - outage.start, outage.end - outage.start
        print(f"{outage.kind}: reported after {reported_s:.2f} s, hearing again after {lasted_s:.1f} s")
    print("Resident MB by minute:", ", ".join(f"{minute:.1f}: {mb:.0f}" for minute, mb in memory))
    print(f"Peak: {peak_mb:.0f} MB")
    found = losses(live, spoken, outages) | {"exit status": status}
    for name, count in found.items():
        print(f"{name}: {count}")
    sys.exit(any(found.values()))


if __name__ == "__main__":
    main()
