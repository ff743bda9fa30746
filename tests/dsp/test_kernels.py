"""Each compiled kernel beside the same algebra in plain numpy."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from robot_listen import load_array
from robot_listen.dsp import fingerprint, hermitian
from robot_listen.dsp.geometry import Geometry, diffuse_coherence
from robot_listen.dsp.signature import SpatialSignature
from robot_listen.dsp.stft import FREQUENCIES
from robot_listen.enhancement import enhance, wpe
from robot_listen.frontend import noise
from robot_listen.localisation import gcc_phat, plausibility
from robot_listen.localisation.tracker import MEMORY_S, BearingTracker
from robot_listen.vad import beam


def random_spectra(*shape, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(np.complex64)


def covariance_of(spectra):
    mics, bins = spectra.shape[1:]
    total = np.zeros((mics, mics, bins), np.complex64)
    for frame in spectra:
        hermitian.add_outer(total, frame, np.ones(bins, np.float32))
    return total


@pytest.mark.parametrize("mics", [2, 4, 7])
def test_whitening_inverts_the_covariance(mics):
    spectra = random_spectra(30, mics, 9)
    whole = np.einsum("tif,tjf->fij", spectra, spectra.conj())
    loaded = whole * (1 + 0.01 * np.eye(mics))
    whitening = hermitian.whitener(covariance_of(spectra), 0.01)
    assert whitening.transpose(2, 0, 1) == pytest.approx(np.linalg.inv(np.linalg.cholesky(loaded)), abs=1e-5)

    unit, lengths = hermitian.whiten(whitening, spectra)
    assert lengths == pytest.approx(
        np.einsum("tif,fij,tjf->tf", spectra.conj(), np.linalg.inv(loaded), spectra).real, rel=1e-3
    )
    assert np.linalg.norm(unit, axis=1) == pytest.approx(1, abs=1e-5)
    expected = np.einsum("if,fij,jf->f", unit[0].conj(), whole, unit[0]).real
    assert hermitian.quadratic(covariance_of(spectra), unit[0]) == pytest.approx(expected, rel=1e-4)


def test_the_scan_is_the_sum_of_whitened_matches():
    geometry = Geometry(load_array("ring16"))
    gains, bins = np.array([1, 0.5, 2, 1], np.float32), len(geometry.table)
    whitening = hermitian.whitener(covariance_of(random_spectra(20, 4, 256)), 0.01)
    unit = hermitian.whiten(whitening, random_spectra(4, 4, 256, seed=1))[0]
    weights = np.random.default_rng(2).uniform(0.15, 1, (4, 256)).astype(np.float32)
    waves = np.einsum("ijf,j,djf->dif", whitening, gains, geometry.waves)
    matches = (
        np.abs(np.einsum("tif,dif->dtf", unit.conj(), waves)) ** 2 / (np.abs(waves) ** 2).sum(axis=1)[:, None]
    )
    expected = (weights * matches**2)[..., gcc_phat.FIRST_BIN : bins].sum(axis=(1, 2))
    assert gcc_phat.scan(geometry.table, gains, whitening, unit, weights) == pytest.approx(expected, rel=1e-3)


def full(lower):
    """(mics, mics, bins), lower triangle -> (bins, mics, mics)"""
    matrices = np.tril(lower.transpose(2, 0, 1))
    return matrices + np.tril(matrices, -1).conj().transpose(0, 2, 1)


def test_the_beam_is_mvdr():
    covariance, gains = covariance_of(random_spectra(20, 4, 9)), np.array([1, 0.5, 2, 1], np.float32)
    steering = random_spectra(4, 9, seed=1)
    wave = (steering * gains[:, None]).T
    solved = np.linalg.solve(full(covariance), wave[..., None])[..., 0]
    expected = solved / np.einsum("fi,fi->f", wave.conj(), solved)[:, None]
    assert (
        pytest.approx(expected, abs=1e-4) == beam.mvdr(hermitian.whitener(covariance, 0.0), steering, gains).T
    )


def test_the_noise_model_is_a_weighted_running_mean_that_caps_bangs():
    rng, spectra = np.random.default_rng(0), random_spectra(4, 3, 256, seed=1)
    model = noise.NoiseModel(random_spectra(4, 3, 256))
    before = full(model.covariance)
    snr, speech = rng.uniform(0, 12, (4, 256)).astype(np.float32), rng.random((4, 256), np.float32)
    model.update(spectra, snr, speech)
    weights = ((1 - speech) ** 3 + noise.MIN_WEIGHT) / noise.MEMORY_FRAMES
    added = np.einsum(
        "tf,tif,tjf->fij", weights * np.minimum(1, noise.MAX_SNR / snr), spectra, spectra.conj()
    )
    expected = before * (1 - weights.sum(axis=0))[:, None, None] + added
    assert full(model.covariance) == pytest.approx(expected, abs=1e-5)


def test_a_signature_is_the_mean_likeness_to_what_it_learnt():
    taught, asked = (random_spectra(4, 3, 256, seed=seed) for seed in (0, 1))
    taught, asked = (spectra / np.linalg.norm(spectra, axis=1, keepdims=True) for spectra in (taught, asked))
    signature = SpatialSignature(3)
    signature.learn(taught, np.ones((4, 256), np.float32))
    likeness = (np.abs(np.einsum("sif,tif->tsf", taught.conj(), asked)) ** 2).sum(axis=1)
    assert signature.fit(asked, 3) == pytest.approx((3 * likeness - 4) / 6, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_tracker_finds_the_peak_of_the_fading_sum_in_the_world(seed):
    rng, geometry = np.random.default_rng(seed), Geometry(load_array("ring16"))
    azimuth_deg, row, tracker = rng.uniform(0, 360), rng.uniform(1, 5), BearingTracker(geometry)

    def bump(at_deg):
        across = np.exp(8 * (np.cos(np.radians(5 * np.arange(72) - at_deg)) - 1))
        return np.outer(np.exp(-((np.arange(7) - row) ** 2) / 8), across).astype(np.float32)

    for yaw_deg in rng.uniform(-180, 180, 12):
        tracker.update(bump(azimuth_deg - yaw_deg), yaw_deg)
    total = bump(azimuth_deg) * np.exp(-0.064 * np.arange(12) / MEMORY_S).sum()
    assert tracker.estimate.azimuth_deg == pytest.approx(azimuth_deg, abs=0.1)
    assert tracker.estimate.elevation_deg == pytest.approx(
        np.interp(row, range(7), geometry.elevations_deg), abs=1
    )
    assert tracker.estimate.strength == pytest.approx(total.max() - total.mean(), rel=0.01)


@pytest.mark.parametrize("order", [1, -1])
def test_a_strong_but_doubtful_step_does_not_outweigh_sure_speech(order):
    geometry = Geometry(load_array("ring16"))
    tracker = BearingTracker(geometry)
    for cell, height, probability in [(10, 4.0, 0.5), (40, 1.0, 0.98)][::order]:
        directions = np.zeros(geometry.map_shape, np.float32)
        directions[0, cell] = height
        tracker.update(directions, 0.0, probability=probability)
    assert tracker.estimate.azimuth_deg == pytest.approx(200, abs=1)


def test_implausibility_is_the_power_against_a_diffuse_field():
    geometry, spectra = Geometry(load_array("ring16")), random_spectra(4, 4, 256)
    gains, bins = np.array([1, 0.5, 2, 1], np.float32), slice(plausibility.FIRST_BIN, 54)
    field = diffuse_coherence(geometry.positions, FREQUENCIES[bins]) + plausibility.LOADING * np.eye(4)
    even = (spectra / gains[:, None])[..., bins]
    ratios = np.einsum("tif,fij,tjf->tf", even.conj(), np.linalg.inv(field), even).real / (
        abs(even) ** 2
    ).sum(axis=1)
    excess, count = plausibility.implausibility(geometry, spectra, gains, np.ones((4, 256), np.float32))
    assert (excess, count) == pytest.approx((np.log(ratios).sum() / (ratios.size + 1), ratios.size), rel=0.01)


def test_dereverberation_is_weighted_least_squares():
    spectra = random_spectra(300, 4, 3)
    spectra[3:] += 0.7 * spectra[:-3, ::-1]
    dry = wpe.dereverberate(spectra)
    for f in range(3):
        heard = spectra[..., f]
        past = np.hstack([np.pad(heard, ((wpe.DELAY + tap, 0), (0, 0)))[:300] for tap in range(8)])
        power = (np.abs(heard) ** 2).sum(axis=1, keepdims=True)
        scale = (power + wpe.VARIANCE_FLOOR * power.mean()) ** -0.5
        expected = heard - past @ np.linalg.lstsq(scale * past, scale * heard)[0]
        assert dry[..., f] == pytest.approx(expected, abs=0.01)


def test_the_long_window_transform_gives_the_sound_back():
    tone = np.sin(2 * np.pi * 440 * np.arange(8192) / 16000).astype(np.float32)
    back = enhance._synthesise(enhance._analyse(tone[None])[:, 0])
    assert back[1024:-1024] == pytest.approx(1.5 * tone[1024:-1024], abs=1e-3)  # four squared Hann windows


def test_a_cached_kernel_follows_an_update_to_one_that_it_calls_in_another_folder(tmp_path):
    package = tmp_path / "robot_listen"
    shutil.copytree(fingerprint.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__", "*.onnx"))

    def write(folder, name, header, value):
        header += "\nfrom robot_listen.dsp.kernel import kernel"
        (package / folder / f"{name}.py").write_text(
            f"{header}\n@kernel\ndef {name}():\n    return {value}\n"
        )

    def value_and_cache_hits():
        script = "from robot_listen.vad.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path).split()

    write("vad", "outer", "from robot_listen.enhancement.inner import inner", "inner()")
    write("enhancement", "inner", "", 1)
    assert [value_and_cache_hits(), value_and_cache_hits()] == [[b"1", b"0"], [b"1", b"1"]]
    write("enhancement", "inner", "", 2)
    assert value_and_cache_hits() == [b"2", b"0"]


def test_the_fingerprint_covers_every_kernel():
    sources = fingerprint.PACKAGE.rglob("*.py")
    with_kernels = {path for path in sources if "dsp.kernel import" in path.read_text(encoding="utf-8")}
    assert len(with_kernels) > 5
    assert with_kernels <= set(fingerprint.SOURCES)
