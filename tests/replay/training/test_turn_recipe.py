"""A short run of the end-of-turn network's recipe. It needs the `train` extra."""

import shutil

import numpy as np
import pytest
import soundfile

from replay.bundled import FOLDER
from robot_listen.dsp.stft import BINS, FRAMES, FREQUENCIES
from robot_listen.vad.turn import CONTEXT_STEPS, TurnDetector
from tests.support.scenes import SPEECH

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("pitch_hz", [100, 220])
def test_the_pitch_is_found_in_semitones_from_the_talkers_own(pitch_hz):
    from replay.training.turn_network import BANDS, REACH, Prosody

    pitches_hz = np.repeat([pitch_hz, pitch_hz * 2 ** (5 / 12)], [CONTEXT_STEPS * FRAMES - 8, 8])[:, None]
    off_hz = (FREQUENCIES + pitches_hz / 2) % pitches_hz - pitches_hz / 2
    powers = np.exp(-((off_hz / 20) ** 2)) * (pitches_hz / 2 < FREQUENCIES) / FREQUENCIES
    semitones = Prosody()(torch.tensor(powers[None]).float())[0, BANDS:].argmax(0) - REACH
    assert semitones[[0, -1]].tolist() == pytest.approx([0, 5], abs=1)


def test_a_short_run_makes_weights_that_the_listener_can_use_and_resumes(tmp_path, capsys):
    from replay.training.turn import train

    data, out = tmp_path / "data", tmp_path / "out"
    voices, noises = shutil.copytree(FOLDER / "speech", data / "speech/bundled"), data / "noise/hiss"
    noises.mkdir(parents=True)
    for n in range(12):
        soundfile.write(noises / f"{n}.wav", np.random.default_rng(n).normal(0, 0.02, 16000), 16000)
    for folder, names in (
        (voices, [row["file"] for row in SPEECH]),
        (noises, [f"{n}.wav" for n in range(12)]),
    ):
        rows = [f"CC0\ttest\t{name}\t{name.split('-')[0]}\n" for name in names]
        (folder / "index.tsv").write_text("licence\tcredit\tfile\tkind\n" + "".join(rows), encoding="utf-8")

    train(data, out, copies=2, epochs=3)
    assert "Held out" in capsys.readouterr().out
    detector = TurnDetector(out / "turn.onnx")
    silent = detector.unfinished_log_odds()
    detector.hear(np.ones((FRAMES, BINS), np.float32))
    assert 0 < abs(detector.unfinished_log_odds() - silent) < 20

    made = (out / "turn.onnx").read_bytes()
    shutil.rmtree(data)
    train(data, out, copies=2, epochs=3)
    assert (out / "turn.onnx").read_bytes() == made
