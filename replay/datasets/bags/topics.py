"""Chooses a bag's audio, format and yaw topics."""

from collections.abc import Mapping
from posixpath import dirname

from robot_listen.errors import ListenError
from robot_listen.service_settings import BagSettings

AUDIO, STAMPED_AUDIO = "audio_common_msgs/msg/AudioData", "audio_common_msgs/msg/AudioDataStamped"
AUDIO_INFO = "audio_common_msgs/msg/AudioInfo"
ODOMETRY, IMU, JOINT_STATE = "nav_msgs/msg/Odometry", "sensor_msgs/msg/Imu", "sensor_msgs/msg/JointState"

TopicTypes = Mapping[str, str]  # the message type of each topic that has messages


def select_audio_topic(topics: TopicTypes, requested: str | None) -> str:
    if requested:
        return _get_topic(topics, requested, "--audio-topic", AUDIO, STAMPED_AUDIO)
    streams = _list_audio_streams(topics)
    if not streams:
        raise ListenError(
            f"The bag has no {AUDIO} or AudioDataStamped messages. Its topics: {', '.join(topics) or 'none'}."
            " Record the audio topic too."
        )
    if len(streams) > 1:
        raise ListenError(f"The bag has the audio topics {', '.join(streams)}. Choose with --audio-topic.")
    return streams[0]


def select_info_topic(topics: TopicTypes, audio_topic: str) -> str | None:
    """The `AudioInfo` topic that describes `audio_topic`, unless that is ambiguous."""
    candidates = _filter_topics(topics, AUDIO_INFO)
    if (own_name := f"{audio_topic.removesuffix('_stamped')}_info") in candidates:
        return own_name
    if len(_list_audio_streams(topics)) > 1:
        candidates = [topic for topic in candidates if dirname(topic) == dirname(audio_topic)]
    return candidates[0] if len(candidates) == 1 else None


def select_yaw_topics(topics: TopicTypes, settings: BagSettings) -> list[str]:
    """Those that `settings` names. If it names none, the only odometry topic, or else the only IMU topic."""
    if settings.odometry_topic and settings.imu_topic:
        raise ListenError("--odometry-topic and --imu-topic both give the base's yaw. Give one of them.")
    selected = []
    for message_type, requested, option in (
        (ODOMETRY, settings.odometry_topic, "--odometry-topic"),
        (IMU, settings.imu_topic, "--imu-topic"),
    ):
        if requested:
            selected.append(_get_topic(topics, requested, option, message_type))
        elif not (selected or settings.imu_topic or settings.odometry_topic or settings.head_joint):
            selected = _filter_topics(topics, message_type)
            if len(selected) > 1:
                raise ListenError(
                    f"The bag has yaw on {', '.join(selected)}. Choose with {option}, or give --no-yaw."
                )
    return selected + (_filter_topics(topics, JOINT_STATE) if settings.head_joint else [])


def _filter_topics(topics: TopicTypes, *message_types: str) -> list[str]:
    return sorted(topic for topic, message_type in topics.items() if message_type in message_types)


def _list_audio_streams(topics: TopicTypes) -> list[str]:
    """audio_capture publishes each stream twice, as NAME and NAME_stamped. The latter has better times."""
    audio_topics = _filter_topics(topics, AUDIO, STAMPED_AUDIO)
    return [topic for topic in audio_topics if f"{topic}_stamped" not in audio_topics]


def _get_topic(topics: TopicTypes, requested: str, option: str, *message_types: str) -> str:
    candidates = _filter_topics(topics, *message_types)
    for topic in candidates:
        if topic.lstrip("/") == requested.lstrip("/"):
            return topic
    raise ListenError(
        f"The bag has no {message_types[0]} messages on {requested}. "
        + (f"Give {option} one of {', '.join(candidates)}." if candidates else f"Leave out {option}.")
    )
