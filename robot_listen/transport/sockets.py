"""Binds and connects ZeroMQ sockets: in the clear on this machine only, otherwise with CURVE."""

import ipaddress
import re
import socket
from pathlib import Path

import zmq

from robot_listen.errors import ListenError
from robot_listen.transport import keys

Socket = zmq.Socket[bytes]

LINGER_MS = 500  # for the last finals to leave
MAX_MESSAGE_BYTES = 1_048_576  # a peer that sends the listener more is disconnected
MAX_UNREAD = 50  # messages from one peer; the rest wait on its side


def is_local(address: str) -> bool:
    """Whether only this machine can reach `address`."""
    if re.fullmatch(r"ipc://.+", address):
        return True
    match = re.fullmatch(r"tcp://([^;]+):(\d{1,5})", address)
    if not match or not 0 < int(match[2]) < 65_536:
        raise ListenError(f"'{address}' is no address. Write it as tcp://127.0.0.1:5556 or ipc:///PATH.")
    try:
        return ipaddress.ip_address(match[1].strip("[]")).is_loopback
    except ValueError:
        return match[1] == "localhost"


def _endpoint(address: str, keys_folder: Path | None) -> str:
    if not is_local(address) and keys_folder is None:
        raise ListenError(
            f"{address} is open to other machines, which needs encryption. "
            "Make keys with `robot-listen keys`, and give their folder to --keys."
        )
    return address.replace("tcp://localhost:", "tcp://127.0.0.1:")  # bind takes no host names


class Server:
    """Makes the listener's sockets. With keys, every one of them admits only the allowed clients."""

    def __init__(self, keys_folder: Path | None) -> None:
        self._folder = keys_folder
        self._pair = keys.key_pair(keys_folder, keys.SERVER) if keys_folder else None
        self._context: zmq.Context[Socket] = zmq.Context()
        self._authenticator = None
        if keys_folder:
            from zmq.auth.thread import ThreadAuthenticator  # brings in asyncio, which is slow to import

            allowed = keys.allowed_keys(keys_folder)
            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.certs["*"] = allowed
            self._authenticator.start()

    def bind(self, kind: int, address: str, option: str, backlog: int) -> Socket:
        """`backlog` messages may wait for each peer. `option` is how the user chooses another address."""
        endpoint = _endpoint(address, self._folder)
        bound = self._context.socket(kind)
        bound.linger, bound.maxmsgsize = LINGER_MS, MAX_MESSAGE_BYTES
        bound.sndhwm, bound.rcvhwm = backlog, MAX_UNREAD
        bound.ipv6 = "[" in endpoint
        if self._pair:
            bound.curve_publickey, bound.curve_secretkey = self._pair
            bound.curve_server = True
        try:
            if endpoint.startswith("ipc://") and _is_taken(endpoint.removeprefix("ipc://")):
                raise zmq.ZMQError(zmq.EADDRINUSE)
            bound.bind(endpoint)
        except zmq.ZMQError as error:
            bound.close()
            taken = error.errno == zmq.EADDRINUSE
            cause = "it is in use, perhaps by another listener. Stop that, or" if taken else f"{error}; so"
            raise ListenError(f"Cannot bind {address}: {cause} choose another with {option}.") from error
        return bound

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        self._context.destroy()


def _is_taken(path: str) -> bool:
    """ZeroMQ would delete whatever is at the path, be it a live socket or a file."""
    if not Path(path).is_socket():
        return Path(path).exists()
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(path) == 0


def connect(kind: int, address: str, keys_folder: Path | None) -> Socket:
    endpoint = _endpoint(address, keys_folder)
    client: Socket = zmq.Context.instance().socket(kind)
    client.linger, client.ipv6 = 0, "[" in endpoint
    # Without these, a client never learns that the robot lost power, and so never connects again.
    client.tcp_keepalive, client.tcp_keepalive_idle, client.tcp_keepalive_intvl = 1, 5, 1
    try:
        if keys_folder:
            client.curve_publickey, client.curve_secretkey = keys.key_pair(keys_folder, keys.CLIENT)
            client.curve_serverkey = keys.public_key(keys_folder / f"{keys.SERVER}.key")
        client.connect(endpoint)
    except zmq.ZMQError as error:
        client.close()
        raise ListenError(f"Cannot connect to {address}: {error.strerror}. Check the address.") from error
    except ListenError:
        client.close()
        raise
    return client
