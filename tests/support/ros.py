"""The bridge and a robot's node as processes of ROS_PYTHON, and a listener's sockets with no listener."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import msgspec
import zmq

from robot_listen.events import Bearing, Final, Health, Stamper
from robot_listen.transport.publisher import Publisher
from robot_listen.transport.sockets import Server
from tests.support.manual import ROOT
from tests.support.running import PATIENCE_S, until

PACKAGE = ROOT / "ros2/robot_listen_ros"
ROS_PYTHON = os.environ.get("ROS_PYTHON", sys.executable)
PUBLISH, CONTROL = "tcp://127.0.0.1:5556", "tcp://127.0.0.1:5557"  # free, as the network is the test's own


def why_not():
    """What keeps ROS from being run here, if anything."""
    if subprocess.run([ROS_PYTHON, "-c", "import rclpy"], capture_output=True).returncode:
        return "rclpy is not installed: set ROS_PYTHON to a Python that has it"
    if sys.platform != "linux" or [name for _, name in socket.if_nameindex()] != ["lo"]:
        return "DDS would reach the network: run this under tests/ros/isolated"
    return None


def bridge_command(**parameters):
    pairs = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    return [ROS_PYTHON, "-m", "robot_listen_ros", "--ros-args", *pairs]


@contextmanager
def ros_process(command, **options):
    with tempfile.TemporaryDirectory() as home, Path(home, "stderr").open("w") as log:
        environment = os.environ | {"ROS_HOME": home}
        with subprocess.Popen(
            command, cwd=PACKAGE, env=environment, stderr=log, text=True, **options
        ) as process:
            process.log = Path(log.name).read_text
            try:
                yield process
            finally:
                process.terminate()
                process.wait(PATIENCE_S)
                print(process.log(), end="")


class Robot:
    def __init__(self, process):
        self._process, self._lock = process, threading.Lock()
        self.heard, self.times = defaultdict(list), defaultdict(list)  # by the topic's last word
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for topic, received, message in map(json.loads, self._process.stdout):
            with self._lock:
                self.times[topic].append(received)
                self.heard[topic].append(message)

    def publish(self, *words):
        print(json.dumps(words), file=self._process.stdin, flush=True)

    def wait(self, topic, where=lambda message: True):
        """The first such message."""
        return until(lambda: next(filter(where, list(self.heard[topic])), None), PATIENCE_S)

    def wait_for_bridge(self, *topics):
        """Until DDS has joined the two, both ways."""
        with self._lock:
            self.heard.clear()
            self.times.clear()
        self.wait(
            "links",
            lambda links: len({"speaking", "attend", "expect", "vocabulary", *topics} - set(links)) == 0,
        )
        self.wait("diagnostics")

    def diagnostic(self, part, level, words=""):
        """Waits for a new one of that level, and gives its values."""

        def of(array):
            return next(status for status in array["status"] if status["name"] == f"robot_listen: {part}")

        self.heard["diagnostics"].clear()
        found = of(self.wait("diagnostics", lambda a: of(a)["level"] == level and words in of(a)["message"]))
        return {pair["key"]: pair["value"] for pair in found["values"]}


@contextmanager
def robot_node(*arguments):
    command = [ROS_PYTHON, ROOT / "tests/ros/robot.py", *arguments]
    with ros_process(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        robot = Robot(process)
        try:
            yield robot
        finally:
            process.stdin.close()
            robot.reader.join(PATIENCE_S)


class ScriptedListener:
    """Sends `health` and the events that it is told to. It accepts and keeps every request."""

    def __init__(self, keys=None, state="listening"):
        self._server, self.stamper = Server(keys), Stamper("scripted")
        self._publisher = Publisher(self._server, PUBLISH)
        self._control = self._server.bind(zmq.ROUTER, CONTROL, "--control", 1000)
        self.state, self.problems, self.requests, self.wants = state, [], [], frozenset()
        self._began, self._lock, self._closing = time.monotonic(), threading.RLock(), False
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        self._server.close()

    def _serve(self):
        due = 0.0
        while not self._closing:
            if self._control.poll(100):
                *envelope, body = self._control.recv_multipart()
                self.requests.append(json.loads(body))
                self._control.send_multipart([*envelope, b'{"ok": true}'])
            if time.monotonic() > due:
                due = time.monotonic() + 0.5
                with self._lock:
                    self.wants = self._publisher.wants
                    facts = {"state": self.state, "problems": self.problems, "lag_s": 0.0, "dropped": {}}
                    self.send(Health, **facts, last_seq=dict(self.stamper.last_seq))

    def send(self, kind, **fields):
        """Any fields, so that it can be a later release. It gives what was sent."""
        with self._lock:
            envelope = self.stamper.envelope(kind, time.monotonic() - self._began)
            event = {"type": kind.__struct_config__.tag, **envelope, "time": round(time.time() - 0.25, 4)}
            event |= {"sent": time.time(), **fields}
            self.send_raw(event["type"].encode() + b" " + msgspec.json.encode(event))
        return event

    def send_raw(self, frame):
        with self._lock:
            self._publisher.socket.send(frame)

    def bearing(self, azimuth_deg, kind=Bearing, **fields):
        usual = {"utterance": 1, "talker": 1, "azimuth_confidence": 0.9}
        return self.send(kind, azimuth_deg=azimuth_deg, **usual | fields)

    def final(self, text, azimuth_deg=30, **fields):
        usual = {"start": 0.0, "end": 1.0, "reason": "pause", "evidence": 1.0, "text_confidence": None}
        return self.bearing(azimuth_deg, Final, text=text, **usual | {"status": "ok"} | fields)
