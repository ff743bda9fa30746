"""Never worse than one microphone: wrong arrays, odd places, shouts and crowds."""

import json

import numpy as np
import pytest

from robot_listen import Array, load_array
from robot_listen.events import decode, encode
from robot_listen.frontend.speech_mask import SpeechMask
from tests.support.listening import error, in_room, listen, of
from tests.support.running import words
from tests.support.scenes import free_field, speech

RING = load_array("ring16")
FAULTS = {
    "inverted": lambda audio: audio * [1, -1, 1, 1],
    "swapped": lambda audio: audio[:, [0, 2, 1, 3]],
    "late": lambda audio: np.c_[audio[:, :2], np.roll(audio[:, 2:], 9, axis=0)],
    "one left": lambda audio: audio * [0, 0, 1, 0],
    "all copies": lambda audio: audio[:, [0, 0, 0, 0]],
}


def ring_of(radius_m):
    return Array(positions=tuple((x * radius_m / 0.08, y * radius_m / 0.08, z) for x, y, z in RING.positions))


def said(finals):
    return words(" ".join(final.text for final in finals))


@pytest.mark.parametrize("azimuth_deg", [20, 250])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_miswired_array_gives_the_words_once_and_no_sure_wrong_bearing(recogniser, fault, azimuth_deg):
    mono, text = speech(2)
    finals = of("final", listen(FAULTS[fault](in_room([(mono, azimuth_deg, 1.5)], RING, 0.5)), recogniser))
    assert said(finals) == words(text)
    assert all(error(final, azimuth_deg) < 20 or final.azimuth_confidence < 0.8 for final in finals)


def test_a_wide_array_whose_file_is_some_centimetres_off(recogniser):
    stated, (mono, text) = ring_of(0.3), speech(4)
    offsets = [[0.04, 0.02, 0], [0.03, -0.04, 0], [0.02, 0.03, 0], [-0.02, 0.03, 0]]
    real = Array(positions=tuple(map(tuple, np.add(stated.positions, offsets).tolist())))
    finals = of("final", listen(in_room([(mono, 130, 1.5)], real, 0.6), recogniser, stated))
    assert said(finals) == words(text)
    assert max(error(final, 130) for final in finals) < 10


def test_clear_speech_is_heard_even_if_the_mask_is_deaf(recogniser, monkeypatch):
    process = SpeechMask.process
    monkeypatch.setattr(SpeechMask, "process", lambda *given: tuple(0 * part for part in process(*given)))
    mono, text = speech(2)
    assert said(of("final", listen(in_room([(mono, 70, 2)], RING), recogniser))) == words(text)


@pytest.mark.parametrize("elevation_deg", [35, 50, 65])
def test_someone_above_is_one_talker_with_an_elevation(elevation_deg):
    reach_m = 1.1 / np.tan(np.radians(elevation_deg))
    scene = in_room([(speech(6)[0], 54, 1.5)], RING, 0.5, reach_m=reach_m, rise_m=1.1)
    (final,) = of("final", listen(scene))
    assert error(final, 54) < 4
    assert final.elevation_deg == pytest.approx(elevation_deg, abs=7)


def test_an_array_with_height_tells_below_from_above():
    solid = Array(positions=((0.06, 0, 0), (-0.03, 0.05, 0), (-0.03, -0.05, 0), (0, 0, 0.08)))
    for rise_m in (-0.8, 0.8):
        (final,) = of(
            "final",
            listen(in_room([(speech(2)[0], 200, 1)], solid, 0.2, reach_m=0.8, rise_m=rise_m), array=solid),
        )
        assert final.elevation_deg == pytest.approx(45 * np.sign(rise_m), abs=7)


def test_a_line_sends_a_null_elevation():
    (final,) = of("final", listen(free_field(speech(2)[0], 40, "ps-eye"), array="ps-eye"))
    assert json.loads(encode(final))["elevation_deg"] is None
    assert decode(encode(final)) == final


def test_a_shout_that_clips(recogniser):
    mono, text = speech(0)
    scene = in_room([(mono, 300, 2)], RING, reach_m=0.8)
    (final,) = of("final", listen((10 * scene / np.abs(scene).max()).clip(-1, 1), recogniser))
    assert error(final, 300) < 5
    assert words(final.text) == words(text)


def test_neighbours_who_speak_in_turn_each_get_an_utterance():
    first, second = np.trim_zeros(speech(0)[0].round(3)), speech(4)[0]
    small = ring_of(0.032)
    scene = in_room([(first, 100, 1), (second, 128, 1.15 + len(first) / 16000)], small)
    assert [final.azimuth_deg for final in of("final", listen(scene, array=small))] == pytest.approx(
        [100, 128], abs=5
    )


def test_a_guest_in_a_crowd_gets_one_utterance_that_ends_when_they_stop():
    rng, guest = np.random.default_rng(0), speech(7)[0]
    tables = []
    for table in range(12):
        talk = np.concatenate([np.trim_zeros(speech(n)[0].round(3)) for n in rng.integers(10, size=7)])
        tables.append((np.roll(talk, rng.integers(len(talk)))[: 12 * 16000], 30 * table + 11, 0))
    crowd = in_room(tables, RING, 0.6, reach_m=2.8)[: 12 * 16000]
    near = in_room([(guest, 220, 5)], RING, 0.6, reach_m=1)
    level = near[5 * 16000 : 5 * 16000 + len(guest)].std()
    scene = crowd * level / crowd.std() / 10**0.5
    scene[: len(near)] += near
    (final,) = of("final", listen(scene))
    assert error(final, 220) < 3
    assert (final.start, final.end) == pytest.approx((5, 5 + len(guest) / 16000), abs=0.5)
