"""The renderer's kernels, each beside a reference."""

import numpy as np
import pyroomacoustics as pra
import pytest
from pyroomacoustics.directivities.harmonics import get_mn_in_acn_order, real_sph_harm
from scipy import signal

from replay.datasets import clarity
from replay.simulation import ambisonics, sounds
from replay.simulation.description import Description, Listener, Room, Scene, Source, Turn
from replay.simulation.render import RUMBLE_HZ, make_receiver, render
from replay.simulation.rooms import SINC_LEAD, OpenArray, Paths, diffuse_response
from replay.simulation.weighting import speech_filter
from robot_listen.arrays import load_array
from tests.support.simulation import decibels

RING = np.array(load_array().positions)
HERE, THERE = np.array([2.0, 1.5, 1.2]), np.array([3.6, 2.9, 1.5])
SENTENCE = "bundled:speech/sentence-1.flac"


def ahead(degrees, metres=1.0):
    return metres * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0])


def test_harmonics_are_those_of_pyroomacoustics_in_n3d():
    directions = np.random.default_rng(0).normal(size=(3, 50))
    azimuth, colatitude, _ = pra.doa.cart2spher(directions)
    m, n = get_mn_in_acn_order(6)
    expected = [
        real_sph_harm(np.full(50, a), np.full(50, b), colatitude, azimuth) for a, b in zip(n, m, strict=True)
    ]
    assert np.allclose(
        ambisonics.harmonics(6, directions), np.sqrt(4 * np.pi) * np.array(expected), atol=1e-4
    )
    left = ambisonics.harmonics(1, np.array([[0.0], [2.0], [0.0]]))
    assert np.allclose(left[:, 0], [1, np.sqrt(3), 0, 0], atol=1e-6)


@pytest.mark.parametrize("heading", [-170.0, 25.0, 90.0, 400.0])
def test_rotating_the_field_is_moving_its_sources_the_other_way(heading):
    up = np.array([0, 0, 0.6])
    field, moved = (ambisonics.harmonics(6, (ahead(at) + up)[:, None]) for at in (70, 70 - heading))
    assert np.allclose(ambisonics.rotation(6, heading) @ field, moved, atol=1e-4)


def test_a_response_is_that_of_pyroomacoustics(monkeypatch):
    monkeypatch.setattr("replay.simulation.rooms.JITTER_M", 0)
    room = Room(size=(5, 4, 3), rt60_s=0.25)
    absorption, order = pra.inverse_sabine(0.25, room.size)
    box = pra.ShoeBox(room.size, fs=16000, materials=pra.Material(absorption), max_order=order)
    box.add_microphone_array((HERE + np.roll(RING, -1, axis=0)).T).add_source(THERE).compute_rir()
    ours = OpenArray(RING, 16000).response(Paths(room, THERE, HERE, 0))(90)[:, SINC_LEAD:][:, :3000]
    theirs = np.array([rirs[0][40:3040] for rirs in box.rir])
    band = signal.butter(4, (200, 7000), "band", fs=16000, output="sos")
    assert decibels(signal.sosfilt(band, ours - theirs), signal.sosfilt(band, theirs)) < -30


@pytest.mark.parametrize(("size", "rt60"), [((5, 5, 2), 0.3), ((6, 5, 3), 0.5)])
def test_a_room_rings_for_about_its_stated_time(size, rt60):
    response = OpenArray(RING, 16000).response(Paths(Room(size=size, rt60_s=rt60), THERE, HERE, 0))(0)[0]
    measured = pra.experimental.measure_rt60(sounds.high_pass(response, 200, 16000), 16000, decay_db=20)
    assert measured == pytest.approx(rt60, rel=0.25)


