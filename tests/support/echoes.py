"""A robot's loudspeaker in a room, and what can go wrong between the loopback and the microphones."""

from functools import cache

import numpy as np
import soxr
from scipy.signal import fftconvolve

from robot_listen import Array, load_array
from tests.support.listening import in_room
from tests.support.scenes import speech

RATE = 16000
RING = load_array("ring16")
LOOPED = Array(positions=RING.positions, loopback=4)
SENTENCES = (4, 3, 9)  # the path changes in the second, and a person interrupts the third
PLAYED = np.concatenate([np.pad(speech(number)[0], (RATE, 0)) for number in SENTENCES])
CHANGE_S, BARGE_IN_S = 6.0, 10.0
PERSON, PERSON_DEG = speech(2), 60


@cache
def response(azimuth_deg, reach_m):
    """(samples, mics), of unit energy."""
    taps = in_room([(np.ones(1), azimuth_deg, 0)], RING, reach_m=reach_m, rise_m=0.1, hiss=0)[: RATE // 2]
    return taps / np.sqrt((taps**2).sum() / 4)


def sounded(mono, azimuth_deg, reach_m, start_s, length):
    wet = fftconvolve(mono[:, None], response(azimuth_deg, reach_m), axes=0)
    return np.pad(wet, ((round(start_s * RATE), length), (0, 0)))[:length]


def echo_of(played=PLAYED, delay_s=0.03, gain=1.0, jump_s=0.0, turn_deg=0, drift_ppm=0, clip=1.0):
    """(samples, mics). `gain`, `jump_s` and `turn_deg` apply from CHANGE_S. `clip`: a share of the peak."""
    length, change, limit = len(played) + 2 * RATE, round(CHANGE_S * RATE), clip * np.abs(played).max()
    played = soxr.resample(played.clip(-limit, limit), RATE, RATE * (1 + 1e-6 * drift_ppm), "VHQ")
    echo = sounded(played[:change], 180, 0.2, delay_s, length)
    if len(played) > change:
        echo += gain * sounded(played[change:], 180 + turn_deg, 0.2, CHANGE_S + delay_s + jump_s, length)
    return echo


def captured(heard, played=PLAYED):
    """The microphones with their hiss, and then the loopback."""
    hiss = np.random.default_rng(0).normal(0, 1e-4, heard.shape)
    return np.c_[heard + hiss, np.pad(played, (0, len(heard) - len(played)))].astype(np.float32)


def with_person(heard, start_s=BARGE_IN_S, mono=PERSON[0]):
    """They are 8 dB under the robot."""
    return heard + sounded(0.4 * mono, PERSON_DEG, 1.5, start_s, len(heard))


TROUBLES = {
    "steady": {},
    "louder": {"gain": 2},
    "later": {"jump_s": 0.01},
    "sooner": {"jump_s": -0.015},
    "much later": {"jump_s": 0.2},
    "turned": {"turn_deg": 30},
    "slow clock": {"drift_ppm": 100},
    "fast clock": {"drift_ppm": -200},
    "wireless": {"delay_s": 0.5},
    "distorted": {"clip": 0.25},
}
