"""Publishes the listener's events. It has its own thread, as an executor cannot wait on a ZeroMQ socket."""

from __future__ import annotations

import json
import math
import threading
import time
from collections.abc import Callable

import zmq
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from robot_listen_ros import messages
from robot_listen_ros.status import Event, ListenerStatus

NEEDED_TYPES = ("speech_start", "bearing", "final", "wake", "stop_word", "health")
HAND_OVER_S = 0.3  # without a sure bearing of the talker whom `direction` follows, another may take over
POLL_MS = 200


class Relay(threading.Thread):
    def __init__(
        self,
        node: Node,
        socket: zmq.Socket[bytes],
        types: list[str],
        min_confidence: float,
        header: Callable[[float], Header],
    ) -> None:
        """`types`: those for `~/events`. `header`: for a Unix time."""
        super().__init__(daemon=True)
        self.status = ListenerStatus()
        self._node, self._socket, self._types = node, socket, types
        self._min_confidence, self._header = min_confidence, header
        self._text = node.create_publisher(String, "~/text", 100)
        self._events = node.create_publisher(String, "~/events", 1000)
        self._direction = node.create_publisher(PoseStamped, "~/direction", 100)
        self._wake = node.create_publisher(PoseStamped, "~/wake", 10)
        self._stop_word = node.create_publisher(String, "~/stop_word", 10)
        self._intent = node.create_publisher(String, "~/intent", 100)
        self._markers = node.create_publisher(MarkerArray, "~/markers", 10)
        self._followed: tuple[str, int] | None = None  # a run and a talker
        self._followed_at = -math.inf  # audio seconds
        self._closing = False
        for kind in {*NEEDED_TYPES, *types}:
            socket.subscribe(f"{kind} ")

    def close(self) -> None:
        self._closing = True
        self.join()

    def run(self) -> None:
        with self._socket:
            while not self._closing:
                if self._socket.poll(POLL_MS):
                    self._receive()

    def _receive(self) -> None:
        try:
            text = self._socket.recv().partition(b" ")[2].decode()
            self._publish(json.loads(text), text)
        except Exception as error:  # rclpy's checks raise many kinds, and one event must not end the rest
            if self._node.context.ok():
                # Only its name, as its text could hold what was said.
                message = f"Skipped a message that is no event ({type(error).__name__})."
                self._node.get_logger().warning(message, throttle_duration_sec=10)

    def _publish(self, event: Event, text: str) -> None:
        kind = event["type"]
        if kind == "stop_word":
            self._stop_word.publish(String(data=event["word"]))
        self.status.observe(event, time.monotonic())
        if kind == "final" and event["status"] == "ok":
            self._text.publish(String(data=event["text"]))
        if kind == "final" and event.get("intent"):
            self._intent.publish(String(data=text))
        if kind in self._types:
            self._events.publish(String(data=text))
        if kind == "wake":
            self._wake.publish(messages.direction(event, self._header(event["time"])))
        if kind in ("speech_start", "bearing") or event.get("status") in ("ok", "not_transcribed"):
            pointing = messages.direction(event, self._header(event["time"]))
            if event["azimuth_confidence"] >= self._min_confidence and self._follows(event):
                self._direction.publish(pointing)
            if self._markers.get_subscription_count():
                self._markers.publish(messages.markers(event, pointing))

    def _follows(self, event: Event) -> bool:
        """One talker at a time, or a head would shake between two."""
        talker = event["run"], event["talker"]
        if talker != self._followed and 0 <= event["at"] - self._followed_at < HAND_OVER_S:
            return False
        if event["type"] != "final":
            self._followed, self._followed_at = talker, event["at"]
        return True
