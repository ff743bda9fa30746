"""The one rule that tells a working microphone from a dead, copied or noisy one.

Microphones in one room rise and fall together in every band, however far apart, shadowed or miswired they
are. So the rule compares changes of level, and needs neither the geometry nor the absolute level.
"""

import math

import numpy as np

from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import FRAMES, HANN
from robot_listen.units import Doubles, Spectra

UNDECIDED, SOUND, DEAD, COPIED, HISSING, HUMMING, CRACKLING, UNRELATED = range(-1, 7)
FAULT_NAMES = ("", "dead", "a copy", "hissing", "humming", "crackling", "unrelated to the others")

# The bands' first bins: 60, 280, 530, 1030, 1530, 2280, 3280 and 5030 Hz. A constant leaks into bin 0.
EDGES = (1, 8, 16, 32, 48, 72, 104, 160, 256)
BANDS = len(EDGES) - 1
FULL_SCALE = float(FRAMES * EDGES[-1] * np.sum(HANN**2))
FLAT = 1e-16  # a power of -160 dBFS: what rounding leaves of a constant
DEAD_DB, NOISY_DB, HYSTERESIS_DB = -25.0, 15.0, 6.0  # against the microphones that are trusted

COPY_RESIDUAL = 1e-3  # the share of a band's power that its twin does not explain
# Audio editors dither each channel of a 16-bit file separately. This is twice what that leaves in a bin.
DITHER_POWER, DITHERED_RESIDUAL = 2.0**-30 / EDGES[-1], 0.02
DIFFERENT, UNCLEAR, SAME = range(3)

# Variances are of a band's change of level from one step to the next, in dB squared.
STEADY_VARIANCE = 1.0  # a tone stays under it, and noise in the lowest band does not
SHARED_VARIANCE, LONE_VARIANCE = 6.0, 14.0  # of a sound that no working microphone misses
# The correlation of one change with the next: -0.5 for hiss and clicks, and about 0 for speech.
MIN_PERSISTENCE = -0.25
RELATED, UNRELATED_BELOW, SHARING = 0.55, 0.25, 0.75  # correlations of two microphones' changes
MASKED_SLOPE, MASKED_DB = 0.35, 5.0  # it follows so little of the others' changes, and is so much louder
CLEAR_SLOPE = 0.7
CLICK_DB = 4.0
CRACKLING_CLICKS, QUIET_CLICKS = 4.0, 1.5


@kernel
def compare(spectra: Spectra, powers: Doubles, first: int, second: int) -> int:
    """Whether two microphones carry the same signal, at any gain, in every band from 530 to 5000 Hz.

    spectra: (FRAMES, mics, BINS); powers: (mics, BANDS)
    """
    same = 0
    for band in range(2, BANDS - 1):
        product = 0.0
        for t in range(len(spectra)):
            for f in range(EDGES[band], EDGES[band + 1]):
                a, b = spectra[t, first, f], spectra[t, second, f]
                product += (float(a.real) * b.real + float(a.imag) * b.imag) / FULL_SCALE
        residual = 1 - product**2 / (powers[first, band] * powers[second, band] + TINY**2)
        weaker = min(powers[first, band], powers[second, band])
        dithered = 0.04 < residual * weaker / (DITHER_POWER * (EDGES[band + 1] - EDGES[band])) < 1
        if residual < (DITHERED_RESIDUAL if dithered else COPY_RESIDUAL):
            same += 1
        elif not dithered:
            return DIFFERENT
    return SAME if same > 1 else UNCLEAR


@kernel
def hear_apart(changes: Doubles, first: int, second: int) -> bool:
    """Whether two microphones get more than one plane wave, which alone can make a sound pair equal."""
    apart = 0
    for band in range(2, BANDS):
        apart += abs(changes[first, band] - changes[second, band]) > 0.4
    return apart >= 3


