"""The fit of the acceptance rules, on a tiny set and with one small model."""

import json
import shutil

import msgspec
import numpy as np
import pytest
import soundfile

from replay.training import acceptance, acceptance_examples
from robot_listen.errors import ListenError
from robot_listen.recognition.acceptance import DEFAULT_MODEL, NO_CONFIDENCE, AcceptanceRule
from robot_listen.toml_files import BUNDLED
from tests.support.scenes import free_field, speech


def write_set(directory, labels):
    """Each clip has a command. Its label says whether that counts as a talker."""
    shutil.copy(BUNDLED / "arrays/ring16.toml", directory / "array.toml")
    lines = []
    for index, is_talker in enumerate(labels):
        mono, text = speech(10 + index)
        soundfile.write(directory / f"{index}.wav", free_field(mono, 70), 16000)
        talkers = [{"start": 1, "end": 2, "text": text}] * is_talker
        lines.append(json.dumps({"audio": f"{index}.wav", "talkers": talkers}))
    (directory / "truth.jsonl").write_text("\n".join(lines))


def test_the_regression_recovers_known_weights():
    rng, expected = np.random.default_rng(0), np.array([1.0, -2.0, 0.5])
    features = rng.standard_normal((20_000, 3))
    labels = (features @ expected + rng.logistic(size=len(features)) > 0).astype(float)
    assert acceptance.fit_logistic_regression(features, labels) == pytest.approx(expected, abs=0.1)


def test_the_recipe_rejects_the_clip_without_talkers_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(acceptance, "MODELS", (DEFAULT_MODEL,))
    write_set(tmp_path, [True, True, False])
    acceptance.fit_acceptance(tmp_path / "cache", [tmp_path], output_path=tmp_path / "first.toml")
    text = (tmp_path / "first.toml").read_text()
    assert list(msgspec.toml.decode(text, type=dict[str, AcceptanceRule])) == [DEFAULT_MODEL, NO_CONFIDENCE]
    assert text.count("of 2 speech") == text.count("0 of 1 other") == 2

    for name in ("_collect_clip", "_load_model"):
        monkeypatch.setattr(acceptance_examples, name, pytest.fail)
    acceptance.fit_acceptance(tmp_path / "cache", [tmp_path], output_path=tmp_path / "second.toml")
    assert (tmp_path / "second.toml").read_text() == text


def test_unusable_sets_are_refused(tmp_path):
    with pytest.raises(ListenError, match=r"truth\.jsonl"):
        acceptance.fit_acceptance(tmp_path / "cache", [tmp_path], output_path=tmp_path / "rules.toml")
    write_set(tmp_path, [True])
    with pytest.raises(ListenError, match="clips without"):
        acceptance.fit_acceptance(tmp_path / "cache", [tmp_path], output_path=tmp_path / "rules.toml")
