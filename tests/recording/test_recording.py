"""What `--record` writes comes back piece for piece, within its cap and through a full disk."""

import json
import logging
import resource
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from robot_listen import ListenError, load_array
from robot_listen.capture.pieces import Gap, length
from robot_listen.config import Config
from robot_listen.control import Speaking, Yaw
from robot_listen.recording import recorder
from robot_listen.recording.format import MANIFEST, Recording, runs
from robot_listen.recording.recorder import Recorder
from tests.support.running import until

CONFIG = Config(array=load_array(), asr="whisper-base.en", name="röbot")
RUN = "5f0c1e7a9b24"


@pytest.fixture(autouse=True)
def patient_close(monkeypatch):
    monkeypatch.setattr(recorder, "CLOSE_S", 60)


def noise(samples, channels=4, seed=0):
    whole = np.random.default_rng(seed).integers(-(2**23), 2**23, (samples, channels))
    return (whole / 2**23).astype(np.float32)


def record(folder, pieces, config=CONFIG, cap=10**7, run=RUN):
    writer = Recorder(folder, config, run, cap)
    for piece in pieces:
        writer.add(piece)
    writer.close()
    return writer


def timeline(pieces):
    """The samples with NaN for gaps, and what else happened at which sample."""
    blocks, marks, sample = [], [], 0
    channels = next(piece.shape[1] for piece in pieces if isinstance(piece, np.ndarray))
    for piece in pieces:
        if not isinstance(piece, np.ndarray):
            marks.append((sample, piece))
            piece = np.full((length(piece), channels), np.nan)
        blocks.append(piece)
        sample += len(piece)
    return np.concatenate(blocks), marks


@pytest.mark.parametrize("channels", [4, 18])
def test_samples_gaps_and_controls_come_back_exactly(tmp_path, channels):
    config = replace(CONFIG, array=replace(CONFIG.array, device_channels=channels))
    pieces = [Yaw(1, 0.0)]
    for seed in range(12):
        pieces += [noise(3001, channels, seed), Speaking(seed), noise(999, channels), Gap(seed * 50)]
    pieces.append(np.float32([[-1] * channels, [1 - 2**-23] * channels]))
    record(tmp_path / "a földer", pieces, config, cap=300_000 * channels)

    assert not runs(tmp_path)
    (stored,) = map(Recording, runs(tmp_path / "a földer"))
    assert (stored.config, stored.rate) == (config, 16000)
    assert len(list(stored.folder.glob("*.marks.jsonl"))) > 2
    (samples, marks), (truth, true_marks) = timeline(list(stored.pieces(700))), timeline(pieces)
    np.testing.assert_array_equal(samples, truth)
    assert marks == true_marks


def test_the_cap_covers_all_runs_and_spares_other_files(tmp_path):
    (tmp_path / "00000001.flac").write_text("mine")
    pieces = [noise(1000, seed=seed) for seed in range(150)]
    first, second = (record(tmp_path, pieces, cap=10**6, run=12 * digit) for digit in "ab")
    assert 600_000 < sum(path.stat().st_size for path in tmp_path.rglob("*.*")) < 10**6
    assert not first.folder.exists()
    assert (tmp_path / "00000001.flac").read_text() == "mine"
    samples, [(_, deleted)] = timeline(list(Recording(second.folder).pieces()))
    np.testing.assert_array_equal(samples[deleted.samples :], np.concatenate(pieces)[deleted.samples :])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("meanwhile", [False, True], ids=["before", "meanwhile"])
@pytest.mark.parametrize("name", ["kitchen", "{}-keep", "keep-{}", "{:.17}kitchen", "linked"])
def test_the_cap_spares_a_run_that_was_renamed_or_linked_and_does_not_count_it(tmp_path, name, meanwhile):
    root, pieces = tmp_path / "recordings", [noise(1000, seed=seed) for seed in range(40)]
    earlier, run = record(root, pieces[:5]).folder, record(root, pieces).folder
    before = contents(run), contents(earlier)
    writer = Recorder(root, CONFIG, RUN, 10**6) if meanwhile else None
    kept = run.rename(tmp_path / "archive" if name == "linked" else root / name.format(run.name))
    if name == "linked":
        run.symlink_to(kept)
    writer = writer or Recorder(root, CONFIG, RUN, 10**6)
    for piece in pieces:
        writer.add(piece)
    writer.close()
    assert (contents(kept), contents(earlier)) == before
    record(root, pieces * 3, cap=10**6)
    assert (contents(kept), earlier.exists()) == (before[0], False)


