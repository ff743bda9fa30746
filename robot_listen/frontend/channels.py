"""Watches each microphone: its level, its gain against the others, and whether it is to be left out."""

import math
from collections.abc import Sequence

import numpy as np

from robot_listen.dsp.hermitian import power
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import STEP_S
from robot_listen.frontend.alive import (
    BANDS,
    CLICK_DB,
    COPIED,
    CRACKLING_CLICKS,
    DEAD,
    DIFFERENT,
    EDGES,
    FAULT_NAMES,
    FLAT,
    FULL_SCALE,
    SAME,
    SOUND,
    UNCLEAR,
    UNDECIDED,
    compare,
    hear_apart,
    judge,
)
from robot_listen.units import Doubles, Floats, Spectra

PATIENCE_STEPS = 8
GAIN_MEMORY_STEPS = 20 / STEP_S
CHANGE_MEMORY_STEPS = 1.5 / STEP_S
CLICK_MEMORY_STEPS = 5 / STEP_S
MAX_CHANGE_DB = 12.0  # so that one bang is soon forgotten


class ChannelMonitor:
    def __init__(self, mics: int) -> None:
        self.alive = np.ones(mics, np.bool_)
        self.gains = np.ones(mics, np.float32)  # amplitude against the others; 0 when left out
        self.silent = False  # no microphone gave a signal in the last step
        self.distinct = False  # in the last step each gave a signal, and one of its own
        self._powers = np.zeros((mics, BANDS + 1))  # in each band, then in all
        self._ages = np.zeros(mics, np.int64)  # steps since each was flat
        self._levels_db = np.zeros((mics, BANDS + 1))
        self._changes = np.zeros((mics, BANDS))  # dB since the step before
        self._moments = np.zeros((BANDS + 1, mics, mics))
        self._moments[:, range(mics), range(mics)] = 1  # so that the first few steps prove nothing
        self._persistence, self._clicks = np.zeros(mics), np.zeros(mics)
        self._sameness = np.zeros((mics, mics), np.int64)  # steps for which [i, j < i] were one signal
        self._originals = np.zeros(mics, np.int64)
        self._memory = np.zeros((mics, 2))
        self._states = np.full(mics, SOUND)
        self._disagreeing = np.zeros(mics, np.int64)  # steps in a row that contradict its state
        self._log_gains = np.zeros(mics)
        self._steps = 0

    @property
    def levels_db(self) -> list[float]:
        return [round(float(level), 1) for level in 10 * np.log10(self._powers[:, BANDS] + FLAT)]

    @property
    def speech_power(self) -> float:
        """The working microphones' mean from 280 to 5000 Hz, in the last step."""
        return float(self._powers[self.alive, 1 : BANDS - 1].sum() / max(1, self.alive.sum()))

    @property
    def copies(self) -> dict[int, int]:
        """Each microphone that is left out as a copy, and the one that is kept in its place."""
        return {int(mic): int(self._originals[mic]) for mic in np.flatnonzero(self._states == COPIED)}

    def faults(self, channels: Sequence[int]) -> dict[int, str]:
        """Which of `channels`, one for each microphone, are left out, and why."""
        named = {
            channels[mic]: FAULT_NAMES[state] for mic, state in enumerate(self._states) if state != SOUND
        }
        for mic, original in self.copies.items():
            named[channels[mic]] += f" of channel {channels[original]}"
        return named

    def process(self, spectra: Spectra) -> bool:
        """Whether the set of working microphones changed. `spectra`: (FRAMES, mics, BINS)"""
        _measure(spectra, self._powers)
        _follow(
            self._powers,
            self.alive,
            self._ages,
            self._levels_db,
            self._changes,
            self._moments,
            self._persistence,
            self._clicks,
        )
        verdicts, self.distinct = _flat_or_copied(
            spectra, self._powers, self._changes, self._sameness, self._originals
        )
        judge(
            self._levels_db,
            self._changes,
            self._moments,
            self._persistence,
            self._clicks,
            self._states,
            self._memory,
            verdicts,
        )
        self.silent, changed, healthy = _decide(
            self._powers, verdicts, self._originals, self._states, self.alive, self._disagreeing
        )
        if changed:
            self._steps = 0
            self.gains[:] = self.alive
        if healthy:
            self._steps += 1
            rate = 1 / min(self._steps, GAIN_MEMORY_STEPS)
            _balance(self._powers, self.alive, rate, self._log_gains, self.gains)
        return changed


@kernel
def _measure(spectra: Spectra, powers: Doubles) -> None:
    powers[:] = 0
    for t in range(len(spectra)):
        for i in range(len(powers)):
            for band in range(BANDS):
                energy = _energy(spectra[t, i, EDGES[band] : EDGES[band + 1]]) / FULL_SCALE
                powers[i, band] += energy
                powers[i, BANDS] += energy


@kernel
def _energy(spectrum: Spectra) -> np.float32:
    total = np.float32(0)
    for f in range(len(spectrum)):
        total += power(spectrum[f])
    return total


