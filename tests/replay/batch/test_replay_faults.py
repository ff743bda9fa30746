import gzip
import os
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from replay.batch import clips, guarded, resume
from replay.batch.run import run_batch
from replay.batch.tasks import Outcome, Task
from replay.batch.workers import run_locally
from replay.datasets.overwriting import write_output
from robot_listen.config import Config
from robot_listen.errors import ListenError
from robot_listen.recognition.jobs import Job
from robot_listen.recognition.protocol import Transcript
from robot_listen.settings import VadSettings
from tests.support.replaying import die_as_named, rows_of, run, save
from tests.support.running import COMMAND, until
from tests.support.scenes import free_field, speech

SOLUTION = Path("solution.tsv")
EARLIER = "audio\tazimuth_rel_robot_deg\ttext\nearlier.wav\t1.00\t\n"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tasks_named(*names):
    return [Task(path=Path(name).absolute(), name=name, config=Config(asr="none")) for name in names]


def test_a_killed_run_leaves_the_solution_and_resumes(caplog):
    talker = free_field(speech(0)[0], 70)
    save(Path("in/0.wav"), talker)
    save(Path("in/1.wav"), np.tile(talker, (12, 1)))
    write_output(SOLUTION, [EARLIER.encode()])
    arguments = ["replay", "in", "--asr", "none", "--jobs", "1", "--events", "events.jsonl"]
    with subprocess.Popen([*COMMAND, *arguments]) as process:
        until(lambda: any(path.stat().st_size for path in Path().glob(".solution.tsv.resume/*")))
        process.kill()
    assert SOLUTION.read_text() == EARLIER
    caplog.set_level("INFO")
    run(*arguments)
    assert "1 of 2 clips are already done" in caplog.text
    assert [round(azimuth, -1) for azimuth, _ in rows_of(SOLUTION).values()] == [70, 70]
    assert '"audio":"0.wav"' in Path("events.jsonl").read_text()
    assert sorted(os.listdir()) == [
        ".events.jsonl.sha256",
        ".solution.tsv.sha256",
        "events.jsonl",
        "in",
        "solution.tsv",
    ]


def worked_on(tasks, *, interrupt=False, outcome=Outcome(azimuth_deg=1.0)):  # noqa: B008
    """The names of the tasks that a run does not take from an earlier one."""
    names = []

    def work(remaining):
        for task in remaining:
            names.append(task.name)
            yield task, outcome
        if interrupt:
            raise KeyboardInterrupt

    try:
        run_batch(tasks, work, SOLUTION, None)
    except KeyboardInterrupt:
        assert not SOLUTION.exists()
    return names


def rewrite_keeping_size_and_date(path):
    before = path.stat()
    until(lambda: path.write_bytes(b"b") and path.stat().st_ctime_ns != before.st_ctime_ns)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_results_of_the_same_audio_and_settings_are_reused():
    tasks = tasks_named("same", "audio", "yaw", "settings", "events")
    for task in tasks:
        task.path.write_bytes(b"a")
    worked_on(tasks, interrupt=True)
    rewrite_keeping_size_and_date(Path("audio"))
    Path("yaw.yaw.tsv").touch()
    tasks[3] = replace(tasks[3], config=Config(asr="none", vad=VadSettings(threshold=0.4)))
    tasks[4] = replace(tasks[4], events=True)
    assert worked_on(tasks) == ["audio", "yaw", "settings", "events"]
    assert len(worked_on(tasks)) == 5, "A completed run leaves nothing to resume."


def test_results_of_other_code_are_not_reused(monkeypatch):
    worked_on(tasks_named("a"), interrupt=True)
    monkeypatch.setattr(resume, "code_version", lambda: "later")
    assert worked_on(tasks_named("a")) == ["a"]


@pytest.mark.parametrize("outcome", [Outcome(problem="It failed."), Outcome(enhanced=[b"removed.wav"])])
def test_incomplete_results_are_not_reused(outcome):
    worked_on(tasks_named("a"), interrupt=True, outcome=outcome)
    assert worked_on(tasks_named("a")) == ["a"]


