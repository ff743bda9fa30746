import json
import os
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from replay.batch.rows import choose_answer
from replay.bundled import FOLDER
from robot_listen.arrays import load_array
from robot_listen.capture.pieces import Gap, give
from robot_listen.config import Config
from robot_listen.control import Yaw
from robot_listen.errors import ListenError
from robot_listen.events import Bearing, Final, decode
from robot_listen.listener import Listener
from robot_listen.recognition.protocol import Transcript
from robot_listen.recording.recorder import Recorder
from robot_listen.settings import VadSettings
from robot_listen.units import signed_angle
from tests.support import running
from tests.support.replaying import ASCII_LOCALE, rows_of, run, save
from tests.support.running import COMMAND
from tests.support.scenes import free_field, speech

DEAF = ("--asr", "none", "--jobs", "1")
LINE = ("--array", "ps-eye")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def talker():
    """Someone at 70 degrees."""
    return free_field(speech(0)[0], 70)


def events_in(path):
    return [decode(line) for line in Path(path).read_text().splitlines()]


def assert_near(azimuth, truth, within=3):
    assert abs(signed_angle(azimuth - truth)) < within


@pytest.mark.usefixtures("recogniser")
def test_the_sample_is_heard_and_scored():
    sample = FOLDER / "sample"
    outputs = "--events", "new/events.jsonl", "--no-partials", "--enhanced", "clean"
    run("replay", sample / "audio/test", "--asr", "whisper-base.en", "--jobs", "1", *outputs)
    figures = json.loads(run("score", sample / "val.tsv", "solution.tsv", "--json"))
    assert figures["clips"] == 3
    assert figures["mae_deg"] < 5
    assert figures["wer"] < 0.25
    assert all(text == text.lower() for _, text in rows_of(Path("solution.tsv")).values())
    finals = [event for event in events_in("new/events.jsonl") if isinstance(event, Final)]
    assert {final.audio for final in finals} == set(rows_of(Path("solution.tsv")))
    for final in finals:
        cleaned = soundfile.info(f"clean/{Path(final.audio).name}.{final.utterance:03d}.wav")
        assert cleaned.channels == 1
        assert cleaned.duration >= final.end - final.start - 0.1
    assert sorted(os.listdir()) == [".solution.tsv.sha256", "clean", "new", "solution.tsv"]


def test_the_output_is_the_same_for_any_number_of_jobs(talker):
    for turn in range(3):
        save(Path(f"in/{turn}.flac"), np.roll(talker, turn, axis=1))
    for jobs in (1, 2):
        run(
            "replay",
            "in",
            "--asr",
            "none",
            "--jobs",
            jobs,
            "--out",
            f"{jobs}.tsv",
            "--events",
            f"{jobs}.jsonl",
        )
    assert Path("1.tsv").read_bytes() == Path("2.tsv").read_bytes()
    for turn, (azimuth, _) in enumerate(rows_of(Path("2.tsv")).values()):
        assert_near(azimuth, 70 + 90 * turn)
    one, two = events_in("1.jsonl"), events_in("2.jsonl")
    for event in one + two:
        event.run = ""
    assert one == two != []


def test_audio_as_people_have_it_gives_the_same_bearing(talker):
    loud, holed = talker / np.abs(talker).max(), talker.copy()
    holed[20_000:20_010, 1] = np.nan
    for rate in (8000, 44_100, 96_000):
        save(Path(f"in/{rate}.wav"), soxr.resample(loud / 2, 16_000, rate), rate, "PCM_24")
    save(Path("in/offset.wav"), loud / 2 + [0.3, -0.2, 0.1, 0])
    save(Path("in/clipped.wav"), np.clip(loud * 3, -1, 1))
    save(Path("in/nan.wav"), holed, subtype="FLOAT")
    save(Path("in/padded with zeros é.FLAC"), np.pad(talker, [(8000, 24_000), (0, 0)]))
    run("replay", "in", *DEAF)
    rows = rows_of(Path("solution.tsv"))
    assert len(rows) == 7
    assert {name for name, (azimuth, _) in rows.items() if abs(azimuth - 70) > 3} == set()


