"""The bridge on real rclpy, with the robot in another process. docs/ros2.md says how to run these."""

import json
import math
import os
import shutil
import signal
import subprocess
import time
from bisect import bisect
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from robot_listen import load_array
from robot_listen.capture.sources import Playback
from robot_listen.config import Config
from robot_listen.events import Final
from robot_listen.service.loop import Service
from robot_listen.transport.control_socket import ControlSocket
from robot_listen.transport.keys import add_client
from robot_listen.transport.publisher import Publisher
from robot_listen.transport.sockets import Server
from robot_listen.units import RATE, SPEED_OF_SOUND
from tests.support import ros
from tests.support.ros import ScriptedListener, bridge_command, robot_node, ros_process
from tests.support.running import off_by, until, words
from tests.support.scenes import free_field, speech

OK, WARN, ERROR = 0, 1, 2
BLOCK = RATE // 50


@pytest.fixture(scope="module", autouse=True)
def real_ros():
    if reason := ros.why_not():
        (pytest.fail if "ROS_PYTHON" in os.environ else pytest.skip)(reason)


@pytest.fixture
def robot():
    with robot_node() as robot:
        yield robot


def aim_of(pose):
    """Where its x axis points."""
    return Rotation.from_quat([pose["orientation"][axis] for axis in "xyzw"]).apply([1, 0, 0])


def request(listener, kind):
    def last():
        return next((request for request in listener.requests[::-1] if request["type"] == kind), None)

    return until(last, ros.PATIENCE_S)


def test_events_become_messages(robot):
    with ScriptedListener() as listener, ros_process(bridge_command(frame_id="ears")) as bridge:
        robot.wait_for_bridge()
        assert robot.diagnostic("listener", OK)["state"] == "listening"
        assert not listener.wants & {"partial", "scope"}
        listener.send_raw(b'final {"text": "private words"')
        sent = [
            listener.bearing(90, at=10.0),
            listener.bearing(200, at=10.05, talker=2),  # the first talker keeps `direction`
            listener.bearing(0, at=10.1, azimuth_confidence=0.1),
            listener.final("", at=10.2, status="no_speech"),
            listener.bearing(180, at=10.4, talker=2, elevation_deg=None),
            listener.final("Grüß Gott", 270, at=10.5, talker=2, elevation_deg=30, unheard_of=1),
        ]
        shown = robot.wait("markers", lambda array: len(array["markers"]) == 2)["markers"]
        until(lambda: len(robot.heard["direction"]) >= 3 and robot.heard["text"], ros.PATIENCE_S)
        robot.wait("events", lambda event: "unheard_of" in event["data"])
        listener.state, listener.problems = "degraded", ["Channel 2 is dead."]
        robot.diagnostic("listener", WARN, "Channel 2 is dead.")
        bridge.send_signal(signal.SIGINT)
        assert bridge.wait(ros.PATIENCE_S) == 0
        assert "Skipped" in bridge.log()
        assert not any(word in bridge.log() for word in ("private", "Gott", "Traceback"))
    assert robot.heard["text"] == [{"data": "Grüß Gott"}]
    events = [json.loads(event["data"]) for event in robot.heard["events"]]
    assert [event for event in events if event["type"] != "health"] == sent
    right_and_up = (0, -math.sqrt(0.75), 0.5)
    aims = np.array([aim_of(message["pose"]) for message in robot.heard["direction"]])
    assert aims == pytest.approx(np.array([(0, 1, 0), (-1, 0, 0), right_and_up]))
    header = robot.heard["direction"][-1]["header"]
    assert header["frame_id"] == "ears"
    assert header["stamp"]["sec"] + header["stamp"]["nanosec"] / 1e9 == pytest.approx(
        sent[-1]["time"], abs=1e-5
    )
    arrow, label = shown
    assert (arrow["header"], aim_of(arrow["pose"])) == (header, pytest.approx(right_and_up))
    assert (label["text"], label["pose"]["position"]["y"]) == ("Grüß Gott", pytest.approx(right_and_up[1]))


