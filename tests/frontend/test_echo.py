"""The acoustic echo canceller alone: its kernels beside plain numpy, and what it follows."""

import numpy as np
import pytest

from robot_listen.dsp.stft import STEP
from robot_listen.frontend import echo_delay, echo_path
from robot_listen.frontend.echo import DELAY, EchoCanceller
from tests.support.echoes import PLAYED, RATE, TROUBLES, captured, echo_of, with_person


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def test_the_kalman_kernel_matches_the_textbook_filter():
    frames, mics, length, bins = 6, 3, 5, 7
    heard, played = noise(frames, mics, bins), noise(frames + length - 1, bins, seed=1)
    prior = np.linspace(1, 0.2, length, dtype=np.float32)
    taps, missed = np.zeros((mics, length, bins), np.complex64), np.zeros((frames, bins), np.float32)
    covariance = np.repeat(np.diag(prior)[..., None], bins, axis=2).astype(np.complex64)
    echo = echo_path._kalman(heard, played, taps, covariance, np.zeros(bins, np.float32), missed, prior)
    for f in range(bins):
        w, p, r = np.zeros((mics, length), complex), np.diag(prior).astype(complex), 0.0
        for t in range(frames):
            x = played[frames - 1 - t :, f][:length]
            error, uncertainty = heard[t, :, f] - w @ x, (x @ p @ x.conj()).real
            assert echo[t, :, f] == pytest.approx(w @ x, abs=1e-4)
            assert missed[t, f] == pytest.approx(uncertainty, rel=1e-3)
            r += echo_path.SMOOTHING * (np.mean(np.abs(error) ** 2) - r)
            gain = p @ x.conj() / (uncertainty + r)
            w += np.outer(error, gain)
            p += np.diag(echo_path.PROCESS_NOISE * (np.abs(w[0]) ** 2 + prior)) - np.outer(gain, x @ p)
        assert taps[..., f] == pytest.approx(w, abs=1e-4)
        assert np.tril(covariance[..., f]) == pytest.approx(np.tril(p), abs=1e-4)


def test_the_prediction_is_a_convolution_in_each_bin():
    played, taps = noise(9, 4), noise(2, 6, 4, seed=1)
    echo = echo_path.predict(played, taps)
    for m, f in np.ndindex(2, 4):
        assert echo[:, m, f] == pytest.approx(np.convolve(played[::-1, f], taps[m, :, f], "valid"), abs=1e-4)


@pytest.mark.parametrize(("delay", "gain"), [(0.1, 1.0), (-0.15, 1.0), (0.0, 2.0), (0.0, 0.5)])
def test_a_small_delay_and_a_gain_are_measured_through_a_persons_voice(delay, gain):
    echo, person = noise(4, 2, echo_path.BINS), noise(4, 2, echo_path.BINS, seed=1)
    person[..., np.arange(echo_path.BINS) % 4 > 0] = 0
    heard = gain * echo * np.exp(-1j * delay * echo_delay.RADIANS) + 5 * person
    found = echo_delay.fit(heard.astype(np.complex64), echo)
    assert (found.delay, found.gain) == pytest.approx((delay, gain), abs=0.03)


@pytest.mark.parametrize("delay", [0, 2.5, -40, 160])
def test_a_jump_is_measured_and_a_person_is_none(delay):
    echo, person = noise(4, 2, echo_path.BINS), noise(4, 2, echo_path.BINS, seed=1)
    heard = (echo * np.exp(-1j * delay * echo_delay.RADIANS) + person).astype(np.complex64)
    assert echo_delay.jump(heard, echo) == pytest.approx(delay, abs=0.2)
    assert echo_delay.jump(person, echo) == 0


def cancel(scene):
    """The canceller afterwards, and its output (samples, mics) in step with the scene."""
    echo = EchoCanceller(4)
    steps = scene[: len(scene) // STEP * STEP].T.reshape(5, -1, STEP).transpose(1, 0, 2)
    return echo, np.hstack([echo.process(step) for step in steps]).T[DELAY:]


def erle_db(scene, left, start_s, stop_s):
    part = np.s_[round(start_s * RATE) : round(stop_s * RATE), :4]
    return 10 * np.log10(scene[part].var() / left[part].var())


@pytest.mark.parametrize("trouble", TROUBLES)
def test_the_echo_is_removed_again_after_each_trouble(trouble):
    changes = TROUBLES[trouble]
    scene = captured(echo_of(**changes))
    echo, left = cancel(scene)
    assert erle_db(scene, left, 9, 15) > (20 if trouble == "distorted" else 25)
    drift_ppm = changes.get("drift_ppm", 0)
    delay_s = changes.get("delay_s", 0.03) + changes.get("jump_s", 0) + 1e-6 * drift_ppm * len(scene) / RATE
    assert echo.delay_s == pytest.approx(delay_s + 0.003, abs=0.001)  # the room's response takes 3 ms
    assert echo.drift_ppm == pytest.approx(drift_ppm, abs=15)


def test_a_persons_onset_is_not_taken_for_a_new_delay():
    played = PLAYED[: 7 * RATE].copy()
    knock = np.random.default_rng(0).normal(0, 0.3, 200)
    played[6 * RATE :] = 0
    played[6 * RATE :][:200], played[round(6.4 * RATE) :] = (
        knock,
        1e-2 * PLAYED[2 * RATE :][: round(0.6 * RATE)],
    )
    scene = captured(with_person(echo_of(played), 6.5, knock), played)
    assert cancel(scene[: round(6.8 * RATE)])[0].delay_s == pytest.approx(0.033, abs=0.001)


def test_a_drift_is_followed_through_a_long_silence():
    played = np.concatenate([PLAYED, np.zeros(120 * RATE, np.float32), PLAYED[: 4 * RATE]])
    scene = captured(echo_of(played, drift_ppm=100), played)
    start_s = len(PLAYED) / RATE + 121
    assert erle_db(scene, cancel(scene)[1], start_s + 0.3, start_s + 2) > 20


@pytest.mark.parametrize("seed", range(4))
def test_no_playback_makes_it_diverge(seed):
    """Tones, clicks and noise at any level, whose echo comes and goes."""
    rng, ramp = np.random.default_rng(seed), np.arange(RATE)
    kinds = [np.sin(rng.uniform(0.01, 3) * ramp), ramp % 4000 == 0, rng.uniform(-1, 1, RATE), 0 * ramp]
    played = np.concatenate([kinds[rng.integers(4)] * 10 ** rng.uniform(-3, 0) for _ in range(12)])
    heard = np.roll(played, 300) * np.repeat(rng.choice([0, 0.1, 1], 12), RATE)
    _, left = cancel(captured(np.tile(heard[:, None], 4), played))
    assert left.std() < 2 * heard.std()


def test_without_playback_the_microphones_pass_unchanged():
    scene = captured(echo_of()[: 3 * RATE], np.zeros(1))
    left = cancel(scene)[1]
    assert np.array_equal(left, scene[: len(left), :4])