def test_bad_clips_are_named_and_the_other_rows_written(talker):
    save(Path("good.wav"), talker)
    save(Path("copied.wav"), talker[:, [0, 0, 0, 0]])
    save(Path("six.wav"), talker[:, [0, 1, 2, 3, 0, 1]])
    save(Path("dead.wav"), talker * [1, 1, 0, 1])
    cut = save(Path("cut.flac"), talker)
    os.truncate(cut, cut.stat().st_size * 2 // 3)
    Path("junk\x1b[2J.wav").write_text("junk")
    names = ["junk\x1b[2J.wav", "good.wav", "copied.wav", "six.wav", "dead.wav", "cut.flac", "missing.wav"]
    Path("test.tsv").write_text("\n".join(["audio", *names]))
    done = subprocess.run([*COMMAND, "replay", "test.tsv", *DEAF], capture_output=True, text=True)
    assert done.returncode == 1
    said = dict(line.split(": ", 1) for line in done.stderr.splitlines() if ": " in line)
    assert "one microphone" in said["copied.wav"]
    assert "--array respeaker-usb" in said["six.wav"]
    assert "Channel 2 is dead" in said["dead.wav"]
    assert "cut short" in said["cut.flac"]
    assert "no file" in said["missing.wav"]
    assert "5 of 7" in said["Error"]
    assert "\x1b" not in done.stderr + Path("solution.tsv").read_text()
    rows = rows_of(Path("solution.tsv"))
    assert len(rows) == 7
    assert rows["copied.wav"] == rows["six.wav"] == rows["missing.wav"] == (0, "")
    for name in ("good.wav", "dead.wav", "cut.flac"):
        assert_near(rows[name][0], 70)


def test_a_run_that_hears_no_clip_leaves_the_earlier_results(talker):
    outputs = "replay", save(Path("a.wav"), talker), *DEAF, "--events", "events.jsonl"
    run(*outputs)
    with pytest.raises(ListenError, match="left as it was"):
        run(*outputs, "--array", "uma8")
    assert_near(rows_of(Path("solution.tsv"))["a.wav"][0], 70)
    assert_near(events_in("events.jsonl")[-1].azimuth_deg, 70)


def test_two_microphones_give_a_sure_bearing_only_on_a_line():
    run("replay", save(Path("a.wav"), free_field(speech(0)[0], 30, "ps-eye") * [1, 0, 0, 1]), *DEAF, *LINE)
    assert_near(rows_of(Path("solution.tsv"))["a.wav"][0], 30)
    run("replay", "a.wav", *DEAF, "--events", "events.jsonl")
    assert events_in("events.jsonl")[-1].azimuth_confidence < 0.5


def test_file_names_are_utf_8_in_any_locale(talker):
    for name in ("in/Küche.wav", "listed/é.wav"):
        save(Path(name), talker)
    shutil.copy("in/Küche.wav", b"in/\xfc.wav")
    Path("in/\udcfd.wav").touch()
    Path("list.tsv").write_text("audio\nlisted/é.wav\n", encoding="utf-8")
    Path("é.toml").write_text(f"positions = {json.dumps(load_array().positions)}")
    Path("robot.toml").write_text('array = "é.toml"', encoding="utf-8")
    options = "--config", "robot.toml", "--events", "events.jsonl", "--enhanced", "clean"
    done = running.run("replay", "in", "list.tsv", *DEAF, *options, env=ASCII_LOCALE)
    assert "1 of 4 clips had a problem" in done.stderr
    heard = {name for name, (azimuth, _) in rows_of(Path("solution.tsv")).items() if abs(azimuth - 70) < 3}
    assert heard == {"Küche.wav", r"\xfc.wav", "listed/é.wav"}
    assert {event.audio for event in events_in("events.jsonl")} == heard


@pytest.mark.parametrize(("resumes_deg", "text"), [(170, "words words"), (0, "words")])
def test_a_walkers_row_keeps_the_words_before_a_pause(resumes_deg, text):
    """They walk to 140 degrees. After a second, speech comes from further on their way, or from behind."""

    class Recogniser:
        def transcribe(self, samples):
            return Transcript("words")

    mono = speech(0)[0]
    walked = 30 * np.arange(len(mono)) / 16_000
    legs = [140 - walked[::-1], resumes_deg + walked]
    audio = np.vstack([free_field(mono, leg, lead_s=0.5, tail_s=0.5) for leg in legs])
    listener = Listener(recogniser=Recogniser())
    events = listener.feed(audio) + listener.finish()
    assert len({event.talker for event in events if isinstance(event, Final)}) == 2
    answer = choose_answer(events, listener.best_guess)
    assert answer.text == text
    if text != "words":
        assert_near(answer.azimuth_deg, legs[1][-1], within=10)


def test_the_longest_file_name_is_heard(talker):
    name = save(Path("a" * 251 + ".wav"), talker).name
    Path("test.tsv").write_text(f"audio\n{name}\n{name}.too.long\n")
    with pytest.raises(ListenError, match="1 of 2 clips"):
        run("replay", "test.tsv", *DEAF)
    assert_near(rows_of(Path("solution.tsv"))[name][0], 70)


def test_a_silent_clip_is_named_and_is_no_failure(caplog):
    run("replay", save(Path("silent.wav"), np.zeros((32_000, 4))), *DEAF)
    assert rows_of(Path("solution.tsv")) == {"silent.wav": (0, "")}
    assert "silent.wav: No sign of speech" in caplog.text


@pytest.mark.parametrize(
    "outputs",
    [
        ["--out", "audio"],
        ["--out", "audio/val/a.wav/solution.tsv"],
        ["--out", "audio/val/a.wav"],
        ["--out", "val.tsv"],
        ["--out", "first of a glob.WAV"],
        ["--out", "audio/val/a.yaw.tsv"],
        ["--events", "solution.tsv"],
        ["--events", "audio"],
        ["--enhanced", "val.tsv"],
    ],
)
def test_a_bad_output_is_found_before_the_work(outputs, monkeypatch):
    save(Path("audio/val/a.wav"), np.zeros((100, 4)))
    Path("val.tsv").write_text("audio\naudio/val/a.wav\n")
    Path("audio/val/a.yaw.tsv").touch()
    monkeypatch.setattr("replay.batch.clips.hear_clip", lambda task: pytest.fail("The work started."))
    with pytest.raises(ListenError, match="another path"):
        run("replay", "audio/val", *DEAF, *outputs)


def test_a_data_sets_own_array_is_used_unless_another_is_given(talker):
    save(Path("set/audio/val/a.flac"), talker)
    Path("set/array.toml").write_text(f"positions = {json.dumps(load_array().positions)}\nrotation_deg = 30")
    for options, azimuth in (([], 100), (["--array", "ring16"], 70)):
        run("replay", "set", *DEAF, *options)
        assert_near(rows_of(Path("solution.tsv"))["audio/val/a.flac"][0], azimuth)


def test_yaw_beside_the_clip_gives_world_bearings(talker):
    save(Path("a.wav"), talker)
    Path("a.yaw.tsv").write_text("seconds\tyaw_deg\n" + "".join(f"{n / 10}\t100\n" for n in range(100)))
    run("replay", "a.wav", *DEAF, "--events", "with.jsonl")
    run("replay", "a.wav", *DEAF, "--events", "without.jsonl", "--no-yaw")
    assert_near(events_in("with.jsonl")[-1].azimuth_world_deg, 170)
    assert events_in("without.jsonl")[-1].azimuth_world_deg is None


def test_a_recording_replays_with_its_settings_gaps_and_messages():
    config = Config(array=load_array("respeaker-usb"), asr="none", vad=VadSettings(hangover_s=0.9))
    audio = np.round(free_field(speech(0)[0], 200, "respeaker-usb") * 2**15) / np.float32(2**15)
    pieces = [Yaw(30, 0.0), audio[:32_000], Gap(4000), Yaw(30, 2.25), audio[32_000:]]
    listener, recorder = Listener(config.array, settings=config), Recorder(Path("rec"), config, "run", 10**9)
    live = [event for piece in pieces for event in give(listener, piece)] + listener.finish()
    for piece in pieces:
        recorder.add(piece)
    recorder.close()
    run("replay", "rec", "--events", "events.jsonl")
    replayed = events_in("events.jsonl")
    for event in live + replayed:
        event.run, event.audio = "", None
    assert [e for e in replayed if isinstance(e, Bearing | Final)] == [
        e for e in live if isinstance(e, Bearing | Final)
    ]
    assert "gap" in [event.reason for event in replayed if isinstance(event, Final)]
    assert list(rows_of(Path("solution.tsv"))) == [recorder.folder.name]


def test_memory_does_not_grow_with_the_clip(talker):
    peaks = []
    for repeats in (1, 7, 16):  # the first loads the kernels, and the second fills the listener's history
        save(Path("a.wav"), np.tile(talker, (repeats, 1)))
        tracemalloc.start()
        run("replay", "a.wav", *DEAF, "--events", "events.jsonl")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < talker.nbytes  # nine more repeats were read


def test_linked_outputs_are_written_through(talker):
    save(Path("a.wav"), talker)
    Path("solution.tsv").symlink_to("kept.tsv")
    for _ in range(2):
        run("replay", "a.wav", *DEAF)
    assert Path("solution.tsv").is_symlink()
    assert list(rows_of(Path("kept.tsv"))) == ["a.wav"]


def test_a_paced_replay_writes_a_solution_only_when_asked():
    save(Path("a.wav"), free_field(speech(10)[0], 70, lead_s=0.5, tail_s=0.3))
    paced = "replay", "a.wav", *DEAF, "--publish", "ipc://events.socket", "--events", "events.jsonl"
    run(*paced)
    assert not Path("solution.tsv").exists()
    run(*paced, "--out", "rows.tsv")
    [final] = [event for event in events_in("events.jsonl") if isinstance(event, Final)]
    assert final.time is not None
    assert rows_of(Path("rows.tsv"))["a.wav"][0] == pytest.approx(final.azimuth_deg, abs=0.01)
