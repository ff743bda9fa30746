"""What users give `simulate`: speech, noise, options, edited descriptions and output folders."""

import errno
import os
import shutil
from unittest import mock

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from replay import bundled
from replay.simulation.description import Source
from replay.simulation.material import find_noise, find_speech
from replay.simulation.sounds import dry_sound
from replay.simulation.synthetic import SOUNDS
from robot_listen.cli import app
from robot_listen.errors import ListenError
from tests.support import running
from tests.support.manual import blocks
from tests.support.replaying import ASCII_LOCALE
from tests.support.simulation import edited, load, simulate, truths

SENTENCE = bundled.FOLDER / "speech/sentence-1.flac"
SMALL = "--clips 2 --test-clips 0 --seconds 4 --rt60 0.2"


def put(path, rate=16000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, np.tile(soxr.resample(soundfile.read(SENTENCE)[0], 16000, rate), (channels, 1)).T, rate
    )


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def librispeech(root):
    put(root / "dev-clean/19/198/19-198-0001.flac")
    (root / "dev-clean/19/198/19-198.trans.txt").write_text('19-198-0001 "SHOW ME THE WAY\n\n')
    return root


def common_voice(root):
    put(root / "clips/a.mp3", 48000)
    (root / "validated.tsv").write_text(
        'client_id\tpath\tsentence\tup_votes\n19\ta.mp3\t"SHOW ME THE WAY\t2\n'
    )
    return root


def windows_table(root):
    put(root / "wav files/é.WAV", 22050, 2)
    table = 'File\tText\tSpeaker\r\n\r\nwav files\\é.WAV\t"""SHOW\xa0ME  THE WAY"\t19\r\n'
    (root / "mine.tsv").write_bytes(table.encode("utf-8-sig"))
    return root / "mine.tsv"


@pytest.mark.parametrize("corpus", [librispeech, common_voice, windows_table])
def test_each_kind_of_corpus_gives_the_same_speech(tmp_path, corpus):
    [utterance] = find_speech(corpus(tmp_path))
    assert (utterance.text, utterance.speaker) == ('"SHOW ME THE WAY', "19")
    sound = dry_sound(
        Source(role="speech", files=(utterance.file,), level_db=0), 16000, np.random.default_rng()
    )
    original = soundfile.read(SENTENCE)[0]
    assert abs(len(sound) - len(original)) <= 1
    assert np.corrcoef(sound[:30_000], original[:30_000])[0, 1] > 0.98


def test_one_utterance_is_enough_for_the_contest_style(tmp_path):
    root = simulate(tmp_path / "set", "--clips 20 --describe-only --speech", librispeech(tmp_path / "corpus"))
    assert {
        source["role"] for scene in load(root / "scenes.json")["scenes"] for source in scene["sources"]
    } == {
        "talker",
        "noise",
        "music",
    }


def test_noise_is_sorted_by_its_table_or_its_folders(tmp_path):
    for name in ("Music/jazz/a.wav", "ambient/b.flac", "c.ogg", "._c.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    music, ambient, point = (str(tmp_path / name) for name in ("Music/jazz/a.wav", "ambient/b.flac", "c.ogg"))
    assert find_noise(tmp_path) == {"music": [music], "ambient": [ambient], "point": [point]}
    (tmp_path / "index.tsv").write_text("file\tkind\nc.ogg\tmusic\nambient/b.flac\t\n")
    assert find_noise(tmp_path) == {"music": [point], "ambient": [ambient]}
    (tmp_path / "index.tsv").write_text("file\tkind\nc.ogg\tmusik\n")
    with pytest.raises(ListenError, match="line 2: kind is 'musik'"):
        find_noise(tmp_path)


def test_a_slip_in_a_description_is_given_its_line(tmp_path):
    (tmp_path / "a.json").write_text('{\n"version": 1,\n"style": contest\n}')
    with pytest.raises(ListenError, match=r"a\.json, line 3"):
        simulate(tmp_path / "set", "--scenes", tmp_path / "a.json")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    files=st.lists(
        st.sampled_from([*SOUNDS, str(SENTENCE), "bundled:speech/command-0.flac"]), min_size=1, max_size=3
    ),
    seconds=st.floats(0.01, 5),
    offset_s=st.floats(0, 100),
    rate=st.sampled_from([8000, 16000, 44100]),
)
def test_any_files_fill_their_time(files, seconds, offset_s, rate):
    source = Source(role="noise", files=tuple(files), seconds=seconds, offset_s=offset_s, level_db=0)
    sound = dry_sound(source, rate, np.random.default_rng(0))
    assert len(sound) == round(seconds * rate)
    assert np.abs(sound).max() in (0, 1)
    assert seconds < 1 or sound[-rate:].any()


