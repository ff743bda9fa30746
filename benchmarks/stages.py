"""What each stage contributes: the same clips with one stage at a time taken out."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

from benchmarks.bench import show
from replay.batch.rows import choose_answer
from replay.datasets.tsv import SOLUTION_COLUMNS, write_tsv
from replay.scoring.metric import score_clips, summarise
from robot_listen import Listener, Settings, load_recogniser
from robot_listen.dsp import hermitian
from robot_listen.enhancement import beamformer, excerpt
from robot_listen.frontend import analysis, noise, speech_mask
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.settings import RecognitionSettings, VadSettings

MASK = speech_mask.SpeechMask.process


def levels_only(covariance, loading):
    return hermitian.whitener(covariance * np.eye(len(covariance), dtype=np.float32)[..., None], loading)


def all_speech_counts(*arguments):
    speech, _, probability = MASK(*arguments)
    return speech, speech, probability


# The name, whether it bears on the bearing, the settings, and the patch.
WITHOUT = [
    ("nothing", True, Settings(), nullcontext()),
    ("noise whitening", True, Settings(), patch.object(noise, "whitener", levels_only)),
    (
        "direct-sound weights",
        True,
        Settings(),
        patch.object(analysis.SpeechMask, "process", all_speech_counts),
    ),
    ("Silero (WebRTC instead)", True, Settings(vad=VadSettings(model="webrtc")), nullcontext()),
    (
        "dereverberation",
        False,
        Settings(recognition=RecognitionSettings(dereverberation=False)),
        nullcontext(),
    ),
    ("the mixture model", False, Settings(), patch.object(beamformer, "ROUNDS", 0)),
    ("the mask after the beam", False, Settings(), patch.object(beamformer, "MIN_GAIN", 1.0)),
    ("all cleaning", False, Settings(), patch.object(excerpt, "enhance", lambda audio, _: audio.samples[0])),
]


def run(bench):
    recogniser, out, rows = load_recogniser(bench.asr), bench.scratch / "stages.tsv", []
    for name, locates, settings, change in WITHOUT:
        if not (locates or recogniser):
            continue
        with change:
            answers = [_answer(bench, audio, recogniser, settings) for audio in bench.audio(None)]
        write_tsv(
            out,
            SOLUTION_COLUMNS,
            [(label.name, *row) for label, row in zip(bench.labels, answers, strict=True)],
        )
        figures = summarise(score_clips(bench.labels, out))
        rows.append([name, figures["mae_deg"], 100 * figures["over_20_deg"], 100 * figures["wer"]])
    show(f"{len(bench.labels)} clips", ["Without", "Mean error, deg", "Over 20 deg, %", "WER, %"], rows)


def _answer(bench, audio, recogniser, settings):
    listener = Listener(bench.array, recogniser, settings=settings)
    listener.partials = False
    answer = choose_answer(listener.feed(audio) + listener.finish(), listener.best_guess)
    return (str(answer.azimuth_deg), as_label(answer.text)) if answer else ("0", "")
