"""The robot never takes its own voice for a person's, and a person can interrupt it."""

from unittest.mock import Mock

import numpy as np
import pytest

from robot_listen import Listener
from robot_listen.control import Speaking
from robot_listen.frontend import echo_path
from tests.support.echoes import (
    BARGE_IN_S,
    LOOPED,
    PERSON,
    PERSON_DEG,
    PLAYED,
    RATE,
    TROUBLES,
    captured,
    echo_of,
    sounded,
    with_person,
)
from tests.support.listening import comparable, error, listen, of
from tests.support.running import words
from tests.support.scenes import speech

RAMP = np.arange(round(0.4 * RATE)) / RATE
CHIME = 0.3 * np.sin(2 * np.pi * 880 * RAMP) * np.exp(-6 * RAMP) * np.minimum(200 * RAMP, 1)


@pytest.mark.parametrize("trouble", TROUBLES)
def test_only_the_person_is_heard_whatever_happens_to_the_echo(trouble):
    events = listen(captured(with_person(echo_of(**TROUBLES[trouble]))), array=LOOPED)
    (start,), (final,) = of("speech_start", events), of("final", events)
    assert final.status == "not_transcribed"
    assert error(final, PERSON_DEG) < 5
    assert BARGE_IN_S - 0.2 < start.start < start.at < BARGE_IN_S + 1
    assert final.end == pytest.approx(BARGE_IN_S + len(PERSON[0]) / RATE, abs=0.5)


def test_a_canceller_that_learns_nothing_fails_safe(monkeypatch, recogniser):
    scene, adapt = captured(echo_of()), Mock(side_effect=lambda mic_signal, *_: 0 * mic_signal)
    assert of("final", listen(scene[:, :4])), "without the loopback, the echo must pass for a talker"
    monkeypatch.setattr(echo_path.EchoPath, "adapt", adapt)
    listener = Listener(LOOPED, recogniser)
    events = listener.feed(scene) + listener.finish()
    assert adapt.call_count > 100
    assert {final.status for final in of("final", events)} <= {"own_voice"}
    assert of("partial", events) == []
    assert not ((guess := listener.best_guess()) and guess.evidence > 1e-4)  # the hiss may leave one


def test_a_person_interrupts_despite_speaking_however_the_audio_is_cut(recogniser):
    scene, messages = captured(with_person(echo_of(drift_ppm=100))), [(0.8, Speaking(30, speech(9)[1]))]
    events = listen(scene, recogniser, LOOPED, messages=messages)
    assert [words(final.text) for final in of("final", events)] == [words(PERSON[1])]
    assert comparable(listen(scene, recogniser, LOOPED, messages=messages, block=777)) == comparable(events)


@pytest.mark.parametrize("azimuth_deg", [180, PERSON_DEG])
def test_a_person_interrupts_from_behind_the_loudspeaker_and_on_one_microphone(azimuth_deg):
    echo = echo_of()
    scene = captured(echo + sounded(0.4 * PERSON[0], azimuth_deg, 1.5, BARGE_IN_S, len(echo)))
    scene[:, 1:4] *= azimuth_deg == 180
    (final,) = of("final", listen(scene, array=LOOPED))
    assert (final.status, final.start) == ("not_transcribed", pytest.approx(BARGE_IN_S, abs=0.4))


def test_what_the_loudspeaker_adds_to_the_playback_is_no_person():
    """A rattle, say. It is given a voice here, which is the worst that it could sound like."""
    added = np.pad(0.1 * PERSON[0], (round(BARGE_IN_S * RATE), len(PLAYED)))[: len(PLAYED)]
    assert listen(captured(echo_of(PLAYED + added)), array=LOOPED) == []


def test_a_command_right_after_the_first_chime_is_heard(recogniser):
    played, (mono, text) = np.pad(CHIME, (2 * RATE, 0)), speech(11)
    scene = captured(with_person(echo_of(played), 2.4, mono), played)
    assert [words(final.text) for final in of("final", listen(scene, recogniser, LOOPED))] == [words(text)]


@pytest.mark.parametrize("loopback", ["chime", "chimes", "hiss", "unheard voice"])
def test_speaking_holds_when_the_loopback_carries_something_else(loopback):
    """The robot's voice comes from a loudspeaker that the loopback knows nothing of."""
    played = {
        "chime": np.pad(CHIME[: RATE // 10], (RATE, 5 * RATE)),
        "chimes": np.tile(CHIME, 15),
        "hiss": np.random.default_rng(1).normal(0, 4e-3, 6 * RATE),
        "unheard voice": speech(9)[0],
    }[loopback]
    heard = echo_of(played) * loopback.startswith("chime")
    scene = captured(heard + sounded(speech(3)[0], 90, 0.2, 2.2, len(heard)), played)
    assert listen(scene, array=LOOPED, messages=[(0.9, Speaking(5))]) == []
    if loopback != "unheard voice":
        assert of("final", listen(scene, array=LOOPED))


def test_words_that_get_past_the_canceller_are_known_by_their_text(recogniser):
    mono, text = speech(3)
    scene = echo_of()
    scene = captured(scene + sounded(mono, 90, 0.2, BARGE_IN_S, len(scene)))
    messages = [(0.8, Speaking(len(PLAYED) / RATE, text))]
    events = listen(scene, recogniser, LOOPED, messages=messages, partials=True)
    assert [(final.status, final.text) for final in of("final", events)] == [("own_voice", "")]
    assert not any("library" in partial.text for partial in of("partial", events))


def test_the_end_of_a_sentence_that_outlasts_speaking_is_known_by_its_text(recogniser):
    mono, text = speech(9)
    scene = sounded(mono, 180, 0.2, 1, len(mono) + 3 * RATE)
    for said, status in ((text, "own_voice"), (None, "ok")):
        messages = [(0.9, Speaking(len(mono) / RATE - 2.5, said))]
        (final,) = of("final", listen(captured(scene, mono)[:, :4], recogniser, messages=messages))
        assert final.status == status
