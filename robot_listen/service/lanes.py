"""Gives stop words a worker of their own, so that they never wait behind other recognition."""

from robot_listen.recognition.jobs import Job, Result, Runner


class Lanes:
    """A `Runner` over two."""

    def __init__(self, main_runner: Runner, spotting_runner: Runner) -> None:
        self._main_runner, self._spotting_runner = main_runner, spotting_runner

    def submit(self, job: Job) -> None:
        (self._spotting_runner if job.spot_window else self._main_runner).submit(job)

    def collect(self) -> list[Result]:
        return self._spotting_runner.collect() + self._main_runner.collect()