def test_recording_into_a_run_deletes_none_of_it(tmp_path):
    pieces = [noise(1000, seed=seed) for seed in range(100)]
    run = record(tmp_path, pieces).folder
    before = contents(run)
    record(run, pieces, cap=10**6)
    assert {name: (run / name).read_bytes() for name in before} == before


def test_each_deletion_is_logged(tmp_path, caplog):
    pieces = [noise(1000, seed=seed) for seed in range(100)]
    with caplog.at_level(logging.INFO):
        old = record(tmp_path, pieces).folder
        assert caplog.messages == []
        record(tmp_path, pieces[:1], cap=10**6)
    assert caplog.messages == [f"Deleted the oldest segment of {old} to keep within record_cap_mb."]


@pytest.mark.parametrize("name", ["00000001.flac", "00000001.marks.jsonl"])
def test_a_full_disk_is_reported_and_recording_resumes(tmp_path, name):
    writer = Recorder(tmp_path, CONFIG, RUN, 10**8)
    (writer.folder / name).symlink_to("/dev/full")
    pieces = [noise(8000, seed=seed) for seed in range(16)]
    writer.add(pieces[0])
    assert "Free space" in until(lambda: writer.problem, 30)
    for piece in pieces[1:]:
        writer.add(piece)
    writer.close()
    assert (writer.problem, writer.unrecorded) == (None, 80_000)

    (writer.folder / name).unlink(missing_ok=True)
    (writer.folder / name).touch()  # what a full disk and then a kill leave
    (writer.folder / "00000001.marks.jsonl").touch()
    samples, marks = timeline(list(Recording(writer.folder).pieces()))
    assert marks == [(0, Gap(80_000))]
    np.testing.assert_array_equal(samples[80_000:], np.concatenate(pieces[10:]))


def test_recording_resumes_after_its_folder_was_deleted_to_free_space(tmp_path):
    writer = Recorder(tmp_path / "kept", CONFIG, RUN, 10**8)
    (writer.folder / "00000001.marks.jsonl").symlink_to("/dev/full")
    pieces = [noise(8000, seed=seed) for seed in range(16)]
    writer.add(pieces[0])
    until(lambda: writer.unrecorded, 30)
    assert [path.name for path in writer.folder.iterdir()] == [MANIFEST]  # no empty files pile up
    shutil.rmtree(tmp_path / "kept")
    for piece in pieces[1:]:
        writer.add(piece)
    writer.close()
    assert (writer.problem, writer.folder.stat().st_mode & 0o777) == (None, 0o700)
    samples, _ = timeline(list(Recording(writer.folder).pieces()))
    np.testing.assert_array_equal(samples[80_000:], np.concatenate(pieces[10:]))


def test_a_start_that_fails_leaves_no_run(tmp_path):
    record(tmp_path, [])
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limit[1]))
    try:
        with pytest.raises(ListenError, match="Cannot record"):
            record(tmp_path, [])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert list(tmp_path.glob("[!.]*")) == []


def test_a_recording_that_was_cut_off_gives_what_it_has(tmp_path):
    writer, truth = Recorder(tmp_path / "live", CONFIG, RUN, 10**8), noise(50_000)
    writer.add(truth)
    flac = writer.folder / "00000001.flac"
    until(lambda: flac.exists() and flac.stat().st_size > 560_000, 30)
    copy = shutil.copytree(writer.folder, tmp_path / "cut")  # its header was never finished
    writer.close()
    (copy / flac.name).write_bytes((copy / flac.name).read_bytes()[:500_000])
    with (copy / "00000001.marks.jsonl").open("a") as marks:
        marks.write('{"sample":50000,"g')
    samples, _ = timeline(list(Recording(copy).pieces(1000)))
    assert len(samples) >= 39_000
    np.testing.assert_array_equal(samples, truth[: len(samples)])


def test_refusals_name_their_cause(tmp_path):
    writer = Recorder(tmp_path, CONFIG, "a", 10**7)
    with pytest.raises(ListenError, match="Another listener"):
        Recorder(tmp_path, CONFIG, "b", 10**7)
    writer.add(noise(100))
    writer.close()
    with pytest.raises(ListenError, match="Cannot record"):
        Recorder(writer.folder / MANIFEST / "below", CONFIG, "c", 10**7)
    (writer.folder / MANIFEST).write_text(json.dumps({"version": 2}))
    with pytest.raises(ListenError, match="later release"):
        Recording(writer.folder)


def test_a_run_is_the_newest_even_if_the_clock_was_set_back(tmp_path):
    record(tmp_path, [noise(100)]).folder.rename(tmp_path / "22000101T235959Z-before")
    record(tmp_path, [noise(100)], run="after")
    assert [run.name for run in runs(tmp_path)] == ["22000101T235959Z-before", "22000102T000000Z-after"]
