"""A sound card with no hardware: a PulseAudio server of its own, which PortAudio sees as "pulse"."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

# ALSA's order, in which its pulse device asks for the channels.
NAMES = "front-left front-right rear-left rear-right front-center lfe side-left side-right".split()  # noqa: SIM905
CHUNK_S = 0.02


class VirtualCard:
    """
    Run a command with `env` and `--device pulse`. The card carries `hiss` on each channel, as real
    microphones do, and whatever `play` adds. Set `gains` to silence or overdrive channels. `names` is
    its channel map. A `loudspeaker` is a second card and the default output.
    """

    def __init__(self, channels=4, rate=16000, hiss=1e-3, names=NAMES, loudspeaker=False):
        self.channels, self.rate, self.hiss = channels, rate, hiss
        self.gains = np.ones(channels, np.float32)
        self._folder = Path(tempfile.mkdtemp(prefix="card-"))  # short, for the socket's path
        self.env = os.environ | {"PULSE_SERVER": f"unix:{self._folder}/socket"}
        self._map = ",".join(names[:channels])
        self._waiting = np.zeros((0, channels), np.float32)
        self._lock = threading.Lock()
        self._server = self._player = None
        self._has_loudspeaker = loudspeaker

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        folder, layout = self._folder, f"rate={self.rate} channels={self.channels} channel_map={self._map}"
        (folder / "socket").unlink(missing_ok=True)
        modules = [
            f"module-null-sink sink_name=ring format=float32le norewinds=1 {layout}",
            f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1",
        ]
        if self._has_loudspeaker:
            modules[1:1] = [
                "module-null-sink sink_name=loudspeaker rate=48000 norewinds=1",
                "module-remap-source master=ring.monitor source_name=microphones",  # so that it is no monitor
            ]
        options = "-n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes"
        self._server = subprocess.Popen(
            ["pulseaudio", *options.split(), *(f"--load={module}" for module in modules)],
            env=os.environ | {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)},
            stderr=subprocess.DEVNULL,
        )
        while subprocess.run(["pactl", "info"], env=self.env, capture_output=True).returncode:
            assert self._server.poll() is None, "pulseaudio did not start"
            time.sleep(0.05)
        if self._has_loudspeaker:
            self._pactl("set-default-sink", "loudspeaker")
            self._pactl("set-default-source", "microphones")
        options = f"--format=float32le --rate={self.rate} --channels={self.channels} --latency-msec=200"
        self._player = subprocess.Popen(
            ["pacat", "-d", "ring", *options.split(), f"--channel-map={self._map}"],
            env=self.env,
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            pipesize=4096 * self.channels * self.rate // 16000,
        )
        self._feeder = threading.Thread(target=self._feed, args=[self._player.stdin], daemon=True)
        self._feeder.start()

    def sound(self, mono):
        """Starts to play 16 kHz floats on the loudspeaker alone, and gives the player's process."""
        (self._folder / "sound").write_bytes(mono.astype(np.float32).tobytes())
        options = "--format=float32le --rate=16000 --channels=1 --latency-msec=200 --raw"
        player = subprocess.Popen(["pacat", *options.split(), self._folder / "sound"], env=self.env)
        while len(self._pactl("list", "short", "sink-inputs").splitlines()) < 2:
            assert player.poll() is None, "pacat did not play"
        return player

    def couple(self):
        """From now on the microphones hear the loudspeaker."""
        route = "source=loudspeaker.monitor sink=ring latency_msec=200 adjust_time=0"
        self._pactl("load-module", "module-loopback", *route.split())

    def _pactl(self, *arguments):
        return subprocess.run(["pactl", *arguments], env=self.env, capture_output=True, check=True).stdout

    def kill(self):
        """Like pulling the plug. `start` plugs it in again."""
        for process in (self._server, self._player):
            process.kill()
            process.wait()
        self._feeder.join()
        self._player.stdin.close()
        self._waiting = self._waiting[:0]

    def freeze(self):
        self._server.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._server.send_signal(signal.SIGCONT)

    def play(self, samples):
        """Queues (samples, channels) and returns at once. They sound about 0.3 s after their turn."""
        with self._lock:
            self._waiting = np.concatenate([self._waiting, samples], dtype=np.float32)

    @property
    def queued_s(self):
        return len(self._waiting) / self.rate

    def _feed(self, pipe):
        random, size = np.random.default_rng(0), round(CHUNK_S * self.rate)
        with suppress(BrokenPipeError):
            while True:
                chunk = self.hiss * random.standard_normal((size, self.channels), np.float32)
                with self._lock:
                    part, self._waiting = self._waiting[:size], self._waiting[size:]
                chunk[: len(part)] += part
                pipe.write(np.clip(chunk * self.gains, -1, 1).tobytes())
