"""Voices stay with people, and names with voices. Sentences n, n + 3 and n + 6 are one person's."""

from types import SimpleNamespace

import numpy as np
import pytest

from robot_listen import Listener, ListenError, Settings, load_array
from robot_listen.attention import voices as tracking
from robot_listen.attention.people import People
from robot_listen.attention.voiceprint import shipped_encoder
from robot_listen.attention.voices import Voices
from robot_listen.control import Attend, Enrol, Forget
from tests.support.listening import comparable, in_room, listen, of
from tests.support.replaying import run
from tests.support.scenes import speech

TURN_S = 6.0
SWAPPING = (0, 40), (1, 160), (2, 280), (4, 40), (5, 160), (3, 280)


def room(*spoken):
    """`spoken`: (sentence, bearing) pairs, one each `TURN_S`."""
    return in_room([(speech(n)[0], deg, 1 + TURN_S * k) for k, (n, deg) in enumerate(spoken)], load_array())


@pytest.fixture(scope="module")
def swapping():
    return room(*SWAPPING)


class Talk:
    """Gives `Voices` dry speech, one turn after another."""

    def __init__(self, people=None):
        self.voices, self.turns = Voices(Settings(), people), 0

    def say(self, sound, azimuth_deg=None):
        self.turns += 1
        samples, start = speech(sound)[0] if isinstance(sound, int) else sound, TURN_S * self.turns
        place = {"azimuth_deg": azimuth_deg or self.turns * 137 % 360, "azimuth_world_deg": None}
        final = SimpleNamespace(talker=self.turns, start=start, end=start + 3, azimuth_confidence=1, **place)
        return self.voices.identify(final, SimpleNamespace(clean=lambda: samples))

    def send(self, message):
        self.voices.check(message)
        self.voices.obey(message)


def enrolled(folder=None, **sentences):
    people = People(folder)
    for name, number in sentences.items():
        people.enrol(name, shipped_encoder().print_of(speech(number)[0]))
    return people


