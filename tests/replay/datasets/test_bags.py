"""ROS 2 bags through `replay` and `transcribe`."""

import json
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.datasets.bags.timing import AudioMessage, align_messages
from robot_listen import ListenError
from tests.support.bags import (
    START_NS,
    make_audio,
    make_info,
    make_joint_states,
    make_orientations,
    write_bag,
)
from tests.support.replaying import run, save
from tests.support.running import words
from tests.support.scenes import free_field, speech

MONO, TEXT = speech(0)
START_S = START_NS / 1e9
# The robot turns through 180 degrees of yaw, where a quaternion's angle wraps, while the talker speaks.
YAW = [(step / 50, 150 + 15 * step / 50) for step in range(250)]
TALKER_DEG = 70 - 15 * (1 + np.arange(len(MONO)) / 16000)
PCM = np.rint(free_field(MONO, TALKER_DEG) * 2**15).astype("<i2")
AUDIO = make_info() + make_audio(PCM)


def replay_finals(path, *options):
    """The finals, without the fields that name the run, and their `time`."""
    events = path.with_name("events.jsonl")
    run("replay", path, "--out", path.with_name("rows.tsv"), "--events", events, "--asr", "none", *options)
    finals = [event for event in map(json.loads, events.read_text().splitlines()) if event["type"] == "final"]
    times = [final.pop("time", None) for final in finals]
    return [final | {"run": "", "audio": ""} for final in finals], times


@pytest.fixture(scope="module")
def file_finals(tmp_path_factory):
    clip = save(tmp_path_factory.mktemp("files") / "clip.wav", PCM)
    clip.with_suffix(".yaw.tsv").write_text("seconds\tyaw_deg\n" + "".join(f"{s}\t{y}\n" for s, y in YAW))
    finals, times = replay_finals(clip)
    assert times == [None]
    assert finals[0]["azimuth_world_deg"] == pytest.approx(220, abs=3)
    return finals


def scale_yaw(factor):
    return [(seconds, factor * yaw_deg) for seconds, yaw_deg in YAW]


SAME_INPUT = {
    "odometry": ("MCAP", lambda: AUDIO + make_orientations("odom", YAW), []),
    "imu": ("SQLITE3", lambda: AUDIO + make_orientations("imu", YAW), []),
    "unstamped, in odd sizes": (
        "SQLITE3",
        lambda: make_info() + make_audio(PCM, stamped=False, size=777) + make_orientations("odom", YAW),
        [],
    ),
    "both of audio_capture's topics, as floats": (
        "MCAP",
        lambda: (
            make_info(sample_format="F32LE")
            + make_audio(PCM / np.float32(2**15), "/audio/audio_stamped")
            + make_audio(PCM / np.float32(2**15), stamped=False)
            + make_orientations("odom", YAW)
            + make_orientations("imu", scale_yaw(-1))
        ),
        [],
    ),
    "base and head": (
        "MCAP",
        lambda: AUDIO + make_orientations("imu", scale_yaw(0.25)) + make_joint_states(scale_yaw(-0.75)),
        ["--imu-topic", "imu", "--head-joint", "head_pan", "--head-joint-clockwise"],
    ),
    "chosen topics and a stated format": (
        "MCAP",
        lambda: (
            make_audio(PCM, "/head/audio")
            + make_audio(PCM[:, ::-1], "/base/audio")
            + make_orientations("odom", YAW, "/filtered")
            + make_orientations("odom", scale_yaw(2))
        ),
        ["--audio-topic", "/head/audio", "--odometry-topic", "/filtered", "--format", "s16le"],
    ),
}


@pytest.mark.parametrize(("storage", "make_records", "options"), SAME_INPUT.values(), ids=SAME_INPUT)
def test_bag_gives_the_finals_of_files_at_its_own_times(
    tmp_path, file_finals, storage, make_records, options
):
    finals, times = replay_finals(write_bag(tmp_path / "run", make_records(), storage), *options)
    assert finals == file_finals
    assert times == [pytest.approx(START_S + finals[0]["end"], abs=1e-3, rel=0)]


def test_bag_without_embedded_definitions_or_metadata(tmp_path, file_finals):
    bag = write_bag(tmp_path / "run", AUDIO + make_orientations("odom", YAW), "SQLITE3")
    (storage,) = bag.glob("*.db3")
    with closing(sqlite3.connect(storage)) as database:  # as Humble writes it
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;")
    assert replay_finals(bag)[0] == file_finals
    (bag / "metadata.yaml").unlink()
    assert replay_finals(bag)[0] == file_finals


@pytest.mark.parametrize("stamped", [True, False])
def test_lost_messages_keep_later_times_and_delayed_ones_lose_nothing(tmp_path, file_finals, stamped):
    audio = make_audio(np.tile(PCM, (2, 1)), stamped=stamped)
    duration_s = len(PCM) / 16000
    # Delivery stalls for 0.8 s in the first sentence, and 1 s is lost before the second.
    audio = [(2.8 + s / 1e6 if 2 < s < 2.8 else s, *rest) for s, *rest in audio if abs(s - duration_s) > 0.5]
    finals, times = replay_finals(write_bag(tmp_path / "run", make_info() + audio))
    end_s = file_finals[0]["end"]
    assert [final["reason"] for final in finals] == ["pause", "pause"]
    assert [final["end"] for final in finals] == pytest.approx([end_s, end_s + duration_s], abs=0.13)
    assert times == pytest.approx([START_S + final["end"] for final in finals], abs=1e-3, rel=0)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(-300, 300))