@kernel
def _follow(
    powers: Doubles,
    alive: np.ndarray,
    ages: np.ndarray,
    levels_db: Doubles,
    changes: Doubles,
    moments: Doubles,
    persistence: Doubles,
    clicks: Doubles,
) -> None:
    """Brings the running statistics that `judge` describes up to date."""
    mics, rate = len(powers), 1 / CHANGE_MEMORY_STEPS
    treble = np.zeros((2, mics))  # the mean change of the upper half of the bands: the last, and this
    for i in range(mics):
        ages[i] = ages[i] + 1 if powers[i, BANDS] > FLAT else 0
        began = ages[i] <= 2  # the abrupt start of a signal is no sound
        persistence[i] *= 1 - rate
        for band in range(BANDS + 1):
            level = 10 * math.log10(powers[i, band] + FLAT)
            if band < BANDS:
                change = 0.0 if began else min(max(level - levels_db[i, band], -MAX_CHANGE_DB), MAX_CHANGE_DB)
                persistence[i] += rate * change * changes[i, band] / BANDS
                if 2 * band >= BANDS:
                    treble[0, i] += 2 * changes[i, band] / BANDS
                    treble[1, i] += 2 * change / BANDS
                changes[i, band] = change
            levels_db[i, band] = level
    for i in range(mics):
        missed = 0  # how many others did not get a click that this one got
        for j in range(mics):
            spike_db = min(treble[0, i] - max(treble[0, j], 0), min(treble[1, j], 0) - treble[1, i])
            missed += alive[j] and ages[j] > 0 and spike_db > CLICK_DB
            moments[BANDS, i, j] = 0
            for band in range(BANDS):
                moments[band, i, j] += rate * (
                    changes[i, band] * changes[j, band] + TINY - moments[band, i, j]
                )
                moments[BANDS, i, j] += moments[band, i, j] / BANDS
        clicked = 2 * missed >= max(1, alive.sum())
        clicks[i] = min(clicks[i] * (1 - 1 / CLICK_MEMORY_STEPS) + clicked + TINY, 1.5 * CRACKLING_CLICKS)


@kernel
def _flat_or_copied(
    spectra: Spectra, powers: Doubles, changes: Doubles, sameness: np.ndarray, originals: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Verdicts, and whether all differ. Of equal microphones the first is kept: software pads at the end."""
    mics = len(powers)
    verdicts, twins = np.full(mics, UNDECIDED), np.full((mics, mics), UNCLEAR)
    for i in range(mics):
        verdicts[i] = UNDECIDED if powers[i, BANDS] > FLAT else DEAD
        for j in range(i):
            if verdicts[i] != DEAD and verdicts[j] != DEAD:
                twins[i, j] = twins[j, i] = compare(spectra, powers, i, j)
    for i in range(mics):
        for j in range(i - 1, -1, -1):
            if verdicts[i] == DEAD or verdicts[j] == DEAD:
                continue
            if twins[i, j] == DIFFERENT:
                sameness[i, j] = 0
            elif twins[i, j] == SAME and sameness[i, j] < PATIENCE_STEPS:
                others = apart = False
                for k in range(mics):
                    if twins[i, k] == DIFFERENT:
                        others, apart = True, apart or hear_apart(changes, i, k)
                sameness[i, j] = max(0, sameness[i, j] + (1 if apart or not others else -2))
            if sameness[i, j] == PATIENCE_STEPS:
                verdicts[i], originals[i] = COPIED, j
    return verdicts, bool(np.count_nonzero(twins == DIFFERENT) == mics * (mics - 1))


@kernel
def _decide(
    powers: Doubles,
    verdicts: np.ndarray,
    originals: np.ndarray,
    states: np.ndarray,
    alive: np.ndarray,
    disagreeing: np.ndarray,
) -> tuple[bool, bool, bool]:
    """Follows verdicts that last. Whether all is silent, `alive` changed, and all that are alive seem so."""
    silent, due, left = True, False, 0
    for i in range(len(alive)):
        silent &= powers[i, BANDS] <= FLAT
        if verdicts[i] == COPIED and verdicts[originals[i]] == DEAD:
            verdicts[i] = DEAD
        if verdicts[i] != UNDECIDED:
            disagreeing[i] = 0 if verdicts[i] == states[i] else disagreeing[i] + 1
            due |= disagreeing[i] >= PATIENCE_STEPS or (alive[i] and verdicts[i] == COPIED)
        left += verdicts[i] == SOUND or (alive[i] and verdicts[i] == UNDECIDED)
    # With one or none left there is nothing to protect, and waiting would cut off the speech.
    waking = not silent and (not alive.any() or alive.sum() == 1 < left)
    changed, healthy = False, not silent
    for i in range(len(alive)):
        # Each change restarts the noise model, so those that are half way there go along.
        ready = 2 * disagreeing[i] >= PATIENCE_STEPS or verdicts[i] in (COPIED, SOUND)
        follows = due and ready and (left > 0 or silent)
        if verdicts[i] != UNDECIDED and (waking or follows):
            changed |= alive[i] != (verdicts[i] == SOUND)
            states[i], disagreeing[i] = verdicts[i], 0
        healthy &= states[i] != SOUND or verdicts[i] <= SOUND
    for i in range(len(alive)):
        alive[i] = states[i] == SOUND
    return silent, changed, healthy and bool(alive.any())


@kernel
def _balance(powers: Doubles, alive: np.ndarray, rate: float, log_gains: Doubles, gains: Floats) -> None:
    """Gains are compared from 280 to 5000 Hz."""
    levels, average = np.empty(len(alive)), 0.0
    for i in range(len(alive)):
        levels[i] = 0.5 * math.log(powers[i, 1 : BANDS - 1].sum() + TINY)
        average += alive[i] * levels[i] / alive.sum()
    for i in range(len(alive)):
        log_gains[i] += rate * (levels[i] - average - log_gains[i])
        gains[i] = math.exp(log_gains[i]) * alive[i]
