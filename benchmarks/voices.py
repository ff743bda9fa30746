"""Measures how well voices are told apart and named, in simulated rooms, and what that costs.

python -m benchmarks.voices SPEECH NOISE: as for `robot-listen simulate`, with ten speakers or more.
"""

import argparse
import itertools
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
from msgspec.structs import replace

from benchmarks.bench import show
from replay.datasets.voice_samples import print_of_files
from replay.simulation.description import Description
from replay.simulation.draw_contest import TALKER_HEIGHT_M, TALKER_REACH_M, Draw
from replay.simulation.material import Material
from replay.simulation.recipe import Recipe
from replay.simulation.render import make_receiver, render
from robot_listen import Listener, Settings, load_array
from robot_listen.attention.people import People
from robot_listen.attention.voices import Voices
from robot_listen.units import RATE

GROUP, ENROLLED_S, GAP_S, LEAD_S = 5, 10, 1.3, 2.0


def meeting(material, turns, rng):
    """A contest room and its noises, where `turns` are said one by one, each from any of five places."""
    starts = LEAD_S + np.cumsum([0, *(turn.seconds + GAP_S for turn in turns)])
    draw = Draw(Recipe(), material, turns[0], float(starts[-1]), rng)
    scene = draw.scene((LEAD_S, LEAD_S))
    talker, *noises = scene.sources
    places = [draw.place(rng, TALKER_REACH_M, TALKER_HEIGHT_M) for _ in range(GROUP)]
    talkers = [
        replace(talker, files=(turn.file,), start_s=float(start), position=places[rng.integers(GROUP)])
        for turn, start in zip(turns, starts, strict=False)
    ]
    scene = replace(scene, sources=(*talkers, *noises))
    heard = render(scene, make_receiver(Description(style="contest", array=load_array(), scenes=(scene,))))
    return (heard.target + heard.interference).T, list(itertools.pairwise(starts))


def hear(samples):
    """Each final, with its cleaned audio."""
    listener, cleaned, events = Listener(), {}, []
    listener.on_utterance = lambda number, excerpt: cleaned.update({number: excerpt.clean()})
    for start in range(0, len(samples), RATE):
        events += listener.feed(samples[start : start + RATE])
    finals = [event for event in events + listener.finish() if event.type == "final"]
    return [(final, cleaned[final.utterance]) for final in finals if final.status == "not_transcribed"]


def answers(heard, spans, people, costs):
    """Of each turn: the voice and the person of the final that covers most of it."""
    voices, found = Voices(Settings(), people), []
    for final, samples in heard:
        began = time.process_time()
        found.append((final, voices.identify(final, SimpleNamespace(clean=lambda samples=samples: samples))))
        costs.append(time.process_time() - began)
    for start, end in spans:
        covered = [(min(end, final.end) - max(start, final.start), answer) for final, answer in found]
        seconds, answer = max(covered, key=lambda pair: pair[0], default=(0, None))
        yield answer if seconds > 0 else (None, None)


def cast(material, rng, people, each, enrolled):
    """The turns of that many people, and for the first `enrolled` of them, other utterances."""
    said = defaultdict(list)
    for index in rng.permutation(len(material.utterances)):
        if speaker := material.utterances[index].speaker:
            said[speaker].append(material.utterances[index])
    turns, samples = [], {}
    for own in sorted(said.values(), key=lambda own: (len(own) <= each, rng.random()))[:people]:
        kept = int(np.searchsorted(np.cumsum([one.seconds for one in own]), ENROLLED_S)) + 1
        if len(samples) < enrolled and kept < len(own):
            samples[own[0].speaker], own = own[:kept], own[kept:]
        turns += own[:each]
    return [turns[index] for index in rng.permutation(len(turns))], samples


def enrolled_from(samples):
    people = People()
    for name, utterances in samples.items():
        people.enrol(name, print_of_files([Path(one.file) for one in utterances], ENROLLED_S))
    return people


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--meetings", type=int, default=10, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    material, counts, costs = Material(options.speech, options.noise), defaultdict(Counter), []
    hear(np.zeros((RATE, 4), np.float32))
    before = psutil.Process().memory_info().rss
    Voices(Settings()).identify(None, SimpleNamespace(clean=lambda: np.random.rand(20 * RATE).astype("f")))
    grown_mb = (psutil.Process().memory_info().rss - before) / 1e6
    for number in range(options.meetings):
        rng = np.random.default_rng([options.seed, number])
        turns, _ = cast(material, rng, GROUP, 4, 0)
        samples, spans = meeting(material, turns, rng)
        numbered = zip(turns, answers(hear(samples), spans, None, costs), strict=True)
        for (first, (one, _)), (second, (other, _)) in itertools.combinations(numbered, 2):
            who = "one person" if first.speaker == second.speaker else "two people"
            counts[f"Pairs of turns by {who} that share a voice"][one is not None and one == other] += 1

        turns, known = cast(material, rng, 2 * GROUP, 2, GROUP)
        samples, spans = meeting(material, turns, rng)
        named = answers(hear(samples), spans, enrolled_from(known), costs)
        for turn, (_, person) in zip(turns, named, strict=True):
            if turn.speaker in known:
                counts["Turns of the enrolled that are named rightly"][person == turn.speaker] += 1
                counts["Turns of the enrolled that are named wrongly"][
                    person not in (None, turn.speaker)
                ] += 1
            else:
                counts["Turns of strangers that are named"][person is not None] += 1
    rows = [[what, f"{count[True] / count.total():.1%}", count.total()] for what, count in counts.items()]
    rows.append(["CPU ms for a final: median", 1000 * float(np.median(costs)), len(costs)])
    rows += [["Longest", 1000 * max(costs), len(costs)], ["More memory, MB", grown_mb, ""]]
    show("Voices", ["", "Result", "Of"], rows)


if __name__ == "__main__":
    main()
