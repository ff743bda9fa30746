"""Arrays, and utterances from their sides through faulty wiring."""

import math
from functools import cache

import numpy as np

from robot_listen.arrays import Array
from tests.support.listening import in_room
from tests.support.scenes import speech

SIDES_DEG = (2, 88, 200, 290, 40, 140)  # people stand a little off the front and the left


def ring(radius, count=4):
    angles = np.arange(count) * 2 * np.pi / count
    return Array(positions=tuple((radius * math.cos(a), radius * math.sin(a), 0.0) for a in angles.tolist()))


@cache
def spoken(array, side):
    """(samples, mics) of a sentence from `SIDES_DEG[side]`, in a room."""
    samples = in_room([(speech(side)[0][:48000], SIDES_DEG[side], 0.6)], array, 0.45, side)
    return 0.3 * samples / np.abs(samples).max()


def wired(samples, order=None, signs=1, late=0):
    """Channel k gets microphone `order[k]`, times `signs[k]`, `late[k]` samples late."""
    channels = samples.T[list(order or range(samples.shape[1]))]
    lags = np.broadcast_to(late, len(channels))
    return (np.array([np.roll(*pair) for pair in zip(channels, lags, strict=True)]).T * signs).astype(
        np.float32
    )
