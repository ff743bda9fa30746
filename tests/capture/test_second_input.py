"""The playback from a second input: joined to the microphones, heard through, recorded and measured."""

import json
import re
import time

import numpy as np
import pytest
from msgspec.structs import replace

from robot_listen import ListenError
from robot_listen.capture.echo_check import measure
from robot_listen.capture.pieces import Gap, length
from robot_listen.capture.second_input import LEAD_S, SLIP_S, Joined, with_loopback
from robot_listen.transport.client import Controller
from tests.support.echoes import (
    LOOPED,
    PERSON,
    PERSON_DEG,
    PLAYED,
    RATE,
    RING,
    captured,
    echo_of,
    with_person,
)
from tests.support.running import Live, need, off_by, run, words
from tests.support.virtual_card import VirtualCard

BLOCK = 256


class Card:
    """A source whose samples hold the time at which they were taken."""

    rate, problem, warning, ended, lag_s = RATE, None, None, False, 0.0

    def __init__(self, start, ppm=0):
        self.start, self.ppm, self.count, self.pieces, self.origin = start, ppm, 0, [], None

    def run_until(self, now, lost=False):
        period = (1 + 1e-6 * self.ppm) / RATE
        while self.start + (self.count + BLOCK) * period <= now:
            times = self.start + (self.count + np.arange(BLOCK)) * period
            self.pieces.append(Gap(BLOCK) if lost else times[:, None])
            self.count += BLOCK
            self.origin = self.start + self.count * (period - 1 / RATE)

    def read(self):
        return self.pieces.pop(0) if self.pieces else None


def join(microphones, playback, seconds, lost=lambda second: False):
    """(samples, 2), as times from the microphones' start."""
    joined, pieces = Joined(microphones, playback), []
    for second in np.arange(0, seconds, 0.05):
        microphones.run_until(microphones.start + second)
        playback.run_until(microphones.start + second, lost(second))
        pieces += drained(joined)
    return np.concatenate(pieces) - microphones.start


def drained(source):
    while (piece := source.read()) is not None:
        yield piece


@pytest.mark.parametrize("ppm", [0, 900, -900])
def test_the_playback_leads_evenly_and_slips_back_into_place(ppm):
    now = time.monotonic() + 1000  # so that the microphones never tire of waiting
    heard, played = join(Card(now), Card(now - 0.7, ppm), 100).T
    assert np.abs(played - heard - LEAD_S).max() < SLIP_S + 0.001
    assert np.count_nonzero(np.abs(np.diff(played) * RATE - 1) > 0.01) == (2 if ppm else 0)
    assert np.diff(heard) * RATE == pytest.approx(1, abs=0.01)


def test_lost_playback_is_silence_and_the_rest_keeps_its_place():
    now = time.monotonic() + 1000
    heard, played = join(Card(now), Card(now), 5, lambda second: 2 < second < 3).T
    silent = played == -now
    assert silent.sum() / RATE == pytest.approx(1, abs=0.1)
    assert (played - heard)[~silent] == pytest.approx(LEAD_S, abs=0.001)


@pytest.mark.parametrize("problem", [None, "It is unplugged."])
def test_the_microphones_go_on_when_the_playback_stalls(problem):
    now = time.monotonic() + (1000 if problem else -10)
    microphones, playback = Card(now), Card(now)
    microphones.run_until(now + 2)
    playback.run_until(now + 1)
    playback.problem, joined = problem, Joined(microphones, playback)
    assert sum(map(length, drained(joined))) == microphones.count
    assert (joined.problem, bool(joined.warning)) == (None, bool(problem))


@pytest.mark.parametrize("name", ["", "3", "pulse"])
def test_the_array_or_a_number_is_refused_as_the_playback(name):
    with pytest.raises(ListenError, match="Give --playback monitor"):
        with_loopback(replace(RING, device="pulse"), name)


def test_the_echo_check_measures_delay_drift_and_erle():
    played = np.pad(PLAYED[: 8 * RATE], (RATE, 0))
    report = measure(captured(echo_of(played, delay_s=0.1, drift_ppm=80), played), LOOPED)
    assert report.delay_s == pytest.approx(0.104, abs=0.001)
    assert report.drift_ppm == pytest.approx(80, abs=10)
    assert report.erle_db > 20
    unplugged = measure(captured(0 * echo_of(played), played), LOOPED)
    assert (unplugged.was_played, unplugged.delay_s) == (True, None)
    assert not measure(captured(echo_of(played), 0 * played), LOOPED).was_played


def test_a_person_interrupts_the_robot_on_a_ring_with_no_loopback_and_replay_agrees(tmp_path):
    need("pulseaudio")
    heard = with_person(echo_of(delay_s=0))
    options = ["--playback", "monitor", "--asr", "whisper-base.en", "--record", tmp_path / "kept"]
    with VirtualCard(hiss=1e-4, loudspeaker=True) as card, Live(card, *options) as live:
        live.state("listening")
        live.next("health", lambda health: health.at > 3)  # an idle monitor takes time to wake
        with Controller(live.control, timeout_s=60) as robot:
            robot.speaking(25)
        with card.sound(PLAYED):
            card.play(heard)
        live.next("final", lambda final: final.text)
        assert live.stop() == 0
    finals = [event for event in live.seen if event.type == "final"]
    (final,) = (final for final in finals if final.text)
    assert words(final.text) == words(PERSON[1])
    assert off_by(final.azimuth_deg, PERSON_DEG) < 5
    done = run("replay", tmp_path / "kept", "--events", tmp_path / "again.jsonl", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    again = [json.loads(line) for line in (tmp_path / "again.jsonl").read_text().splitlines()]
    fields = ("start", "end", "azimuth_deg", "status", "text")
    assert [[e[name] for name in fields] for e in again if e["type"] == "final"] == [
        [getattr(final, name) for name in fields] for final in finals
    ]


@pytest.mark.parametrize("name", ["nothing.monitor", "default"])
def test_a_playback_that_is_missing_or_is_the_microphone_degrades_and_does_not_deafen(name):
    need("pulseaudio")
    with VirtualCard(loudspeaker=True) as card, Live(card, "--playback", name, "--asr", "none") as live:
        health = live.next("health", lambda health: health.problems and health.at > 1)
    assert health.state == "degraded"
    assert "The playback is missing" in " ".join(health.problems)


def test_doctor_plays_a_sound_and_reports_its_echo():
    need("pulseaudio")
    with VirtualCard(hiss=1e-4, loudspeaker=True) as card:
        card.couple()
        done = run("doctor", "--device", "pulse", "--playback", "monitor", "--asr", "none", env=card.env)
    found = re.search(r"after (\d+) ms.* drift of (-?\d+) ppm", done.stdout)
    assert found, done.stdout
    assert 1000 * LEAD_S / 2 < int(found[1]) < 900
    assert re.search(r"removes \d+ dB", done.stdout)