def test_a_description_renders_the_same_again_and_in_parallel(tmp_path):
    first = simulate(tmp_path / "first", SMALL, "--turn 10")
    again = simulate(tmp_path / "again", "--jobs 2 --scenes", first / "scenes.json")
    assert len(contents(first)) == 10
    assert contents(again) == contents(first)


def test_an_edit_in_place_leaves_nothing_of_the_old_rendering(tmp_path):
    root = simulate(tmp_path / "set", SMALL, "--turn 10")
    shutil.copy(SENTENCE, root / "mine.flac")

    def change(description):
        scene, _ = description["scenes"]
        description["scenes"] = [scene]
        scene["listener"] = {"position": [2, 2, 1.2], "heading_deg": 90}
        talker = {"role": "talker", "files": ["mine.flac"], "level_db": -30}
        scene["sources"] = [
            talker | {"text": "left", "position": [1, 2, 1.5]},
            talker | {"text": "right", "position": [3, 2, 1.5]},
        ]

    simulate(root, "--scenes", edited(root, change))
    [truth] = truths(root)
    assert [(talker["text"], talker["azimuth"]) for talker in truth["talkers"]] == [
        ("left", 90),
        ("right", 270),
    ]
    assert [path.name for path in (root / "audio/val").iterdir()] == ["val_000000.flac"]
    assert len((root / "val.tsv").read_text().splitlines()) == 1
    assert (root / "mine.flac").exists()


def test_a_rendering_that_a_scene_now_plays_is_not_replaced(tmp_path):
    root = simulate(tmp_path / "set", SMALL)
    noise = {"role": "speech", "files": ["audio/val/val_000001.flac"], "seconds": 1, "level_db": -40}
    path = edited(root, lambda description: description["scenes"][0]["sources"].append(noise))
    before = contents(root)
    with pytest.raises(ListenError, match="would replace"):
        simulate(root, "--scenes", path)
    assert contents(root) == before


def test_nothing_of_the_users_is_written_over(tmp_path):
    root = simulate(tmp_path / "set", SMALL, "--describe-only")
    edited(root, lambda description: description["scenes"].pop())
    (root / "val.tsv").write_text("mine")
    before = contents(root)
    for options in ([SMALL], ["--scenes", root / "scenes.json"]):
        with pytest.raises(ListenError, match="holds other files"):
            simulate(root, *options)
    assert contents(root) == before


def test_a_run_that_could_not_finish_its_labels_goes_on(tmp_path):
    def full_disk_at(name):
        def rename(draft, target):
            if target.name == name:
                raise OSError(errno.ENOSPC, "No space left on device")
            os.replace(draft, target)

        return mock.patch("pathlib.Path.replace", rename)

    for name in ("val_000001.flac", "truth.jsonl", "test.tsv"):
        with full_disk_at(name), pytest.raises(ListenError, match=f"{name}: No space"):
            simulate(tmp_path / "set", SMALL)
    assert contents(simulate(tmp_path / "set", SMALL)) == contents(simulate(tmp_path / "clean", SMALL))


def test_vanishing_values_render_as_zero_does(tmp_path):
    def rendered(value):
        def change(description):
            [scene] = description["scenes"]
            scene["listener"]["turn"] = {"start_s": 1, "seconds": 1, "degrees": value}
            scene["listener"]["heading_deg"] = 0
            for source in scene["sources"]:
                source |= {"distortion": value} if source["role"] == "robot" else {}
                source |= {"walk_deg_s": value} if source["role"] == "talker" else {}

        options = "--clips 1 --test-clips 0 --seconds 8 --rt60 0 --own-voice 0 --describe-only"
        root = simulate(tmp_path / str(value), options)
        return soundfile.read(simulate(root, "--scenes", edited(root, change)) / "audio/val/val_000000.flac")

    np.testing.assert_allclose(rendered(1e-320)[0], rendered(0)[0], atol=1e-4)


