"""
The only code that touches PortAudio. It runs as a small child process, because PortAudio can hang or spin
for good when a card vanishes, and lists devices only once: a process can be killed and started afresh.
It also keeps the card from waiting for the listener's interpreter lock.

    card.py                            prints the input devices as JSON
    card.py NAME RATE CHANNELS FRAMES  writes HEADER and a block of 32-bit samples, over and over
    card.py NAME RATE 0 FRAMES         the same for what the robot plays, mixed to one channel
    card.py RATE                       plays the mono 32-bit floats on stdin through the default output

A failure ends it with the cause and the remedy as the last line of stderr.
"""

import array
import ctypes
import json
import os
import re
import struct
import subprocess
import sys
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

HEADER = struct.Struct("d?")  # the monotonic time of the block's end; whether samples were lost before it
PERIODS = 16  # blocks that the card can hold
FAILED = 3  # the exit status
MONITOR = "monitor"  # as a name for the playback: that of the sound server's default output
DEFAULT_DEVICES = ("default", "sysdefault", "pipewire", "pulse")  # each leads to a microphone by default
QUERY_TIMEOUT_S = 3.0


class ServerLink(NamedTuple):
    """How a sound server connects this process's capture stream."""

    stream_map: list[str]  # channel names
    source_map: list[str]
    source_name: str
    is_monitor: bool


class Device(NamedTuple):
    name: str
    channels: int  # for input
    host_api: str  # PortAudio lists a card once for each


Devices = list[Device]


def matches(pattern: str, name: str) -> bool:
    # A name that was pasted from a web page may have no-break spaces.
    part, whole = (unicodedata.normalize("NFKC", text).casefold() for text in (pattern, name))
    return part in whole


def find(devices: Devices, pattern: str, channels: int = 1) -> int:
    """The index of the one card that has `pattern` in its name, under the first host API that has it."""
    exact = [index for index, device in enumerate(devices) if device.name == pattern]
    found = exact or [index for index, device in enumerate(devices) if matches(pattern, device.name)]
    # PulseAudio also offers what a card plays, under the card's name.
    found = [index for index in found if not devices[index].name.startswith("Monitor of ")] or found
    wide = [index for index in found if devices[index].channels >= channels]
    if not found:
        raise LookupError(
            f"No input device has '{pattern}' in its name ({describe(devices)}). Plug the array in, "
            "close any program that holds it, or correct --device."
        )
    if not wide:
        name, offered, _ = devices[found[0]]
        raise LookupError(
            f"'{name}' has {offered} input channel{'s' * (offered != 1)} and the array needs {channels}. "
            "Flash the firmware that gives the raw microphones, or correct --array."
        )
    if max(Counter(devices[index].host_api for index in wide).values()) > 1:
        names = describe([devices[index] for index in wide])
        raise LookupError(f"Several devices match '{pattern}' ({names}). Give more of the name to --device.")
    return wide[0]


def find_playback(devices: Devices, pattern: str) -> int:
    """The index of the one input that has `pattern` in its name, under the first host API that has it."""
    indices = [index for index, device in enumerate(devices) if device.name == pattern]
    indices = indices or [index for index, device in enumerate(devices) if matches(pattern, device.name)]
    indices = [index for index in indices if devices[index].host_api == devices[indices[0]].host_api]
    # ALSA's loopback card has two devices under one name. Device 1 captures what is played to device 0.
    loopback_pattern = re.compile(r"Loopback.* \(hw:\d+,([01])\)")
    loopbacks = [match[1] for index in indices if (match := loopback_pattern.search(devices[index].name))]
    if len(indices) == 2 and sorted(loopbacks) == ["0", "1"]:
        return indices[loopbacks.index("1")]
    if len(indices) != 1:
        raise LookupError(
            f"No single input device has '{pattern}' in its name ({describe(devices)}). Correct --playback."
            + " A monitor needs PulseAudio or pipewire-pulse, and libasound2-plugins." * (pattern == "pulse")
        )
    return indices[0]


def describe(devices: Devices) -> str:
    return "found " + (", ".join(f"'{device.name}'" for device in devices) or "none")


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-P", __file__, *map(str, arguments)]


