"""Damaged files give their content or a message, and oversized ones are refused without being held."""

import json
import os
import resource
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.bundled import FOLDER
from replay.datasets import tsv
from replay.datasets.yaw_files import read_yaw, with_yaw
from replay.simulation.description import read_description
from replay.simulation.render import check
from robot_listen import ListenError, load_array
from robot_listen.capture.pieces import length
from robot_listen.config import Config, load_config
from robot_listen.recording.format import MANIFEST, Recording, runs
from robot_listen.recording.recorder import Recorder
from tests.support import replaying, running
from tests.support.fuzzing import ODD_VALUES, damaged_json, quick, with_bytes_changed
from tests.support.scenes import free_field, speech

V1 = Path(__file__).parent / "stored/v1"
(RUN,) = runs(V1 / "recordings")
MARKS, AUDIO = "00000001.marks.jsonl", "00000001.flac"
SAMPLE = FOLDER / "sample"
MEMORY_CAP = 1_500_000_000  # bytes of address space


@pytest.fixture
def accept_or_refuse():
    """Lets an example end in a `ListenError`, and fails the test unless both outcomes are common."""
    counts = Counter()

    @contextmanager
    def count_outcome():
        try:
            yield
        except ListenError:
            counts["refused"] += 1
        else:
            counts["accepted"] += 1

    yield count_outcome
    assert min(counts["accepted"], counts["refused"]) >= 3, counts


@st.composite
def damaged_toml(draw, path):
    lines = path.read_text(encoding="utf-8").splitlines()
    at = draw(st.sampled_from([n for n, line in enumerate(lines) if " = " in line]))
    value = draw(st.sampled_from([*map(json.dumps, ODD_VALUES), "nan", "inf", "2027-01-02", "[[nan, 0]]"]))
    lines[at] = f"{lines[at].partition(' = ')[0]} = {value}"
    return draw(st.just("\n".join(lines).encode()) | with_bytes_changed(path.read_bytes()))


@quick
@given(damaged_toml(V1 / "robot.toml"))
def test_any_settings_file(tmp_path, accept_or_refuse, content):
    shutil.copy(V1 / "array.toml", tmp_path)
    (tmp_path / "robot.toml").write_bytes(content)
    with accept_or_refuse():
        assert 0 < load_config(tmp_path / "robot.toml").vad.threshold < 1


@quick
@given(damaged_toml(V1 / "array.toml"))
def test_any_array_file(tmp_path, accept_or_refuse, content):
    (tmp_path / "array.toml").write_bytes(content)
    with accept_or_refuse():
        assert np.isfinite(load_array(tmp_path / "array.toml").mounted_positions).all()


@quick
@given(damaged_json((V1 / "scenes.json").read_bytes()))
def test_any_description(tmp_path, accept_or_refuse, content):
    (tmp_path / "scenes.json").write_bytes(content)
    with accept_or_refuse():
        [scene] = read_description(tmp_path / "scenes.json").scenes
        check(scene)
        assert all(0 < at < side for at, side in zip(scene.listener.position, scene.room.size, strict=True))


@quick
@given(
    st.tuples(st.just(MANIFEST), damaged_json((RUN / MANIFEST).read_bytes()))
    | st.tuples(st.just(MARKS), with_bytes_changed((RUN / MARKS).read_bytes()))
    | st.tuples(st.just(AUDIO), with_bytes_changed((RUN / AUDIO).read_bytes()[:3000]))
)
def test_any_recording(tmp_path, accept_or_refuse, damage):
    name, content = damage
    shutil.copytree(RUN, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with accept_or_refuse():
        pieces = list(Recording(tmp_path).pieces())
        if name == MANIFEST:  # the audio is intact
            assert sum(map(length, pieces)) == sum(map(length, Recording(RUN).pieces())) > 0
        for piece in pieces:
            assert length(piece) >= 0
            assert not isinstance(piece, np.ndarray) or piece.shape[1] == 4


@quick
@given(st.lists(st.tuples(*[st.floats().map(str) | st.text("0123,.-e", max_size=4)] * 2), max_size=4))
def test_any_yaw_file(tmp_path, accept_or_refuse, rows):
    tsv.write_tsv(tmp_path / "a.yaw.tsv", ["seconds", "yaw_deg"], rows)
    with accept_or_refuse():
        headings = read_yaw(tmp_path / "a.flac")
        assert len(headings) == sum(map(any, rows))
        assert [yaw.time for yaw in headings] == sorted(yaw.time for yaw in headings)
        assert np.isfinite([yaw.yaw_deg for yaw in headings]).all()
        assert sum(map(length, with_yaw([np.zeros((1000, 2))], headings, 100))) == 1000


def sparse(path):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    os.truncate(path, 5 * 10**9)


@pytest.mark.parametrize(
    ("command", "make", "message"),
    [
        ("replay a --config /dev/zero", None, "over 1 MB"),
        ("replay a --array a.toml", lambda: sparse(Path("a.toml")), "over 1 MB"),
        ("replay a --config a", lambda: Path("a").write_text("a = " + "[" * 9999), "nested too deeply"),
        ("replay a --config a", lambda: Path("a").write_text("a = " + "9" * 9999), "not valid TOML"),
        ("replay a", lambda: sparse(Path("a", MANIFEST)), "over 20 MB"),
        ("replay a.tsv", lambda: Path("a.tsv").write_text("audio\n" + "a\n" * tsv.MAX_LINES), "lines"),
        ("replay a.tsv", lambda: Path("a.tsv").write_text("\t" * (tsv.MAX_CELLS + 1)), "cells"),
        ("score val.tsv /dev/zero", lambda: shutil.copy(SAMPLE / "val.tsv", "."), "over 100 MB"),
        ("score scenes.dev.json a", lambda: sparse(Path("scenes.dev.json")), "over 200 MB"),
        ("simulate out --scenes a.json", lambda: sparse(Path("a.json")), "over 200 MB"),
        (f"simulate out --speech {'a' * 300}", None, "name too long"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, monkeypatch, command, make, message):
    monkeypatch.chdir(tmp_path)
    if make:
        make()
    done = running.run(
        *command.split(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert message in done.stderr


def test_printing_survives_an_old_locale_and_names_a_full_disk():
    score = "score", SAMPLE / "val.tsv", SAMPLE / "val.tsv"
    assert "0.00?" in running.run(*score, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    done = running.run(*score, preexec_fn=lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 1))
    assert done.returncode
    assert done.stderr.startswith("Error: The system says: No space left")


def test_a_recording_of_one_copied_microphone_gives_no_bearing(tmp_path, caplog):
    recorder = Recorder(tmp_path / "kept", Config(array=load_array(), asr="none"), "run", 10**8)
    recorder.add(free_field(speech(10)[0], 70)[:, [0, 0, 0, 0]])
    recorder.close()
    with pytest.raises(ListenError, match="1 of 1 clips"):
        replaying.run("replay", tmp_path / "kept", "--out", tmp_path / "solution.tsv")
    assert "one microphone's signal" in caplog.text
