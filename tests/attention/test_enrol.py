"""`robot-listen enrol`, and what a replay does with people."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soxr

from replay.datasets.voice_samples import print_of_files
from robot_listen import ListenError, load_array
from robot_listen.attention.people import People
from robot_listen.attention.voiceprint import shipped_encoder
from robot_listen.config import Config
from robot_listen.control import Attend, Enrol, Forget
from robot_listen.events import decode
from robot_listen.recording.recorder import Recorder
from tests.support import running
from tests.support.listening import mixed, of
from tests.support.replaying import run, save
from tests.support.scenes import free_field, speech
from tests.support.virtual_card import VirtualCard

PEOPLE = "--people", "people"
BOB = speech(9)[0]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sounds_like(name):
    """Which of the three people. Bob is the second."""
    people = People("people")
    prints = (shipped_encoder().print_of(speech(sentence)[0]) for sentence in (3, 4, 5))
    return [number for number, heard in enumerate(prints) if people.log_odds(heard)[name] > 0]


@pytest.mark.parametrize("kind", ["mono", "quiet stereo", "telephone", "array", "bystander"])
def test_from_a_file(kind):
    sound, rate = {
        "mono": lambda: (np.pad(BOB, 48000), 16000),
        "quiet stereo": lambda: (np.outer(soxr.resample(BOB, 16000, 44100), [0, 0.02]), 44100),
        "telephone": lambda: (soxr.resample(BOB, 16000, 8000), 8000),
        "array": lambda: (free_field(BOB, 70, snr_db=10), 16000),
        "bystander": lambda: (mixed(free_field(BOB, 70), free_field(speech(0)[0], 200, lead_s=11)), 16000),
    }[kind]()
    assert run("enrol", "Bob", save(Path("bob.wav"), sound, rate), *PEOPLE) == "Enrolled Bob in people.\n"
    assert sounds_like("Bob") == [1]


def test_again_under_another_name_and_forgetting():
    bob = save(Path("bob.flac"), BOB)
    run("enrol", "Jose\u0301 ", bob, *PEOPLE)
    assert run("enrol", "José", bob, *PEOPLE) == "Added to the voice of José in people.\n"
    assert "They sound like José" in run("enrol", "Bob", bob, *PEOPLE)
    run("enrol", "Jose\u0301", "--forget", *PEOPLE)
    assert list(People("people").prints) == ["Bob"]


def test_a_different_voice_under_an_enrolled_name_needs_force():
    run("enrol", "Bob", save(Path("bob.flac"), BOB), *PEOPLE)
    arguments = "enrol", "Bob", save(Path("ada.flac"), speech(6)[0]), *PEOPLE
    with pytest.raises(ListenError, match=r"different voice.*--force"):
        run(*arguments)
    assert sounds_like("Bob") == [1]
    run(*arguments, "--force")
    assert sounds_like("Bob") == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Bob", "hiss.wav"], "hiss.wav holds no clear speech"),
        (["Bob", "bob.wav", "zeros.wav"], "zeros.wav holds no clear speech"),
        (["Bob", "word.wav"], "too little"),
        (["Bob", "six.wav"], "six.wav: .*respeaker-usb"),
        (["Bob", "Smith", "bob.wav"], "There is no file Smith"),
        (["bob.wav"], "name first"),
        (["bob.wav", "bob.wav"], "name first"),
        (["?", "bob.wav"], "no usable name"),
        (["Bob", "--forget"], "Nobody is enrolled"),
    ],
)
def test_nothing_is_stored_from_bad_input(arguments, cause):
    hiss = np.random.default_rng(0).normal(0, 0.1, (80000, 6))
    sounds = {"bob": BOB, "hiss": hiss[:, 0], "zeros": 0 * BOB, "word": speech(10)[0], "six": hiss}
    for name, sound in sounds.items():
        save(Path(f"{name}.wav"), sound)
    with pytest.raises(ListenError, match=cause):
        run("enrol", *arguments, *PEOPLE)
    assert not Path("people").exists()


def test_live():
    running.need("pulseaudio")
    command = [
        "timeout",
        str(running.PATIENCE_S),
        *running.COMMAND,
        "enrol",
        "Bob",
        *PEOPLE,
        "--device",
        "pulse",
    ]
    with (
        VirtualCard() as card,
        subprocess.Popen(command, env=card.env, stdout=subprocess.PIPE, text=True) as process,
    ):
        assert "Speak alone" in process.stdout.readline()
        for sentence in (9, 7, 1):
            card.play(free_field(speech(sentence)[0], 70, lead_s=0.6, tail_s=0.6))
        assert "Enrolled Bob" in process.stdout.read()
    assert sounds_like("Bob") == [1]


def record():
    """Ada is enrolled. Bob speaks, is enrolled, and speaks again; then she is forgotten."""
    run("enrol", "Ada", save(Path("ada.wav"), speech(6)[0]), *PEOPLE)
    config = Config(array=load_array(), asr="none", people=str(Path("people").absolute()))
    ada, bob, again = (free_field(speech(n)[0][:30000], 90 * n, lead_s=0.6, tail_s=1) for n in (0, 1, 4))
    for name in ("a" * 12, "b" * 12):
        recorder = Recorder(Path("runs"), config, name, 10**8)
        for piece in (ada, bob, Enrol(2, "Bob"), Attend(voice=9), again, Forget("Ada"), again[-4000:]):
            recorder.add(piece)
        recorder.close()


def named(events):
    return [final.person for final in of("final", map(decode, Path(events).read_bytes().splitlines()))]


def test_a_replay_leaves_the_people_alone_and_starts_each_clip_afresh(caplog):
    record()
    before = {path: path.read_bytes() for path in Path("people").iterdir()}
    run("replay", "runs", "--jobs", "1", "--events", "batch.jsonl")
    assert named("batch.jsonl") == ["Ada", None, "Bob"] * 2
    assert "Voice 9 is not known" in caplog.text
    (address,) = running.free_addresses()
    paced = running.run(
        "replay", max(Path("runs").glob("2*")), "--publish", address, "--events", "paced.jsonl"
    )
    assert (paced.returncode, named("paced.jsonl")) == (0, ["Ada", None, "Bob"])
    assert {path: path.read_bytes() for path in Path("people").iterdir()} == before


def test_a_replay_goes_on_without_a_recordings_people_but_not_without_the_users(caplog):
    record()
    shutil.rmtree("people")
    run("replay", "runs", "--jobs", "1", "--events", "events.jsonl")
    assert named("events.jsonl") == [None, None, "Bob"] * 2
    assert caplog.text.count("Going on without those names") == 1
    with pytest.raises(ListenError, match="There is no folder"):
        run("replay", "runs", *PEOPLE)
    assert not Path("people").exists()


def test_a_file_that_the_limit_cuts_off_before_its_speech_is_no_fault():
    files = [save(Path("first.wav"), BOB[:64000]), save(Path("late.wav"), np.pad(BOB, (32000, 0)))]
    assert print_of_files(files, max_s=5).weight == print_of_files(files[:1]).weight
