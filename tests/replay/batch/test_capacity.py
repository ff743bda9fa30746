import os
from types import SimpleNamespace

import pytest

from replay.batch import capacity
from replay.batch.tasks import Task
from robot_listen.config import Config
from robot_listen.errors import ListenError


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """On 16 cores, with a NeMo model of 450 MB."""
    (model := tmp_path / "model.nemo").touch()
    os.truncate(model, 450 * 10**6)
    monkeypatch.setattr(capacity, "model_path", lambda name: model)
    monkeypatch.setattr(capacity, "_cores", lambda: 16)

    def choose(asr, memory_gb, free_gb, asked=None):
        monkeypatch.setattr(capacity, "_memory_bytes", lambda: memory_gb * 10**9)
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=int(free_gb * 1e9)))
        return capacity.replay_jobs([Task(path=tmp_path, name="a", config=Config(asr=asr))] * 20, asked)

    return choose


def test_the_default_allows_for_what_nemo_unpacks(jobs):
    assert jobs("none", memory_gb=8, free_gb=0) == 4
    assert jobs("fastconformer", memory_gb=8, free_gb=100) == 3
    assert jobs("fastconformer", memory_gb=64, free_gb=1) == 2


def test_workers_that_cannot_unpack_are_refused_before_they_start(jobs):
    assert jobs("fastconformer", memory_gb=8, free_gb=100, asked=8) == 8
    with pytest.raises(ListenError, match=r"TMPDIR.*--jobs 2"):
        jobs("fastconformer", memory_gb=64, free_gb=1, asked=8)
    with pytest.raises(ListenError, match="450 MB"):
        jobs("fastconformer", memory_gb=64, free_gb=0.4)
