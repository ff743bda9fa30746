"""Who is addressed, and what stays ignored."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from robot_listen import Listener, ListenError, Settings
from robot_listen.attention.ignoring import IgnoredSectors
from robot_listen.control import Attend, Enrol, Forget, Ignore, Speaking, Vocabulary, Yaw
from robot_listen.localisation.heading import Heading
from robot_listen.recognition.jobs import result_of
from robot_listen.recognition.protocol import Transcript
from tests.support.listening import error, listen, mixed, of
from tests.support.scenes import free_field, speech

TURN_S = 4.5
CALLED = Settings(wake_words=("Jarvis",))


class Script:
    """A runner that gives each utterance its line, and keeps each result back for some polls."""

    def __init__(self, *lines, delays=()):
        self.lines, self.delays, self.waiting, self.jobs = lines, dict(enumerate(delays, 1)), [], []

    def submit(self, job):
        self.jobs.append(job)
        result = result_of(job, Transcript(self.lines[job.utterance - 1], 1.0))
        self.waiting.append((self.delays.get(job.utterance, 0), result))

    def collect(self):
        due = [result for polls, result in self.waiting if polls <= 0]
        self.waiting = [(polls - 1, result) for polls, result in self.waiting if polls > 0]
        return due


@cache
def turns(*spoken):
    """`spoken`: (sentence, bearing) pairs, one each `TURN_S`."""
    scenes = [
        free_field(speech(n)[0], deg, lead_s=1 + TURN_S * k, seed=k) for k, (n, deg) in enumerate(spoken)
    ]
    return mixed(*scenes)


TWO_PEOPLE = (1, 40), (2, 200), (4, 40), (5, 200)


def addressed(events):
    return [final.addressed for final in of("final", events)]


def test_nothing_is_marked_without_a_wake_word_or_attend():
    assert addressed(listen(turns(*TWO_PEOPLE[:2]), runner=Script("a", "b"))) == [None, None]


def test_the_caller_is_attended_to_and_the_others_are_still_published():
    events = listen(
        turns(*TWO_PEOPLE), runner=Script("Hello.", "Jarvis, hello?", "Coffee.", "Tea."), settings=CALLED
    )
    assert addressed(events) == [False, True, False, True]
    [wake] = of("wake", events)
    assert (wake.word, wake.utterance) == ("Jarvis", 2)
    assert error(wake, 200) < 5
    assert wake.at < of("final", events)[1].end  # from a partial, though none was wanted
    assert of("partial", events) == []


@pytest.mark.parametrize(("messages", "later"), [([], False), ([(4.8, Speaking(3))], True)])
def test_attention_ends_with_silence_but_not_while_the_robot_talks(messages, later):
    scene = mixed(turns((1, 40)), free_field(speech(4)[0], 40, lead_s=9))
    brief = replace(CALLED, attention_s=3)
    events = listen(scene, runner=Script("Jarvis", "Tea"), settings=brief, messages=messages)
    assert addressed(events) == [True, later]


def test_a_new_caller_takes_over_from_a_caller_but_not_from_attend():
    lines = "Jarvis", "Jarvis", "Tea", "Coffee"
    assert addressed(listen(turns(*TWO_PEOPLE), runner=Script(*lines), settings=CALLED)) == [
        True,
        True,
        False,
        True,
    ]
    order = [(0, Attend(azimuth_deg=45))]
    events = listen(turns(*TWO_PEOPLE), runner=Script(*lines), settings=CALLED, messages=order)
    assert addressed(events) == [True, True, True, False]


@pytest.mark.parametrize(
    "ending", [[(0, Attend(azimuth_deg=40, seconds=6))], [(0, Attend(azimuth_deg=40)), (6, Attend())]]
)
def test_attend_ends(ending):
    assert addressed(listen(turns(*TWO_PEOPLE), messages=ending)) == [True, False, False, False]


def test_the_place_that_is_attended_to_stays_in_the_room():
    messages = [(0, Yaw(100)), (0.1, Attend(azimuth_deg=40)), (4.5, Yaw(100)), (5, Yaw(130)), (5.2, Yaw(130))]
    assert addressed(listen(turns((1, 40), (4, 10), (2, 40)), messages=messages)) == [True, True, False]


def test_with_voices_the_caller_is_followed_to_another_place():
    scene = turns((4, 40), (2, 200), (7, 300), (5, 40))
    events = listen(scene, runner=Script("Jarvis", "a", "b", "c"), settings=replace(CALLED, voices=True))
    assert addressed(events) == [True, False, True, False]


def test_a_quiet_person_who_is_attended_to_is_heard_under_another():
    scene = mixed(free_field(speech(9)[0], 20), 0.12 * free_field(speech(2)[0], 150, lead_s=3))
    one = Settings(max_talkers=1)
    assert len(of("final", listen(scene, settings=one))) == 1
    finals = of("final", listen(scene, settings=one, messages=[(0, Attend(azimuth_deg=150))]))
    assert any(error(final, 150) < 10 and final.addressed for final in finals)
    assert any(error(final, 20) < 10 and not final.addressed for final in finals)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 300), min_size=4, max_size=4), st.sampled_from([160, 1000, 7001]))
def test_a_slow_recogniser_changes_nobodys_mark(delays, block):
    script = Script("Jarvis", "a", "b", "c", delays=delays)
    listener, scene, events = Listener(settings=CALLED, runner=script), turns(*TWO_PEOPLE), []
    cut = round((1 + 3 * TURN_S) * 16000)
    for part, message in ((scene[:cut], Attend(azimuth_deg=200)), (scene[cut:], Attend())):
        events += [
            event for at in range(0, len(part), block) for event in listener.feed(part[at : at + block])
        ]
        listener.control(message)
    events += listener.finish()
    while listener.pending:
        events += listener.poll()
    assert addressed(events) == [True, False, True, True]
    assert len(of("wake", events)) == 1


def test_a_new_vocabulary_holds_from_its_message_on():
    script, first = Script("a", "b"), Settings(vocabulary=("tea",))
    listen(turns(*TWO_PEOPLE[:2]), runner=script, settings=first, messages=[(5, Vocabulary(("Ada",)))])
    assert [job.hints.vocabulary for job in script.jobs if job.kind == "final"] == [("tea",), ("Ada",)]


@pytest.mark.parametrize("message", [Attend(voice=1), Attend(person="Ada"), Enrol(1, "Ada"), Forget("Ada")])
def test_voices_must_be_on_to_name_one(message):
    with pytest.raises(ListenError, match="--voices"):
        Listener().control(message)


@pytest.mark.parametrize(("frame", "heard"), [("world", False), ("robot", True)])
def test_a_television_stays_ignored_while_the_robot_turns(frame, heard):
    mono = speech(9)[0]
    yaws = [(at, Yaw(float(np.interp(at, [3, 4], [0, 90])))) for at in np.arange(0, 9, 0.05)]
    scene = free_field(mono, 180 - np.interp(1 + np.arange(len(mono)) / 16000, [3, 4], [0, 90]))
    fixed = Settings(ignore_sectors_deg=((165, 195),), ignore_frame=frame)
    assert bool(of("final", listen(scene, settings=fixed, messages=yaws))) == heard


def test_the_earlier_sectors_return_after_a_timed_ignore():
    heading = Heading()
    heading.add(0, 30)
    ignored = IgnoredSectors(Settings(ignore_sectors_deg=((170, 190),)), heading)
    ignored.obey(Ignore(((20, 40), (0, 360)), "world", 5), 1)
    assert ignored.at(2) == ((350, 10), (0, 360))
    assert ignored.at(6) == ((170, 190),)


def test_a_name_at_the_end_of_a_partial_wakes_only_at_the_pause():
    events = listen(turns((1, 40)), runner=Script("Oh, Jarvis?"), settings=CALLED)
    [wake], [final] = of("wake", events), of("final", events)
    assert final.end - 1.0 < wake.at < final.at
