"""Data sets that keep one mono file for each microphone."""

from pathlib import Path

import numpy as np
import pytest

from robot_listen.errors import ListenError
from tests.support.replaying import rows_of, run, save
from tests.support.scenes import free_field, speech

DEAF = ("--asr", "none", "--jobs", "1")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO")


@pytest.fixture(scope="module")
def talker():
    return free_field(speech(10)[0], 70, lead_s=0.5, tail_s=0.3)


def split(pattern, samples, numbers=(1, 2, 3, 4)):
    for number, channel in zip(numbers, samples.T, strict=False):
        save(Path("in", pattern.format(number)), channel)


def bearings():
    return {name: round(azimuth, -1) for name, (azimuth, _) in rows_of(Path("solution.tsv")).items()}


@pytest.mark.parametrize(
    ("pattern", "first", "name"),
    [
        ("take.CH{}.wav", 1, "take.wav"),
        ("take_mic{}.wav", 0, "take.wav"),
        ("take-{}_x.wav", 1, "take_x.wav"),
        ("ES2002a.Array1-{:02d}.flac", 1, "ES2002a.Array1.flac"),
        ("take/channel {}.wav", 1, "take"),
        ("day/take/{}.wav", 0, "day/take"),
    ],
)
def test_a_take_is_one_clip(talker, caplog, pattern, first, name):
    split(pattern, talker, range(first, first + 4))
    run("replay", "in", *DEAF, "--enhanced", "clean")
    assert bearings() == {name: 70}
    assert "Joined mono files into 1 clip" in caplog.text
    assert len(list(Path("clean").rglob("*.wav"))) == 1


@pytest.mark.parametrize(("pattern", "takes"), [("t{}_ch{{}}.wav", 4), ("t{}_{{}}.wav", 3)])
def test_numbered_takes_are_kept_apart(talker, pattern, takes):
    for take in range(takes):
        split(pattern.format(take), np.roll(talker, take, axis=1))
    run("replay", "in", *DEAF)
    assert bearings() == {f"t{take}.wav": 70 + 90 * take for take in range(takes)}


@pytest.mark.parametrize("cell", ["take/a.CH1.wav", "take/a.wav", "other"])
def test_a_table_names_a_take_by_a_file_or_as_a_whole(talker, cell):
    split("take/a.CH{}.wav", talker)
    split("other/mic{}.wav", talker)
    Path("in/val.tsv").write_text(f"audio\tazimuth_rel_robot_deg\ttext\n{cell}\t70\tstop\n")
    run("replay", "in/val.tsv", *DEAF)
    assert bearings() == {cell: 70}
    run("score", "in/val.tsv", "solution.tsv", "--report", "report.html")
    assert "No map" not in Path("report.html").read_text(encoding="utf-8")


def test_a_takes_yaw_file_is_read(talker):
    split("a.CH{}.wav", talker)
    Path("in/a.yaw.tsv").write_text("seconds\tyaw_deg\n0\t100\n")
    run("replay", "in", *DEAF, "--events", "events.jsonl")
    assert "azimuth_world_deg" in Path("events.jsonl").read_text()


def test_numbered_clips_with_all_channels_stay_clips(talker):
    for number in range(4):
        save(Path(f"in/ch{number}.wav"), talker)
    run("replay", "in", *DEAF)
    assert list(bearings().values()) == [70] * 4


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: split("a.CH{}.wav", x, (1, 2, 3)), "numbered 1, 2, 3, and the array needs 4"),
        (lambda x: split("a.CH{}.wav", x, (1, 2, 3, 5)), "without a gap"),
        (lambda x: [split(f"{take}_{{}}.wav", x) for take in (1, 2, 3, 4)], "does not tell"),
        (lambda x: [split("a.CH{}.wav", x), split("a.CH{}.wav", x[:9000], [2])], "differ in rate or length"),
        (
            lambda _: split("clip_{}.wav", np.column_stack([speech(n)[0][:24_000] for n in range(4)])),
            "no sound in common",
        ),
    ],
)
def test_files_that_leave_a_doubt_are_refused_with_the_cause(talker, caplog, make, cause):
    make(talker)
    with pytest.raises(ListenError, match="had a problem"):
        run("replay", "in", *DEAF)
    assert cause in caplog.text
    assert set(bearings().values()) == {0}


def test_the_other_formats_are_found_and_heard(talker):
    names = [f"a.{end}" for end in ("aiff", "au", "caf", "nist", "ogg", "rf64", "w64")]
    for name in names:
        save(Path("in", name), talker)
    run("replay", "in", *DEAF)
    assert bearings() == dict.fromkeys(names, 70)
