"""Tells the near end (people) from the echo that the filter has left, also while the filter is wrong.

A wrong filter no longer cancels the waveform, but what it leaves still has the playback's envelope: it is
loud where the playback is loud. A person fills the frames and bins that the playback leaves empty.
"""

import numpy as np

from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import BINS, FRAMES
from robot_listen.units import Floats

F = np.float32
EARLY_DECAY, LATE_DECAY = F(0.7), F(0.87)  # of the echo's power in a frame: reverberation of 0.6 and 1.6 s
LATE_SHARE = F(0.03)
UNKNOWN_DECAY, UNKNOWN_SHARE = F(0.95), F(0.3)  # in their place, while the echo may come with any delay
SPREAD = F(0.03)  # of a frame's mean power, which distortion adds to each bin
COLOUR_DECAY = F(0.98)  # in a step
FLOOR_FALL, FLOOR_RISE = F(0.3), F(1.03)  # in a step
LEAST_LEAK, MOST_LEAK = F(1e-3), F(0.3)
LEAK_RATE, LEAK_QUANTILE = F(0.15), F(0.6)
STRONGEST = FRAMES * BINS // 8  # cells of a step
ECHO_MARGIN, NOISE_MARGIN = F(10), F(12)
MASK_MARGIN = F(2)
AUDIBLE = 10.0  # natural logarithms of power above the noise, summed over a step's cells: less says little
# The share of that which no residual echo explains. Set between simulated troubles and barge-ins.
NO_PERSON, SURE_PERSON = 0.02, 0.09
WRONG_FILTER = 0.14  # its mismatch
OPEN_DECAY = 0.94  # in a step: over a person's pause, and their words that the playback covers
DISTRUST_STEPS = 4


class ResidualEcho:
    """All arrays are powers, (FRAMES, BINS)."""

    def __init__(self) -> None:
        self._floor = np.zeros(BINS, F)  # of the room's noise
        self._tails = np.zeros((2, BINS), F)
        self._totals = np.full((2, BINS), TINY, F)  # of the echo and of the playback
        self._leak = np.full(BINS, MOST_LEAK, F)  # the share of the echo that the filter usually leaves
        self._age = self._distrusted = 0  # steps
        self._open = 1.0  # how far a person has lately shown
        self.barge_in = 0.0

    def rest(self, heard: Floats) -> None:
        """A step with no playback."""
        self._tails[:], self._open = 0, 1.0
        self._follow_floor(heard)

    def distrust(self) -> None:
        """The playback is out of step with its echo, so its envelope is too."""
        self._distrusted = DISTRUST_STEPS

    def process(
        self,
        heard: Floats,
        elsewhere: Floats,
        played: Floats,
        echo: Floats,
        missed: Floats,
        coupling: float,
        is_found: bool,
        mismatch: float,
    ) -> Floats:
        """The share of each cell that is near end.

        `heard`: after cancelling. `elsewhere`: the part of it that may not come from the loudspeaker.
        `played`: delayed like its echo if that `is_found`, and a frame longer.
        `echo`: what was removed. `missed`, `mismatch`: see `EchoPath`. `coupling`: echo over playback.
        """
        self._follow_floor(heard)
        late = (LATE_DECAY, LATE_SHARE) if is_found else (UNKNOWN_DECAY, UNKNOWN_SHARE)
        expected = _envelope(played, echo, self._totals, self._tails, F(coupling), *late)
        strongest = np.argpartition(expected / self._floor, -STRONGEST, axis=None)[-STRONGEST:]
        leaks = ((heard - 2 * self._floor) / expected).take(strongest)
        leak_now = np.partition(leaks, STRONGEST // 2)[STRONGEST // 2]
        mask, unexplained = _near_end(heard, elsewhere, expected, missed, self._floor, self._leak, leak_now)
        self.barge_in = min(1.0, max(0.0, (unexplained - NO_PERSON) / (SURE_PERSON - NO_PERSON)))
        self._open = max(self.barge_in, OPEN_DECAY * self._open)
        if self._distrusted or mismatch > WRONG_FILTER:
            self._distrusted, self.barge_in, self._open = max(0, self._distrusted - 1), -1.0, 0.0
        return mask * F(min(1.0, 2 * self._open))

    def _follow_floor(self, heard: Floats) -> None:
        mean = heard.mean(axis=0) + F(TINY)
        self._age = self._age + 1 if mean.sum() > 1e6 * TINY else 0
        if self._age <= 2:  # the first step after digital silence is partly that
            self._floor = mean
        self._floor = np.minimum(self._floor * FLOOR_RISE, self._floor + FLOOR_FALL * (mean - self._floor))


@kernel
def _envelope(
    played: Floats,
    echo: Floats,
    totals: Floats,
    tails: Floats,
    coupling: np.float32,
    decay: np.float32,
    share: np.float32,
) -> Floats:
    """The echo's power before cancelling, from the playback's power and the loudspeaker's colour alone."""
    totals *= COLOUR_DECAY
    totals[0] += echo.sum(axis=0) + F(TINY)
    totals[1] += played[:FRAMES].sum(axis=0) + F(TINY)
    slack = F(0.01 / BINS)
    colour = _blurred((totals[0] / totals[0].sum() + slack) / (totals[1] / totals[1].sum() + slack)) + F(0.05)
    expected = np.empty((FRAMES, BINS), F)
    for t in range(FRAMES):
        tails[0] = EARLY_DECAY * tails[0] + played[t]
        tails[1] = decay * tails[1] + share * played[t]
        frame = _blurred(np.maximum(tails[0] + tails[1], played[t + 1]) * colour * coupling)
        expected[t] = np.maximum(frame, echo[t]) + SPREAD * coupling * tails[0].mean() + F(TINY)
    return expected


@kernel
def _blurred(bins: Floats) -> Floats:
    blurred = F(0.6) * bins
    blurred[1:] += F(0.2) * bins[:-1]
    blurred[:-1] += F(0.2) * bins[1:]
    return blurred


@kernel
def _near_end(
    heard: Floats,
    elsewhere: Floats,
    expected: Floats,
    missed: Floats,
    floor: Floats,
    leak: Floats,
    leak_now: np.float32,
) -> tuple[Floats, float]:
    mask, audible, unexplained = np.empty_like(heard), F(AUDIBLE), F(0)
    for t in range(FRAMES):
        for f in range(BINS):
            left, noise = leak[f] * expected[t, f] + missed[t, f], NOISE_MARGIN * floor[f]
            mask[t, f] = 1 / (1 + min(MASK_MARGIN * left / (heard[t, f] + F(TINY)), F(1e3)) ** 2)
            if heard[t, f] > noise:
                worst = ECHO_MARGIN * max(left, leak_now * expected[t, f])
                audible += np.log(heard[t, f] / noise)
                unexplained += np.log(max(elsewhere[t, f] / (noise + worst), F(1)))
    share = float(unexplained / audible)
    rise, fall = (
        np.exp(LEAK_RATE * LEAK_QUANTILE * max(0.0, 1 - 10 * share)),
        np.exp(LEAK_RATE * (LEAK_QUANTILE - 1)),
    )
    for t in range(FRAMES):
        for f in range(BINS):
            if expected[t, f] > NOISE_MARGIN * floor[f]:
                is_more = heard[t, f] > leak[f] * expected[t, f] + 3 * floor[f]
                leak[f] = min(max(leak[f] * (rise if is_more else fall), LEAST_LEAK), MOST_LEAK)
    return mask, share
