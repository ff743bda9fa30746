"""The folder of enrolled voices."""

import json
import os
import resource
import signal
import stat
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from robot_listen import ListenError
from robot_listen.attention import people as store
from robot_listen.attention.people import People, VoiceMismatch
from robot_listen.attention.voice_files import MAX_FILE_BYTES, MAX_PRINTS, delete_person, write_person
from robot_listen.attention.voiceprint import shipped_encoder
from robot_listen.control import normalise_name
from tests.support.scenes import speech


@cache
def voice(sentence):
    return shipped_encoder().print_of(speech(sentence)[0])


@pytest.fixture
def file(tmp_path):
    People(tmp_path).enrol("Ada", voice(0))
    (path,) = tmp_path.iterdir()
    return path


def test_a_voice_comes_back_and_is_for_the_owner_alone(tmp_path):
    umask = os.umask(0)
    try:
        people = People(folder := tmp_path / "new" / "people")
        people.check("Ada")
        assert not any(tmp_path.iterdir())
        people.enrol("Ada", voice(0))
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    ((direction, weight),) = People(folder).prints["Ada"]
    assert (direction, weight) == (pytest.approx(voice(0).direction, abs=1e-5), voice(0).weight)


@pytest.mark.parametrize(("others", "mode"), [((), 0o700), (("notes.txt",), 0o755)])
def test_a_folder_is_closed_unless_it_holds_other_things(tmp_path, others, mode):
    tmp_path.chmod(0o755)
    for name in others:
        (tmp_path / name).touch()
    People(tmp_path).enrol("Ada", voice(0))
    assert stat.S_IMODE(tmp_path.stat().st_mode) == mode


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=90), max_size=3))
@example(["../x", "ada", "Ada", "CON", "李 雷", "\u0645\u200c\u0646", "a*", "\udcffa", "a\n"])
def test_any_name_is_kept_apart_or_refused(names):
    with tempfile.TemporaryDirectory() as root:
        people, kept = People(folder := Path(root, "people")), set()
        for name in names:
            try:
                people.enrol(name, voice(0))
                kept.add(normalise_name(name))
            except ListenError:
                assert not (name.isalnum() and len(name) <= 80)
        assert set(People(folder).prints) == kept
        assert all(name.splitlines() == [name] for name in kept)
        for name in kept:
            people.forget(name)
        assert not [path for path in Path(root).rglob("*") if path != folder]


def test_enrolling_again_adds_and_loses_nothing(file):
    People(file.parent).enrol("Ada", voice(3))
    (pooled,) = People(file.parent).prints["Ada"]
    assert pooled.weight == pytest.approx(voice(0).weight + voice(3).weight)
    with pytest.raises(VoiceMismatch, match="'Ada' is enrolled with a different voice"):
        People(file.parent).enrol("Ada", voice(1))
    assert len(People(file.parent).prints["Ada"]) == 1
    People(file.parent).enrol("Ada", voice(1), force=True)
    assert all(People(file.parent).log_odds(voice(sentence))["Ada"] > 3 for sentence in (6, 9))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2, "prints": "new"}, "later release"),
        ({"model": "other-1"}, "'Ada' for the model 'other-1'.*enrol that person again"),
        ({"person": "Eve"}, "renamed or edited"),
        ({"prints": []}, "enrol that person again"),
        ({"prints": [{"weight": 1, "direction": [1.0]}]}, "damaged"),
        ({"prints": [{"weight": 1, "direction": [0.0] * 128}]}, "damaged"),
    ],
)
def test_a_file_that_cannot_serve_is_named_kept_and_can_be_forgotten(file, change, cause, caplog):
    running = People(file.parent)
    file.write_text(text := json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ListenError, match=f"{file.name}.*{cause}"):
        People(file.parent)
    assert not running.prints
    with pytest.raises(ListenError, match=cause):
        running.enrol("Ada", voice(3))
    assert (caplog.text.count(file.name), file.read_text()) == (1, text)
    assert delete_person(file.parent, "Ada")
    assert not any(file.parent.iterdir())