@pytest.mark.parametrize(
    ("source", "topic", "sign"), [("odometry_topic", "odom", 1), ("imu_topic", "imu", -1)]
)
def test_requests_reach_the_listener(robot, tmp_path, source, topic, sign):
    parameters = {source: topic, "keys": add_client(tmp_path, "ros"), "head_joint_clockwise": sign < 0}
    with ScriptedListener(tmp_path) as listener, ros_process(bridge_command(head_joint="neck", **parameters)):
        robot.wait_for_bridge(topic, "joint_states")
        robot.publish("imu", None)
        robot.diagnostic("bridge", WARN, f"No angle comes for {source}")
        stamp_s = time.time() - 0.5
        robot.publish(topic, math.radians(170), stamp_s)
        robot.publish("joint_states", math.radians(sign * 40), stamp_s)
        robot.publish("speaking", '{"seconds": 2.5, "text": "Guten Tag"}')
        robot.publish("attend", '{"azimuth_deg": 40, "seconds": 20}')
        robot.publish("vocabulary", "Jürgen\r\n\n room two \n")
        robot.publish("expect", '{"intents": ["confirm"]}')
        assert request(listener, "expect") == {"type": "expect", "intents": ["confirm"]}
        yaw = request(listener, "yaw")
        assert (yaw["yaw_deg"], yaw["time"]) == pytest.approx((210, stamp_s), abs=1e-3)
        assert request(listener, "speaking") == {"type": "speaking", "seconds": 2.5, "text": "Guten Tag"}
        assert request(listener, "attend") == {"type": "attend", "azimuth_deg": 40, "seconds": 20}
        assert request(listener, "vocabulary") == {"type": "vocabulary", "phrases": ["Jürgen", "room two"]}
        robot.publish("speaking", "3")
        robot.publish("vocabulary", "\1" * 200_000)  # six bytes each in JSON
        assert robot.diagnostic("bridge", WARN, "JSON object")
        assert robot.diagnostic("bridge", WARN, "Send less")["refused_requests"] == "2"


def test_simulated_time_is_converted_both_ways(robot):
    command = bridge_command(use_sim_time=True, odometry_topic="odom")
    with ScriptedListener() as listener, ros_process(command):
        robot.wait_for_bridge("clock", "odom")
        until(
            lambda: robot.publish("clock", 1000) or robot.heard["diagnostics"][-1]["header"]["stamp"]["sec"]
        )
        listener.bearing(90, time=time.time() - 30)
        assert 960 <= robot.wait("direction")["header"]["stamp"]["sec"] <= 970
        robot.publish("odom", 1.0, 980.0)
        captured = request(listener, "yaw")["time"]
        assert 20 <= time.time() - captured < 30


def test_either_side_can_restart(robot):
    with ros_process(bridge_command()) as bridge:
        robot.wait_for_bridge()
        robot.diagnostic("listener", ERROR, "No listener")
        robot.publish("vocabulary", "Jürgen")
        robot.publish("speaking", '{"seconds": 500}')
        robot.publish("attend", '{"voice": 3}')
        for restarts in range(2):
            with ScriptedListener(state="starting") as listener:
                robot.diagnostic("listener", WARN, "starting")
                assert listener.requests == []
                listener.state = "listening"
                assert request(listener, "vocabulary")["phrases"] == ["Jürgen"]
                assert 400 < request(listener, "speaking")["seconds"] < 500
                listener.stamper.envelope(Final, 0)  # one that never arrives
                listener.final(f"run {restarts}")
                robot.wait("text", {"data": f"run {restarts}"}.__eq__)
                assert len(listener.requests) == 2
            robot.diagnostic("listener", ERROR, "No listener")
        counts = robot.diagnostic("bridge", WARN, "final was lost")
        assert (counts["listener_restarts"], counts["missed_finals"]) == ("1", "2")
    assert bridge.returncode == 0
    until(lambda: not robot.heard["links"][-1])
    with ScriptedListener() as listener:
        listener.final("before the bridge")
        with ros_process(bridge_command()):
            robot.wait_for_bridge()
            assert robot.diagnostic("bridge", OK)["missed_finals"] == "0"
            listener.final("a new bridge")
            robot.wait("text", {"data": "a new bridge"}.__eq__)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"odometry_topic": "odom", "imu_topic": "imu"}, "Set one of them"),
        ({"publish": "localhost"}, "no address"),
        ({"keys": "absent"}, "Cannot read the keys"),
        ({"frame_id": 3}, "frame_id"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, cause):
    with ros_process(bridge_command(**parameters)) as bridge:
        assert bridge.wait(ros.PATIENCE_S) == 1
        assert cause in bridge.log()
        assert "Traceback" not in bridge.log()


def room(robot, array, places_deg):
    """Blocks as the turning head gets them. One that is made late takes the angle of its own time."""
    taps, rng = np.arange(-16, 17), np.random.default_rng(0)
    times, necks = count(time.time(), BLOCK / RATE), robot.heard["neck"]
    for sentence, place_deg in enumerate(places_deg):
        voice = np.pad(speech(sentence)[0], (RATE, 2 * RATE))
        for start in range(0, len(voice) - BLOCK - 32, BLOCK):
            neck_deg = necks[bisect(robot.times["neck"], next(times), 1, len(necks)) - 1]
            angle = math.radians(place_deg - neck_deg)
            lead = np.array(array.positions)[:, :2] @ (np.cos(angle), np.sin(angle)) / SPEED_OF_SOUND * RATE
            delays = np.sinc(taps - lead[:, None]) * np.hanning(len(taps))
            block = np.stack([np.correlate(voice[start : start + BLOCK + 32], d) for d in delays], axis=1)
            yield (block + rng.normal(0, voice.std() / 10, block.shape)).astype(np.float32)


