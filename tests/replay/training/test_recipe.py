"""A short run of the recipe that makes the shipped weights. It needs the `train` extra and FluidSynth."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from replay.bundled import FOLDER
from robot_listen import load_array
from robot_listen.dsp.geometry import Geometry
from robot_listen.dsp.stft import STEP, Stft
from robot_listen.frontend import speech_mask
from robot_listen.frontend.analysis import Analyser
from robot_listen.vad.cues import CUES
from robot_listen.vad.track_vad import TrackVad
from tests.support.scenes import SPEECH, free_field, speech

torch = pytest.importorskip("torch")
pytest.importorskip("mido")
SOUNDFONT = Path("/usr/share/sounds/sf2/default-GM.sf2")
pytestmark = pytest.mark.skipif(
    not (shutil.which("fluidsynth") and SOUNDFONT.exists()), reason="no FluidSynth"
)


def index(folder, header, rows):
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"licence\tcredit\t{header}", *(f"CC0\ttest\t{row}" for row in rows)]
    (folder / "index.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


@pytest.fixture
def data(tmp_path):
    rng, root = np.random.default_rng(0), tmp_path / "data"
    voices = shutil.copytree(FOLDER / "speech", root / "speech/bundled")
    index(voices, "file\tkind", [f"{row['file']}\t{row['file'].split('-')[0]}" for row in SPEECH])
    noises = index(root / "noise/hiss", "file", [f"{n}.wav" for n in range(12)])
    for n in range(12):
        soundfile.write(noises / f"{n}.wav", np.convolve(rng.normal(0, 0.02, 16000), np.ones(n + 1)), 16000)
    rooms = index(root / "responses/lab", "file\troom\tazimuth", ["left.wav\tlab\t90"])
    (rooms / "array.toml").write_text("positions = [[0, 0.085, 0], [0, -0.085, 0]]")
    response = rng.normal(0, 0.01, (4000, 2)) * np.exp(-np.arange(4000) / 700)[:, None]
    response[[20, 28], [0, 1]] = 0.9
    soundfile.write(rooms / "left.wav", response, 16000)
    return root


def probabilities(weights):
    analyser, stft = Analyser(Geometry(load_array()), weights), Stft(4)
    scene = free_field(speech(2)[0], 60, lead_s=2)[: 70 * STEP].T
    return np.array(
        [analyser.process(stft.process(step)).probability for step in np.split(scene, 70, axis=1)]
    )


def test_a_short_run_makes_weights_that_the_listener_can_use_and_resumes(data, tmp_path, capsys):
    from replay.training.__main__ import train

    out, small = tmp_path / "out", {"rounds": 2, "scenes": 3, "track_scenes": 12, "tunes": 3}
    train(data, SOUNDFONT, out, speech_mask.WEIGHTS, **small)
    shipped, started, trained = map(
        probabilities, (speech_mask.WEIGHTS, out / "000.onnx", out / "speech_mask.onnx")
    )
    assert started == pytest.approx(shipped, abs=1e-3)
    assert np.abs(trained - shipped).max() > 1e-3
    assert trained[38:55].mean() > 0.8 > 0.2 > trained[15:28].mean()
    vad = TrackVad(out / "track_vad.onnx")
    assert 0 <= vad.open_log_odds <= vad.sure_log_odds
    assert np.isfinite(vad.process([0.0] * CUES)).all()
    with (out / "manifest.tsv").open(encoding="utf-8") as file:
        counts = {row["role"]: int(row["files"]) for row in csv.DictReader(file, delimiter="\t")}
    assert counts == {"noise": 12, "responses": 1, "speech": len(SPEECH)}

    assert "round 2" in capsys.readouterr().out
    made = (out / "speech_mask.onnx").read_bytes()
    train(data, SOUNDFONT, out, speech_mask.WEIGHTS, **small)
    assert not capsys.readouterr().out
    assert (out / "speech_mask.onnx").read_bytes() == made
