"""The whole service as a process, with real PortAudio on a virtual card and real sockets."""

import json
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import soundfile
from platformdirs import user_cache_path

from robot_listen.events import encode
from robot_listen.transport.client import Controller
from tests.support.manual import blocks
from tests.support.running import COMMAND, Live, free_addresses, need, off_by, run, until, words
from tests.support.scenes import free_field, speech
from tests.support.virtual_card import VirtualCard

PYZMQ, SUBSCRIBE, CONTROL = blocks("zeromq", "python")[:3]
ASR = ["--asr", "whisper-base.en"]


@contextmanager
def client(tmp_path, command):
    """Runs a subscriber as a process. Gives a function that waits for its first line."""
    output = tmp_path / f"client-{time.monotonic_ns()}"
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        try:
            yield lambda: until(lambda: output.read_text().rpartition("\n")[0]).split("\n")[0]
        finally:
            process.kill()


def example(code, address):
    return [sys.executable, "-c", re.sub(r"tcp://[\d.:]+", address, code)]


def assert_heard(line, azimuth_deg, text):
    azimuth, said = line.split(" ", 1)
    assert off_by(float(azimuth), azimuth_deg) < 5
    assert words(said) == words(text)


@pytest.mark.parametrize(
    ("array", "channels", "rate"), [("ring16", 4, 16000), ("respeaker-usb", 6, 16000), ("ring16", 4, 48000)]
)
def test_a_plain_pyzmq_client_gets_the_bearing_and_the_words(tmp_path, array, channels, rate):
    need("pulseaudio")
    assert len(PYZMQ.splitlines()) <= 10
    options, device, (mono, text) = [], "pulse", speech(0)
    if array == "respeaker-usb":  # nothing is given: it is recognised by its name
        (tmp_path / ".asoundrc").write_text('pcm."ReSpeaker 4 Mic Array (UAC1)" { type pulse }')
        device = None
    if rate != 16000:
        ring = (Path(__file__).parents[2] / "configs/arrays/ring16.toml").read_text()
        (tmp_path / "array.toml").write_text(f"{ring}\nrate = {rate}")
        options = ["--array", tmp_path / "array.toml"]
    env = {} if device else {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(user_cache_path())}
    card = VirtualCard(channels, rate)
    card.gains[5:] = 0  # the loopback is silent while the robot is
    with (
        card,
        Live(card, *ASR, *options, device=device, types=["final", "health"], env=env) as live,
        client(tmp_path, example(PYZMQ, live.publish)) as first_line,
    ):
        live.state("listening")
        card.play(free_field(mono, 125, array, rate=rate, lead_s=0.5, snr_db=60))
        final = live.next("final")
        assert_heard(first_line(), 125, text)
        assert final.sent - 60 < final.time < final.sent
        health = live.next("health")
        assert health.dropped["samples"] == 0
        assert not {"partial", "scope"} & set(health.last_seq)  # nobody receives them
        assert live.stop() == 0
        assert "water" not in live.log


