import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from replay.batch import cluster
from robot_listen.errors import ListenError
from tests.support.replaying import rows_of, run, save
from tests.support.running import PATIENCE_S, until
from tests.support.scenes import free_field, speech


def test_a_cluster_that_loses_a_worker_gives_the_local_result(tmp_path, monkeypatch):
    talker = free_field(speech(0)[0], 70)
    for number in range(6):
        save(tmp_path / f"in/{number}.flac", np.roll(talker, number, axis=1))
    replay = ["replay", tmp_path / "in", "--asr", "none", "--out"]
    run(*replay, tmp_path / "local.tsv", "--jobs", "1")
    monkeypatch.setattr(cluster, "IN_FLIGHT", 4)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **options) as local,
        Client(local) as client,
        ThreadPoolExecutor() as threads,
    ):
        victim, pid = client.run(os.getpid).popitem()
        done = threads.submit(run, *replay, tmp_path / "cluster.tsv", "--scheduler", local.scheduler_address)
        until(lambda: client.processing().get(victim) or done.done())
        assert not done.done(), done.result()
        os.kill(pid, signal.SIGKILL)
        done.result(PATIENCE_S)
        assert victim not in client.processing()
    assert len(rows_of(tmp_path / "cluster.tsv")) == 6
    assert (tmp_path / "cluster.tsv").read_bytes() == (tmp_path / "local.tsv").read_bytes()


def test_an_absent_scheduler_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cluster, "CONNECT_S", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(ListenError, match="No Dask scheduler"):
            run("replay", save(Path("a.wav"), np.zeros((9, 4))), "--asr", "none", "--scheduler", address)