def test_file_names_are_utf_8_in_any_locale(tmp_path):
    table = windows_table(tmp_path / "Küche")
    put(tmp_path / "Lärm/ö.wav")
    options = *SMALL.split(), "--jobs", 1, "--speech", table, "--noise", tmp_path / "Lärm"
    done = running.run("simulate", tmp_path / "set", *options, env=ASCII_LOCALE)
    assert done.returncode == 0, done.stderr
    talker = load(tmp_path / "set/scenes.json")["scenes"][0]["sources"][0]
    assert talker["files"] == [str(tmp_path / "Küche/wav files/é.WAV")]


def test_the_manuals_description_renders(tmp_path):
    (tmp_path / "mine.json").write_text(*blocks("simulate", "json"))
    [truth] = truths(simulate(tmp_path / "set", "--scenes", tmp_path / "mine.json"))
    assert [truth["talkers"][0]["track"][end][1:] for end in (0, -1)] == [[90, 90], [0, 90]]


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("description", {"version": 2, "new": 1}, "later release"),
        ("description", {"array": None}, "needs an `array`"),
        ("scene", {"name": "../up"}, r"scenes\[0\].name"),
        ("scene", {"name": "val_000001"}, "2 scenes are called"),
        ("scene", {"secnods": 3}, r"unknown field `secnods` - at `\$.scenes\[0\]`"),
        ("scene", {"seconds": 1e9}, "<= 300"),
        ("scene", {"room": {"size": [9, 9, 4], "rt60_s": 0.05}}, "`rt60_s` over 0.17"),
        ("talker", {"position": [50, 1, 1]}, "outside the room"),
        ("scene", {"room": {"size": [9, 9, 4], "rt60_s": 1e-320}}, "`rt60_s` over 0.17"),
        ("description", {"array": {"positions": [[0, 0, 1e308], [0.1, 0, 1e308]]}}, r"positions\[0\]\[2\]"),
        ("talker", {"role": "speech", "start_s": 3.99999}, "past the scene's `seconds`"),
        ("talker", {"start_s": 3.9}, "past the end"),
        ("talker", {"files": ["gone.wav"]}, "no file .*gone.wav"),
        ("talker", {"files": ["scenes.json"]}, "as audio"),
        ("talker", {"voice_samples": ["a.wav"]}, "for the hearing aids"),
        ("talker", {"response": "a.wav"}, "needs the clarity style"),
        ("talker", {"role": "noise", "files": ["synthetic:bees"], "seconds": 1}, "no sound synthetic:bees"),
    ],
)
def test_a_bad_edit_is_refused_before_any_rendering(tmp_path, part, change, message):
    def spoil(description):
        scene = description["scenes"][0]
        {"description": description, "scene": scene, "talker": scene["sources"][0]}[part].update(change)

    path = edited(simulate(tmp_path / "set", SMALL, "--describe-only"), spoil)
    with pytest.raises(ListenError, match=message):
        simulate(tmp_path / "out", "--scenes", path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--style clarity --walk 10", "--walk has no effect"),
        ("--order 3", "--order has no effect"),
        ("--turn-seconds 1", "add --turn"),
        ("--scenes a.json --seed 0", "--seed has no effect"),
        ("--style clarity --turn 200", "up to 180"),
        ("--style clarity --array ring16 --head a.sofa", "not both"),
        ("--style clarity --head a.sofa", "as a SOFA file"),
        ("--seconds 1", "No utterance fits"),
        ("--min-words 99", "Lower --min-words"),
        ("--rt60 0.02", "needs `rt60_s` over"),
        ("--speech nowhere", "no file or folder"),
        ("--speech .", "no transcripts"),
        ("--noise .", "no noise"),
    ],
)
def test_bad_options_name_their_cause(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ListenError, match=message):
        simulate(tmp_path / "out", options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("value", ["5..1", "nan", "1,5", "1..2..3", "9999"])
def test_a_bad_range_is_refused(tmp_path, value):
    result = CliRunner().invoke(app, ["simulate", str(tmp_path), "--turn", value])
    assert result.exit_code == 2
    assert "--turn" in result.output


def test_silence_is_not_labelled_as_speech(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(8000), 16000)
    (tmp_path / "index.tsv").write_text("file\ttext\na.wav\tone two three\n")
    with pytest.raises(ListenError, match=r"a\.wav is silent"):
        simulate(tmp_path / "set", SMALL, "--speech", tmp_path)
