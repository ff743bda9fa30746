"""`replay` judges an array on all its clips together."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from replay.batch.array_checks import MAX_CLIPS, array_problems, pack
from replay.batch.run import run_batch
from replay.batch.tasks import Outcome, Task
from robot_listen import load_array
from robot_listen.calibration.observation import observe
from robot_listen.config import Config
from tests.support.miswiring import ring, spoken, wired
from tests.support.replaying import run, save

RING = load_array()
INVERTED = {"signs": (1, -1, 1, 1)}


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


def tasks_of(count, array=RING, stem=""):
    config = Config(array=array, asr="none")
    return [Task(path=Path(f"{stem}{n}"), name=f"{stem}{n}", config=config) for n in range(count)]


def outcomes_of(**wiring):
    seen = [observe(wired(spoken(RING, side), **wiring).T) for side in range(5)]
    return [Outcome(azimuth_deg=0.0, observations=[pack(one)]) for one in seen]


@pytest.mark.parametrize(
    ("true", "wiring", "fault"),
    [
        (RING, {}, None),
        (RING, {"order": (0, 2, 1, 3)}, "1 and 2) seem swapped"),
        (RING, INVERTED, "Channel 1 seems reversed"),
        (RING, {"late": (0, 0, 9, 9)}, "Channels 2, 3 seem 0.6 ms late"),
        (ring(0.032), {}, "cm across, not 16"),
    ],
)
def test_five_clips_name_the_fault(tmp_path, caplog, true, wiring, fault):
    for side in range(5):
        save(tmp_path / f"in/{side}.flac", wired(spoken(true, side), **wiring))
    run("replay", tmp_path / "in", "--out", tmp_path / "out.tsv", "--asr", "none", "--jobs", 1)
    complaints = [line for line in warnings(caplog) if line.startswith("The array")]
    assert [fault in line and "calibrate" in line for line in complaints] == ([True] if fault else [])


def test_neither_the_order_of_finishing_nor_a_resume_changes_the_verdict(tmp_path, caplog):
    tasks, outcomes, solution = tasks_of(5), outcomes_of(late=(0, 0, 9, 9)), tmp_path / "solution.tsv"

    def forward(remaining):
        yield from ((task, outcomes[int(task.name)]) for task in remaining)

    def backward_and_stopped(remaining):
        yield from forward(remaining[:1:-1])
        raise KeyboardInterrupt

    run_batch(tasks, forward, solution, None)
    with pytest.raises(KeyboardInterrupt):
        run_batch(tasks, backward_and_stopped, solution, None)
    run_batch(tasks, forward, solution, None)
    whole, resumed = warnings(caplog)
    assert whole == resumed


def test_a_long_run_is_sampled_from_end_to_end():
    outcomes, read = outcomes_of(**INVERTED), []

    def sorted_by_side(task):
        read.append(task)
        return outcomes[int(task.name) // 1000]

    (problem,) = array_problems(tasks_of(5000), sorted_by_side)
    assert ("Channel 1 seems reversed" in problem, len(read) <= MAX_CLIPS) == (True, True)


def test_each_array_is_judged_alone_and_despite_a_broken_microphone():
    tasks = tasks_of(5) + tasks_of(6, replace(RING, device="other"), "b")
    broken = Outcome(observations=[pack(observe(spoken(RING, 5).T, mics=(0, 1, 2)))])
    outcomes = dict(zip(tasks, [*outcomes_of(), *outcomes_of(**INVERTED), broken], strict=True))
    (problem,) = array_problems(tasks, outcomes.get)
    assert problem.startswith("The array of b0 ")


def test_a_channels_fault_is_named_for_what_it_is(tmp_path, caplog):
    samples = spoken(RING, 0).copy()
    samples[:, 2] += 0.1 * np.random.default_rng(0).standard_normal(len(samples))
    run("replay", save(tmp_path / "a.flac", samples), "--out", tmp_path / "out.tsv", "--asr", "none")
    assert "Channel 2 is hissing. Check the microphone" in caplog.text
