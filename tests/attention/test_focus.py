"""The focus follows its person. Finals go straight to a `Conversation`, so this is quick."""

from functools import cache
from types import SimpleNamespace

import pytest
from msgspec.structs import asdict

from robot_listen import Settings
from robot_listen.attention import voices as tracking
from robot_listen.attention.conversation import Conversation
from robot_listen.control import Attend, Enrol, Forget, Speaking
from robot_listen.events import Attended, Final, SpeechEnd, Stamper
from robot_listen.localisation.heading import Heading
from tests.support.scenes import speech


@cache
def excerpt(sentence):
    """Sentences n, n + 3 and n + 6 are one person's. None is too short to tell a voice by."""
    return SimpleNamespace(clean=lambda: speech(0)[0][:100] if sentence is None else speech(sentence)[0])


class Table:
    """Each utterance lasts a second, and is a new `talker`'s."""

    def __init__(self):
        settings, self.stamper, self.now_s = Settings(wake_words=("Jarvis",)), Stamper(""), 0
        self.conversation = Conversation(settings, tracking.Voices(settings), Heading(), self.stamper)

    def end(self, azimuth_deg, **more):
        start, self.now_s = self.now_s, self.now_s + 1
        span = {"start": start, "end": self.now_s, "reason": "pause", "evidence": 1.0}
        place = {"talker": self.now_s, "azimuth_deg": azimuth_deg, "azimuth_confidence": 1.0, **more}
        end = SpeechEnd(**self.stamper.envelope(SpeechEnd, self.now_s), utterance=self.now_s, **span, **place)
        self.conversation.notice(end)
        return end

    def conclude(self, end, sentence, text="Tea"):
        final = Final(**asdict(end), text=text, text_confidence=1.0, status="ok")
        return self.conversation.conclude(final, excerpt(sentence))[-1]

    def say(self, sentence, azimuth_deg, text="Tea", **more):
        return self.conclude(self.end(azimuth_deg, **more), sentence, text)

    def send(self, message):
        self.conversation.obey(message, self.now_s)

    @property
    def attended(self):
        return self.conversation.attended(self.now_s)


@pytest.mark.parametrize("merged_first", [False, True])
def test_attention_survives_two_numbers_proving_to_be_one_voice(monkeypatch, merged_first):
    table = Table()
    with monkeypatch.context() as patch:
        patch.setattr(tracking, "NEW_ODDS", 1e30)
        assert [table.say(0, 40).voice, table.say(3, 200).voice] == [1, 2]
    monkeypatch.setattr(tracking, "MERGE_LOG_ODDS", 1.0)
    if not merged_first:
        table.send(Attend(voice=2))
    assert table.say(3, 200).voice == 1
    if merged_first:
        table.send(Attend(voice=2))
    assert table.attended == Attended(voice=1, azimuth_deg=200)
    assert [table.say(6, 300).addressed, table.say(1, 300).addressed] == [True, False]


@pytest.mark.parametrize("is_busy", [False, True])
def test_somebody_who_was_just_named_is_known_by_their_place_too(is_busy):
    table = Table()
    first = table.say(0, 40)
    waiting = table.end(200) if is_busy else None
    table.send(Enrol(1, "Ada"))
    table.send(Attend(person="Ada"))
    if waiting:
        table.conclude(waiting, 1)
    assert (first.person, table.attended) == (None, Attended(1, "Ada", 40))
    assert table.conversation.preferred_deg(table.now_s) == 40
    assert table.say(None, 40).addressed


def test_a_slow_final_does_not_bring_back_the_place_of_an_earlier_attend():
    table = Table()
    first = table.end(200)
    table.send(Attend(azimuth_deg=10))
    table.end(200)
    table.send(Attend(azimuth_deg=90))
    table.conclude(first, None)
    assert table.conversation.preferred_deg(table.now_s) == 90


def test_attention_survives_a_corrected_name():
    (table := Table()).say(1, 40)
    table.send(Enrol(1, "Rob"))
    table.say(4, 40, "Jarvis")
    table.send(Enrol(1, "Bob"))
    final = table.say(7, 40)
    assert (final.person, final.addressed) == ("Bob", True)


def test_a_forgotten_person_is_no_longer_attended_to_or_preferred():
    (table := Table()).say(0, 40)
    for message in (Attend(voice=1), Enrol(1, "Ada"), Forget("Ada")):
        table.send(message)
    assert (table.attended, table.conversation.preferred_deg(table.now_s)) == (None, None)


@pytest.mark.parametrize(("answer_s", "addressed"), [(34, True), (36, False)])
def test_a_caller_waits_for_a_reply_that_began_before_their_call_ended(answer_s, addressed):
    table = Table()
    table.send(Speaking(20))
    table.say(None, 40, "Jarvis")
    table.now_s = answer_s
    assert table.say(None, 40).addressed == addressed


def test_a_line_array_attends_to_somebody_behind_it():
    (table := Table()).send(Attend(azimuth_deg=150))
    assert [table.say(None, deg, mirror_deg=180 - deg).addressed for deg in (70, 30)] == [False, True]
