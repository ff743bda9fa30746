"""The CURVE keys of a listener and its clients, in ZeroMQ's certificate files."""

import os
import re
import shutil
from pathlib import Path

import zmq.auth
from zmq.utils import z85

from robot_listen.errors import ListenError

SERVER, CLIENT, ALLOWED, CLIENTS = "server", "client", "allowed", "clients"


def add_client(folder: Path, name: str) -> Path:
    """Allows a client, and returns the folder to copy to it. Keys that exist are never replaced."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ListenError(f"'{name}' cannot name a client. Use letters, digits, '-', '_' and '.'.")
    bundle = folder / CLIENTS / name
    allowed = folder / ALLOWED / f"{name}.key"
    if allowed.exists() and not (bundle / f"{CLIENT}.key_secret").exists():
        raise ListenError(
            f"'{name}' is allowed already, and new keys would lock it out. "
            f"Give --client another name, or delete {allowed} first."
        )
    umask = os.umask(0o077)
    try:
        for home, owner in ((folder, SERVER), (bundle, CLIENT)):
            home.mkdir(parents=True, exist_ok=True)
            if not (home / f"{owner}.key_secret").exists():
                zmq.auth.create_certificates(home, owner)
        (folder / ALLOWED).mkdir(exist_ok=True)
        shutil.copy(folder / f"{SERVER}.key", bundle)
        shutil.copy(bundle / f"{CLIENT}.key", allowed)
    except OSError as error:
        raise ListenError(f"Cannot write keys to {folder}: {error.strerror}. Choose another.") from error
    finally:
        os.umask(umask)
    return bundle


def allowed_keys(folder: Path) -> dict[bytes, bool]:
    allowed = {public_key(path): True for path in (folder / ALLOWED).glob("*.key")}
    if not allowed:
        raise ListenError(f"{folder / ALLOWED} lists no client. Run: robot-listen keys {folder}")
    return allowed


def public_key(path: Path) -> bytes:
    return _load(path, secret=False)[0]


def key_pair(folder: Path, owner: str) -> list[bytes]:
    """The public and the secret key."""
    return _load(folder / f"{owner}.key_secret", secret=True)


def _load(path: Path, secret: bool) -> list[bytes]:
    remedy = "A listener takes the folder that `robot-listen keys` made, and a client its clients/NAME."
    try:
        keys = [key or b"" for key in zmq.auth.load_certificate(path)[: 1 + secret]]
    except (OSError, ValueError, IndexError) as error:
        raise ListenError(f"Cannot read a key from {path}. {remedy}") from error
    if not all(len(key) == 40 and set(key) <= set(z85.Z85CHARS) for key in keys):
        raise ListenError(f"The key in {path} is damaged. Copy it again.")
    return keys
