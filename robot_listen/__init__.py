"""Hearing for a service robot: talker bearings and text from a microphone array."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from robot_listen.arrays import Array as Array
    from robot_listen.arrays import load_array as load_array
    from robot_listen.errors import ListenError as ListenError
    from robot_listen.listener import Listener as Listener
    from robot_listen.recognition.models import load_recogniser as load_recogniser
    from robot_listen.settings import Settings as Settings
    from robot_listen.transport.client import Controller as Controller
    from robot_listen.transport.client import subscribe as subscribe

# onnxruntime reports to its maker unless this is set when it is first imported, as NeMo too may do.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `--help` and subscribers do not wait for numba.
_HOMES = {
    "Array": "arrays",
    "Controller": "transport.client",
    "ListenError": "errors",
    "Listener": "listener",
    "Settings": "settings",
    "load_array": "arrays",
    "load_recogniser": "recognition.models",
    "subscribe": "transport.client",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'robot_listen' has no attribute {name!r}")
    return getattr(import_module(f"robot_listen.{_HOMES[name]}"), name)
