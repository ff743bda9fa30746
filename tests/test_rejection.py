"""Why a final has no text, in events and in the index of `--enhanced`."""

import csv
import sys
from pathlib import Path

import msgspec
import pytest
import soundfile

from robot_listen import ListenError
from robot_listen.control import Speaking
from robot_listen.events import Rejection, decode, encode
from robot_listen.recognition.jobs import Result
from robot_listen.recognition.protocol import Transcript
from robot_listen.settings import Settings
from tests.support import echoes
from tests.support.listening import listen, of
from tests.support.replaying import run, save
from tests.support.scenes import free_field, speech

SCENE = free_field(speech(0)[0], 70)


class FixedRecogniser:
    def __init__(self, text="=stop\tnow", confidence=0.001):
        self.transcript = Transcript(text, confidence)

    def transcribe(self, samples):
        return self.transcript


class FailingRunner(list):
    def __init__(self, status):
        self.status = status

    def submit(self, job):
        self.append(Result(job, self.status))

    def collect(self):
        return [self.pop(0) for _ in range(len(self))]


PROMPT = "what would you like to drink"
CASES = {
    "ok": ({"recogniser": FixedRecogniser("hello", 0.9)}, "ok", None),
    "no_words": ({"recogniser": FixedRecogniser("")}, "no_speech", Rejection("no_words")),
    "low_confidence": (
        {"recogniser": FixedRecogniser(), "settings": Settings(wake_words=("stop",))},
        "no_speech",
        Rejection("low_confidence", "=stop now", 0.001),
    ),
    "speaking_text": (
        {"recogniser": FixedRecogniser(PROMPT, 0.9), "messages": [(0.2, Speaking(0.6, PROMPT))]},
        "own_voice",
        Rejection("speaking_text", PROMPT, 0.9),
    ),
    "no_recogniser": ({}, "not_transcribed", Rejection("no_recogniser")),
    "overload": ({"runner": FailingRunner("dropped")}, "dropped", Rejection("overload")),
    "recogniser_failed": ({"runner": FailingRunner("error")}, "error", Rejection("recogniser_failed")),
}


@pytest.mark.parametrize(("options", "status", "expected"), CASES.values(), ids=CASES)
def test_final_names_its_rejection(options, status, expected):
    events = listen(SCENE, **options)
    (final,) = of("final", events)
    assert (final.status, final.rejection, bool(final.text)) == (status, expected, status == "ok")
    assert decode(encode(final)) == final
    assert not of("wake", events)


def test_utterance_that_began_just_before_speaking():
    (start,) = of("speech_start", listen(SCENE))
    (final,) = of("final", listen(SCENE, messages=[(start.at + 0.01, Speaking(9))]))
    assert (final.status, final.rejection) == ("own_voice", Rejection("speaking_began"))


def test_reason_of_a_later_release_still_decodes():
    (final,) = of("final", listen(SCENE))
    fields = msgspec.to_builtins(final) | {"rejection": {"reason": "new", "more": 1}}
    assert decode(encode(fields)).rejection == Rejection("new")


def test_enhanced_index_lists_each_file_with_its_rejection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "fixed", sys.modules[__name__])
    for name in ("a.wav", "sub/b.wav"):
        save(Path("clips", name), SCENE)
    arguments = "replay", "clips", "--enhanced", "clean", "--asr", "fixed:FixedRecogniser", "--jobs", 1
    run(*arguments)
    index = Path("clean/index.tsv")
    rows = list(csv.DictReader(index.read_text().splitlines(), delimiter="\t"))
    assert [(row["file"], row["clip"]) for row in rows] == [
        (f"{n}.001.wav", n) for n in ("a.wav", "sub/b.wav")
    ]
    for row in rows:
        assert (row["text"], row["rejection"], row["withheld_text"]) == ("", "low_confidence", "'=stop now")
        assert float(row["start"]) == pytest.approx(1.0, abs=0.3)
        assert (
            soundfile.info(Path("clean", row["file"])).duration > float(row["end"]) - float(row["start"]) > 1
        )
    index.write_text("my notes")
    with pytest.raises(ListenError, match="not an unmodified output"):
        run(*arguments)


def test_utterance_that_the_playback_explains(monkeypatch):
    # The utterance opens, and the evidence of a barge-in then falls short.
    monkeypatch.setattr("robot_listen.utterances.BARGE_IN_TO_KEEP", 1e6)
    (final,) = of("final", listen(echoes.captured(echoes.with_person(echoes.echo_of())), array=echoes.LOOPED))
    assert (final.status, final.rejection) == ("own_voice", Rejection("playback_echo"))