def test_ambisonics_gives_a_ring_its_exact_response_below_the_orders_limit():
    paths = Paths(Room(size=(7, 6, 3), rt60_s=0.2), np.array([6.0, 5.0, 1.6]), HERE, 0)
    ambisonic = ambisonics.Ambisonic(RING, ambisonics.sphere_decoder(RING, 6, 16000, rigid=False), 16000)
    exact = OpenArray(RING, 16000).response(paths)(33)[:, SINC_LEAD:][:, :2000]
    decoded = ambisonic.response(paths)(33)[:, ambisonic.lead :][:, :2000]
    low = signal.butter(8, 3000, fs=16000, output="sos")
    assert decibels(signal.sosfilt(low, decoded - exact), signal.sosfilt(low, exact)) < -28


def test_the_sphere_delays_and_shadows_as_theory_says():
    ears = np.array([[0, 0.0875, 0], [0, -0.0875, 0]])
    decoder = ambisonics.sphere_decoder(ears, 6, 44100, rigid=True)
    left, right = np.fft.rfft(
        np.einsum("ect,c->et", decoder, ambisonics.harmonics(6, ahead(60)[:, None])[:, 0]), 441
    )
    lead_s = np.angle(left[2] / right[2]) / (2 * np.pi * 200)
    assert lead_s == pytest.approx(3 * 0.0875 / 343 * np.sin(np.radians(60)), rel=0.05)  # Kuhn's limit
    assert abs(left[2]) == pytest.approx(1, abs=0.05)
    assert abs(left[30]) == pytest.approx(1.8, abs=0.2)  # near the doubling at a wall
    assert abs(right[30]) < 0.6 * abs(left[30])


def test_a_turn_is_the_field_rotated_sample_by_sample():
    talker = Source(role="talker", files=(SENTENCE,), text="x", level_db=-30, position=tuple(THERE))
    listener = Listener(position=tuple(HERE), heading_deg=10, turn=Turn(start_s=0.6, seconds=0.2, degrees=75))
    scene = Scene(
        name="a", seed=0, seconds=1, room=Room(size=(5, 5, 2), rt60_s=0), listener=listener, sources=(talker,)
    )
    receiver = make_receiver(Description(style="clarity", scenes=(scene,)))
    rate, delay = clarity.RATE, receiver.lead - SINC_LEAD

    dry = sounds.high_pass(sounds.dry_sound(talker, rate, np.random.default_rng()), RUMBLE_HZ, rate)[
        : 2 * rate
    ]
    field = signal.fftconvolve(dry[None], receiver.encode(Paths(None, THERE, HERE, 0)))[:, SINC_LEAD:][
        :, :rate
    ]
    progress = np.clip((np.arange(rate) / rate - 0.6) / 0.2, 0, 1)
    m = get_mn_in_acn_order(6)[0]
    angles = m[:, None] * np.radians(10 + 75 * (3 * progress**2 - 2 * progress**3))
    rotated = field * np.cos(angles) + field[np.arange(49) - 2 * m] * np.sin(angles)
    expected = np.array([signal.oaconvolve(rotated, ear, axes=1).sum(0)[delay:] for ear in receiver.decoder])

    during = slice(int(0.6 * rate), int(0.8 * rate))
    ours, expected = render(scene, receiver).target[:, during], expected[:, during]
    assert decibels(ours / ours.std() - expected / expected.std(), ours / ours.std()) < -40


def test_the_diffuse_field_has_the_coherence_of_one():
    tails = np.array([diffuse_response(RING, 16000, seed) for seed in range(40)])
    hertz, coherent = signal.csd(tails[:, 0], tails[:, 2], 16000, nperseg=256)
    power = signal.welch(tails[:, 0], 16000, nperseg=256)[1]
    assert np.abs(coherent.mean(0) / power.mean(0) - np.sinc(2 * hertz * 0.16 / 343))[1:].max() < 0.12


@pytest.mark.parametrize("rate", [16000, 44100])
def test_the_speech_filter_passes_through_its_points(rate):
    points = {250: 0.0261, 450: 0.0577, 1000: 0.0577, 4000: 0.0577, 4800: 0.046, 5800: 0.0343, 7000: 0.0226}
    response = signal.freqz(speech_filter(rate), worN=np.array(list(points), float), fs=rate)[1]
    assert np.abs(20 * np.log10(np.abs(response) / list(points.values()))).max() < 1
