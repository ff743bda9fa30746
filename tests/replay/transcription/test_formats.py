"""Cues and formats, read back with ffmpeg and pysubs2."""

import html
import json
import re
import subprocess

import pysubs2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from replay.transcription.cues import make_cues
from replay.transcription.formats import FORMATTERS
from replay.transcription.segments import Segment
from robot_listen.events import TimedWord
from tests.support.running import need

MARKUP = "<i>a</i> & {\\an8} --> \x1b[31m b\n\n2\n00:00:09,000"


def make_segment(text, start=1.0, end=4.0, words=None, speaker="Ada"):
    fields = dict.fromkeys(("time", "azimuth_deg", "text_confidence", "language"))
    return Segment(
        audio="a.wav", speaker=speaker, start=start, end=end, text=text, status="ok", words=words, **fields
    )


def format_segments(suffix, *segments):
    return "".join(FORMATTERS[suffix](segments))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.text("abé", min_size=1, max_size=14), st.integers(0, 1500)), min_size=1, max_size=60
    )
)
def test_cues_hold_each_word_once_within_the_limits(tokens):
    words, time_ms = [], 0
    for word, pause_ms in tokens:
        words.append(TimedWord(word, (time_ms + pause_ms) / 1000, (time_ms + pause_ms + 200) / 1000, 1.0))
        time_ms += pause_ms + 200
    segment = make_segment(" ".join(word.word for word in words), words=tuple(words))
    cues, index = make_cues([segment], lambda _: "Ada: "), 0
    for cue, next_start_ms in zip(cues, [cue.start_ms for cue in cues[1:]] + [10**9], strict=True):
        cue_words = " ".join(cue.lines).split()[1:]
        assert cue_words == [word.word for word in words[index : index + len(cue_words)]]
        assert cue.start_ms == round(1000 * words[index].start)
        index += len(cue_words)
        assert round(1000 * words[index - 1].end) <= cue.end_ms <= min(cue.start_ms + 7000, next_start_ms)
        assert len(cue.lines) <= 2
        assert max(map(len, cue.lines)) <= 42
    assert index == len(words)


def test_cut_falls_in_the_pause():
    starts = [0, 1, 2, 4.5, 5.5, 6.5, 7.5, 8.5]
    words = tuple(TimedWord(f"w{index}", start, start + 1, 1.0) for index, start in enumerate(starts))
    cues = make_cues([make_segment(" ".join(word.word for word in words), words=words)], lambda _: "")
    assert [(cue.start_ms, cue.end_ms) for cue in cues] == [(0, 3000), (4500, 9500)]


def test_unspaced_text_without_word_times_is_cut_evenly():
    text = "请把水拿到厨房。" * 12
    cues = make_cues([make_segment(text, 0.0, 20.0)], lambda _: "")
    assert "".join(line for cue in cues for line in cue.lines) == text
    assert max(cell_len(line) for cue in cues for line in cue.lines) <= 42
    assert (cues[0].start_ms, cues[-1].end_ms) == (0, 20_000)
    assert max(cue.end_ms - cue.start_ms for cue in cues) <= 7000


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
def test_ffmpeg_and_pysubs2_read_markup_as_text(tmp_path, suffix):
    need("ffmpeg")
    segments = make_segment(MARKUP, speaker="<b>Zoë</b>"), make_segment("42", 3661.5, 3663.0, speaker=None)
    path = tmp_path / f"transcript{suffix}"
    path.write_text(format_segments(suffix, *segments), encoding="utf-8")
    converted = subprocess.run(["ffmpeg", "-v", "warning", "-i", path, "-f", "ass", "-"], capture_output=True)
    assert (converted.returncode, converted.stderr) == (0, b"")
    for subtitles in (pysubs2.load(path), pysubs2.SSAFile.from_string(converted.stdout.decode())):
        assert [(cue.start, cue.end) for cue in subtitles] == [(1000, 4000), (3_661_500, 3_663_000)]
        assert not re.search(r"\{\\[ib]1\}|\x1b", subtitles[0].text)
        assert re.search(r"i.a./i..*&.*an8.*31m.*b.*2.*00:00:09,000", html.unescape(subtitles[0].text))
        assert subtitles[1].plaintext == ("Unknown: 42" if suffix == ".srt" else "42")
    assert ("<v &lt;b&gt;Zoë&lt;/b&gt;>" in path.read_text(encoding="utf-8")) == (suffix == ".vtt")


def test_text_has_one_line_a_segment_and_json_is_exact():
    segment = make_segment(MARKUP, 59.96, 61.0, speaker="A\rB")
    expected = "[00:00:59.9 - 00:01:01.0] A B: <i>a</i> & {\\an8} --> [31m b 2 00:00:09,000\n"
    assert format_segments(".txt", segment) == expected
    assert [one["text"] for one in json.loads(format_segments(".json", segment, segment))["segments"]] == [
        MARKUP
    ] * 2
    assert json.loads(format_segments(".json")) == {"v": 1, "segments": []}
