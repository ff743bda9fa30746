"""Which microphones are left out, and which never are."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from robot_listen import Listener, load_array
from robot_listen.capture import checks
from robot_listen.capture.checks import Survey
from tests.support.listening import error, in_room, of
from tests.support.miswiring import ring
from tests.support.scenes import free_field, speech

RING = load_array()


@cache
def talk():
    return in_room([(speech(1)[0], 200, 1.5)], RING)


def broken(kind, sound, seed):
    random, level = np.random.default_rng(seed), sound.std()
    hiss = level * random.standard_normal(len(sound))
    hum = level * sum(np.sin(2 * np.pi * 50 * k * np.arange(len(sound)) / 16000 + k) / k for k in range(1, 6))
    return {
        "zeros": 0 * sound,
        "stuck": 0 * sound + 0.25,
        "faint hiss": hiss / 3000,
        "hiss": hiss,
        "loud hiss": hiss * 10,
        "hiss on top": sound + 3 * hiss,
        "hum": hum + hiss / 100,
        "hum on top": sound + 3 * hum,
        "crackle on top": sound + 40 * hiss * (random.random(len(sound)) < 8 / 16000),
        "other speech": np.resize(speech(4 + seed)[0], len(sound)) * level * 30 + hiss / 100,
    }[kind]


def seen(samples, array=RING):
    """The faults after each quarter of a second."""
    survey, found = Survey(array, 16000), []
    for start in range(0, len(samples), 4000):
        survey.add(samples[start : start + 4000].astype(np.float32))
        found.append(survey.faults)
    return found


@pytest.mark.parametrize("channels", [[2], [0, 3]])
@pytest.mark.parametrize(
    ("kind", "why"),
    [
        ("zeros", "dead"),
        ("stuck", "dead"),
        ("faint hiss", "dead"),
        ("hiss", "hissing"),
        ("loud hiss", "hissing"),
        ("hiss on top", "hissing"),
        ("hum", "humming"),
        ("hum on top", "humming"),
        ("crackle on top", "crackling"),
        ("other speech", "unrelated to the others"),
    ],
)
def test_broken_microphones_are_left_out_and_come_back(kind, why, channels):
    samples = talk().copy()
    for channel in channels:
        samples[:, channel] = broken(kind, samples[:, channel], channel)
    found = seen(np.concatenate([samples, talk(), talk()]))
    assert found[len(samples) // 4000 - 1] == dict.fromkeys(channels, why)
    assert found[-1] == {}


@pytest.mark.parametrize("kind", ["zeros", "faint hiss", "hiss", "loud hiss"])
def test_the_last_working_microphone_stays(kind):
    samples = talk().copy()
    for channel in (0, 1, 3):
        samples[:, channel] = broken(kind, samples[:, channel], channel)
    assert list(seen(samples)[-1]) == [0, 1, 3]


@pytest.mark.parametrize(
    ("order", "copies"), [("0122", {3: 2}), ("0101", {2: 0, 3: 1}), ("1111", {1: 0, 2: 0, 3: 0})]
)
def test_copies_are_left_out_at_any_gain_and_come_back(order, copies):
    samples = talk()[:, list(map(int, order))] * [1, 0.5, -0.7, 2]
    found = seen(np.concatenate([samples, talk()[:16000]]))
    assert found[4] == {copy: f"a copy of channel {original}" for copy, original in copies.items()}
    assert found[-1] == {}


@pytest.mark.parametrize("array", [ring(0.015), ring(0.35), ring(0.05, 8), load_array("ps-eye")])
def test_a_sound_array_loses_no_microphone(array):
    mono, mics = speech(2)[0], len(array.positions)
    scenes = [free_field(mono, azimuth, array, snr_db=snr) for azimuth in (0, 45) for snr in (0, 40)]
    room = in_room([(mono, 90, 2.0)], array)
    scenes += [room * 1e-4, room * np.resize([3, 1, 0.4, 1], mics), np.clip(room / room.std(), -1, 1)]
    scenes.append(np.random.default_rng(0).standard_normal((320_000, mics)))
    assert [any(seen(scene, array)) for scene in scenes] == [False] * len(scenes)


def test_the_bearing_comes_from_the_microphones_that_are_left():
    samples, listener = talk().copy(), Listener()
    samples[:, 1] = broken("loud hiss", samples[:, 1], 0)
    (final,) = of("final", listener.feed(samples) + listener.finish())
    assert (listener.faults, error(final, 200) < 5) == ({1: "hissing"}, True)


def test_faults_are_named_by_their_device_channels_with_a_remedy():
    array = replace(ring(0.05, 5), channels=(1, 2, 3, 4, 5))
    good = np.random.default_rng(0).standard_normal((32000, 6), np.float32) * 5e-5  # -86 dBFS
    bad = good * 1000
    bad[:, 1], bad[:, 3], bad[:, 5] = 0.25, -bad[:, 2] / 2, np.clip(bad[:, 5] * 10, -1, 1)
    assert checks.diagnose(good, array) == []
    assert [fault.split(".")[0] for fault in checks.diagnose(bad, array)] == [
        "Channel 1 is dead",
        "Channel 3 is a copy of channel 2",
        "Channel 5 is clipping",
    ]
    assert checks.diagnose(good * 0, array) == [checks.ALL_SILENT]
    assert checks.diagnose(good[:, [0] * 6], array) == [checks.ALL_COPIES]
    (silent,) = checks.diagnose(good * [1, 1, 0, 0, 0, 0], load_array("respeaker-xvf3800"))
    assert "amixer -c N cset numid=8 on,on,on,on,on,on" in silent
