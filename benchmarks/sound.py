"""What `sound` is worth to a recogniser, how late it is and what it costs, beside microphone 0."""

import time

import jiwer
import numpy as np

from benchmarks.bench import show
from benchmarks.streaming import RING8
from replay.scoring.metric import normalise
from robot_listen import Listener, Settings, load_array, load_recogniser
from robot_listen.events import encode
from robot_listen.units import RATE
from tests.support.listening import mixed, of
from tests.support.scenes import free_field, speech


def accuracy(bench):
    """Microphone 0 is cut to the same spans, so only the cleaning differs."""
    recogniser, array = load_recogniser(bench.asr), bench.array
    texts, behind = {"Microphone 0": [], "`sound`": []}, []
    for audio in bench.audio(None):
        listener = Listener(array, settings=Settings(sound=True))
        events, heard = listener.feed(audio) + listener.finish(), {name: [] for name in texts}
        for start in of("speech_start", events):
            pieces = [sound for sound in of("sound", events) if sound.utterance == start.utterance]
            behind += [piece.at - piece.start for piece in pieces if piece.at > start.at]
            cleaned = np.frombuffer(b"".join(piece.pcm for piece in pieces), "<i2") / np.float32(2**15)
            plain = audio[round(pieces[0].start * RATE) :, array.microphone_channels[0]][: len(cleaned)]
            for name, samples in zip(texts, (plain * (0.5 / np.abs(plain).max()), cleaned), strict=True):
                heard[name].append(recogniser.transcribe(samples).text)
        for name, parts in heard.items():
            texts[name].append(normalise(" ".join(parts)))
    references = [normalise(label.text) for label in bench.labels]
    rows = [[name, 100 * jiwer.wer(references, found)] for name, found in texts.items()]
    show(f"A piece's first sample is at most {max(behind):.3f} s old", ["Input", "WER %"], rows)


def cost(bench):
    rows = []
    for name, array, talkers, repeats in (
        ("A word, 4 microphones", load_array(), [10], 1),
        ("2 talkers for 3 minutes, 8 microphones at 48 kHz", RING8, [9, 6], 15),
    ):
        voices = [free_field(speech(n)[0], 60 * n, array, lead_s=n / 6, rate=array.rate) for n in talkers]
        scene, row = mixed(*voices), [name]
        for sound in (False, True):
            listener, sent = Listener(array, settings=Settings(sound=sound)), 0
            began = time.process_time()
            for _ in range(repeats):
                sent += sum(len(encode(event)) for event in listener.feed(scene))
            row += [100 * (time.process_time() - began) / listener.seconds, sent / 1000 / listener.seconds]
        rows.append(row)
    show("Listener.feed and JSON", ["", "% of a core", "kB/s", "With sound: % of a core", "kB/s"], rows)
