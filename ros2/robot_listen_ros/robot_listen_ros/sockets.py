"""Connects to the listener's ZeroMQ sockets."""

from __future__ import annotations  # Ubuntu 22.04's pyzmq has no generic Socket

from pathlib import Path

import zmq
import zmq.auth


class SetupError(Exception):
    """A parameter is wrong."""


def connect(kind: int, address: str, keys: str) -> zmq.Socket[bytes]:
    """`keys`: a client's folder from `robot-listen keys`, or empty."""
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger, socket.ipv6 = 0, "[" in address
    # A request must not wait for a listener that is down: it would be stale when it arrived.
    socket.immediate = kind == zmq.DEALER
    # Without these, it never learns that the listener's machine lost power, and so never connects again.
    socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 5, 1
    if keys:
        folder = Path(keys).expanduser()
        try:
            public, secret = zmq.auth.load_certificate(folder / "client.key_secret")
            socket.curve_publickey, socket.curve_secretkey = public, secret or b""
            socket.curve_serverkey = zmq.auth.load_certificate(folder / "server.key")[0]
        except (OSError, ValueError, IndexError, zmq.ZMQError) as error:
            raise SetupError(
                f"Cannot read the keys in {folder}. Give `keys` a clients/NAME folder of `robot-listen keys`."
            ) from error
    try:
        socket.connect(address)
    except zmq.ZMQError as error:
        raise SetupError(f"'{address}' is no address. Write it as tcp://HOST:PORT or ipc:///PATH.") from error
    return socket
