"""The service's loop in this process, with recognisers and clocks that misbehave."""

import logging
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from robot_listen import ListenError, load_array
from robot_listen.capture.sources import Playback
from robot_listen.capture.waker import Waker
from robot_listen.config import Config
from robot_listen.control import Attend, Ignore, Speaking, Yaw
from robot_listen.events import encode
from robot_listen.recognition.protocol import Transcript
from robot_listen.service.health import LONG_MUTED, MOSTLY_IGNORED, RECOGNITION_LATE, HealthLog
from robot_listen.service.loop import Service
from robot_listen.transport.protocol import Refused
from tests.support.listening import in_room
from tests.support.running import PATIENCE_S
from tests.support.scenes import free_field, speech

CONFIG = Config(array=load_array(), asr="none")
COMMAND = free_field(speech(11)[0], 60, lead_s=0.5, tail_s=0.9)


class Hurried(Playback):
    def wait_s(self):
        return 0.0


class Collector(list):
    wants = frozenset({"partial"})

    def __init__(self, react=lambda event: None):
        self.react = react

    def show(self, event):
        self.append(event)
        self.react(event)

    def of(self, kind):
        return [event for event in self if event.type == kind]


class Stuck:
    def __init__(self):
        self.freed = threading.Event()

    def transcribe(self, samples):
        self.freed.wait()
        return Transcript("late")


def blocks(samples):
    return np.array_split(samples, len(samples) // 256)


def test_a_busy_recogniser_delays_no_bearing():
    model = Stuck()
    events = Collector(lambda event: len(events.of("speech_end")) == 3 and model.freed.set())
    with Service(CONFIG, [events], load=lambda: model) as service:
        service.listen(Hurried(blocks(np.tile(COMMAND, (3, 1))), 16000), CONFIG)
    ends = [event.type for event in events if event.type in ("speech_end", "final")]
    assert ends == ["speech_end"] * 3 + ["final"] * 3
    assert [final.text for final in events.of("final")] == ["late"] * 3


def test_a_late_final_degrades_health_until_the_recogniser_catches_up(monkeypatch):
    def generate_blocks():
        yield from blocks(COMMAND)
        for _ in range(6000):
            time.sleep(0.01)
            yield COMMAND[:16]
            if events.of("final") and events.of("health")[-1].state == "listening":
                return

    monkeypatch.setattr("robot_listen.service.health.MAX_RECOGNITION_LAG_S", 0.3)
    monkeypatch.setattr("robot_listen.service.health.RECOGNITION_LAG_HOLD_S", 0.3)
    model = Stuck()
    events = Collector(lambda event: RECOGNITION_LATE in getattr(event, "problems", ()) and model.freed.set())
    with Service(CONFIG, [events], load=lambda: model) as service:
        service.listen(Hurried(generate_blocks(), 16000), CONFIG)
    late = next(health for health in events.of("health") if RECOGNITION_LATE in health.problems)
    assert (late.state, late.recognition_lag_s >= 0.3) == ("degraded", True)
    assert events.of("health")[-1].state == "listening"
    assert b'"recognition_lag_s":0.0' in encode(events.of("health")[-1])


def test_a_stop_gives_up_on_a_stuck_recogniser_with_a_final(monkeypatch):
    monkeypatch.setattr("robot_listen.service.stop.GRACE_S", 0.2)
    model, events = Stuck(), Collector(lambda event: event.type == "speech_end" and service.stop())
    with Service(CONFIG, [events], load=lambda: model) as service:
        service.listen(Hurried(blocks(COMMAND), 16000), CONFIG)
    model.freed.set()
    assert [final.status for final in events.of("final")] == ["dropped"]


HANGING = """
from tests.service.test_service import *
from robot_listen.cli.service_options import prompt_exit
from robot_listen.service_settings import ServiceSettings

config = Config(array=load_array(), service=ServiceSettings(recogniser_timeout_s=1))
printer = Collector(lambda event: event.type == "final" and print(event.status, flush=True))
with prompt_exit(), Service(config, [printer], load=Stuck) as service:
    service.listen(Hurried(blocks(np.tile(COMMAND, (3, 1))), 16000), config)
"""


def test_a_recogniser_that_keeps_hanging_ends_in_errors_and_a_clear_exit(pytestconfig):
    command = [sys.executable, "-c", HANGING]
    done = subprocess.run(
        command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert (done.returncode, done.stdout.split()) == (1, ["error"] * 3)
    assert done.stderr.startswith("Error: The recogniser gave no answer")


def test_a_signal_cuts_a_slow_start_short(monkeypatch):
    def start_slowly(*_, **__):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("the start went on")

    monkeypatch.setattr("robot_listen.listener.Listener", start_slowly)
    with Service(CONFIG) as service:
        service.listen(Hurried(blocks(COMMAND), 16000), CONFIG)
    assert service.stopping


def test_a_model_that_cannot_load_stops_the_start():
    def load():
        raise ListenError("damaged")

    events = Collector()
    with Service(CONFIG, [events], load=load) as service, pytest.raises(ListenError, match="damaged"):
        service.listen(Hurried(blocks(COMMAND), 16000), CONFIG)
    assert {event.state for event in events} == {"starting"}


@pytest.mark.parametrize("jump_s", [-3600, 3600])
def test_a_jump_of_the_system_clock_moves_only_the_times(monkeypatch, jump_s):
    real = time.time

    def jump(event):
        if event.type == "speech_start":
            monkeypatch.setattr(time, "time", lambda: real() + jump_s)

    events = Collector(jump)
    with Service(CONFIG, [events]) as service:
        service.listen(Playback(blocks(COMMAND), 16000), CONFIG)
    (start,), (final,) = events.of("speech_start"), events.of("final")
    assert final.reason == "pause"
    assert final.time - start.time == pytest.approx(jump_s + final.end - start.at, abs=0.05)
    assert 0 < final.sent - final.time < 60
    assert 2 <= len(events.of("health")) < 20


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ([0, 1, 2, 3], set()),
        ([0, 0, 0, 0], {"One signal is copied to all channels, so bearings mean nothing"}),
        ([0, 1, 0, 1], {"Channel 2 is a copy of channel 0", "Channel 3 is a copy of channel 1"}),
        ([0, 1, 2, 2], {"Channel 3 is a copy of channel 2"}),
    ],
)
def test_copied_channels_are_reported(channels, expected):
    events = Collector()
    with Service(CONFIG, [events]) as service:
        service.listen(Hurried(blocks(COMMAND[:, channels]), 16000), CONFIG)
    named = {p.split(".")[0] for health in events.of("health") for p in health.problems}
    assert named == expected


