"""Feeds scenes to a listener, and reads its events."""

import numpy as np
from msgspec.structs import asdict

from robot_listen import Listener
from tests.support.running import off_by


def listen(samples, recogniser=None, array="ring16", *, block=None, partials=False, messages=(), **options):
    """`messages`: (seconds, control message) pairs, in order."""
    listener = Listener(array, recogniser, **options)
    listener.partials = partials
    due = [(round(seconds * listener.rate), message) for seconds, message in messages]
    cuts = sorted({0, len(samples), *(n for n, _ in due), *range(0, len(samples), block or len(samples))})
    events = []
    for start, stop in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        while due and due[0][0] == start:
            listener.control(due.pop(0)[1])
        events += listener.feed(samples[start:stop])
    return events + listener.finish()


def of(kind, events):
    return [event for event in events if event.type == kind]


def comparable(events):
    return [(event.type, asdict(event) | {"run": ""}) for event in events]


def error(event, truth_deg):
    return off_by(event.azimuth_deg, truth_deg)


def mixed(*scenes):
    length = max(map(len, scenes))
    return sum(np.pad(scene, ((0, length - len(scene)), (0, 0))) for scene in scenes)


def in_room(sources, array, rt60=0.3, seed=0, *, reach_m=2, rise_m=0.3, hiss=0.01):
    """(samples, mics) from pyroomacoustics. `sources`: (mono, azimuth_deg, start_s); rt60 0 is anechoic."""
    import pyroomacoustics as pra

    pra.random.seed(seed)
    size, centre = [7, 6, 3], np.array([3.3, 2.9, 1.2])
    absorption, order = pra.inverse_sabine(rt60, size) if rt60 else (1.0, 0)
    room = pra.ShoeBox(size, fs=16000, materials=pra.Material(absorption), max_order=min(order, 12))
    room.add_microphone_array((centre + np.array(array.mounted_positions)).T)
    for mono, azimuth_deg, start_s in sources:
        angle = np.radians(azimuth_deg)
        room.add_source(
            centre + np.array([reach_m * np.cos(angle), reach_m * np.sin(angle), rise_m]), mono, start_s
        )
    room.simulate()
    samples = np.pad(room.mic_array.signals.T, ((0, 16000), (0, 0)))
    noise = np.random.default_rng(seed).standard_normal(samples.shape) * hiss * samples.std()
    return (samples + noise).astype(np.float32)
