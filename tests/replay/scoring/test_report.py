"""The report's word errors and sound."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from replay.scoring import report
from robot_listen import load_array
from robot_listen.attention.people import People
from robot_listen.attention.voiceprint import Voiceprint, shipped_encoder
from robot_listen.config import Config
from robot_listen.control import Forget
from robot_listen.recording.recorder import Recorder
from tests.replay.scoring.test_score import HEADER, LABELS, _in_empty_folder, score  # noqa: F401
from tests.support.replaying import save
from tests.support.scenes import free_field, speech

ONE = HEADER + "x/a.flac\t270\tgo left\n"


def page(*options, labels=ONE, solution=ONE):
    score(solution, "--report", "report.html", *options, labels=labels)
    return Path("report.html").read_text(encoding="utf-8")


def sounds(html):
    found = re.findall(r'<figure class="(\w+)">.*?src="data:audio/mpeg;base64,([^"]*)"', html)
    return {kind: soundfile.read(io.BytesIO(base64.b64decode(data)))[0] for kind, data in found}


def likeness(sound, voice):
    """The share of the sound that is the voice, at the best delay."""
    return np.abs(signal.correlate(sound, voice)).max() ** 2 / (sound @ sound) / (voice @ voice)


def test_word_errors_are_counted_by_kind_and_stay_plain():
    labels = LABELS + "x/c.flac\t0\tleft\nx/d.flac\t0\t\n"
    rows = (
        "x/a.flac\t0\tturn lift now <b>\nx/b.flac\t0\tdon't there\nx/c.flac\t0\tlift\nx/d.flac\t0\tunscored\n"
    )
    html = page("--worst", "0", labels=labels, solution=HEADER + rows)
    table = re.findall("<tr><td>(.*?)</td></tr>", html.partition('<table class="words">')[2])
    assert [row.split("</td><td>") for row in table] == [
        ["Replaced", "2", "25.00%", "left → lift (2)"],
        ["Left out", "1", "12.50%", "go (1)"],
        ["Added", "1", "12.50%", "b (1)"],
    ]
    assert re.findall(r"<title>x/(\w).flac: (\d in \d)", html) == [
        ("a", "2 in 3"),
        ("b", "1 in 4"),
        ("c", "1 in 1"),
    ]


def test_labels_without_words_get_no_word_errors():
    assert "<h2>Word errors" not in page(labels=HEADER + "x/a.flac\t0\t\n")


@pytest.mark.parametrize(("rate", "dead"), [(16000, []), (48000, [0])])
def test_an_utterance_can_be_heard_before_and_after_cleaning(rate, dead):
    voice = speech(0)[0]
    clip = free_field(voice, 270, lead_s=4, snr_db=3, rate=rate)
    clip[:, dead] = 0
    save(Path("x/a.flac"), clip, rate)
    html = page()
    heard = sounds(html)
    assert len(heard["whole"]) / 16000 == pytest.approx(len(clip) / rate, abs=0.15)
    assert len(heard["before"]) == pytest.approx(len(heard["after"]), abs=1000)
    assert 0.5 < likeness(heard["before"], voice) < likeness(heard["after"], voice) - 0.05
    assert len(html) < 150_000


def test_speech_that_stayed_under_the_thresholds_can_be_heard_too():
    save(Path("x/a.flac"), free_field(speech(10)[0], 270, lead_s=4, snr_db=0))
    Path("deaf.toml").write_text("[vad]\nthreshold = 0.9999\n")
    html = page("--config", "deaf.toml")
    assert "(best guess): after cleaning" in html
    assert likeness(sounds(html)["after"], speech(10)[0]) > 0.3


@pytest.mark.parametrize(
    ("mode", "options", "audible"),
    [(0o644, [], True), (0o644, ["--no-audio"], False), (0o600, [], False), (0o600, ["--audio"], True)],
)
def test_private_voices_stay_out_of_the_page_unless_asked_for(mode, options, audible):
    save(Path("x/a.flac"), free_field(speech(10)[0], 270)).chmod(mode)
    assert ("data:audio" in page(*options)) == audible
    assert Path("report.html").stat().st_mode & 0o777 == mode


def test_only_the_worst_of_many_clips_have_sound(monkeypatch):
    monkeypatch.setattr(report, "AUDIBLE_CLIPS", 1)
    for name in "ab":
        save(Path(f"x/{name}.flac"), free_field(speech(10)[0], 270))
    html = page(labels=LABELS, solution=LABELS.replace("90", "0"))
    assert [(part[4:12], "<audio" in part) for part in html.split("<section>")[1:]] == [
        ("x/b.flac", True),
        ("x/a.flac", False),
    ]


def test_a_recorded_forget_does_not_reach_the_people(tmp_path):
    People("people").enrol("Ada", Voiceprint(np.eye(shipped_encoder().size, dtype=np.float32)[0], 1.0))
    config = Config(array=load_array(), asr="none", people=str(tmp_path / "people"))
    recorder = Recorder(Path("x"), config, "5f0c1e7a9b24", 10**7)
    recorder.add(Forget("Ada"))
    recorder.add(free_field(speech(10)[0], 270))
    recorder.close()
    rows = f"{HEADER}x/{recorder.folder.name}\t270\tgo left\n"
    assert "No map" not in page(labels=rows, solution=rows)
    assert list(People("people").prints) == ["Ada"]
