"""The node's parameters, subscriptions and diagnostics. docs/ros2.md describes them."""

import math
import time
from functools import partial
from typing import Any

import zmq
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Header, String

from robot_listen_ros import messages
from robot_listen_ros.controls import SHOWN_S, Controls
from robot_listen_ros.relay import Relay
from robot_listen_ros.sockets import SetupError, connect
from robot_listen_ros.status import SILENT_S
from robot_listen_ros.yaw import YawSum, yaw_of

DEFAULTS = {
    "publish": "tcp://127.0.0.1:5556",
    "control": "tcp://127.0.0.1:5557",
    "keys": "",
    "frame_id": "microphone_array",
    "event_types": ["speech_start", "bearing", "speech_end", "final", "wake", "stop_word", "health"],
    "min_confidence": 0.5,
    "odometry_topic": "",
    "imu_topic": "",
    "head_joint": "",
    "head_joint_clockwise": False,
}
TICK_S = 0.1
DIAGNOSTICS_EVERY_S = 1.0


class Bridge:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._parameters: dict[str, Any] = {
            name: node.declare_parameter(name, default, ParameterDescriptor(read_only=True)).value
            for name, default in DEFAULTS.items()
        }
        parameters, keys = self._parameters, self._parameters["keys"]
        self._controls = Controls(connect(zmq.DEALER, parameters["control"], keys))
        self._yaw = YawSum(self._subscribe_to_yaw())
        for kind in ("speaking", "attend", "expect"):
            node.create_subscription(String, f"~/{kind}", partial(self._on_request, kind), 10)
        node.create_subscription(String, "~/vocabulary", self._on_vocabulary, 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._began_at, self._diagnosed_at = time.monotonic(), -math.inf
        self._said: tuple[object, ...] = ()
        self._logged: set[str] = set()
        # Not ROS's clock, which stands still while a simulation is paused.
        node.create_timer(TICK_S, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))
        events = connect(zmq.SUB, parameters["publish"], keys)
        self._relay = Relay(
            node, events, parameters["event_types"], parameters["min_confidence"], self._header
        )
        self._relay.start()

    def close(self) -> None:
        self._relay.close()
        self._controls.close()

    def _subscribe_to_yaw(self) -> list[str]:
        """The names of the parameters that are set."""
        odometry, imu = self._parameters["odometry_topic"], self._parameters["imu_topic"]
        if odometry and imu:
            raise SetupError("Both odometry_topic and imu_topic give the base's yaw. Set one of them.")
        sources = {
            "odometry_topic": (Odometry, odometry, self._on_odometry),
            "imu_topic": (Imu, imu, self._on_imu),
            "head_joint": (JointState, "joint_states", self._on_joints),
        }
        chosen = [name for name in sources if self._parameters[name]]
        for name in chosen:
            # Best effort, which takes from reliable publishers too.
            self._node.create_subscription(*sources[name], qos_profile_sensor_data)
        return chosen

    def _on_odometry(self, message: Odometry) -> None:
        self._on_orientation("odometry_topic", message.header, message.pose.pose.orientation)

    def _on_imu(self, message: Imu) -> None:
        if message.orientation_covariance[0] != -1:  # the mark of an IMU that estimates none
            self._on_orientation("imu_topic", message.header, message.orientation)

    def _on_orientation(self, source: str, header: Header, turn: Quaternion) -> None:
        self._on_angle(source, header, yaw_of(turn.x, turn.y, turn.z, turn.w))

    def _on_joints(self, message: JointState) -> None:
        angle = dict(zip(message.name, message.position, strict=False)).get(self._parameters["head_joint"])
        if angle is not None:
            sign = -1 if self._parameters["head_joint_clockwise"] else 1
            self._on_angle("head_joint", message.header, sign * angle)

    def _on_angle(self, source: str, header: Header, angle_rad: float) -> None:
        stamp_s, now = header.stamp.sec + header.stamp.nanosec / 1e9, time.monotonic()
        self._yaw.add(source, stamp_s - self._clock_offset_s() if stamp_s else time.time(), angle_rad, now)
        self._send_yaw(now)

    def _send_yaw(self, now: float) -> None:
        if due := self._yaw.take(now):
            self._controls.submit({"type": "yaw", "time": due[0], "yaw_deg": due[1]}, now)

    def _on_request(self, kind: str, message: String) -> None:
        self._controls.submit_json(kind, message.data, time.monotonic())

    def _on_vocabulary(self, message: String) -> None:
        phrases = [line.strip() for line in message.data.splitlines() if line.strip()]
        self._controls.submit({"type": "vocabulary", "phrases": phrases}, time.monotonic())

    def _clock_offset_s(self) -> float:
        """ROS time minus Unix time."""
        clock = self._node.get_clock()
        return clock.now().nanoseconds / 1e9 - time.time() if clock.ros_time_is_active else 0.0

    def _header(self, unix_s: float) -> Header:
        return messages.header(unix_s + self._clock_offset_s(), self._parameters["frame_id"])

    def _tick(self) -> None:
        now = time.monotonic()
        health = self._relay.status.current_health(now)
        self._controls.update(health["run"] if health and health["state"] != "starting" else None, now)
        self._send_yaw(now)
        if not health and now < self._began_at + SILENT_S:  # the first `health` may be on its way
            return
        problems = self._problems(now)
        said = health.get("state"), health.get("problems"), problems.keys()
        if said != self._said or now >= self._diagnosed_at + DIAGNOSTICS_EVERY_S:
            self._said, self._diagnosed_at = said, now
            self._diagnose(messages.listener_diagnostic(health, self._parameters["publish"]), problems)

    def _problems(self, now: float) -> dict[str, str]:
        """The bridge's own, by subject."""
        problems = self._controls.problems(now)
        for name in self._yaw.stale(now) if now > self._began_at + SILENT_S else ():
            problems[name] = f"No angle comes for {name} '{self._parameters[name]}'. Check its publisher."
        if now < self._relay.status.missed_at + SHOWN_S:
            problems["finals"] = "A final was lost between the listener and the bridge."
        return problems

    def _diagnose(self, listener: DiagnosticStatus, problems: dict[str, str]) -> None:
        status, log = self._relay.status, self._node.get_logger()
        counts: dict[str, object] = {
            "listener_restarts": status.restarts,
            "missed_finals": status.missed_finals,
            "refused_requests": self._controls.refused,
        }
        bridge = messages.bridge_diagnostic(list(problems.values()), counts)
        for part, diagnostic in (("listener", listener), ("bridge", bridge)):
            diagnostic.name = f"{self._node.get_name()}: {part}"
            diagnostic.hardware_id = self._parameters["publish"]
        self._diagnostics.publish(
            DiagnosticArray(header=self._header(time.time()), status=[listener, bridge])
        )
        if listener.level == DiagnosticStatus.ERROR:
            problems = problems | {"listener": listener.message}
        for subject in problems.keys() - self._logged:
            log.warning(problems[subject])
        self._logged = set(problems)