def test_paced_replay_reaches_every_kind_of_client(tmp_path):
    (mono, text), (address,) = speech(0), free_addresses()
    soundfile.write(clip := tmp_path / "clip.flac", free_field(mono, 300, lead_s=0.5, tail_s=1), 16000)
    with (
        client(tmp_path, example(PYZMQ, address)) as plain,
        client(tmp_path, example(SUBSCRIBE, address)) as typed,
        client(tmp_path, [*COMMAND, "watch", address, "--json", "--type", "final"]) as watched,
        client(tmp_path, [*COMMAND, "watch", address]) as piped,
    ):
        events = tmp_path / "events.jsonl"
        done = run("replay", clip, "--realtime", "--publish", address, "--events", events, *ASR, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert_heard(plain(), 300, text)
        assert typed() == plain()
        final = json.loads(watched())
        assert piped() in ("starting", "listening")
    logged = [json.loads(line) for line in events.read_text().splitlines()]
    assert final in logged
    assert final["audio"] == "clip.flac"
    assert final["text"] in done.stdout
    start = next(event for event in logged if event["type"] == "speech_start")
    assert final["time"] - start["time"] == pytest.approx(final["end"] - start["at"], abs=0.01)
    assert all(event["sent"] >= event["time"] - 0.002 for event in logged)


def test_a_recording_replays_with_its_controls_its_gap_and_its_stop(tmp_path):
    need("pulseaudio")
    with VirtualCard() as card, Live(card, *ASR, "--record", tmp_path / "kept") as live:
        live.state("listening")
        subprocess.run(example(CONTROL.replace("3.0", "0.1"), live.control), check=True)
        card.play(free_field(speech(9)[0], 40, lead_s=1))
        live.next("partial")
        card.kill()
        cut = live.next("final")
        card.start()
        live.next("health", lambda health: health.dropped["samples"])
        with Controller(live.control, timeout_s=60) as robot:
            robot.yaw(100, time.time())
        card.play(free_field(speech(9)[0], 200, lead_s=1))
        live.next("partial")
        assert live.stop(signal.SIGINT) == 0
    last = [event for event in live.seen if event.type == "final"][-1]
    assert [(f.reason, f.status) for f in (cut, last)] == [("gap", "ok"), ("stop", "ok")]
    assert words(last.text)[:2] == ["when", "you"]
    assert off_by(cut.azimuth_world_deg, 52.5) < 5
    assert last.time - cut.time == pytest.approx(last.end - cut.end, abs=0.3)

    done = run("replay", tmp_path / "kept", "--events", "again.jsonl", "--no-partials", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (stored,) = tmp_path.glob("kept/*/*.events.jsonl")
    heard = [encode(event) for event in live.seen]
    for log in (tmp_path / "again.jsonl", stored):
        for kind in ("speech_start", "bearing", "speech_end", "final"):
            assert essence(log.read_bytes().splitlines(), kind) == essence(heard, kind)


def essence(lines, kind):
    varying = {"run", "time", "sent", "audio"} | ({"at"} if kind == "final" else set())
    events = [event for event in map(json.loads, lines) if event["type"] == kind]
    return [{key: event[key] for key in event.keys() - varying} for event in events]


def test_each_kind_of_deafness_is_reported_and_recovered_from():
    need("pulseaudio")
    address = f"robot-listen-test-{time.monotonic_ns()}"
    env = {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "400000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, VirtualCard() as card:
        manager.bind(f"\0{address}")
        manager.setblocking(False)

        def notices():
            found = []
            with suppress(BlockingIOError):
                while True:
                    found.append(manager.recv(4096).decode())
            return found

        def hears(azimuth_deg):
            card.play(free_field(speech(11)[0], azimuth_deg, lead_s=0.3, tail_s=0))
            final = live.next("final")
            return final.status == "not_transcribed" and off_by(final.azimuth_deg, azimuth_deg) < 10

        with Live(card, "--asr", "none", env=env) as live:
            until(lambda: "READY=1" in notices())
            live.state("listening")

            card.freeze()
            assert "No samples" in live.state("no_audio").problems[0]
            notices()
            live.state("no_audio")
            quiet = notices()
            assert "WATCHDOG=1" not in quiet
            card.thaw()
            live.next("health", lambda h: h.state == "listening" and h.dropped["samples"] > 16000)
            until(lambda: "WATCHDOG=1" in notices())
            assert hears(70)

            card.kill()
            live.state("no_audio")
            card.start()
            live.state("listening")

            card.gains[:] = 0
            assert "silent" in live.state("no_audio").problems[0]
            card.gains[:] = [1, 1, 0, 1]
            live.next("health", lambda h: h.state == "degraded" and "Channel 2 is dead" in h.problems[0])
            assert hears(250)
            card.gains[:] = 1
            live.state("listening")

            second = run("live", "--device", "pulse", "--asr", "none", *sockets_of(live), env=card.env)
            assert second.returncode == 1
            assert "in use, perhaps by another listener" in second.stderr
            notices()
            live.process.terminate()
            until(lambda: "STOPPING=1" in notices())
            assert live.process.wait(30) == 0
            assert not live.subscription.missed


def sockets_of(live):
    return "--publish", live.publish, "--control", live.control
