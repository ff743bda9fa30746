"""Sends events to subscribers, and knows which types anybody wants."""

import zmq

from robot_listen.events import AnyEvent, encode
from robot_listen.transport.client import ALL_TYPES
from robot_listen.transport.sockets import Server

# For each subscriber: over five minutes of every type. Past it ZeroMQ drops, for that subscriber alone.
BACKLOG = 10_000
MAX_PER_TURN = 100


class Publisher:
    """An `Outlet` that wants what its subscribers do."""

    def __init__(self, server: Server, address: str) -> None:
        self.socket = server.bind(zmq.XPUB, address, "--publish", BACKLOG)
        self._wants = frozenset[str]()
        self._topics: set[bytes] = set()

    @property
    def wants(self) -> frozenset[str]:
        """Takes in subscriptions. XPUB reports a topic's first subscriber, and the leaving of its last."""
        for _ in range(MAX_PER_TURN):
            try:
                message = self.socket.recv(zmq.NOBLOCK)
            except zmq.Again:
                break
            if message[:1] == b"\1":
                self._topics.add(message[1:])
            elif message[:1] == b"\0":
                self._topics.discard(message[1:])
            self._wants = frozenset(filter(self._subscribed, ALL_TYPES))
        return self._wants

    def _subscribed(self, kind: str) -> bool:
        start = f"{kind} ".encode()
        return any(start.startswith(topic[: len(start)]) for topic in self._topics)

    def show(self, event: AnyEvent) -> None:
        self.socket.send(event.type.encode() + b" " + encode(event))
