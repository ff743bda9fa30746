"""Writes ROS 2 bags as audio_capture and a robot's drivers would. It shares no code with the reader."""

import math

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

START_NS = 1_750_000_000_250_000_000
TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
for name, definition in {
    "AudioData": "uint8[] data",
    "AudioDataStamped": "std_msgs/Header header\nAudioData audio",
    "AudioInfo": "uint8 channels\nuint32 sample_rate\nstring sample_format\n"
    "uint32 bitrate\nstring coding_format",
}.items():
    TYPESTORE.register(get_types_from_msg(definition, f"audio_common_msgs/msg/{name}"))


def make_message(type_name, *fields):
    return TYPESTORE.types[type_name.replace("/", "/msg/")](*fields)


def to_bag_ns(seconds):
    return START_NS + round(seconds * 1e9)


def make_header(seconds):
    stamp = make_message("builtin_interfaces/Time", *divmod(to_bag_ns(seconds), 10**9))
    return make_message("std_msgs/Header", stamp, "")


def make_info(channels=4, rate=16000, sample_format="S16LE", coding="wave", topic="/audio/audio_info"):
    """A list of (receive seconds, topic, message), as from each function below."""
    info = make_message("audio_common_msgs/AudioInfo", channels, rate, sample_format, 128, coding)
    return [(-0.5, topic, info)]


def make_audio(samples, topic="/audio/audio", *, stamped=True, rate=16000, size=320):
    """`samples`: (samples, channels) in the bag's sample type."""
    records = []
    for first in range(0, len(samples), size):
        block = samples[first : first + size]
        message = make_message("audio_common_msgs/AudioData", np.frombuffer(block.tobytes(), np.uint8))
        if stamped:
            message = make_message("audio_common_msgs/AudioDataStamped", make_header(first / rate), message)
        records.append(((first + len(block)) / rate, topic, message))
    return records


def make_orientations(kind, readings, topic=None, covariance=0.0):
    """`kind`: "odom" or "imu". `readings`: (seconds, yaw_deg) pairs."""
    records, vector = [], make_message("geometry_msgs/Vector3", 0.0, 0.0, 0.0)
    for seconds, yaw_deg in readings:
        half_rad, header = math.radians(yaw_deg) / 2, make_header(seconds)
        rotation = make_message("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(half_rad), math.cos(half_rad))
        if kind == "imu":
            matrix = np.full(9, covariance)
            message = make_message("sensor_msgs/Imu", header, rotation, *(matrix, vector) * 2, matrix)
        else:
            pose = make_message("geometry_msgs/Pose", make_message("geometry_msgs/Point", 0, 0, 0), rotation)
            twist = make_message("geometry_msgs/Twist", vector, vector)
            pose = make_message("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
            twist = make_message("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
            message = make_message("nav_msgs/Odometry", header, "base_link", pose, twist)
        records.append((seconds + 0.03, topic or f"/{kind}", message))
    return records


def make_joint_states(readings):
    records, empty = [], np.zeros(0)
    for seconds, angle_deg in readings:
        fields = make_header(seconds), ["wheel", "head_pan"], np.radians([7.0, angle_deg]), empty, empty
        records.append((seconds + 0.01, "/joint_states", make_message("sensor_msgs/JointState", *fields)))
    return records


def write_bag(path, records, storage="MCAP"):
    with Writer(path, version=8, storage_plugin=StoragePlugin[storage]) as writer:
        connections = {}
        for seconds, topic, message in sorted(records, key=lambda record: record[0]):
            message_type = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=TYPESTORE)
            writer.write(
                connections[topic], to_bag_ns(seconds), TYPESTORE.serialize_cdr(message, message_type)
            )
    return path
