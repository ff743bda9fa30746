"""The robot's own voice: the canceller beside WebRTC's AEC3, and a long run on clocks that drift apart."""

import argparse
import time
from importlib.util import find_spec

import jiwer
import numpy as np
import soxr
from scipy import signal

from benchmarks.bench import show
from replay.scoring.metric import normalise
from robot_listen import Listener, load_recogniser
from robot_listen.dsp.stft import STEP
from robot_listen.frontend.echo import DELAY, EchoCanceller
from tests.support import echoes
from tests.support.echoes import BARGE_IN_S, LOOPED, PERSON, PERSON_DEG, RATE
from tests.support.listening import error, of
from tests.support.scenes import speech

BLOCK = RATE // 100


def ours(scene):
    """(samples, channels) -> microphone 0 without its echo"""
    canceller, steps = EchoCanceller(4), scene[: len(scene) // STEP * STEP].reshape(-1, STEP, 5)
    return np.concatenate([canceller.process(np.ascontiguousarray(step.T))[0] for step in steps])[DELAY:]


def aec3(scene):
    from livekit import rtc

    module, cleaned = rtc.AudioProcessingModule(echo_cancellation=True), []
    for block in (32767 * scene[: len(scene) // BLOCK * BLOCK]).astype(np.int16).reshape(-1, BLOCK, 5):
        heard, played = (rtc.AudioFrame(bytearray(block[:, k].tobytes()), RATE, 1, BLOCK) for k in (0, 4))
        module.process_reverse_stream(played)
        module.set_stream_delay_ms(0)
        module.process_stream(heard)
        cleaned.append(np.array(heard.data) / 32768)
    return np.concatenate(cleaned)


def compare():
    """ERLE while only the robot talks, and Whisper's errors on a person who interrupts it."""
    cancellers, rows = [ours, aec3] if find_spec("livekit") else [ours], []
    recogniser, onset = load_recogniser("whisper-base.en"), round(BARGE_IN_S * RATE)
    for name, trouble in echoes.TROUBLES.items():
        scene, row = echoes.captured(echoes.with_person(echoes.echo_of(**trouble))), [name]
        for cancel in cancellers:
            cleaned = cancel(scene)
            erle_db = 10 * np.log10(scene[2 * RATE : onset, 0].var() / cleaned[2 * RATE : onset].var())
            both = cleaned[onset - RATE // 4 : onset + len(PERSON[0]) + RATE // 4]
            text = recogniser.transcribe((0.5 * both / np.abs(both).max()).astype(np.float32)).text
            row += [round(erle_db), round(100 * jiwer.wer(normalise(PERSON[1]), normalise(text)))]
        rows.append(row)
    columns = [f"{cancel.__name__}: {measure}" for cancel in cancellers for measure in ("ERLE dB", "WER %")]
    show("One microphone", ["", *columns], rows)


def drift(minutes, ppm):
    """Rounds of four sentences, and a person who interrupts the last. Nothing is stored."""
    listener, rng = Listener(LOOPED), np.random.default_rng(0)
    clock = soxr.ResampleStream(RATE, RATE * (1 + 1e-6 * ppm), 1, quality="VHQ")
    room = echoes.response(180, 0.2)
    loopback, sounding = np.zeros(0, np.float32), np.zeros((len(room) + RATE // 10, 4))
    sounded, people, events, took = RATE // 10, [], [], []  # the echo starts 0.1 s late
    while listener.seconds < 60 * minutes:
        sentences = [np.pad(speech(n)[0], (RATE, 0)) for n in rng.choice([1, 3, 4, 5, 6, 7, 8, 9], 4, False)]
        played = np.pad(np.concatenate(sentences), (0, 3 * RATE)).astype(np.float32)
        start_s = (len(loopback) + sum(map(len, sentences[:3]))) / RATE + 1.5
        people.append(listener.seconds + start_s)
        wet = signal.fftconvolve(clock.resample_chunk(played)[:, None], room, axes=0)
        sounding = np.pad(sounding, ((0, sounded + len(wet) - len(sounding)), (0, 0)))
        sounding[sounded:] += wet
        sounding, loopback = echoes.with_person(sounding, start_s), np.concatenate([loopback, played])
        sounded += len(wet) - len(room) + 1
        ready = min(sounded, len(loopback))
        scene = np.c_[sounding[:ready] + rng.normal(0, 1e-4, (ready, 4)), loopback[:ready]].astype(np.float32)
        sounding, loopback, sounded = sounding[ready:], loopback[ready:], sounded - ready
        for start in range(0, ready, BLOCK):
            began = time.thread_time()
            events += listener.feed(scene[start : start + BLOCK])
            took.append(1000 * (time.thread_time() - began))
    finals, length_s = of("final", events + listener.finish()), len(PERSON[0]) / RATE

    def is_theirs(final, start_s):
        return final.start < start_s + length_s and final.end > start_s and error(final, PERSON_DEG) <= 10

    passed = [final for final in finals if final.status != "own_voice"]
    heard = sum(any(is_theirs(final, start_s) for final in passed) for start_s in people)
    stray = [final for final in finals if not any(is_theirs(final, start_s) for start_s in people)]
    row = [4 * len(people), len(stray), sum(final in passed for final in stray), f"{heard} of {len(people)}"]
    columns = [
        "Sentences",
        "Stray speech_start",
        "Not own_voice",
        "Interruptions heard",
        "p99 CPU ms a block",
    ]
    show(f"{minutes:g} minutes at {ppm:g} ppm", columns, [[*row, float(np.quantile(took, 0.99))]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.echo", description=__doc__)
    parser.add_argument("part", choices=["compare", "drift"], help="compare needs `pip install livekit`")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--ppm", type=float, default=100)
    options = parser.parse_args()
    compare() if options.part == "compare" else drift(options.minutes, options.ppm)
