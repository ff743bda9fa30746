"""A short run of the recipe for the speaker encoder. It needs the `train` extra."""

import numpy as np
import pytest
import soundfile

from robot_listen.attention.voiceprint import Calibration, Encoder
from tests.support.scenes import SPEECH, speech

torch = pytest.importorskip("torch")


def write(folder, sounds):
    """`sounds`: (speaker, samples) pairs."""
    folder.mkdir(parents=True)
    for number, (_, samples) in enumerate(sounds):
        soundfile.write(folder / f"{number}.wav", samples, 16000)
    rows = (f"{number}.wav\t{speaker}\tCC0\ttest\n" for number, (speaker, _) in enumerate(sounds))
    (folder / "index.tsv").write_text("file\tspeaker\tlicence\tcredit\n" + "".join(rows))


def test_a_short_run_learns_makes_weights_that_the_listener_can_use_and_resumes(
    tmp_path, capsys, monkeypatch
):
    from replay.training import voice, voice_encoder

    said = [(row["voice"], speech(number)[0]) for number, row in enumerate(SPEECH[:9])]
    write(tmp_path / "speech/seen", said[3:])
    write(tmp_path / "speech/unseen", [(f"other {name}", samples) for name, samples in said])
    write(tmp_path / "noise/hiss", [("", np.random.default_rng(0).normal(0, 0.1, 32000))])
    torch.manual_seed(0)  # a teacher of the real one's shape. Even at random, it follows the spectrum
    layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 256, 3), "linear": torch.nn.Linear(256, 256)})
    torch.save(
        {"model_state": {k: 3 * v for k, v in layers.state_dict().items()}}, teacher := tmp_path / "t.pt"
    )
    monkeypatch.setattr(voice_encoder, "BATCHES", ((16, 65),))
    monkeypatch.setattr(voice_encoder, "UPDATES_PER_ROUND", 15)
    voice.train(tmp_path, teacher, tmp_path / "out", ["unseen"], updates=45)
    first, _, last = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert last < 0.8 * first
    encoder = Encoder(weights := tmp_path / "out/voiceprint.onnx")
    one, *others = (encoder.print_of(speech(number)[0]) for number in (1, 0, 9, 2))
    assert encoder.log_odds(one, others).argmax() == 1

    made = weights.read_bytes()
    voice.train(tmp_path, teacher, tmp_path / "out", ["unseen"], updates=45)
    assert not capsys.readouterr().out
    assert weights.read_bytes() == made


def test_the_fit_finds_the_log_odds_of_a_known_model():
    from replay.training.voice_calibration import fit

    rng, truth = np.random.default_rng(0), Calibration(0.5, 1, 0, 0.8, 24, 0)
    halves, seconds = np.arange(600), rng.choice([0.5, 2, 8], 600)
    voices = np.sqrt(0.8) * rng.normal(size=(300, 24))[halves // 2] + np.sqrt(0.2) * rng.normal(
        size=(600, 24)
    )
    heard = voices + rng.normal(size=(600, 24)) / np.sqrt(truth.gain * seconds)[:, None]
    found = fit(heard / np.linalg.norm(heard, axis=1)[:, None], seconds, halves, np.full(600, "one"))
    for length_s in (0.5, 8):
        ours, true = (
            one.log_odds(np.array([0.1, 0.4]), *2 * [one.weights(np.array(length_s), np.array(1))])
            for one in (found, truth)
        )
        assert ours == pytest.approx(true, abs=1.2)