@kernel
def judge(
    levels_db: Doubles,
    changes: Doubles,
    moments: Doubles,
    persistence: Doubles,
    clicks: Doubles,
    states: np.ndarray,
    memory: Doubles,
    verdicts: np.ndarray,
) -> None:
    """Fills in the `verdicts` that are still UNDECIDED, where this step has any to give.

    levels_db: (mics, BANDS + 1), the last of all bands together; changes: (mics, BANDS) in this step
    moments: (BANDS + 1, mics, mics) running covariances of the changes of level, the last their mean
    persistence: (mics,) the running mean of a change times the one before; clicks: (mics,) a running count
    memory: (mics, 2) how much louder each was when it last heard well, and 1 if its level is its fault
    """
    mics, whole = len(states), moments[BANDS]
    open_ = verdicts == UNDECIDED
    trusted = _witnesses(moments, persistence, clicks, open_)
    witnessed, sounding = trusted.any(), False
    for i in range(mics):
        sounding |= trusted[i] and np.mean(changes[i] ** 2) > SHARED_VARIANCE
        if verdicts[i] == DEAD:
            memory[i, 1] = 1.0
    if not witnessed:
        trusted = _sharing(moments, open_)
    sharing = trusted.any()
    if not sharing:
        trusted = open_ & (states == SOUND)
    if not trusted.any():  # the last resort is whatever has a signal
        for i in range(mics):
            verdicts[i] = SOUND if open_[i] else verdicts[i]
        return
    lower, upper = _medians(levels_db[:, BANDS], trusted)
    bass, treble = _medians(levels_db[:, 0], trusted)[0], _medians(levels_db[:, BANDS - 2], trusted)[0]
    if not sharing and upper - lower > NOISY_DB:
        return  # half are loud and half are quiet, and only a sound will show which half works
    for i in range(mics):
        if not open_[i]:
            continue
        excess = levels_db[i, BANDS] - (lower if witnessed and trusted[i] else upper)
        bass_excess = levels_db[i, 0] - bass
        gain_db = max(0.0, levels_db[i, BANDS - 2] - treble - HYSTERESIS_DB)
        hums = moments[0, i, i] < STEADY_VARIANCE and bass_excess - gain_db > NOISY_DB
        by_level = states[i] == SOUND or memory[i, 1] > 0  # it has not yet been seen to miss a sound
        hears = _hears(whole[i, i], persistence[i]) or (sharing and trusted[i])
        correlation, slope = _following(whole, trusted, i)
        if states[i] == COPIED or (witnessed and trusted[i] and trusted.sum() == 1):
            verdicts[i], clicks[i] = SOUND, 0.0
        elif excess < DEAD_DB + HYSTERESIS_DB * (states[i] == DEAD) and not hears:
            verdicts[i], memory[i, 1] = DEAD, by_level and not sounding
        elif clicks[i] > (QUIET_CLICKS if states[i] == CRACKLING else CRACKLING_CLICKS):
            verdicts[i], memory[i, 1] = CRACKLING, 1.0
        elif hums:
            verdicts[i], memory[i, 1] = HUMMING, 1.0
        elif sounding:
            masked = slope < MASKED_SLOPE and excess > MASKED_DB
            follows = _following(moments[0], trusted, i)[1] if states[i] == HUMMING else slope
            if correlation < UNRELATED_BELOW or masked:
                kind = _kind(whole[i, i], persistence[i])
                verdicts[i], memory[i, 1] = DEAD if kind == HISSING and excess < -NOISY_DB else kind, 0.0
            elif correlation > RELATED and (follows > CLEAR_SLOPE or (excess < 0 and states[i] != HUMMING)):
                verdicts[i], memory[i, 0] = SOUND, max(0.0, excess)
        elif witnessed and (states[i] == SOUND or not memory[i, 1]):
            continue  # a pause in the sound shows nothing either way
        elif excess > NOISY_DB + memory[i, 0] and not (sharing and trusted[i]):
            if persistence[i] < MIN_PERSISTENCE * whole[i, i]:  # or it may be the only one that hears
                verdicts[i], memory[i, 1] = _kind(whole[i, i], persistence[i]), by_level
        elif states[i] == SOUND or (
            memory[i, 1] and max(excess, bass_excess) < NOISY_DB - HYSTERESIS_DB + memory[i, 0]
        ):
            verdicts[i] = SOUND


