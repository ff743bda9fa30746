"""
A robot's node, run by the Python that has ROS. It prints each message from the bridge as a line of JSON, and
publishes each line of its input. With --head it also has a neck, which it turns to `direction`.
"""

import json
import math
import os
import sys
import threading
import time
from collections import deque
from functools import partial

import rclpy
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

HEARD = {
    "robot_listen/text": String,
    "robot_listen/events": String,
    "robot_listen/direction": PoseStamped,
    "robot_listen/wake": PoseStamped,
    "robot_listen/stop_word": String,
    "robot_listen/intent": String,
    "robot_listen/markers": MarkerArray,
    "diagnostics": DiagnosticArray,
}
SENSORS = {"odom": Odometry, "imu": Imu, "joint_states": JointState}
STEP_S, TOP_SPEED = 0.02, math.radians(120)


def plain(value):
    if hasattr(value, "get_fields_and_field_types"):
        return {name: plain(getattr(value, name)) for name in value.get_fields_and_field_types()}
    if isinstance(value, str | int | float):
        return value
    return value[0] if isinstance(value, bytes) else [plain(item) for item in value]


def show(topic, message):
    received = time.time()
    print(json.dumps([topic.rpartition("/")[2], received, plain(message)]), flush=True)


def publish(topic, value, stamp_s=0.0):
    """`value`: a text, whole seconds, or an angle in radians. None is an IMU's lack of one."""
    if topic == "clock":
        return publishers[topic].publish(Clock(clock=Time(sec=value)))
    if topic not in SENSORS:
        return publishers[topic].publish(String(data=value))
    message = SENSORS[topic]()
    message.header.stamp.sec, message.header.stamp.nanosec = int(stamp_s), int(stamp_s % 1 * 1e9)
    if topic == "joint_states":
        message.name, message.position = ["wheel", "neck"], [9.0, value]
    elif value is None:
        message.orientation_covariance[0] = -1.0
    else:
        turn = message.orientation if topic == "imu" else message.pose.pose.orientation
        turn.z, turn.w = math.sin(value / 2), math.cos(value / 2)
    return publishers[topic].publish(message)


class Head:
    def __init__(self):
        self.goal, self.past = 0.0, deque([(time.time(), 0.0)], maxlen=3000)
        node.create_subscription(PoseStamped, "robot_listen/direction", self.aim, 10)
        node.create_timer(STEP_S, self.step)

    def aim(self, message):
        """The pose is in the head's frame as it stood at the stamp, which tf2 would look up."""
        stamp_s, turn = (
            message.header.stamp.sec + message.header.stamp.nanosec / 1e9,
            message.pose.orientation,
        )
        then = next((angle for at, angle in reversed(self.past) if at <= stamp_s), 0.0)
        self.goal = then + 2 * math.atan2(turn.z, turn.w)

    def step(self):
        now, (before, angle) = time.time(), self.past[-1]
        reach = TOP_SPEED * (now - before)
        angle += max(-reach, min(reach, math.remainder(self.goal - angle, math.tau)))
        self.past.append((now, angle))
        publish("joint_states", angle, now)
        show("neck", math.degrees(angle))


def obey():
    for line in sys.stdin:
        publish(*json.loads(line))
    os._exit(0)


def show_links():
    linked = [name for name, publisher in publishers.items() if publisher.get_subscription_count()]
    show("links", linked + [topic for topic in HEARD if node.count_publishers(topic)])


rclpy.init()
node = rclpy.create_node("robot")
publishers = {
    name: node.create_publisher(kind, name, qos_profile_sensor_data) for name, kind in SENSORS.items()
}
publishers["clock"] = node.create_publisher(Clock, "clock", 10)
for name in ("speaking", "attend", "expect", "vocabulary"):
    publishers[name] = node.create_publisher(String, f"robot_listen/{name}", 10)
for topic, kind in HEARD.items():
    node.create_subscription(kind, topic, partial(show, topic), 1000)
node.create_timer(0.5, show_links)
if "--head" in sys.argv:
    Head()
threading.Thread(target=obey, daemon=True).start()
rclpy.spin(node)