def card_order(stream_map: list[str], source_map: list[str], channels: int) -> list[int]:
    """
    Where each of the card's first `channels` is in a sound server's stream. The server routes by the names
    in the two channel maps, and mixes the channels whose names it does not find.
    """
    if len(source_map) >= channels and all(name.lower().startswith("aux") for name in source_map):
        return list(range(channels))  # there are no positions to route by
    if channels == 1:
        return [0]  # a mix of a stereo source still serves as one microphone
    if len(source_map) < channels or sorted(stream_map) != sorted(source_map):
        raise LookupError(
            f"The sound server would mix its source's {len(source_map)} channels ({', '.join(source_map)}) "
            f"into the array's {channels}. Make the array the default source, with a profile that has all "
            "its channels. Or set its profile to Off, and give the card's own name to --device."
        )
    return [stream_map.index(name) for name in source_map[:channels]]


@contextmanager
def _connect_pulse() -> Iterator[Any]:
    """A client of PulseAudio or pipewire-pulse, or None if neither runs."""
    try:
        import pulsectl
    except (ImportError, OSError):  # another system, or no libpulse
        yield None
        return
    with pulsectl.Pulse("robot-listen", connect=False) as server:
        with suppress(pulsectl.PulseError):
            server.connect(autospawn=False)
        with suppress(pulsectl.PulseError):
            yield server if server.connected else None


def _find_pulse_link() -> ServerLink | None:
    with _connect_pulse() as server:
        for stream in server.source_output_list() if server else ():
            if stream.proplist.get("application.process.id") == str(os.getpid()):
                source = server.source_info(stream.source)
                is_monitor = source.name.endswith(f".{MONITOR}")
                return ServerLink(stream.channel_list, source.channel_list, source.name, is_monitor)
    return None


def _find_pipewire_link() -> ServerLink | None:
    """For a stream of PipeWire's own ALSA plugin, which works without pipewire-pulse."""
    try:
        dump = json.loads(subprocess.check_output(["pw-dump", "--no-colors"], timeout=QUERY_TIMEOUT_S))
    except (OSError, ValueError, subprocess.SubprocessError):  # no PipeWire
        return None
    objects = {entry["id"]: entry["info"] for entry in dump if entry.get("info")}
    for link in objects.values():
        if "input-node-id" not in link:
            continue
        stream, source = objects[link["input-node-id"]], objects[link["output-node-id"]]
        client = objects.get(stream["props"].get("client.id"), stream)  # the stream itself has no process id
        if client["props"].get("application.process.id") == os.getpid():
            stream_map, source_map = (node["params"]["Format"][0]["position"] for node in (stream, source))
            is_monitor = source["props"]["media.class"] == "Audio/Sink"
            return ServerLink(stream_map, source_map, source["props"]["node.name"], is_monitor)
    return None


def _find_server_link() -> ServerLink | None:
    return _find_pulse_link() or _find_pipewire_link()


def _disable_remixing() -> None:
    """Otherwise PipeWire takes the first two of a source's `aux` channels for stereo, and upmixes them."""
    properties = os.environ.get("PIPEWIRE_PROPS", "").strip().removeprefix("{").removesuffix("}")
    os.environ["PIPEWIRE_PROPS"] = f"{{ {properties} stream.dont-remix = true }}"
    os.environ["PULSE_PROP"] = f"{os.environ.get('PULSE_PROP', '')} stream.dont-remix=true".strip()


def _select_monitor(name: str) -> None:
    """PipeWire before 0.3.72 does not resolve @DEFAULT_MONITOR@, so the default sink is looked up."""
    if name == MONITOR:
        with _connect_pulse() as server:
            name = f"{server.server_info().default_sink_name}.{MONITOR}" if server else name
    os.environ["PULSE_SOURCE"] = name


def _open(sounddevice: Any, index: int, rate: int, channels: int, frames: int) -> Any:
    # On ALSA a buffer is four periods, so small blocks would leave it too short to survive a busy moment.
    periods = 4
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libportaudio.so.2").PaAlsa_SetNumPeriods(PERIODS)
        periods = PERIODS
    latency = (periods - 1) * frames / rate
    stream = sounddevice.RawInputStream(rate, frames, index, channels, "int32", latency, dither_off=True)
    stream.start()
    return stream


def _capture(sounddevice: Any, device: dict[str, Any], rate: int, channels: int, frames: int) -> None:
    stream, order = _open(sounddevice, device["index"], rate, channels, frames), list(range(channels))
    if "(hw:" not in device["name"]:  # any other name may lead to a sound server
        stream.read(frames)  # by now the server has linked the stream
        link = _find_server_link()
        if link and len(link.source_map) > channels:  # it would mix the further channels into these
            # Closed only afterwards: PipeWire 0.3.65 can give silence to a stream that replaces the last one.
            with closing(stream):
                stream = _open(sounddevice, device["index"], rate, len(link.source_map), frames)
                stream.read(frames)
            stream.read(frames)
            link = _find_server_link()
        if link:
            order = card_order(link.stream_map, link.source_map, channels)
        elif device["name"] == "pipewire":
            raise LookupError("Cannot read PipeWire's channel map. Check that `pw-dump` works for this user.")
    ordered = array.array("i", [0]) * (frames * channels)
    for header, samples in _blocks(stream, rate, frames):
        for channel, place in enumerate(order):
            ordered[channel::channels] = samples[place :: stream.channels]
        _send(header + ordered.tobytes())