def test_a_full_disk_leaves_the_earlier_voice(file):
    before, limits = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    people, handler = People(file.parent), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(ListenError, match="Cannot change the people"):
            people.enrol("Ada", voice(3))
        with pytest.raises(ListenError, match="Cannot change the people"):
            people.check("Bob")  # which decides the reply to an `enrol` request
        people.check_directory()  # forgetting needs no space
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [path.read_bytes() for path in file.parent.iterdir()] == [before]
    assert people.prints["Ada"][0].weight == voice(0).weight


def test_a_running_listener_follows_the_folder_and_a_copy_does_not_touch_it(file):
    running = People(file.parent)
    copy = running.in_memory()
    copy.forget("Ada")
    copy.enrol("Eve", voice(2))
    People(file.parent).enrol("Bob", voice(1))
    assert set(running.prints) == {"Ada", "Bob"}
    delete_person(file.parent, "Ada")
    assert (set(running.prints), set(copy.prints)) == ({"Bob"}, {"Eve"})


def test_a_file_is_no_folder(file):
    for folder in (file, file / "below"):
        with pytest.raises(ListenError, match="Not a directory"):
            People(folder).check("Ada")


def test_the_limit_on_people(file, monkeypatch):
    monkeypatch.setattr(store, "MAX_PEOPLE", 1)
    People(file.parent).enrol("Ada", voice(3))
    with pytest.raises(ListenError, match="the limit"):
        People(file.parent).enrol("Bob", voice(1))


@pytest.mark.parametrize("samples", [np.zeros(0), np.ones(900), np.zeros(16000), np.full(16000, np.nan)])
def test_no_sound_has_no_print(samples):
    assert shipped_encoder().print_of(samples.astype(np.float32)) is None


def test_a_print_does_not_depend_on_the_level_or_the_silence_round_it():
    other = shipped_encoder().print_of(np.pad(speech(0)[0] * np.float32(1e-5), 256 * 200))
    assert other.direction @ voice(0).direction > 0.97


def test_forgetting_takes_a_draft_too_and_tells_of_a_folder_that_it_cannot_read(file):
    with pytest.raises(ListenError, match=r"Cannot change the people.*Not a directory"):
        delete_person(file, "Ada")
    assert not delete_person(file.parent / "absent", "Ada")
    file.rename(file.with_name(f".{file.name}.draft"))
    assert delete_person(file.parent, "Ada")
    assert not any(file.parent.iterdir())


def test_the_space_check_covers_the_largest_file(tmp_path):
    write_person(tmp_path, "\U00020000" * 80, [voice(0)] * MAX_PRINTS)
    assert next(tmp_path.iterdir()).stat().st_size < MAX_FILE_BYTES


def test_concurrent_enrolments_of_one_name_all_count(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: time.sleep(0.05))  # widens the race
    prints = [voice(sentence) for sentence in (0, 3, 6)]
    with ThreadPoolExecutor(len(prints)) as pool:
        list(pool.map(lambda one: People(tmp_path).enrol("Ada", one), prints))
    total_weight = sum(one.weight for one in People(tmp_path).prints["Ada"])
    assert total_weight == pytest.approx(sum(one.weight for one in prints))


@pytest.mark.parametrize("enrol_again", [False, True])
def test_stored_spellings_of_one_name_open_and_are_forgotten_together(tmp_path, enrol_again):
    for spelling, sentence in (("José ", 0), ("Jose\u0301", 1)):
        write_person(tmp_path, spelling, [voice(sentence)])
    if enrol_again:
        People(tmp_path).enrol("José", voice(3))
        assert len(list(tmp_path.iterdir())) == 1
    assert {name: len(prints) for name, prints in People(tmp_path).prints.items()} == {"José": 2}
    assert delete_person(tmp_path, "José")
    assert not any(tmp_path.iterdir())
