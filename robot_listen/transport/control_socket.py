"""Takes the robot's control messages from a ZeroMQ socket."""

import time
from collections.abc import Callable

import msgspec
import zmq

from robot_listen.control import Control
from robot_listen.errors import ListenError
from robot_listen.events import encode
from robot_listen.transport.protocol import Refused
from robot_listen.transport.sockets import Server

MAX_PER_SECOND = 500  # from each client, so that a flood from one gets no other refused
MAX_PER_TURN = 50  # so that a flood cannot starve the audio
MAX_BYTES = 1_000_000  # 10,000 phrases of 80 ASCII characters

_decode = msgspec.json.Decoder(Control).decode


class ControlSocket:
    """An `Inlet`."""

    def __init__(self, server: Server, address: str) -> None:
        self.socket = server.bind(zmq.ROUTER, address, "--control", MAX_PER_SECOND)
        self.refused = 0
        self._booked: dict[bytes, int] = {}  # the slot up to which each client has used its rate

    def fileno(self) -> int:
        return self.socket.fileno()

    def has_request(self) -> bool:
        return bool(self.socket.poll(0))

    def serve(self, obey: Callable[[Control], None]) -> None:
        for _ in range(MAX_PER_TURN):
            try:
                frames = self.socket.recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                return
            body = frames.index(b"") + 1 if b"" in frames[:-1] else 1  # REQ adds an empty frame
            try:
                obey(self._parse(frames[0], frames[body:]))
            except Refused as error:
                self.refused += 1
                self.socket.send_multipart([*frames[:body], encode({"ok": False, "error": str(error)})])
            else:
                self.socket.send_multipart([*frames[:body], encode({"ok": True})])

    def _parse(self, client: bytes, frames: list[bytes]) -> Control:
        # A client may be a second's worth ahead, so a steady stream that arrives in bunches passes.
        slot = int(time.monotonic() * MAX_PER_SECOND)
        self._booked = {other: until for other, until in self._booked.items() if until > slot}
        booked = self._booked.get(client, slot)
        if booked >= slot + MAX_PER_SECOND:
            raise Refused(f"Over {MAX_PER_SECOND} messages a second. Send fewer.")
        self._booked[client] = booked + 1
        if len(frames) != 1 or len(frames[0]) > MAX_BYTES:
            raise Refused(f"A request is one frame of JSON, at most {MAX_BYTES} bytes.")
        try:
            message: Control = _decode(frames[0])
        except (ListenError, ValueError, msgspec.DecodeError, RecursionError) as error:
            raise Refused(error) from error
        return message
