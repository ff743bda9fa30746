"""A private PipeWire server with a virtual array, on the devices "pipewire", "default" and "pulse"."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.running import need, until

# Debian's pipewire-alsa conflicts with pulseaudio, so .ci/run unpacks it into the virtual environment.
PLUGIN_ROOTS = Path(sys.prefix, "pipewire-alsa"), Path("/")
PLUGIN_PATTERN = "usr/lib/*/alsa-lib/libasound_module_pcm_pipewire.so"
ALSA_CONFIG = """
pcm_type.pipewire {{ lib "{plugin}" }}
pcm.pipewire {{ type pipewire }}
pcm.default {{ type pipewire }}
pcm.pulse {{ type pulse }}
"""
# The session manager's policy, without its monitors of real devices.
SESSION_CONFIG = 'load_module("metadata")\ndevice_defaults.enable()\n'


def find_alsa_plugin():
    plugins = [path for root in PLUGIN_ROOTS for path in root.glob(PLUGIN_PATTERN)]
    if not plugins:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("pipewire-alsa is not unpacked")
    return plugins[0]


class PipeWireServer:
    """`env` points clients at it. The default source is "array", and the default sink "loudspeaker".

    `positions`: the array's channel map, as in "FL FR RL RR".
    """

    def __init__(self, positions, with_pulse=True):
        need("pipewire", "pipewire-pulse", "wireplumber", "pw-cli", "pw-cat", "pw-link")
        self._positions, self._with_pulse, self._plugin = positions.split(), with_pulse, find_alsa_plugin()

    def __enter__(self):
        with ExitStack() as self._stack:
            self._directory = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="pw-")))
            self._write_config()
            self._start_process("pipewire")
            until((self._directory / "pipewire-0").exists)
            self._start_process("wireplumber")
            self._create_node("array", "Audio/Source/Virtual", self._positions)
            self._create_node("loudspeaker", "Audio/Sink", ["FL", "FR"])
            if self._with_pulse:
                self._start_process("pipewire-pulse")
                until((self._directory / "pulse/native").exists)
            until(lambda: self._run_command("pw-metadata").count("default.audio.") == 2)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def play(self, node, path):
        """Plays the WAV at `path` into `node`, channel by channel without mixing."""
        positions = self._positions if node == "array" else ["FL", "FR"]
        properties = f"{{ node.name = {node}-player }}"
        options = "--target", "0", "--channel-map", ",".join(positions), "--properties", properties
        self._start_process("pw-cat", "--playback", *options, path)
        until(lambda: self._run_command("pw-link", "--output").count(f"{node}-player:") == len(positions))
        prefix = "input" if node == "array" else "playback"
        for position in positions:
            self._run_command("pw-link", f"{node}-player:output_{position}", f"{node}:{prefix}_{position}")

    def _write_config(self):
        directory = self._directory
        (directory / "alsa.conf").write_text(ALSA_CONFIG.format(plugin=self._plugin))
        shutil.copytree("/usr/share/wireplumber", session := directory / "wireplumber")
        (session / "main.lua.d/90-enable-all.lua").write_text(SESSION_CONFIG)
        (session / "bluetooth.lua.d/90-enable-all.lua").write_text("")
        names = "HOME", "XDG_RUNTIME_DIR", "PIPEWIRE_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"
        self.env = {
            "PIPEWIRE_RUNTIME_DIR": str(directory),
            "PIPEWIRE_REMOTE": "pipewire-0",
            "PULSE_SERVER": f"unix:{directory}/pulse/native",
            "ALSA_CONFIG_PATH": str(directory / "alsa.conf"),
            "DISABLE_RTKIT": "1",
        }
        self._server_env = {"PATH": os.environ["PATH"], **self.env, **dict.fromkeys(names, str(directory))}
        for name in ("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"):
            self._server_env[name] = f"unix:path={directory}/no-bus"

    def _create_node(self, name, media_class, positions):
        properties = (
            f"{{ factory.name = support.null-audio-sink node.name = {name} media.class = {media_class} "
            f"audio.position = [ {' '.join(positions)} ] object.linger = true }}"
        )
        self._run_command("pw-cli", "create-node", "adapter", properties)

    def _start_process(self, *command):
        process = subprocess.Popen(command, env=self._server_env, stderr=subprocess.DEVNULL)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)

    def _run_command(self, *command):
        options = {"capture_output": True, "text": True, "check": True, "timeout": 60}
        return subprocess.run(command, env=self._server_env, **options).stdout
