"""Real nemo_toolkit, with a tiny model in place of the published weights."""

import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from replay.bundled import FOLDER
from robot_listen.errors import ListenError
from robot_listen.recognition import models
from robot_listen.recognition.models import load_recogniser, resolve_asr
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.settings import RecognitionSettings
from tests.support.local_hub import NO_NETWORK, local_hub, run_python
from tests.support.scenes import TEXTS, samples_of

pytestmark = pytest.mark.skipif(not models.nemo_is_installed(), reason="needs the nemo extra")

SENTENCES = ["sentence-0", "sentence-1", "sentence-2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from tests.nemo.tiny_model import build

    folder = tmp_path_factory.mktemp("tiny")
    build(folder)
    return folder


@pytest.mark.parametrize("beam_size", [1, 3])
@pytest.mark.parametrize("decoder", ["rnnt", "ctc"])
def test_speech_comes_out_as_its_words(folder, decoder, beam_size):
    settings = RecognitionSettings(decoder=decoder, beam_size=beam_size)
    recogniser = load_recogniser(str(folder / "hybrid.nemo"), settings)
    for name in SENTENCES * 2:  # twice, as NeMo leaves the model in training mode after a call
        assert recogniser.transcribe(samples_of(name)).text == TEXTS[name]


def test_the_setting_picks_the_decoder(folder):
    def text(decoder):
        recogniser = load_recogniser(str(folder / "mute-ctc.nemo"), RecognitionSettings(decoder=decoder))
        return recogniser.transcribe(samples_of("sentence-0")).text

    assert (text("rnnt"), text("ctc")) == (TEXTS["sentence-0"], "")


def test_a_model_with_one_decoder_uses_it(folder):
    recogniser = load_recogniser(str(folder / "ctc-only.nemo"))
    assert recogniser.transcribe(samples_of("sentence-1")).text == TEXTS["sentence-1"]


def test_silence_and_scraps_of_audio(folder):
    recogniser = load_recogniser(str(folder / "hybrid.nemo"))
    assert recogniser.transcribe(np.zeros(0, np.float32)).text == ""
    assert recogniser.transcribe(np.zeros(16000, np.float32)).text == ""
    assert recogniser.transcribe(np.full(170, 0.1, np.float32)).confidence is None


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_file_is_named(folder, tmp_path, kept):
    whole = (folder / "hybrid.nemo").read_bytes()
    (tmp_path / "cut.nemo").write_bytes(whole[: int(len(whole) * kept)])
    before = os.getcwd()
    with pytest.raises(ListenError, match=r"cut\.nemo.*NeMo"):
        load_recogniser(str(tmp_path / "cut.nemo"))
    assert os.getcwd() == before


def test_auto_ignores_nemo():
    assert resolve_asr("auto", paced=True).startswith("parakeet")


def test_fetched_by_name_then_quiet_and_offline(folder, tmp_path):
    (tmp_path / "hub").mkdir()
    shutil.copy(folder / "hybrid.nemo", tmp_path / "hub" / models.NEMO_FILE)
    with local_hub(tmp_path / "hub") as hub:
        fetched = run_python(tmp_path, hub.url, "-m", "robot_listen", "models", models.NEMO_MODEL)
        assert fetched.returncode == 0, fetched.stderr
        assert any(path.startswith(f"/nvidia/{models.NEMO_MODEL}/") for path in hub.downloads)
        script = f"""{NO_NETWORK}
from robot_listen import load_recogniser
from tests.support.scenes import samples_of
print(load_recogniser("fastconformer").transcribe(samples_of("sentence-2")).text)
"""
        used = run_python(tmp_path, hub.url, "-c", script)
    assert (used.stdout, used.stderr) == (TEXTS["sentence-2"] + "\n", "")


@pytest.mark.parametrize("decoder", ["rnnt", "ctc"])
def test_replay_writes_the_right_words(folder, tmp_path, decoder):
    (tmp_path / "settings.toml").write_text(f'[recognition]\ndecoder = "{decoder}"\n')
    shutil.copy(folder / "hybrid.nemo", tmp_path / "my model.nemo")
    options = ["--asr", "my model.nemo", "--config", "settings.toml", "--out", "solution.tsv", "--jobs", "1"]
    command = [sys.executable, "-m", "robot_listen", "replay", FOLDER / "sample" / "test.tsv", *options]
    subprocess.run(command, cwd=tmp_path, check=True)
    with (tmp_path / "solution.tsv").open(encoding="utf-8") as solution:
        texts = [row["text"] for row in csv.DictReader(solution, delimiter="\t")]
    assert texts == [as_label(TEXTS[name]) for name in SENTENCES]
