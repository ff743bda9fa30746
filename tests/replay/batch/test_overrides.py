"""Options and the keys of --config override a recording's settings one by one."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from replay.batch import planning
from robot_listen import load_array
from robot_listen.config import Config
from robot_listen.recording.recorder import Recorder
from robot_listen.settings import VadSettings
from tests.support.replaying import run

STORED = Config(
    array=load_array("respeaker-usb"),
    asr="none",
    language="de",
    wake_words=("Jarvis",),
    vocabulary=("Espresso",),
    voices=True,
    max_talkers=2,
    vad=VadSettings(threshold=0.6, hangover_s=0.9),
)


class PlanCaptured(Exception):
    pass


@pytest.mark.parametrize("pace_options", [[], ["--realtime"]])
@pytest.mark.parametrize(
    ("toml", "options", "expected_changes"),
    [
        ("", [], {}),
        ("max_talkers = 1", [], {"max_talkers": 1}),
        ("[vad]\nthreshold = 0.7", [], {"vad": replace(STORED.vad, threshold=0.7)}),
        ("vad.threshold = 0.5", [], {"vad": replace(STORED.vad, threshold=0.5)}),
        ("wake_words = []\nvoices = false", [], {"wake_words": (), "voices": False}),
        ('array = "ring16"', [], {"array": load_array("ring16")}),
        ('language = "fr"', ["--language", "en"], {"language": "en"}),
        ("", ["--language", "en"], {"language": "en"}),
        ("", ["--vocabulary", "empty.txt"], {"vocabulary": ()}),
        ("", ["--wake-word", "Ada"], {"wake_words": ("Ada",)}),
        ("", ["--asr", "auto"], {"asr": "auto"}),
    ],
)
def test_only_the_given_keys_change(tmp_path, monkeypatch, pace_options, toml, options, expected_changes):
    def capture_plan(*arguments, **keywords):
        raise PlanCaptured(*original_plan(*arguments, **keywords))

    monkeypatch.chdir(tmp_path)
    original_plan = planning.plan
    monkeypatch.setattr(planning, "plan", capture_plan)
    monkeypatch.setattr(planning, "resolve_asr", lambda name, **_: name)
    recorder = Recorder(Path("recording"), STORED, "run", 10**8)
    recorder.add(np.zeros((1600, 6), np.float32))
    recorder.close()
    Path("settings.toml").write_text(toml)
    Path("empty.txt").touch()
    with pytest.raises(PlanCaptured) as captured:
        run("replay", "recording", "--config", "settings.toml", *options, *pace_options)
    (task,) = captured.value.args
    assert task.config == replace(STORED, **expected_changes)
