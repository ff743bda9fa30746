"""A robot that turns, talks, has noisy parts, and hears several people."""

import tracemalloc

import jiwer
import numpy as np
import pytest

from robot_listen import Array, Listener, ListenError, Settings, load_array
from robot_listen.control import Ignore, Speaking, Yaw
from robot_listen.localisation.heading import Heading
from robot_listen.units import signed_angle
from tests.support.listening import error, in_room, listen, mixed, of
from tests.support.running import words
from tests.support.scenes import free_field, speech

RING = load_array("ring16")


def yaw_at(seconds):
    """From 20 to 110 degrees between seconds 4 and 4.5."""
    return np.interp(seconds, [4, 4.5], [20, 110])


@pytest.fixture(scope="module")
def turning():
    """The talker stands at 120 degrees in the room."""
    mono = speech(9)[0]
    return free_field(mono, 120 - yaw_at(1 + np.arange(len(mono)) / 16000), snr_db=20)


@pytest.mark.parametrize("late_s", [0, 0.1])
def test_with_yaw_the_talker_keeps_their_place_in_the_world(turning, recogniser, late_s):
    messages = [(t + late_s, Yaw(yaw_at(t), t)) for t in np.arange(0, 10, 0.02)]
    events = listen(turning, recogniser, messages=messages)
    bearings, (final,) = of("bearing", events), of("final", events)
    assert max(abs(signed_angle(event.azimuth_world_deg - 120)) for event in bearings) < 3
    assert np.quantile([error(event, 120 - yaw_at(event.at)) for event in bearings], 0.9) < 2
    assert error(final, 10) < 2
    assert words(final.text) == words(speech(9)[1])


def test_without_yaw_it_locks_on_again(turning):
    events = listen(turning)
    bearings, (*left_behind, last) = of("bearing", events), of("final", events)
    assert all(event.azimuth_world_deg is None for event in bearings)
    assert last.start < 5.2
    assert all(final.end < 5.2 for final in left_behind)
    later = [event for event in bearings if event.at > 5.2 and event.utterance == last.utterance]
    assert len(later) > 30
    assert max(error(event, 10) for event in later) < 5


def test_a_first_yaw_in_mid_sentence_does_not_move_the_talker():
    events = listen(free_field(speech(6)[0], 50), messages=[(2.5, Yaw(200))])
    (final,) = of("final", events)
    assert (final.azimuth_deg, final.azimuth_world_deg) == pytest.approx((50, 250), abs=1)


def test_the_heading_between_after_and_across_messages():
    heading = Heading()
    for seconds, yaw_deg in ((1.0, 350), (1.2, 10), (1.1, 0), (9.0, 80)):
        heading.add(seconds, yaw_deg)
    turned = [heading.at(seconds) for seconds in (0, 1.05, 1.15, 5, 9.1, 100)]
    assert turned == pytest.approx([0, 5, 15, 20, 90, 90])


def test_two_overlapping_talkers_each_have_their_own_words(recogniser):
    scene = in_room([(speech(9)[0], 50, 1), (1.4 * speech(8)[0], 250, 3)], RING)
    first, second = sorted(of("final", listen(scene, recogniser)), key=lambda final: final.start)
    assert error(first, 50) < 3
    assert error(second, 250) < 3
    assert first.talker != second.talker
    assert words(first.text) == words(speech(9)[1])
    # The second speaks under the first throughout, and one microphone gives hardly any of their words.
    alone = recogniser.transcribe(scene[3 * 16000 : round(second.end * 16000), 0]).text
    wers = [jiwer.wer(*(" ".join(words(t)) for t in (speech(8)[1], text))) for text in (second.text, alone)]
    assert wers[0] <= min(0.4, wers[1] / 2)
    assert second.end == pytest.approx(
        3 + len(speech(8)[0]) / 16000, abs=0.5
    )  # the track ends with the talker


