"""Streams a bag as a listener's input."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from replay.datasets.audio_files import CutShort
from replay.datasets.bags import topics
from replay.datasets.bags.timing import NS_PER_S, AudioMessage, align_messages
from replay.datasets.bags.yaw import BagYaw, read_angle
from replay.datasets.yaw_files import with_yaw
from robot_listen.arrays import MAX_CHANNELS, MAX_RATE, MIN_RATE, Array
from robot_listen.capture.format_check import FormatCheck
from robot_listen.capture.pcm import SAMPLE_BYTES, SUBTYPES, decode_pcm, left_justify
from robot_listen.capture.pieces import Gap, Piece
from robot_listen.control import Yaw
from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.service_settings import BagSettings, SampleFormat
from robot_listen.units import Floats

try:
    from rosbags.rosbag2 import Reader
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore
    from rosbags.typesys.store import Typestore
except ImportError as import_error:
    raise ListenError("A ROS 2 bag needs the bags extra: pip install 'robot-listen[bags]'") from import_error

# Older bags embed no definitions. These types, and those of the yaw topics, are alike in all ROS 2 releases.
AUDIO_DEFINITIONS = {
    topics.AUDIO: "uint8[] data",
    topics.STAMPED_AUDIO: "std_msgs/Header header\naudio_common_msgs/AudioData audio",
    topics.AUDIO_INFO: (
        "uint8 channels\nuint32 sample_rate\nstring sample_format\nuint32 bitrate\nstring coding_format"
    ),
}
RAW_CODINGS = ("", "wave", "wav", "raw", "pcm")
MAX_STAMP_SKEW_NS = 5 * NS_PER_S  # from the receive time. Beyond it, a stamp is from another clock

log = logging.getLogger(__name__)


class AudioFormat(NamedTuple):
    channels: int
    rate: int
    sample_format: SampleFormat

    @property
    def frame_bytes(self) -> int:
        return self.channels * SAMPLE_BYTES[SUBTYPES[self.sample_format]]


@cache
def load_typestore() -> Typestore:
    typestore = get_typestore(Stores.ROS2_HUMBLE)
    for name, definition in AUDIO_DEFINITIONS.items():
        typestore.register(get_types_from_msg(definition, name))
    return typestore


@contextmanager
def open_bag(path: Path, settings: BagSettings, array: Array) -> Iterator["Bag"]:
    """`array` gives the rate and the channel count if the format is from `settings`."""
    try:
        reader = Reader(path)
        reader.open()
    except Exception as error:  # rosbags passes on the errors of its storage and compression libraries
        raise ListenError(
            f"Cannot read {path} as a ROS 2 bag ({error}). Copy it again. If its recorder was killed, "
            "repair it with `mcap recover` or `ros2 bag reindex`."
        ) from error
    try:
        yield Bag(reader, settings, array)
    finally:
        reader.close()


class Bag:
    def __init__(self, reader: Reader, settings: BagSettings, array: Array) -> None:
        self._reader, self._settings, self._array = reader, settings, array
        self._topic_types = {one.topic: one.msgtype for one in reader.connections if one.msgcount}
        self._audio_topic = topics.select_audio_topic(self._topic_types, settings.audio_topic)
        self.format = self._read_format()
        self.duration_s = reader.duration / NS_PER_S
        self._origin_ns = 0  # the bag's time of audio second 0, as of the last block

    def get_time(self, audio_s: float) -> float:
        """Seconds on the bag's clock, for audio near the last block."""
        return round(self._origin_ns / NS_PER_S + audio_s, 6)

    def read_pieces(self, block_size: int, *, use_yaw: bool) -> Iterator[Piece]:
        """Blocks of up to `block_size` samples, gaps and yaw. A damaged bag then raises `CutShort`."""
        yaw_topics = self._select_yaw_topics() if use_yaw else []
        source_count = len({self._topic_types[topic] for topic in yaw_topics})
        yaw, rate = BagYaw(self._settings, source_count, self._reader.start_time), self.format.rate
        failures: list[ListenError] = []
        sample_index = 0
        for piece in self._read_blocks(self._read_audio(yaw, yaw_topics, failures), block_size):
            if isinstance(piece, Gap):
                sample_index += piece.samples
                yield piece
                continue
            readings = yaw.pop_readings(self._origin_ns + (sample_index + len(piece)) * NS_PER_S // rate)
            headings = [Yaw(angle, (stamp_ns - self._origin_ns) / NS_PER_S) for stamp_ns, angle in readings]
            yield from with_yaw([piece], headings, rate, sample_index)
            sample_index += len(piece)
        if failures:
            raise CutShort(*failures[0].args) if sample_index else failures[0]
        if not sample_index:
            raise ListenError(f"The messages on {self._audio_topic} hold no audio. Record the bag again.")

    def _read_blocks(self, messages: Iterator[AudioMessage], block_size: int) -> Iterator[Floats | Gap]:
        channels, rate, sample_format = self.format
        frame_bytes, buffer, lost_samples = self.format.frame_bytes, bytearray(), 0
        check = FormatCheck(rate, range(channels))

        def pop_blocks(min_size: int) -> Iterator[Floats]:
            while (size := min(block_size, len(buffer) // frame_bytes)) >= min_size:
                pcm = left_justify(bytes(buffer[: size * frame_bytes]), sample_format)
                del buffer[: len(pcm)]
                if self._settings.format:  # nothing in the bag confirms it
                    check.add(np.frombuffer(pcm, np.uint8).reshape(size, channels, -1), sample_format)
                yield decode_pcm(pcm, sample_format, channels)

        for message in align_messages(messages, rate * frame_bytes):
            if message.lost_ns:
                yield from pop_blocks(1)
                gap = Gap(round(message.lost_ns * rate / NS_PER_S))
                log.warning(plain(f"{self._reader.path} lacks {gap.samples / rate:.1f} s of audio."))
                yield gap
                lost_samples += gap.samples
            self._origin_ns = message.offset_ns - lost_samples * NS_PER_S // rate
            buffer += message.pcm
            yield from pop_blocks(block_size)
        yield from pop_blocks(1)

    def _read_audio(
        self, yaw: BagYaw, yaw_topics: list[str], failures: list[ListenError]
    ) -> Iterator[AudioMessage]:
        """Also fills `yaw`. A read error ends the stream, so that the buffered audio is still delivered."""
        is_audio_stamped, bytes_per_s = False, self.format.rate * self.format.frame_bytes
        try:
            for message_type, receive_ns, message in self._read_messages(self._audio_topic, *yaw_topics):
                stamp = None if message_type == topics.AUDIO else message.header.stamp
                stamp_ns = stamp.sec * NS_PER_S + stamp.nanosec if stamp else 0
                if message_type in (topics.AUDIO, topics.STAMPED_AUDIO):
                    is_audio_stamped = bool(stamp_ns)
                    if pcm := (message.audio if stamp else message).data.tobytes():
                        yield AudioMessage(stamp_ns or receive_ns - len(pcm) * NS_PER_S // bytes_per_s, pcm)
                else:
                    has_same_clock = is_audio_stamped or abs(stamp_ns - receive_ns) < MAX_STAMP_SKEW_NS
                    is_usable = stamp_ns and has_same_clock
                    yaw.add_message(message_type, message, stamp_ns if is_usable else receive_ns)
        except ListenError as error:
            failures.append(error)

    def _read_messages(self, *topic_names: str) -> Iterator[tuple[str, int, Any]]:
        """(message type, receive time in ns, message), in order of receipt."""
        connections = [one for one in self._reader.connections if one.topic in topic_names]
        deserialise = load_typestore().deserialize_cdr
        try:
            for connection, receive_ns, data in self._reader.messages(connections) if connections else ():
                yield connection.msgtype, receive_ns, deserialise(data, connection.msgtype)
        except Exception as error:  # as in `open_bag`
            raise ListenError(f"{self._reader.path} is damaged ({error}). Copy it again.") from error

    def _select_yaw_topics(self) -> list[str]:
        settings = self._settings
        selected = topics.select_yaw_topics(self._topic_types, settings)
        base_topics = [topic for topic in selected if self._topic_types[topic] != topics.JOINT_STATE]
        joint_topics = selected[len(base_topics) :]
        if settings.head_joint and not self._has_angle(joint_topics):
            names = {name for *_, state in self._read_messages(*joint_topics) for name in state.name}
            raise ListenError(
                f"The bag has no position of the joint {settings.head_joint}. "
                f"Its joints: {', '.join(sorted(names)) or 'none'}. Correct --head-joint."
            )
        if base_topics and not self._has_angle(base_topics):
            if settings.odometry_topic or settings.imu_topic:
                raise ListenError(f"No message on {base_topics[0]} has an orientation. Choose another topic.")
            selected = []
        log.info(plain(f"Audio from {self._audio_topic}, yaw from {' + '.join(selected) or 'no topic'}."))
        return selected

    def _has_angle(self, topic_names: list[str]) -> bool:
        return any(
            math.isfinite(read_angle(message_type, message, self._settings))
            for message_type, _, message in self._read_messages(*topic_names)
        )

    def _read_format(self) -> AudioFormat:
        if self._settings.format:
            return AudioFormat(self._array.channel_count, self._array.rate, self._settings.format)
        topic = self._audio_topic
        if not (info_topic := topics.select_info_topic(self._topic_types, topic)):
            raise ListenError(
                f"No AudioInfo message gives the format of {topic}. Record audio_info too or, if it is raw "
                "PCM with the array's rate and channels, give its sample format, as in --format s16le."
            )
        formats = {
            (info.channels, info.sample_rate, info.sample_format.lower(), info.coding_format.lower())
            for *_, info in self._read_messages(info_topic)
        }
        if len(formats) != 1:
            raise ListenError(f"{info_topic} gives {len(formats)} formats. Split the bag where they change.")
        channels, rate, sample_format, coding = formats.pop()
        if coding not in RAW_CODINGS:
            raise ListenError(
                f"The audio on {topic} is compressed ({coding}). Record it with audio_capture's format:=wave."
            )
        if sample_format not in (known_formats := get_args(SampleFormat)):
            raise ListenError(
                f"{info_topic} has the sample format '{sample_format}'. Record {', '.join(known_formats)}."
            )
        if not (1 <= channels <= MAX_CHANNELS and MIN_RATE <= rate <= MAX_RATE):
            raise ListenError(
                f"{info_topic} gives {channels} channels at {rate} Hz. "
                f"Record 1 to {MAX_CHANNELS} channels at {MIN_RATE} to {MAX_RATE} Hz."
            )
        return AudioFormat(channels, rate, sample_format)
