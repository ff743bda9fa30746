"""Runs the command as a process on ports of its own, and waits for what it publishes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest

from robot_listen import subscribe
from robot_listen.transport.client import USUAL_TYPES
from robot_listen.units import signed_angle

COMMAND = [sys.executable, "-m", "robot_listen"]
PATIENCE_S = 180  # the first start compiles, and the machine may be busy


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")


def free_addresses(count=1):
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"tcp://127.0.0.1:{probe.getsockname()[1]}" for probe in probes]
    for probe in probes:
        probe.close()
    return addresses


def run(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def until(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def off_by(azimuth_deg, truth_deg):
    return abs(signed_angle(np.subtract(azimuth_deg, truth_deg)))


def words(text):
    return "".join(c for c in text.lower() if c.isalpha() or c == " ").split()


class Live:
    """`robot-listen live` on a `VirtualCard` or an --input, and a subscriber to it."""

    def __init__(self, card, *options, device="pulse", types=USUAL_TYPES, env=None, stdin=None):
        self.publish, self.control = free_addresses(2)
        self.subscription = subscribe(self.publish, types)
        self.seen = []
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        sockets = ["--publish", self.publish, "--control", self.control]
        self.process = subprocess.Popen(
            [*COMMAND, "live", *sockets, *(["--device", device] if device else []), *map(str, options)],
            env=(card.env if card else os.environ) | (env or {}),
            stdin=stdin,
            stdout=self._log,
            stderr=self._log,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.subscription.close()
        self._log.close()

    @property
    def log(self):
        with open(self._log.name) as file:
            return file.read()

    def next(self, kind, where=lambda event: True, patience_s=PATIENCE_S):
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline:
            if event := self.subscription.receive(0.5):
                self.seen.append(event)
                if event.type == kind and where(event):
                    return event
            elif self.process.poll() is not None:
                break
        raise AssertionError(f"No such {kind} came after {self.seen[-1:]}. The log:\n{self.log}")

    def state(self, state):
        return self.next("health", lambda health: health.state == state)

    def stop(self, number=signal.SIGTERM):
        """The exit status, once everything that was sent is in `seen`."""
        self.process.send_signal(number)
        status = self.process.wait(30)
        self.seen += iter(lambda: self.subscription.receive(0.2), None)
        return status