def test_a_half_written_result_is_redone():
    worked_on(tasks_named("a"), interrupt=True)
    for path in Path(".solution.tsv.resume").iterdir():
        os.truncate(path, 9)
    assert worked_on(tasks_named("a")) == ["a"]


def test_a_full_disk_at_the_end_costs_no_clip():
    def work(remaining):
        yield from ((task, Outcome(azimuth_deg=1.0, events=gzip.compress(b"{}\n"))) for task in remaining)

    write_output(SOLUTION, [EARLIER.encode()])
    with pytest.raises(ListenError, match="No space left"):
        run_batch(tasks_named("a"), work, SOLUTION, Path("/dev/full"))
    assert SOLUTION.read_text() == EARLIER
    assert worked_on(tasks_named("a")) == []


def test_a_second_run_toward_the_same_solution_is_refused():
    with resume.progress_for(SOLUTION, []), pytest.raises(ListenError, match="Another replay"):
        worked_on(tasks_named("a"))


def test_a_dead_worker_costs_only_the_clip_that_kills_it_again():
    tasks = tasks_named("once", "always", "a", "b")
    outcomes = {task.name: outcome for task, outcome in run_locally(die_as_named, tasks, jobs=2)}
    assert "died" in outcomes.pop("always").problem
    assert {name: outcome.text for name, outcome in outcomes.items()} == {"once": "once", "a": "a", "b": "b"}


def test_a_workers_fatal_error_stops_the_run_with_its_message():
    with pytest.raises(ListenError, match="model is gone"):
        list(run_locally(die_as_named, tasks_named("fatal", "a"), jobs=2))


@pytest.mark.parametrize(("failures", "calls"), [(0, 1), (1, 2)])
def test_a_draft_serves_as_the_final_unless_it_failed(failures, calls):
    heard = []

    def transcribe(samples):
        heard.append(samples)
        if len(heard) <= failures:
            raise RuntimeError("out of memory")
        return Transcript("Stop.")

    runner = guarded.GuardedRunner(lambda: SimpleNamespace(transcribe=transcribe))
    excerpt = SimpleNamespace(clean=lambda: np.ones(16000, np.float32))
    for kind in ("draft", "final"):
        runner.submit(Job(kind, 1, excerpt))
    final = runner.collect()[-1]
    assert (final.job.kind, final.transcript.text, len(heard), runner.failures) == (
        "final",
        "Stop.",
        calls,
        [],
    )


@pytest.mark.parametrize(("fault", "message"), [("throws", "out of memory"), ("hangs", "no answer")])
def test_a_failing_recogniser_costs_only_that_clips_words(fault, message, monkeypatch, caplog, request):
    release, faults = threading.Event(), [fault]
    request.addfinalizer(release.set)

    class Flaky:
        def transcribe(self, samples):
            if not faults:
                return Transcript("Go 2 metres.")
            if faults.pop() == "hangs":
                release.wait()
            raise RuntimeError("out of memory")

    limits = iter([2.0 if fault == "hangs" else 100.0])

    def load():
        monkeypatch.setattr(guarded, "HANG_S", next(limits, 100.0))
        return Flaky()

    runner = guarded.GuardedRunner(load)
    monkeypatch.setattr(clips, "_runner", lambda *_: runner)
    monkeypatch.setattr("robot_listen.recognition.models.ensure_model", lambda name: None)
    for name in "ab":
        save(Path(f"in/{name}.wav"), free_field(speech(0)[0], 70))
    with pytest.raises(ListenError, match="1 of 2"):
        run("replay", "in", "--asr", "whisper-base.en", "--jobs", "1")
    assert message in caplog.text
    (first, no_words), (_, words) = rows_of(SOLUTION).values()
    assert (round(first, -1), no_words, words) == (70, "", "go two metres")
