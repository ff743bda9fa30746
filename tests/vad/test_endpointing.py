"""When an utterance begins and ends."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen.vad.endpointing import Endpointer, Phase


def run(probabilities, opens=True, hangover_s=0.5, unfinished=None):
    endpointer = Endpointer(hangover_s, 0, unfinished)
    for step, speaking in enumerate(probabilities):
        endpointer.process(step, speaking, opens)
        if endpointer.phase is Phase.OVER:
            break
    return endpointer, step


@pytest.mark.parametrize(("faint", "steps"), [(0.01, 8), (0.2, 10)])
def test_the_wait_is_a_little_longer_through_faint_sound(faint, steps):
    endpointer, step = run([0.9] * 5 + [faint] * 20)
    assert (endpointer.last, step - endpointer.last) == (4, steps)


@pytest.mark.parametrize(("before", "first"), [([0.2, 0.01, 0.2, 0.2], 2), ([0.2] * 30, 22)])
def test_faint_sound_dates_the_start_back_but_not_far(before, first):
    endpointer, _ = run([*before, 0.9])
    assert (endpointer.phase, endpointer.first) == (Phase.SPEAKING, first)


def test_speech_opens_nothing_until_it_is_known_to_be_a_talker():
    endpointer, step = run([0.9] * 20, opens=False)
    assert endpointer.phase is Phase.UNSURE
    endpointer.process(step + 1, 0.9, True)
    assert (endpointer.phase, endpointer.first) == (Phase.SPEAKING, 0)


@pytest.mark.parametrize(
    ("speech_steps", "unfinished", "wait"),
    [(8, -9, 4), (8, 0, 5), (8, 9, 12), (40, -9, 8), (40, -0.5, 10), (40, 9, 12), (2, -9, 8)],
)
def test_the_wait_follows_how_the_talker_stopped(speech_steps, unfinished, wait):
    endpointer, step = run([0.9] * speech_steps + [0.0] * 20, unfinished=lambda: unfinished)
    assert (endpointer.phase, step - endpointer.last) == (Phase.OVER, wait)


@pytest.mark.parametrize(("hangover_s", "waits"), [(0.25, (4, 6)), (1.0, (8, 24)), (3.0, (24, 47))])
def test_the_hangover_scales_the_wait_within_limits(hangover_s, waits):
    for unfinished, wait in zip((-9, 9), waits, strict=True):
        _, step = run([0.9] * 5 + [0.0] * 90, hangover_s=hangover_s, unfinished=lambda odds=unfinished: odds)
        assert step - 4 == wait


def test_each_pause_is_judged_once_and_anew():
    answers = [9, -9]
    endpointer, step = run(([0.9] * 3 + [0.0] * 10) * 2, unfinished=lambda: answers.pop(0))
    assert (endpointer.last, step, answers) == (15, 19, [])


def test_what_is_not_known_to_be_a_talker_gets_the_plain_hangover():
    assert run([0.9] * 5 + [0.0] * 20, opens=False, unfinished=lambda: -9)[1] == 4 + 8


def test_the_longer_wait_is_given_up_when_somebody_else_takes_the_turn():
    endpointer, step = run([0.9] * 30 + [0.0] * 9, unfinished=lambda: 9)
    assert endpointer.phase is Phase.SPEAKING
    endpointer.process(step + 1, 0.0, True, contested=True)
    assert endpointer.phase is Phase.OVER


@pytest.mark.parametrize(
    ("gap", "speaking", "last"), [(1, [0.3], 2), (2, [0.3], 0), (2, [0.5], 3), (2, [0.3] * 2, 4)]
)
def test_a_pause_ends_with_speech_and_not_with_a_flicker(gap, speaking, last):
    assert run([0.9] + [0.0] * gap + speaking + [0.0] * 20)[0].last == last


@settings(derandomize=True)
@given(st.lists(st.floats(0, 1), max_size=60), st.floats(-20, 20), st.floats(0.25, 3))
def test_an_utterance_ends_soon_after_its_speech_and_never_before_its_tail(heard, unfinished, hangover_s):
    endpointer, step = run([0.9, *heard, *[0.0] * 50], hangover_s=hangover_s, unfinished=lambda: unfinished)
    assert endpointer.phase is Phase.OVER
    assert endpointer.tail_steps < step - endpointer.last <= 49


def test_a_fixed_hangover_overrides_the_adaptive_wait():
    endpointer = Endpointer(0.5, 0, lambda: -9.0)
    endpointer.fixed_hangover_s, phases = 1.28, []
    for step, speaking in enumerate([0.9] * 5 + [0.0] * 30):
        endpointer.process(step, speaking, True)
        phases.append(endpointer.phase)
    assert phases.index(Phase.OVER) == 4 + 20
