"""An output replaces only an earlier one of its kind, and is no more open than the audio."""

import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from robot_listen.arrays import load_array
from robot_listen.config import Config
from robot_listen.errors import ListenError
from robot_listen.recording.recorder import Recorder
from tests.support.manual import ROOT
from tests.support.replaying import rows_of, run, save
from tests.support.scenes import free_field, speech

DEAF = ("--asr", "none", "--jobs", "1")
LABELS = "audio\tazimuth_rel_robot_deg\ttext\naudio/train/a.wav\t70.00\tstop\n"  # just as a solution looks
OUTPUTS = "--events", "events.jsonl", "--enhanced", "clean"


@pytest.fixture(scope="module")
def talker():
    return free_field(speech(10)[0], 70, lead_s=0.5, tail_s=0.3)


@pytest.fixture(autouse=True)
def _data_set(tmp_path, monkeypatch, talker):
    monkeypatch.chdir(tmp_path)
    save(Path("d/audio/train/a.wav"), talker).chmod(0o644)
    for folder in ("d", "d/audio", "d/audio/train"):
        Path(folder).chmod(0o755)
    Path("d/train.tsv").write_text(LABELS)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(*arguments):
    before = contents()
    with pytest.raises(ListenError, match="another path"):
        run(*arguments)
    assert contents() == before


@pytest.mark.parametrize("option", ["--out", "--events"])
@pytest.mark.parametrize(
    "target", ["d/train.tsv", "val.tsv", "link.tsv", "array.toml", "truth.jsonl", "watched.jsonl", "rec"]
)
def test_no_file_of_the_users_is_replaced(option, target):
    Path("val.tsv").write_text(LABELS)
    Path("link.tsv").symlink_to("d/train.tsv")
    Path("truth.jsonl").write_text('{"audio": "a.wav"}\n')
    shutil.copy(ROOT / "configs/arrays/ring16.toml", "array.toml")
    shutil.copytree(ROOT / "tests/stored/v1/recordings", "rec")
    Path("watched.jsonl").write_text('{"type": "health", "run": "a"}\n{"type": "final", "run": "a"}\n')
    if target == "rec":
        [target] = Path("rec").glob("*/*.events.jsonl")
    assert_refused("replay", "d/audio/train", "rec", *DEAF, "--array", "array.toml", option, target)


@pytest.mark.parametrize("out", ["solution.tsv", "d/val.tsv", "mine.tsv"])
def test_a_run_replaces_its_own_outputs_until_they_are_edited(out, talker):
    arguments = "replay", "d/audio/train", *DEAF, *OUTPUTS, "--out", out
    run(*arguments)
    save(Path("d/audio/train/b.wav"), talker)
    run(*arguments)
    assert len(rows_of(Path(out))) == 2
    Path(out).write_text(Path(out).read_text().replace("\t\n", "\tcorrected\n"))
    assert_refused(*arguments)


@pytest.mark.parametrize("name", ["solution.tsv", "events.jsonl"])
def test_a_corrected_output_is_kept_with_or_without_its_digest(name):
    arguments = "replay", "d/audio/train", *DEAF, *OUTPUTS
    run(*arguments)
    Path(name).write_text(Path(name).read_text().replace("a.wav", "b.wav"))
    assert_refused(*arguments)
    Path(f".{name}.sha256").unlink()
    assert_refused(*arguments)


def test_the_events_of_a_paced_replay_are_replaceable():
    run("replay", "d/audio/train", "--asr", "none", "--events", "events.jsonl", "--publish", "ipc://socket")
    assert '"health"' in Path("events.jsonl").read_text()
    run("replay", "d/audio/train", *DEAF, "--events", "events.jsonl")
    assert '"health"' not in Path("events.jsonl").read_text()


@pytest.mark.parametrize(("channels", "inputs"), [(4, []), (1, []), (1, ["clean/a.wav.001.wav"])])
def test_enhanced_audio_replaces_no_recording(channels, inputs):
    save(Path("clean/a.wav.001.wav"), np.zeros((100, channels)))
    clip = shutil.copy("d/audio/train/a.wav", "clean")
    assert_refused("replay", clip, *inputs, *DEAF, "--enhanced", "clean")


def test_enhanced_audio_is_kept_after_an_edit_that_preserves_its_tags():
    arguments = "replay", "d/audio/train", *DEAF, "--enhanced", "clean"
    run(*arguments)
    (path,) = Path("clean").glob("*.wav")
    content = path.read_bytes()
    assert content[36:40] == b"data"
    path.write_bytes(content[:44] + bytes(8000) + content[8044:])
    assert_refused(*arguments)


def test_a_report_replaces_only_a_report():
    shutil.copy("d/train.tsv", "solution.tsv")
    Path("notes.html").write_text("<!doctype html>Mine")
    shutil.copy("d/train.tsv", "d/val.tsv")
    for target in ("notes.html", "d/val.tsv"):
        assert_refused("score", "d/train.tsv", "solution.tsv", "--report", target)
    for _ in range(2):
        run("score", "d/train.tsv", "solution.tsv", "--report", "report.html", "--worst", "0")


def modes():
    written = [Path("solution.tsv"), Path("events.jsonl"), *Path("clean").rglob("*.wav")]
    assert len(written) > 2
    return {stat.S_IMODE(path.stat().st_mode) for path in written}


@pytest.mark.parametrize("closed", ["d/audio/train/a.wav", "d/audio"])
def test_outputs_are_as_private_as_the_clip(closed):
    Path("usual").touch()
    run("replay", "d/audio/train", *DEAF, *OUTPUTS)
    assert modes() == {stat.S_IMODE(Path("usual").stat().st_mode)}
    Path(closed).chmod(0o700)
    run("replay", "d/audio/train", *DEAF, *OUTPUTS)
    assert modes() == {0o600}


@pytest.mark.parametrize("pace", [[], ["--publish", "ipc://events.socket"]])
def test_outputs_of_a_recording_are_private(pace, talker):
    recorder = Recorder(Path("rec"), Config(array=load_array(), asr="none"), "run", 10**9)
    recorder.add(talker.astype(np.float32))
    recorder.close()
    run("replay", "rec", *OUTPUTS, *pace)
    assert modes() == {0o600}


def test_a_file_name_is_no_formula_and_a_tables_name_stays(talker):
    for name in ("=1+1.flac", "@a.flac", "-b.flac", "+c.flac", "a=1.flac"):
        save(Path("in", name), talker[:800])
    run("replay", "in", *DEAF)
    assert set(rows_of(Path("solution.tsv"))) == {
        "./=1+1.flac",
        "./@a.flac",
        "./-b.flac",
        "./+c.flac",
        "a=1.flac",
    }
    Path("in/test.tsv").write_text("audio\n=1+1.flac\n")
    for given in ("in/test.tsv", "in/=1+1.flac"):
        run("replay", given, *DEAF)
        assert list(rows_of(Path("solution.tsv"))) == ["=1+1.flac"]
