"""`robot-listen transcribe`, from audio files to transcripts."""

import json
import logging
import re
import stat
from pathlib import Path

import numpy as np
import pysubs2
import pytest

from robot_listen import ListenError
from tests.support.manual import ROOT
from tests.support.replaying import run, save
from tests.support.running import words
from tests.support.scenes import free_field, speech

WHISPER, NO_ASR = ("--asr", "whisper-base.en"), ("--asr", "none")
TURNS = [(0, 40), (1, 200), (2, 40)]  # the sentence and its bearing
MEETING = np.concatenate([free_field(speech(number)[0], azimuth) for number, azimuth in TURNS])
MONO = free_field(speech(0)[0], 0, "mono")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def transcribe_segments(*arguments):
    run("transcribe", *arguments, "--out", "out.json")
    return json.loads(Path("out.json").read_text(encoding="utf-8"))["segments"]


def test_meeting_has_all_words_by_speaker_with_the_times_of_replay(caplog):
    caplog.set_level(logging.INFO)
    clip = save(Path("meeting.flac"), MEETING)
    run("enrol", "Ada <Lovelace>", save(Path("ada.wav"), np.tile(speech(1)[0], 5)), "--people", "people")
    segments = transcribe_segments(clip, *WHISPER, "--people", "people")
    assert [words(segment["text"]) for segment in segments] == [words(speech(n)[1]) for n, _ in TURNS]
    assert [segment["speaker"] for segment in segments] == ["Speaker 1", "Ada <Lovelace>", "Speaker 1"]
    assert "{0}/{0} s".format(len(MEETING) // 16000) in caplog.messages
    run("replay", clip, *WHISPER, "--events", "events.jsonl", "--no-partials")
    events = map(json.loads, Path("events.jsonl").read_text().splitlines())
    fields = "start", "end", "text", "words", "azimuth_deg"
    expected = [[event[field] for field in fields] for event in events if event["type"] == "final"]
    assert [[segment[field] for field in fields] for segment in segments] == expected


STEREO_GAINS = {"mono": [1], "dual mono": [1, 1], "right only": [0, 1], "opposite polarity": [1, -1]}


@pytest.mark.parametrize("gains", STEREO_GAINS.values(), ids=STEREO_GAINS)
def test_mono_and_stereo_need_no_array(gains):
    clip = save(Path("memo.wav"), free_field(speech(0)[0], 0, "mono", rate=44100) * gains, 44100)
    found = re.fullmatch(
        r"\[00:00:0[01]\.\d - 00:00:0\d\.\d\] Speaker 1: (.*)\n", run("transcribe", clip, *WHISPER)
    )
    assert words(found[1]) == words(speech(0)[1])


def test_numbered_files_are_clips_and_channel_files_are_one_take():
    for index in range(4):
        save(Path(f"parts/part{index + 1}.wav"), MONO)
        save(Path(f"take/meeting.CH{index + 1}.wav"), MEETING[:80_000, index])
    segments = transcribe_segments("parts", "take", *NO_ASR)
    assert [segment["audio"] for segment in segments] == [*(f"part{n}.wav" for n in "1234"), "meeting.wav"]
    assert [segment["azimuth_deg"] for segment in segments] == [None] * 4 + [pytest.approx(40, abs=2)]
    assert run("transcribe", "parts", *NO_ASR).count("# part") == 4
    run("transcribe", "parts", *NO_ASR, "--out", "out.SRT")
    assert [len(pysubs2.load(f"out.{number}.SRT")) for number in "1234"] == [1] * 4


def test_transcript_of_a_recording_is_private():
    run("transcribe", ROOT / "tests/stored/v1/recordings", *NO_ASR, "--out", "out.txt")
    assert "Speaker 1: [not transcribed]" in Path("out.txt").read_text()
    assert stat.S_IMODE(Path("out.txt").stat().st_mode) == 0o600


def test_only_an_unedited_transcript_is_replaced():
    clip, out = save(Path("memo.wav"), MONO), Path("out.vtt")
    for _ in range(2):
        run("transcribe", clip, *NO_ASR, "--out", out)
    transcript = out.read_text()
    with pytest.raises(ListenError, match="1 of 1 clips"):
        run("transcribe", clip, *NO_ASR, "--out", out, "--array", "uma8")
    assert out.read_text() == transcript
    out.write_text(edited := transcript.replace("Speaker 1", "Ada"))
    with pytest.raises(ListenError, match="not an unmodified output"):
        run("transcribe", clip, *NO_ASR, "--out", out)
    assert out.read_text() == edited != transcript
    with pytest.raises(ListenError, match=r"End it in \.txt, \.srt, \.vtt, \.json"):
        run("transcribe", clip, *NO_ASR, "--out", clip)


def test_damaged_clips_are_named_and_the_readable_part_is_written(caplog):
    clip = save(Path("clips/cut.wav"), MEETING)
    clip.write_bytes(clip.read_bytes()[: 44 + 8 * 80_000])
    Path("clips/broken.wav").write_text("no audio")
    with pytest.raises(ListenError, match="2 of 2 clips"):
        transcribe_segments("clips", *NO_ASR)
    assert "cut short" in caplog.text
    assert "broken.wav as audio" in caplog.text
    assert [segment["audio"] for segment in json.loads(Path("out.json").read_text())["segments"]] == [
        "cut.wav"
    ]