def _capture_playback(sounddevice: Any, device: dict[str, Any], name: str, rate: int, frames: int) -> None:
    channels = 1 if _is_monitor(name) else min(2, device["max_input_channels"])  # a server mixes by itself
    stream = _open(sounddevice, device["index"], rate, channels, frames)
    stream.read(frames)
    # A server may give a microphone in place of a source that it lacks, and people would be cancelled.
    link = None if "(hw:" in device["name"] else _find_server_link()
    if not (link.is_monitor if link else device["name"] not in DEFAULT_DEVICES):
        raise LookupError(
            f"'{name}' leads to {link.source_name if link else 'the default input'}, which is no output's "
            "monitor. Give --playback monitor, a name from `pactl list short sources` that ends in .monitor, "
            "or a loopback card's own name."
        )
    for header, samples in _blocks(stream, rate, frames):
        pairs = zip(samples[::channels], samples[channels - 1 :: channels], strict=True)
        _send(header + array.array("i", [(left + right) // 2 for left, right in pairs]).tobytes())


def _is_monitor(name: str) -> bool:
    return name.rpartition(".")[2] == MONITOR


def _blocks(stream: Any, rate: int, frames: int) -> Iterator[tuple[bytes, "array.array[int]"]]:
    while True:
        block, overflowed = stream.read(frames)
        # Samples that already wait behind this block show how long ago it ended.
        ended = time.monotonic() - stream.read_available / rate
        yield HEADER.pack(ended, overflowed), array.array("i", bytes(block))


def _send(message: bytes) -> None:
    sys.stdout.buffer.write(message)
    sys.stdout.buffer.flush()


def _play(sounddevice: Any, rate: int) -> None:
    samples = sys.stdin.buffer.read()
    try:
        stream = sounddevice.RawOutputStream(rate, channels=1, dtype="float32", latency=0.2)
        stream.start()
        stream.write(samples)
    except sounddevice.PortAudioError as error:
        return _leave(FAILED, f"Cannot play through the default output: {error.args[0]}.")
    return _leave(0)


def _leave(status: int, message: str = "") -> None:
    sys.stdout.flush()
    print(f"\n{message}", file=sys.stderr, flush=True)
    os._exit(status)  # closing PortAudio may hang


def _follow_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main(arguments: list[str]) -> None:
    if len(arguments) > 1:
        threading.Thread(target=_follow_parent, daemon=True).start()
        if arguments[2] != "0":
            _disable_remixing()
        elif _is_monitor(arguments[0]):
            _select_monitor(arguments[0])
    try:
        import sounddevice
    except OSError:
        return _leave(FAILED, "PortAudio is not installed. Run: sudo apt install libportaudio2")
    inputs = [device for device in sounddevice.query_devices() if device["max_input_channels"]]
    host_apis = [api["name"] for api in sounddevice.query_hostapis()]
    devices = [
        Device(each["name"], each["max_input_channels"], host_apis[each["hostapi"]]) for each in inputs
    ]
    if not arguments:
        print(json.dumps(devices))
        return _leave(0)
    if len(arguments) == 1:
        return _play(sounddevice, int(arguments[0]))
    pattern, (rate, channels, frames) = arguments[0], map(int, arguments[1:])
    try:
        if not channels:
            index = find_playback(devices, "pulse" if _is_monitor(pattern) else pattern)
            return _capture_playback(sounddevice, inputs[index], pattern, rate, frames)
        return _capture(sounddevice, inputs[find(devices, pattern, channels)], rate, channels, frames)
    except LookupError as error:
        return _leave(FAILED, str(error))
    except sounddevice.PortAudioError as error:
        return _leave(
            FAILED,
            f"Cannot capture {f'{channels} channels' if channels else 'the playback'} at {rate} Hz from "
            f"'{pattern}': {error.args[0]}. Check the cable and the array's `rate`, and close any program "
            "that holds the device.",
        )


if __name__ == "__main__":
    main(sys.argv[1:])
