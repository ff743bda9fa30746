"""Measures the finals' words on a labelled folder, with a vocabulary, wake words or a language.

Run it with and without an option to see what that option gains and costs. Times are CPU seconds.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import jiwer
import numpy as np
import psutil
import soundfile

from benchmarks.bench import show
from replay.scoring.metric import character_error_rate, normalise
from robot_listen import Listener, Settings, load_array, load_recogniser
from robot_listen.attention.wake import called
from robot_listen.config import read_phrases
from robot_listen.recognition.jobs import InlineRunner
from robot_listen.recognition.models import model_path
from robot_listen.units import RATE

IN_TIME_S = 0.5


class TimedRunner(InlineRunner):
    def __init__(self, recogniser):
        super().__init__(recogniser)
        self.cpu_s, self.latest_s = defaultdict(list), 0.0

    def _recognise(self, job):
        began = time.process_time()
        result = super()._recognise(job)
        self.latest_s = time.process_time() - began
        self.cpu_s["partial" if job.kind == "partial" else "final"].append(self.latest_s)
        return result


def hear(samples, array, settings, runner):
    """The finals that have text, and for each wake its word and when a live service would send it."""
    listener, finals, wakes = Listener(array, settings=settings, runner=runner), [], []
    listener.partials = False
    for block in [*np.split(samples, range(1024, len(samples), 1024)), None]:
        for event in listener.finish() if block is None else listener.feed(block):
            if event.type == "wake":
                wakes.append((event.word, event.at + runner.latest_s))
            elif event.type == "final" and event.text:
                finals.append(event)
    return sorted(finals, key=lambda final: final.start), wakes


def usual_stack(asr, language):
    """faster-whisper on the speech that Silero finds on microphone 0."""
    from faster_whisper import WhisperModel

    from benchmarks.peer import spans_of_speech

    whisper = WhisperModel(str(model_path(asr)), compute_type="int8", cpu_threads=1)

    def transcribe(samples):
        spans = spans_of_speech(samples) or spans_of_speech(samples, 0.2) or [slice(None)]
        mono = np.concatenate([samples[span, 0] for span in spans])
        greedy = {"beam_size": 1, "temperature": 0, "without_timestamps": True, "max_new_tokens": 100}
        segments, _ = whisper.transcribe(0.5 * mono / np.abs(mono).max(), language, **greedy)
        return "".join(segment.text for segment in segments)

    return transcribe


def error_rows(name, said, heard):
    if not any(said):
        return [(f"{name}: clips with text", sum(map(bool, heard)))]
    wer = jiwer.wer([*map(normalise, said)], [*map(normalise, heard)])
    return [(f"{name}: WER", wer), (f"{name}: CER", character_error_rate([*zip(said, heard, strict=True)]))]


def wake_rows(truths, said, wakes, wake_words):
    calls, delays_s, false = 0, [], 0
    for truth, text, woken in zip(truths, said, wakes, strict=True):
        word = called(text, wake_words)
        calls += word is not None
        false += sum(not called(text, (heard,)) for heard, _ in woken)
        delays_s += [at - truth["talkers"][0]["end"] for heard, at in woken if heard == word][:1]
    rows = [("Calls", calls), ("Calls that woke", len(delays_s)), ("False wakes", false)]
    if delays_s:
        rows.append(("From the speech's end to the wake: median s", float(np.median(delays_s))))
        rows.append((f"Wakes within {IN_TIME_S} s of it", sum(delay <= IN_TIME_S for delay in delays_s)))
    return rows


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.words", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="with truth.jsonl and array.toml; one talker a clip at most"
    )
    parser.add_argument("--clips", type=int, default=1000)
    parser.add_argument("--asr", default="whisper-base.en")
    parser.add_argument("--vocabulary", type=Path)
    parser.add_argument("--wake-word", action="append", default=[])
    parser.add_argument("--language", default="en")
    parser.add_argument("--peer", metavar="LANGUAGE", help="also run the usual stack, told this language")
    options = parser.parse_args()
    vocabulary = read_phrases(options.vocabulary) if options.vocabulary else ()
    settings = Settings(language=options.language, vocabulary=vocabulary, wake_words=tuple(options.wake_word))
    array = load_array(options.folder / "array.toml")
    runner = TimedRunner(load_recogniser(options.asr, language=options.language))
    lines = (options.folder / "truth.jsonl").read_text(encoding="utf-8").splitlines()
    truths = [json.loads(line) for line in lines[: options.clips]]
    said = [" ".join(talker["text"] for talker in truth["talkers"]) for truth in truths]

    def clips():
        return (soundfile.read(options.folder / truth["audio"], dtype="float32")[0] for truth in truths)

    results = [(*hear(samples, array, settings, runner), len(samples) / RATE) for samples in clips()]
    finals, wakes, seconds = zip(*results, strict=True)
    rows = [("Clips", len(truths)), ("Minutes", sum(seconds) / 60)]
    rows += error_rows("Finals", said, [" ".join(final.text for final in ours) for ours in finals])
    if settings.wake_words:
        rows += wake_rows(truths, said, wakes, settings.wake_words)
    if options.language == "auto":
        languages = [final.language for ours in finals for final in ours]
        rows += [(f"Finals in {code}", languages.count(code)) for code in sorted(set(languages))]
    for kind, cpu_s in runner.cpu_s.items():
        rows += [(f"A {kind}: mean s", np.mean(cpu_s)), (f"A {kind}: p95 s", np.quantile(cpu_s, 0.95))]
    rows.append(("Resident MB", psutil.Process().memory_info().rss / 1e6))
    if options.peer:
        rows += error_rows("Usual stack", said, [*map(usual_stack(options.asr, options.peer), clips())])
    show(str(options.folder), ["", options.asr], rows)


if __name__ == "__main__":
    main()
