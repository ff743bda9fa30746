"""Naming what is wrong with an array, and keeping quiet about one that is right."""

import pickle

import numpy as np
import pytest
from msgspec.structs import replace

from robot_listen import Listener, load_array
from robot_listen.calibration.diagnosis import ArrayCheck
from robot_listen.calibration.observation import observe
from tests.support.listening import comparable, listen, of
from tests.support.miswiring import ring, spoken, wired
from tests.support.scenes import free_field, speech

RING = load_array()
ONE_MOVED = replace(RING, positions=((0.08, 0.06, 0), *RING.positions[1:]))


def problems(stated, scenes):
    check = ArrayCheck(stated)
    for scene in scenes:
        check.add(pickle.loads(pickle.dumps(observe(scene.T))))
    return [problem.split(". ")[0] for problem in check.problems]


def test_an_observation_gives_each_microphones_delay_and_polarity():
    seen = observe(wired(free_field(speech(0)[0], 0), signs=[1, 1, -1, 1], late=[0, 0, 0, 20]).T)
    lead = 0.08 / 343 * 16000
    assert seen.arrivals[0] + 5 == pytest.approx([-lead, 0, lead, 20], abs=0.1)
    assert list(seen.polarity[0]) == [1, 1, -1, 1]


@pytest.mark.parametrize("samples", [np.zeros((4, 32000)), np.ones((4, 32000)), np.ones((4, 100))])
def test_nothing_is_observed_in_silence(samples):
    assert observe(samples.astype(np.float32)) is None


@pytest.mark.parametrize(
    ("true", "stated", "wiring", "expected"),
    [
        (RING, RING, {}, []),
        (ring(0.3), ring(0.3), {}, []),
        (ring(0.11), RING, {}, []),  # as on a solid body
        (load_array("ps-eye"), load_array("ps-eye"), {}, []),
        (RING, RING, {"order": (0, 2, 1, 3)}, ["Channels 0 and 3 (or 1 and 2) seem swapped"]),
        (RING, RING, {"signs": (1, -1, 1, 1)}, ["Channel 1 seems reversed in polarity"]),
        (RING, RING, {"late": (0, 0, 9, 9)}, ["Channels 2, 3 seem 0.6 ms late"]),
        (ring(0.032), RING, {}, ["The array seems 7 cm across, not 16"]),
        (RING, ring(0.032), {}, ["The array seems 16 cm across, not 6"]),
        (ONE_MOVED, RING, {}, ["Microphones seem up to 5 cm from their stated places"]),
        (
            ring(0.05, 8),
            ring(0.05, 8),
            {"order": (0, 1, 5, 3, 4, 2, 6, 7), "signs": (1, 1, 1, 1, 1, 1, -1, 1)},
            ["Channel 6 seems reversed in polarity", "Channels 2 and 5 seem swapped"],
        ),
    ],
)
def test_five_utterances_name_the_fault(true, stated, wiring, expected):
    assert problems(stated, (wired(spoken(true, side), **wiring) for side in range(5))) == expected


def test_a_low_robot_is_not_a_small_array():
    # With no reverberation, speech from 60 degrees up is the same as level speech on half the size.
    assert problems(RING, (free_field(speech(n)[0], 70 * n, ring(0.04)) for n in range(6))) == []


def test_one_side_proves_nothing():
    assert problems(RING, [wired(spoken(RING, 0), order=(0, 2, 1, 3))] * 6) == []


def test_a_listener_names_the_fault_and_doubts_its_later_bearings():
    talk, listener = np.concatenate([spoken(ring(0.032), side) for side in range(6)]), Listener()
    events = listener.feed(talk) + listener.finish()
    (problem,) = listener.array_problems
    assert ("cm across, not 16" in problem, "calibrate" in problem) == (True, True)
    assert 3 <= len(listener.observations) <= 8
    last = of("final", events)[-1]
    assert max(e.azimuth_confidence for e in events if e.utterance == last.utterance) <= 0.3
    assert comparable(listen(talk, block=7001)) == comparable(events)


def test_a_sound_array_keeps_its_confidence():
    listener = Listener()
    events = listener.feed(np.concatenate([spoken(RING, side) for side in range(5)]))
    assert (listener.array_problems, len(listener.observations)) == ([], 5)
    assert of("final", events)[-1].azimuth_confidence > 0.8