@kernel
def _hears(variance: float, persistence: float) -> bool:
    return variance >= SHARED_VARIANCE and persistence >= MIN_PERSISTENCE * variance


@kernel
def _kind(variance: float, persistence: float) -> int:
    if variance < SHARED_VARIANCE:
        return HISSING
    return UNRELATED if _hears(variance, persistence) else CRACKLING


@kernel
def _correlation(covariance: Doubles, i: int, j: int) -> float:
    return float(covariance[i, j] / math.sqrt(covariance[i, i] * covariance[j, j] + TINY))


@kernel
def _following(covariance: Doubles, leaders: np.ndarray, i: int) -> tuple[float, float]:
    """Microphone i's best correlation with another of `leaders`, and its slope against the liveliest."""
    correlation = slope = most = 0.0
    for j in range(len(leaders)):
        if leaders[j] and j != i:
            correlation = max(correlation, _correlation(covariance, i, j))
        if leaders[j] and covariance[j, j] > most:
            slope, most = covariance[i, j] / covariance[j, j], covariance[j, j]
    return correlation, slope


@kernel
def _witnesses(moments: Doubles, persistence: Doubles, clicks: Doubles, among: np.ndarray) -> np.ndarray:
    """The largest group that is hearing one changing sound, such as speech."""
    mics, whole = len(among), moments[BANDS]
    best, group, most = np.zeros(mics, np.bool_), np.zeros(mics, np.bool_), 0.0
    for i in range(mics):
        if not (among[i] and _hears(whole[i, i], persistence[i])):
            continue
        size = 0
        for j in range(mics):
            group[j] = among[j] and whole[i, j] >= SHARED_VARIANCE and _correlation(whole, i, j) > RELATED
            size += group[j]
        alone = (
            whole[i, i] > LONE_VARIANCE
            and clicks[i] < QUIET_CLICKS
            and _hears(whole[i, i], 2 * persistence[i])
        )
        if (size > 1 or alone) and size + 1 - 1 / whole[i, i] > most:
            best[:], most = group, size + 1 - 1 / whole[i, i]
    # A channel that carries something else, such as playback, does not outvote those that share the room.
    if 0 < 2 * best.sum() < among.sum():
        for j in range(mics):
            group[j] = among[j] and not best[j] and _following(whole, best, j)[0] < UNRELATED_BELOW
        if _sharing(moments, group).sum() > best.sum():
            best[:] = False
    return best


@kernel
def _sharing(moments: Doubles, among: np.ndarray) -> np.ndarray:
    """Those that get the same steady noise as another, in some band."""
    found = np.zeros(len(among), np.bool_)
    for band in range(BANDS):
        for i in range(len(among)):
            for j in range(i):
                if among[i] and among[j] and moments[band, i, j] > STEADY_VARIANCE:  # noqa: SIM102
                    if _correlation(moments[band], i, j) > SHARING:
                        found[i] = found[j] = True
    return found


@kernel
def _medians(values: Doubles, among: np.ndarray) -> tuple[float, float]:
    """The lower and the upper median. For so few, counting is quicker than sorting."""
    count, lower, upper = among.sum(), 0.0, 0.0
    for i in range(len(values)):
        rank = 0
        for j in range(len(values)):
            rank += among[j] and (values[j] < values[i] or (values[j] == values[i] and j < i))
        if among[i] and rank == (count - 1) // 2:
            lower = values[i]
        if among[i] and rank == count // 2:
            upper = values[i]
    return lower, upper