def test_a_head_turns_to_each_talker_through_ros_alone(recogniser):
    """The real service. It refuses a request on the way, which must stop nothing."""
    config, places_deg = Config(array=load_array("ring16")), (120, 250)
    with robot_node("--head") as robot, ros_process(bridge_command(head_joint="neck")) as bridge:
        robot.wait_for_bridge("joint_states")
        until(lambda: robot.heard["neck"])
        robot.publish("speaking", '{"seconds": -1}')
        with closing(Server(None)) as server:
            sockets = [Publisher(server, ros.PUBLISH)], [ControlSocket(server, ros.CONTROL)]
            with Service(config, *sockets, load=lambda: recogniser) as service:
                service.listen(Playback(room(robot, config.array, places_deg), RATE), config)
        until(lambda: len(robot.heard["text"]) >= 2, ros.PATIENCE_S)
        assert "The listener refused `speaking`" in bridge.log()
        until(lambda: off_by(robot.heard["neck"][-1], places_deg[1]) < 5)
    rests = np.array(robot.heard["neck"][1:])[np.abs(np.diff(robot.heard["neck"])) < 1e-6]
    assert min(off_by(rests, places_deg[0])) < 5
    finals = [
        e for e in (json.loads(event["data"]) for event in robot.heard["events"]) if e["type"] == "final"
    ]
    assert max(off_by([final["azimuth_world_deg"] for final in finals], places_deg)) < 5
    assert "water" in words(robot.heard["text"][0]["data"])


def test_a_conversation_runs_through_ros(robot, recogniser):
    """The real service, which publishes sound too."""
    array, (call, _), (other, _) = load_array("ring16"), speech(3), speech(0)
    config = Config(array=array, wake_words=("library",), stop_words=("morning",), voices=True, sound=True)

    def events(kind):
        return [
            e for e in (json.loads(event["data"]) for event in robot.heard["events"]) if e["type"] == kind
        ]

    def room():
        rng = np.random.default_rng(0)

        def quiet_until(condition):
            deadline = time.monotonic() + ros.PATIENCE_S
            while not condition():
                assert time.monotonic() < deadline
                yield rng.normal(0, 1e-3, (BLOCK, 4)).astype(np.float32)

        yield from quiet_until(lambda: any(health["state"] == "listening" for health in events("health")))
        yield from np.array_split(free_field(call, 140), 100)
        yield from quiet_until(lambda: events("final"))
        robot.publish("vocabulary", "Jürgen\nroom two")
        robot.publish("attend", '{"azimuth_deg": 250, "seconds": 600}')
        yield from quiet_until(
            lambda: events("health")[-1].get("attended", {}).get("azimuth_deg") == pytest.approx(250, abs=1)
        )
        for azimuth_deg in (250, 30):
            yield from np.array_split(free_field(other, azimuth_deg), 100)

    class Watched:
        def transcribe_request(self, request):
            vocabularies.extend([] if request.spotting else [request.vocabulary])
            return recogniser.transcribe_request(request)

    vocabularies = []
    with ros_process(bridge_command()) as bridge:
        robot.wait_for_bridge()
        with closing(Server(None)) as server:
            sockets = [Publisher(server, ros.PUBLISH)], [ControlSocket(server, ros.CONTROL)]
            with Service(config, *sockets, load=Watched) as service:
                service.listen(Playback(room(), RATE), config)
        until(lambda: len(events("final")) == 3, ros.PATIENCE_S)
        assert "refused" not in bridge.log()
    ((x, y, _),) = [aim_of(message["pose"]) for message in robot.heard["wake"]]
    assert off_by(math.degrees(math.atan2(y, x)), 140) < 5
    assert [wake["word"] for wake in events("wake")] == ["library"]
    assert [(final["addressed"], final["language"]) for final in events("final")[:2]] == [(True, "en")] * 2
    assert all({"voice", "person", "addressed", "elevation_deg"} <= final.keys() for final in events("final"))
    assert vocabularies[-1] == ("Jürgen", "room two")
    assert [message["data"] for message in robot.heard["stop_word"]] == ["morning"]
    assert not events("sound")


def test_colcon_builds_a_bridge_that_runs(tmp_path):
    shutil.copytree(ros.PACKAGE, tmp_path / "src/robot_listen_ros")
    colcon = shutil.which("colcon", path=f"{Path(ros.ROS_PYTHON).parent}:{os.environ['PATH']}")
    subprocess.run([colcon, "build"], cwd=tmp_path, check=True)
    installed = tmp_path / "install/robot_listen_ros"
    assert (installed / "share/ament_index/resource_index/packages/robot_listen_ros").is_file()
    # Where `ros2 run` looks.
    script = f". install/setup.sh && {installed}/lib/robot_listen_ros/bridge --ros-args -p publish:=nowhere"
    environment = os.environ | {"ROS_HOME": str(tmp_path)}
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "'nowhere' is no address" in done.stderr
