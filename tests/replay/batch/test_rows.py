"""What a row keeps of a clip's events, and what it does not invent."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import soundfile

from replay.batch.rows import Answer, choose_answer
from replay.batch.run import run_batch
from replay.batch.tasks import Outcome, Task
from replay.bundled import FOLDER
from robot_listen import Listener
from robot_listen.config import Config
from robot_listen.events import Final, Stamper
from robot_listen.recognition.protocol import Transcript
from tests.support.replaying import rows_of, run, save
from tests.support.running import off_by
from tests.support.scenes import free_field


def final(number, start, azimuth_deg, evidence, text, confidence=0.8):
    return Final(
        **Stamper("").envelope(Final, start + 1),
        utterance=number,
        talker=number,
        azimuth_deg=azimuth_deg,
        azimuth_confidence=0.9,
        start=start,
        end=start + 1,
        reason="pause",
        evidence=evidence,
        text=text,
        text_confidence=confidence if text else None,
        status="ok" if text else "no_speech",
    )


def test_an_empty_transcript_keeps_the_bearing():
    answers = []
    for recogniser in (None, SimpleNamespace(transcribe=lambda samples: Transcript(""))):
        listener = Listener(recogniser=recogniser)
        events = listener.feed(soundfile.read(FOLDER / "sample/audio/test/test_000001.flac")[0])
        answers.append(choose_answer(events + listener.finish(), listener.best_guess))
    truth, _ = rows_of(FOLDER / "sample/val.tsv")["audio/test/test_000001.flac"]
    assert answers[0] == answers[1]
    assert off_by(answers[1].azimuth_deg, truth) < 5


def test_a_sure_utterance_without_words_outweighs_a_guess_but_not_a_talker():
    wordless = final(1, 0, 155, 1.0, "")
    assert choose_answer([wordless], lambda: final(0, 5, 95, 0.005, "")) == Answer(155, "", guessed=False)
    assert choose_answer([wordless, final(2, 5, 95, 0.5, "Stop")], lambda: None).azimuth_deg == 95


@pytest.mark.parametrize("start", [0, 15, 28])
def test_a_short_word_from_the_talkers_place_is_kept_however_long_the_pause(start):
    events = [
        final(1, 10, 70, 3.0, "Sentence."),
        final(2, start, 72, 0.1, "Stop."),
        final(3, 5, 200, 0.1, "Eh"),
    ]
    assert choose_answer(events, lambda: None).text == ("Sentence. Stop." if start else "Stop. Sentence.")


@pytest.mark.parametrize("text", ["", "yeah"])
def test_a_guess_gives_its_bearing_and_its_accepted_text(text):
    assert choose_answer([], lambda: final(0, 5, 95, 0.01, text)) == Answer(95, text, guessed=True)


def test_a_guessed_row_is_named(tmp_path, caplog):
    def work(tasks):
        yield from ((task, Outcome(azimuth_deg=95.0, guessed=True)) for task in tasks)

    task = Task(path=tmp_path / "dog.wav", name="dog.wav", config=Config(asr="none"))
    assert run_batch([task], work, tmp_path / "solution.tsv", None) == 0
    assert "dog.wav: No clear speech" in caplog.text
    assert rows_of(tmp_path / "solution.tsv") == {"dog.wav": (95, "")}


@pytest.mark.usefixtures("recogniser")
def test_a_row_has_numbers_as_they_were_said_and_the_events_keep_digits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("a.wav"), free_field(soundfile.read(Path(__file__).with_name("numbers.flac"))[0], 70))
    run("replay", "a.wav", "--asr", "whisper-base.en", "--events", "events.jsonl", "--no-partials")
    assert rows_of(Path("solution.tsv"))["a.wav"][1] == "the code is one two three four"
    assert "1234" in Path("events.jsonl").read_text()