def test_a_miswired_array_is_reported_within_five_utterances():
    takes = [in_room([(speech(n)[0], 72 * n + 10, 1)], load_array(), 0.4) for n in range(5)]
    events = Collector()
    with Service(CONFIG, [events]) as service:
        service.listen(Hurried(blocks(np.concatenate(takes) * np.float32([1, -1, 1, 1])), 16000), CONFIG)
    health = events.of("health")[-1]
    assert health.state == "degraded"
    assert [problem.split(".")[0] for problem in health.problems] == ["Channel 1 seems reversed in polarity"]


def test_partials_and_scope_are_shed_when_the_service_is_behind():
    class Behind(Hurried):
        lag_s = 2.0

    model, events = Stuck(), Collector()
    model.freed.set()
    events.wants = frozenset({"partial", "scope"})
    with Service(CONFIG, [events], load=lambda: model) as service:
        service.listen(Behind(blocks(free_field(speech(0)[0], 60)), 16000), CONFIG)
    assert [len(events.of(kind)) for kind in ("partial", "scope", "final")] == [0, 0, 1]
    assert (events.of("health")[-1].state, events.of("health")[-1].lag_s) == ("degraded", 2.0)


class ListInlet(Waker):
    """A transport that is not ZeroMQ."""

    def __init__(self, *messages):
        super().__init__()
        self.messages, self.refused = list(messages), 0

    def has_request(self):
        return bool(self.messages)

    def serve(self, obey):
        try:
            obey(self.messages.pop(0))
        except Refused:
            self.refused += 1


def test_any_inlet_can_control_the_service():
    events, inlet = Collector(), ListInlet(Yaw(5, time=1.0), Attend(voice=3), Ignore(((30, 90),)))
    with Service(CONFIG, [events], [inlet]) as service:
        service.listen(Hurried(blocks(COMMAND), 16000), CONFIG)
    inlet.close()
    last = events.of("health")[-1]
    assert (events.of("final"), last.ignored_sectors_deg, last.dropped["controls"]) == ([], ((30, 90),), 2)


HISS = COMMAND[:4096]


@pytest.mark.parametrize(
    ("pieces", "problems"),
    [
        ([Ignore(((90, 270),))], []),
        ([Ignore(((0, 200), (10, 210), (20, 220)))], []),
        ([Ignore(((5, 355),))], [MOSTLY_IGNORED]),
        ([Ignore(((-170, 0), (0, 170)))], [MOSTLY_IGNORED]),
        ([Ignore(((20, 10),))], [MOSTLY_IGNORED]),
        ([Speaking(3)], []),
        ([Speaking(600)], [LONG_MUTED]),
        ([Speaking(20), *[HISS] * 50, Speaking(20)], [LONG_MUTED]),
    ],
)
def test_health_tells_what_the_robot_has_shut_out(pieces, problems, caplog):
    events, last, undo = Collector(), pieces[-1], [Ignore(()), Speaking(0), HISS, HISS]
    with caplog.at_level(logging.INFO), Service(CONFIG, [events, HealthLog()]) as service:
        service.listen(Hurried([HISS, *pieces, HISS, *undo], 16000), CONFIG)
    shut = [health for health in events.of("health") if health.muted_s or health.ignored_sectors_deg]
    worst = max(shut, key=lambda health: len(health.problems))
    assert (worst.state, worst.problems) == ("degraded" if problems else "listening", problems)
    assert worst.ignored_sectors_deg == getattr(last, "sectors_deg", ())
    assert worst.muted_s == pytest.approx(last.seconds or 0, abs=0.5)
    after = events.of("health")[-1]
    assert (after.state, after.muted_s, after.ignored_sectors_deg) == ("listening", 0, ())
    assert ("degraded" in caplog.text, "(" in "".join(caplog.messages)) == (bool(problems), False)


def test_the_service_leaves_the_process_as_it_is(monkeypatch):
    calls, model, events = [], Stuck(), Collector(lambda _: intervals.add(sys.getswitchinterval()))
    intervals = {sys.getswitchinterval()}
    model.freed.set()
    monkeypatch.setattr("robot_listen.service.memory._call", lambda *call: calls.append(call))
    with Service(CONFIG, [events], load=lambda: model) as service:
        service.listen(Hurried(blocks(COMMAND), 16000), CONFIG)
    assert (calls, len(intervals), len(events.of("final"))) == ([], 1, 1)