def test_alignment_follows_drift_through_jitter(seed, drift_ppm):
    true_ns = np.rint(np.arange(3000) * 1e8 * (1 + drift_ppm / 1e6)).astype(int)
    delays_ns = np.random.default_rng(seed).exponential(2e7, len(true_ns)).astype(int)
    aligned = list(align_messages((AudioMessage(int(ns), b"x") for ns in true_ns + delays_ns), 10))
    errors_ns = [one.offset_ns + index * 10**8 - true_ns[index] for index, one in enumerate(aligned)]
    assert len(aligned) == len(true_ns)
    assert not any(one.lost_ns for one in aligned)
    assert np.abs(errors_ns[:-20]).max() < 2e7


NOISE = np.random.default_rng(0).integers(0, 256, (16000, 8), np.uint8)
SHORT = make_info() + make_audio(PCM[:3200])
REFUSED = {
    "/audio/audio, /base/audio. Choose with --audio-topic": (SHORT + make_audio(PCM[:9], "/base/audio"), []),
    "Give --audio-topic one of /audio/audio": (SHORT, ["--audio-topic", "/typo"]),
    "compressed (mp3)": (make_info(coding="mp3") + make_audio(NOISE), []),
    "as compressed audio does": (make_audio(NOISE), ["--format", "s16le"]),
    "No AudioInfo message": (SHORT[1:], []),
    "gives 2 formats": (SHORT + make_info(rate=48000), []),
    "the sample format 's16be'": (make_info(sample_format="S16BE") + SHORT[1:], []),
    "gives 0 channels": (make_info(channels=0) + SHORT[1:], []),
    "Try --array respeaker-usb": (make_info(channels=6) + SHORT[1:], []),
    "Its topics: /odom": (make_orientations("odom", YAW[:2]), []),
    "/odom, /other. Choose with --odometry-topic": (
        SHORT + make_orientations("odom", YAW[:2]) + make_orientations("odom", YAW[:2], "/other"),
        [],
    ),
    "Give one of them": (SHORT, ["--odometry-topic", "/odom", "--imu-topic", "/imu"]),
    "No message on /imu has an orientation": (
        SHORT + make_orientations("imu", YAW[:2], covariance=-1.0),
        ["--imu-topic", "/imu"],
    ),
    "Its joints: head_pan, wheel": (SHORT + make_joint_states(YAW[:2]), ["--head-joint", "neck"]),
}


@pytest.mark.parametrize("expected", REFUSED)
def test_refusal_names_the_choice_or_the_cause(tmp_path, caplog, expected):
    records, options = REFUSED[expected]
    with pytest.raises(ListenError):
        replay_finals(write_bag(tmp_path / "run", records), *options)
    assert expected in caplog.text


def test_truncated_bag_and_missing_extra_are_named(tmp_path, caplog, monkeypatch):
    (storage,) = write_bag(tmp_path / "run", AUDIO).glob("*.mcap")
    storage.write_bytes(storage.read_bytes()[:100_000])
    with pytest.raises(ListenError):
        replay_finals(storage)
    assert "mcap recover" in caplog.text
    monkeypatch.delitem(sys.modules, "replay.datasets.bags.reader")
    monkeypatch.setitem(sys.modules, "rosbags.rosbag2", None)
    with pytest.raises(ListenError):
        run("transcribe", storage, "--asr", "none")
    assert "robot-listen[bags]" in caplog.text


def test_damaged_message_retains_the_speech_before_it(tmp_path, caplog):
    bag = write_bag(tmp_path / "run", AUDIO, "SQLITE3")
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database:
        database.executescript(f"UPDATE messages SET data = x'0001' WHERE id = {len(AUDIO) - 10};")
    with pytest.raises(ListenError):
        replay_finals(bag)
    assert "is damaged" in caplog.text
    assert (tmp_path / "events.jsonl").read_text().count('"final"') == 1


def test_no_output_replaces_a_file_of_the_bag(tmp_path):
    bag = write_bag(tmp_path / "run", SHORT)
    with pytest.raises(ListenError, match="is an input"):
        run("replay", tmp_path, "--out", bag / "metadata.yaml", "--asr", "none")


def test_transcribe_takes_a_mono_bag_in_a_directory(tmp_path):
    write_bag(tmp_path / "bags/run", make_info(channels=1) + make_audio(PCM[:, :1]))
    run("transcribe", tmp_path / "bags", "--out", tmp_path / "run.json", "--asr", "whisper-base.en")
    (segment,) = json.loads((tmp_path / "run.json").read_text())["segments"]
    assert (segment["audio"], words(segment["text"])) == ("run", words(TEXT))
    assert segment["time"] == pytest.approx(START_S + segment["start"], abs=1e-3, rel=0)
