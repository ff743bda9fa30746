"""Parakeet's features and scores against transformers' implementation, with the published weights.

REFERENCE_PYTHON names an interpreter with torch, transformers and librosa.
"""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from robot_listen import load_recogniser
from robot_listen.recognition.models import PARAKEET, PARAKEET_FILES
from robot_listen.recognition.models_cache import download
from robot_listen.recognition.parakeet.features import compute_log_mel, standardise_bands
from tests.support.scenes import samples_of

pytestmark = pytest.mark.skipif("REFERENCE_PYTHON" not in os.environ, reason="needs REFERENCE_PYTHON")

SCRIPT = Path(__file__).parents[1] / "support/parakeet_reference.py"
NAMES = ["command-1", "sentence-3", "sentence-9"]


def load_noisy_samples(name):
    samples = samples_of(name)
    return samples + np.random.default_rng(0).normal(0, 0.1 * samples.std(), len(samples)).astype(np.float32)


def compute_nemo_features(name):
    """With statistics from all frames."""
    return standardise_bands(compute_log_mel(load_noisy_samples(name)), slice(None))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parakeet")
    for file_name in (*PARAKEET_FILES, "preprocessor_config.json"):
        download(f"nvidia/{PARAKEET}", file_name, directory)
    input_path, output_path = directory / "input.npz", directory / "output.npz"
    np.savez(input_path, **{name: load_noisy_samples(name) for name in NAMES})
    subprocess.run(
        [os.environ["REFERENCE_PYTHON"], "-P", SCRIPT, directory, input_path, output_path], check=True
    )
    (directory / "model.safetensors").unlink()  # pytest retains its temporary directories
    return dict(np.load(output_path))


@pytest.fixture(scope="module")
def parakeet():
    return load_recogniser(PARAKEET)


@pytest.mark.parametrize("name", NAMES)
def test_features_match_the_reference(reference, name):
    np.testing.assert_allclose(compute_nemo_features(name), reference[f"{name}.features"], atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_scores_match_the_reference_within_quantisation_error(reference, parakeet, name):
    scores = parakeet.score_features(compute_nemo_features(name))
    # transformers may append one frame of padding.
    assert len(reference[f"{name}.log_probs"]) - len(scores.log_probs) in (0, 1)
    expected = reference[f"{name}.log_probs"][: len(scores.log_probs)]
    # A quantile, as int8 rounding can move a token to the adjacent frame.
    divergences = (np.exp(expected) * (expected - scores.log_probs)).sum(axis=1)
    assert np.quantile(divergences, 0.75) < 0.01
    assert np.corrcoef(scores.log_probs.ravel(), expected.ravel())[0, 1] > 0.97
    assert scores.decode_greedy().text == replace(scores, log_probs=expected).decode_greedy().text
