"""Plays a sound through the default output, and measures what the AEC makes of its echo."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from robot_listen.arrays import Array
from robot_listen.capture import card
from robot_listen.capture.card_process import OPEN_S
from robot_listen.capture.devices import card_failure
from robot_listen.capture.second_input import open_inputs, with_loopback
from robot_listen.dsp.stft import STEP, STEP_S
from robot_listen.errors import ListenError
from robot_listen.frontend.echo import DELAY, EchoCanceller
from robot_listen.frontend.intake import Intake
from robot_listen.units import RATE, Floats

BEFORE_S, AFTER_S = 2.5, 1.5  # for an idle monitor to wake; for the longest delay
LEARNING_S = 1.5


class EchoReport(NamedTuple):
    was_played: bool  # the loopback carried the sound
    delay_s: float | None  # None if no echo was found
    drift_ppm: float
    erle_db: float  # once the filter has had time to learn
    left_db: float  # how far what is left stands above the room's noise


def measure(samples: Floats, array: Array) -> EchoReport:
    """`samples`: (n, device channels), which begin before the playback."""
    echo, steps = EchoCanceller(len(array.positions)), list(Intake(array, array.rate).steps(samples))
    if len(steps) < 2:
        return EchoReport(False, None, 0.0, 0.0, 0.0)
    cancelled, playing = [], []
    for step in steps:
        cancelled.append(echo.process(step))
        playing.append(echo.playing)
    heard = np.pad(np.hstack(steps)[:-1], ((0, 0), (DELAY, 0)))[:, :-DELAY]
    before, after = (
        part.reshape(len(part), -1, STEP).var(axis=2).mean(axis=0) + 1e-20
        for part in (heard, np.hstack(cancelled))
    )
    learnt = np.flatnonzero(playing)[round(LEARNING_S / STEP_S) :]
    if not len(learnt):
        return EchoReport(False, None, 0.0, 0.0, 0.0)
    left, noise = after[learnt].mean(), np.quantile(after[1:], 0.2)
    ratios_db = 10 * np.log10([before[learnt].mean() / left, max(1, left / noise)])
    return EchoReport(True, echo.delay_s, echo.drift_ppm, *map(float, ratios_db))


def play_and_measure(array: Array, playback: str | None, sound: Floats) -> EchoReport:
    """`sound`: mono at 16 kHz."""
    joined, arrived, blocks = with_loopback(array, playback), threading.Event(), list[Floats]()
    source = open_inputs(array, playback, arrived.set)

    def listen(seconds: float) -> None:
        wanted = sum(map(len, blocks)) + seconds * array.rate
        while sum(map(len, blocks)) < wanted:
            piece = source.read()
            if problem := source.problem or source.warning:
                raise ListenError(problem)
            if isinstance(piece, np.ndarray):
                blocks.append(piece)
            elif piece is None:
                arrived.wait(STEP_S)
                arrived.clear()

    try:
        with ThreadPoolExecutor(1) as pool:
            listen(BEFORE_S)
            playing = pool.submit(_play, sound)
            while not playing.done():
                listen(STEP_S)
            playing.result()
            listen(AFTER_S)
    finally:
        source.stop()
    return measure(np.concatenate(blocks), joined)


def _play(sound: Floats) -> None:
    padded = np.pad(sound, (0, RATE // 2)).astype(np.float32)  # the player leaves with its buffer full
    try:
        limit_s = len(padded) / RATE + OPEN_S
        done = subprocess.run(
            card.command(RATE), input=padded.tobytes(), capture_output=True, timeout=limit_s
        )
    except subprocess.TimeoutExpired as error:
        raise ListenError("The default output takes no sound. Restart the sound server.") from error
    if done.returncode:
        raise ListenError(card_failure(done.returncode, done.stderr))
