"""Options that must reach the commands that run the service."""

import sys

import pytest

from replay.bundled import FOLDER
from robot_listen import ListenError
from robot_listen.events import Partial, Stamper
from tests.support.replaying import run
from tests.support.running import free_addresses


class Started(Exception):
    pass


@pytest.fixture
def live(tmp_path, monkeypatch):
    """Gives the settings with which `live` would start its service."""

    def service(config, *_, **__):
        raise Started(config)

    def start(*options):
        publish, control = free_addresses(2)
        with pytest.raises(Started) as started:
            run("live", "--input", tmp_path / "pcm", "--publish", publish, "--control", control, *options)
        return started.value.args[0]

    (tmp_path / "pcm").touch()
    monkeypatch.setattr("robot_listen.service.loop.Service", service)
    monkeypatch.setattr(sys.modules["robot_listen.cli.live"], "tune_process", lambda: None)
    return start


@pytest.mark.parametrize("language", ["de", "auto"])
def test_live_takes_a_model_that_knows_the_language(live, language):
    config = live("--language", language)
    assert (config.asr, config.language) == ("whisper-base", language)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["de", "--asr", "whisper-base.en"], "knows only English"), (["de-DE", "--asr", "none"], "Use de")],
)
def test_live_refuses_a_language_that_it_cannot_transcribe(live, options, cause):
    with pytest.raises(ListenError, match=cause):
        live("--language", *options)


def test_doctor_looks_for_the_languages_model_and_for_no_card_behind_a_pipe(tmp_path, monkeypatch):
    monkeypatch.setattr("robot_listen.recognition.models.is_cached", lambda name: True)
    (tmp_path / "piped.toml").write_text('[service]\ninput = "-"\n')
    skipped, model = run("doctor", "--config", tmp_path / "piped.toml", "--language", "de").splitlines()
    assert skipped.startswith("skipped The microphones come through `input`.")
    assert model == "ok      The model whisper-base is ready."


@pytest.mark.parametrize("options", [[], ["--no-partials"]])
def test_a_paced_replay_logs_partials_unless_told_not_to(tmp_path, monkeypatch, options):
    def listen(service, *_):
        for outlet in service._outlets:  # as when a subscriber wants partials
            outlet.show(Partial(**Stamper("robot").envelope(Partial, 1), utterance=1, text="go", stable=""))

    monkeypatch.setattr("robot_listen.service.loop.Service.listen", listen)
    monkeypatch.setattr("robot_listen.service.loop.prepare", lambda *_: None)
    monkeypatch.setattr("robot_listen.cli.paced.tune_process", lambda: None)
    outputs = "--events", tmp_path / "events.jsonl", "--publish", *free_addresses()
    run("replay", FOLDER / "demo.flac", "--asr", "none", *outputs, *options)
    assert ("partial" in (tmp_path / "events.jsonl").read_text()) == (not options)
