"""Decides which input device to open, and as which array."""

import json
import subprocess

from msgspec.structs import replace

from robot_listen.arrays import Array, load_array, presets
from robot_listen.capture import card
from robot_listen.errors import ListenError

LIST_S = 10.0


def list_devices() -> card.Devices:
    try:
        done = subprocess.run(card.command(), capture_output=True, timeout=LIST_S, check=False)
    except subprocess.TimeoutExpired as error:
        raise ListenError("The sound system does not answer. Restart the sound server.") from error
    if done.returncode:
        raise ListenError(card_failure(done.returncode, done.stderr))
    return [card.Device(*device) for device in json.loads(done.stdout)]


def card_failure(status: int | None, stderr: bytes) -> str:
    last = stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return last if status == card.FAILED else f"Capture ended ({last or status}). Check the cable."


def choose_array(array: Array | None, device: str | None) -> Array:
    """The array with its `device` set. What is not given is recognised by name, and never guessed."""
    if device is not None and (device.isdigit() or not device.strip()):
        raise ListenError("Device numbers change. Give --device a part of the name that `doctor` lists.")
    if array and (device or array.device):
        return replace(array, device=device or array.device)
    devices = list_devices()
    if device:
        try:
            devices = [devices[card.find(devices, device)]]
        except LookupError as error:
            raise ListenError(str(error)) from error
    known = [
        preset
        for preset in presets().values()
        if preset.device and any(card.matches(preset.device, found.name) for found in devices)
    ]
    if device:
        return replace(known[0] if known else load_array(), device=device)
    if array:
        raise ListenError(f"The array names no device ({card.describe(devices)}). Choose one with --device.")
    if len(known) != 1:
        count = "More than one" if known else "No"
        raise ListenError(
            f"{count} known array is plugged in ({card.describe(devices)}). "
            "Choose the device with --device and its layout with --array."
        )
    return known[0]