def test_people_who_swap_places_keep_their_voices_whatever_the_blocks(swapping, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = listen(swapping, settings=Settings(voices=True))
    assert [(final.voice, final.person) for final in of("final", events)] == [
        (voice, None) for voice in (1, 2, 3, 2, 3, 1)
    ]
    assert comparable(listen(swapping, settings=Settings(voices=True), block=777)) == comparable(events)
    assert not any(tmp_path.iterdir())


def test_the_enrolled_are_named_and_a_stranger_is_not(swapping, tmp_path):
    enrolled(tmp_path, Ada=6, Bob=9)
    finals = of("final", listen(swapping, settings=Settings(people=str(tmp_path))))
    assert [final.person for final in finals] == ["Ada", "Bob", None, "Bob", None, "Ada"]


@pytest.mark.parametrize("kept", [False, True])
def test_a_voice_is_named_and_forgotten_while_running(swapping, tmp_path, kept):
    options = Settings(people=str(tmp_path)) if kept else Settings(voices=True)
    messages = [(12.5, Enrol(2, "Bob")), (12.5, Attend(person="Bob")), (18.5, Enrol(1, "Ada"))]
    finals = of("final", listen(swapping, settings=options, messages=[*messages, (30.5, Forget("Ada"))]))
    assert [(final.voice, final.person, final.addressed) for final in finals[3:]] == [
        (2, "Bob", True),
        (3, None, False),
        (4, None, False),
    ]
    assert set(People(tmp_path).prints) == ({"Bob"} if kept else set())


def test_a_person_is_forgotten_though_the_stream_ends_at_once(tmp_path):
    enrolled(tmp_path, Ada=6)
    listener = Listener(settings=Settings(people=str(tmp_path)))
    listener.feed(np.zeros((1600, 4), np.float32))
    listener.control(Forget("Ada"))
    listener.finish()
    assert not People(tmp_path).prints


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (Enrol(2, "Ada"), "Voice 2 is not known"),
        (Attend(voice=2), "Voice 2 is not known"),
        (Attend(person="Ada"), "Nobody is enrolled as 'Ada'"),
        (Forget("Ada"), "Nobody is enrolled as 'Ada'"),
        (Enrol(1, "Ada\x1b[2J"), "no usable name"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(message, cause):
    (talk := Talk()).say(0)
    with pytest.raises(ListenError, match=cause):
        talk.voices.check(message)


def test_a_folder_that_fails_after_the_check_is_logged(tmp_path, caplog):
    (talk := Talk(People(tmp_path / "people"))).say(0)
    talk.voices.check(Enrol(1, "Ada"))
    (tmp_path / "people").touch()
    talk.voices.obey(Enrol(1, "Ada"))
    assert "`enrol` failed. Cannot change the people" in caplog.text
    assert "`enrol` failed" in talk.voices.problem
    assert talk.say(3) == (1, None)
    with pytest.raises(ListenError, match="Not a directory"):
        talk.voices.check(Enrol(1, "Ada"))
    with pytest.raises(ListenError, match="Not a directory"):
        Listener(settings=Settings(people=str(tmp_path / "people")))


def test_a_scrap_from_a_new_place_gets_no_voice():
    talk = Talk()
    assert [talk.say(sentence)[0] for sentence in (0, 1, 2)] == [1, 2, 3]
    assert talk.say(speech(3)[0][4000:6700]) == (None, None)
    assert talk.say(np.zeros(16000, np.float32)) == (None, None)


def test_two_at_once_do_not_spoil_a_voice():
    talk = Talk()
    assert talk.say(0, 90)[0] == 1
    talk.say(speech(6)[0][:32000] + speech(2)[0][:32000], 90)
    ada, eve, again = (talk.say(sentence)[0] for sentence in (3, 8, 5))
    assert ada == 1 != eve == again


def test_a_corrected_name_holds():
    (talk := Talk()).say(1)
    talk.send(Enrol(1, "Rob"))
    talk.send(Enrol(1, "Bob"))
    assert talk.say(4) == (1, "Bob")


def test_a_person_whom_another_program_forgets_is_no_longer_named(tmp_path):
    (talk := Talk(People(tmp_path))).say(1)
    talk.send(Enrol(1, "Bob"))
    People(tmp_path).forget("Bob")
    assert talk.say(4) == (2, None)


def test_the_voice_that_has_been_silent_longest_is_dropped(monkeypatch):
    monkeypatch.setattr(tracking, "MAX_VOICES", 2)
    talk = Talk()
    assert [talk.say(sentence)[0] for sentence in (0, 1, 3, 2, 6, 4)] == [1, 2, 1, 3, 1, 4]


def test_an_empty_setting_is_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    talk = Talk()
    talk.voices = Voices(Settings(voices=True, people=""))
    talk.say(1)
    talk.send(Enrol(1, "Bob"))
    assert (talk.say(4), list(tmp_path.iterdir())) == ((1, "Bob"), [])


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_second_voice_under_one_name_is_refused(is_applied):
    talk = Talk()
    assert [talk.say(sentence)[0] for sentence in (0, 1)] == [1, 2]
    (talk.send if is_applied else talk.voices.check)(Enrol(1, "Ada"))
    with pytest.raises(ListenError, match="different voice"):
        talk.voices.check(Enrol(2, "Ada"))
    talk.voices.check(Enrol(1, "Ada"))


@pytest.mark.parametrize("name", ["José ", "Jose\u0301", "\N{NO-BREAK SPACE}José"])
def test_a_person_forgotten_on_the_command_line_is_deleted_and_no_longer_attended(tmp_path, name):
    listener, silence = Listener(settings=Settings(people=str(tmp_path))), np.zeros((4096, 4), np.float32)
    (final,) = of("final", listener.feed(room((0, 40))) + listener.finish())
    listener.control(Enrol(final.voice, name))
    listener.control(Attend(person=name))
    listener.feed(silence)
    assert listener.attended.person == "José"
    run("enrol", "José", "--forget", "--people", tmp_path)
    assert (listener.attended, list(tmp_path.iterdir())) == (None, [])


def test_a_name_is_free_as_soon_as_its_forget_is_accepted():
    (talk := Talk(enrolled(Ada=0))).say(1)
    messages = Forget("Ada"), Enrol(1, "Ada")
    for message in messages:
        talk.voices.check(message)
    assert all(map(talk.voices.obey, messages))
    assert talk.say(4) == (1, "Ada")