def test_one_talker_at_most_when_so_set():
    scene = mixed(free_field(speech(9)[0], 50), free_field(1.4 * speech(8)[0], 250, lead_s=3, seed=1))

    def most_open(events):
        return max(
            np.cumsum([(event.type == "speech_start") - (event.type == "speech_end") for event in events])
        )

    events = listen(scene, settings=Settings(max_talkers=1))
    assert (most_open(listen(scene)), most_open(events)) == (2, 1)
    assert error(of("final", events)[0], 50) < 3


def test_a_person_can_interrupt_the_robot_when_there_is_a_loopback(recogniser):
    robot = np.concatenate([speech(9)[0], speech(3)[0]])
    heard = in_room([(robot * 10 ** (15 / 20), 180, 0.55), (speech(2)[0], 60, 5)], RING)
    played = np.pad(robot, (8000, len(heard)))[: len(heard)]
    events = listen(np.c_[heard, played], recogniser, Array(positions=RING.positions, loopback=4))
    (final,) = of("final", events)
    assert error(final, 60) < 5
    assert words(final.text) == words(speech(2)[1])


def test_a_hissing_loopback_does_not_deafen(recogniser):
    scene = free_field(speech(0)[0], 60, "respeaker-usb", lead_s=0.5)
    scene[:, 5] = np.random.default_rng(5).normal(0, 1e-3, len(scene))
    (final,) = of("final", listen(scene, recogniser, "respeaker-usb"))
    assert words(final.text) == words(speech(0)[1])


@pytest.fixture(scope="module")
def dialogue():
    """The robot at 180 degrees from second 1, and then a person at 60."""
    robot = speech(3)[0]
    return mixed(free_field(robot, 180), free_field(speech(2)[0], 60, lead_s=1.5 + len(robot) / 16000))


@pytest.mark.parametrize("array", [RING, Array(positions=RING.positions, loopback=4)], ids=["none", "silent"])
def test_speaking_suppresses_the_robot_and_expires(dialogue, recogniser, array):
    scene = np.pad(dialogue, ((0, 0), (0, array.channel_count - 4)))
    events = listen(scene, recogniser, array, messages=[(0.9, Speaking(0.1 + len(speech(3)[0]) / 16000))])
    assert [words(final.text) for final in of("final", events)] == [words(speech(2)[1])]


def test_a_late_speaking_message_still_keeps_the_robots_words_out(dialogue, recogniser):
    messages = [(1.4, Speaking(60)), (1 + len(speech(3)[0]) / 16000, Speaking(0))]
    own, person = of("final", listen(dialogue, recogniser, messages=messages, partials=True))
    assert (own.status, own.text) == ("own_voice", "")
    assert words(person.text) == words(speech(2)[1])


@pytest.mark.parametrize(
    "how",
    [{"settings": Settings(ignore_sectors_deg=((160, -160),))}, {"messages": [(0, Ignore(((160, 200),)))]}],
    ids=["setting", "message"],
)
def test_an_ignored_sector_gives_no_talker(dialogue, how):
    assert [round(final.azimuth_deg) for final in of("final", listen(dialogue))] == [180, 60]
    assert [error(final, 60) < 3 for final in of("final", listen(dialogue, **how))] == [True]


def test_a_sector_can_be_the_whole_circle(dialogue):
    assert listen(dialogue, settings=Settings(ignore_sectors_deg=((0, 360),))) == []


def test_yaw_does_not_pile_up_while_no_audio_comes():
    listener = Listener()
    listener.feed(np.zeros((5000, 4)))
    listener.skip(0)
    tracemalloc.start()
    for number in range(10_000):
        listener.control(Yaw(number))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 300_000


@pytest.mark.parametrize("message", [Yaw(np.nan), Yaw(0, np.inf), Speaking(-1), Ignore(((0, 999),)), "yaw"])
def test_an_impossible_message_is_refused(message):
    with pytest.raises(ListenError, match="no valid control message"):
        Listener().control(message)
