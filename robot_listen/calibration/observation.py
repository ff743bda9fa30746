"""What one utterance shows of the microphones, with no use of their stated geometry."""

from dataclasses import dataclass

import numpy as np

from robot_listen.dsp.stft import FREQUENCIES, HOP, WINDOW, transform
from robot_listen.units import RATE, Floats, Spectra

MIN_FRAMES = 24
MAX_LAG = 80  # samples: 1 m of air, and 2 ms between converters
FINE = 4  # lags in a sample
REVERSAL_COST = 0.93  # a reversed microphone must fit this much better
DIRECT_HZ = (180, 7250)
DIFFUSE_BINS = 192  # to 6 kHz, averaged in twos
DIFFUSE_HZ = FREQUENCIES[:DIFFUSE_BINS].reshape(-1, 2).mean(axis=1)
MIN_RMS = 1e-9
TINY = np.float32(1e-20)


@dataclass(frozen=True)
class Resolution:
    """How finely onsets are picked out."""

    seconds: float  # of an utterance, where it has the most speech; up to 8
    window: int
    hop: int
    ringing: float  # the share of a bin's power that a room may still hold HOP samples later
    rise: float  # in power over that, at an onset
    chance: float  # the weight of onsets in a bin at which it counts half
    candidates: int  # sets of delays. Reflections can outdo the direct sound, so the best alone will not do


QUICK = Resolution(3.0, WINDOW, HOP, ringing=0.75, rise=2.0, chance=0.5, candidates=24)
# Frames 2 ms apart catch a sound before the floor and the walls return it, at 20 times the cost.
CLOSE = Resolution(8.0, 256, 32, ringing=0.3, rise=1.6, chance=0.1, candidates=96)


@dataclass(frozen=True, eq=False)
class Observation:
    """It holds nothing of the words or the voice. Pairs are in the order of `numpy.triu_indices`."""

    mics: tuple[int, ...]  # those that worked, by their place in the array's `positions`
    arrivals: Floats  # (candidates, mics) of the direct sound, in samples after their mean; the best first
    polarity: np.ndarray  # (candidates, mics) 1 or -1; most are 1
    sharpness: Floats  # (candidates,) the mean of the pairs' GCC-PHAT there, up to 1
    diffuse: Spectra  # (pairs, len(DIFFUSE_HZ)) the coherence of reverberation and noise


def observe(
    samples: Floats,
    speech: Floats | None = None,
    mics: tuple[int, ...] | None = None,
    resolution: Resolution = QUICK,
) -> Observation | None:
    """None if there is too little to measure.

    samples: (mics, samples) at 16 kHz; mics: the rows to use, if not all
    speech: (samples // HOP, BINS or 1) how far each bin is the talker's, in frames centred on k * HOP
    """
    mics = tuple(range(len(samples))) if mics is None else mics
    count, most = samples.shape[1] // HOP - 1, round(resolution.seconds * RATE / HOP)
    if count < MIN_FRAMES or len(mics) < 2:
        return None
    speech = np.ones((count, 1), np.float32) if speech is None else speech[1 : count + 1]
    totals = np.convolve(speech.mean(axis=1), np.ones(min(count, most)), "valid")
    first = int(totals.argmax())
    stretch = samples[list(mics), first * HOP : (first + most + 1) * HOP]
    if not (scales := stretch.std(axis=1, keepdims=True)).min() > MIN_RMS:
        return None
    stretch, speech = stretch / scales, speech[first : first + most]
    frames = _Frames(stretch, QUICK)
    if (direct := (frames if resolution == QUICK else _Frames(stretch, resolution)).direct(speech)) is None:
        return None
    arrivals, polarity, sharpness = _arrivals(direct, len(mics), resolution.candidates)

    spectra, power, held = frames.spectra, frames.power, frames.held
    decays = (power < held)[:DIFFUSE_BINS] / power[:DIFFUSE_BINS]
    diffuse = _covariance(spectra[:DIFFUSE_BINS], decays)
    diffuse = diffuse[::2] + diffuse[1::2]
    levels = np.sqrt(np.einsum("fmm->fm", diffuse).real) + np.float32(1e-9)
    i, j = np.triu_indices(len(mics), 1)
    coherence = (diffuse[:, i, j] / (levels[:, i] * levels[:, j])).T
    # What is left of the direct sound shows in the treble, where a diffuse field has no coherence.
    wave = np.exp(-2j * np.pi * np.outer(arrivals[0, i] - arrivals[0, j], DIFFUSE_HZ) / RATE)
    wave *= (polarity[0, i] * polarity[0, j])[:, None]
    share = np.clip(np.mean((coherence * wave.conj()).real[:, len(DIFFUSE_HZ) // 2 :]), 0, 1)
    return Observation(mics, arrivals, polarity, sharpness, (coherence - share * wave).astype(np.complex64))


class _Frames:
    def __init__(self, samples: Floats, resolution: Resolution) -> None:
        self._resolution, window, hop = resolution, resolution.window, resolution.hop
        frames = np.lib.stride_tricks.sliding_window_view(samples, window, axis=1)[:, ::hop]
        hann = np.hanning(window + 1)[:-1].astype(np.float32)
        self.spectra = np.ascontiguousarray(transform(frames, hann).T[1:])  # (bins, frames, mics)
        self.power = np.einsum("ftm,ftm->ft", *2 * [self.spectra.view(np.float32)]) + TINY
        fading = resolution.ringing ** (np.arange(self.power.shape[1]) * hop / HOP)
        held = np.maximum.accumulate(self.power / fading, axis=1) * fading
        # The most that the frames before each one can have left ringing.
        self.held = np.concatenate([self.power[:, :1], held[:, :-1]], axis=1, dtype=np.float32)

    def direct(self, speech: Floats) -> Spectra | None:
        """(pairs, bins and DC) the weighted coherence of the direct sound. None if there are few onsets."""
        resolution, power, (bins, count, mics) = self._resolution, self.power, self.spectra.shape
        # The precedence effect: only at an onset is a bin the direct sound alone.
        onsets = np.maximum(1 - resolution.rise * self.held / power, 0) ** 2
        floor = np.partition(power, count // 4, axis=1)[:, count // 4, None]
        onsets *= np.maximum(1 - 8 * floor / power, 0)
        onsets *= speech[np.arange(count) * len(speech) // count, :: WINDOW // resolution.window].T
        band = slice(*(hz * resolution.window // RATE for hz in DIRECT_HZ))
        cross = _covariance(self.spectra[band], (onsets / power)[band])
        weights = np.sqrt(np.einsum("fmm->fm", cross).real)
        if np.count_nonzero(weights[:, 0] > 0.2) < 20:
            return None
        # A bin with few onsets is coherent by chance, and counts for less.
        i, j = np.triu_indices(mics, 1)
        counts = weights[:, i] * weights[:, j]
        most = np.sum(counts / (counts + resolution.chance), axis=0)
        coherence = np.zeros((len(i), bins + 1), np.complex64)
        coherence[:, 1:][:, band] = (cross[:, i, j] / (counts + resolution.chance) / most).T
        return coherence


def _covariance(spectra: Spectra, weights: Floats) -> Spectra:
    """(bins, frames, mics), (bins, frames) -> (bins, mics, mics)"""
    return np.asarray((spectra * weights[:, :, None]).transpose(0, 2, 1) @ spectra.conj(), np.complex64)


def _arrivals(coherence: Spectra, mics: int, candidates: int) -> tuple[Floats, np.ndarray, Floats]:
    """The delays and signs on which all pairs agree best. `coherence`: (pairs, bins and DC)"""
    size = 2 * FINE * (coherence.shape[1] - 1)
    i, j = np.triu_indices(mics, 1)
    gcc = np.zeros((mics, mics, size), np.float32)  # [i, j] peaks at how much later i is than j
    gcc[i, j] = np.fft.irfft(coherence, size, norm="forward") / 2
    gcc[j, i] = np.roll(gcc[i, j, ::-1], 1, axis=1)

    # A beam search. Each further microphone is placed against all those before it.
    lags = np.arange(-MAX_LAG * FINE, MAX_LAG * FINE + 1)
    order = np.argsort(-np.abs(gcc).max(axis=2).sum(axis=1))
    delays, signs, scores = np.zeros((1, 1), int), np.ones((1, 1), np.float32), np.zeros(1)
    for placed, mic in enumerate(order[1:], 1):
        sums = np.einsum("bp,bpl->bl", signs, gcc[mic, order[:placed, None], lags - delays[:, :, None]])
        heights = np.maximum(sums, -REVERSAL_COST * sums)
        peaks = (heights > np.roll(heights, 1, axis=1)) & (heights >= np.roll(heights, -1, axis=1))
        totals = np.where(peaks, scores[:, None] + heights, -1).ravel()
        kept = np.argpartition(-totals, candidates)[:candidates]
        parent, lag = np.divmod(kept[np.argsort(-totals[kept])], len(lags))
        delays = np.column_stack([delays[parent], lags[lag]])
        signs = np.column_stack([signs[parent], np.where(sums[parent, lag] < 0, -1, 1)])
        scores = scores[parent] + heights[parent, lag]
    delays, signs = delays[:, np.argsort(order)], signs[:, np.argsort(order)]

    # Each pair's peak is refined by a parabola, and the microphones take the mean of their pairs.
    rows, columns = np.indices((mics, mics))
    apart, agree = delays[:, :, None] - delays[:, None], signs[:, :, None] * signs[:, None]
    before, peak, after = (gcc[rows, columns, apart + step] * agree for step in (-1, 0, 1))
    shift = np.clip((after - before) / (2 * np.maximum(2 * peak - before - after, 1e-6)), -1.5, 1.5)
    usual = np.sign(signs.sum(axis=1) + signs[:, 0] / 2)[:, None]
    arrivals = (apart + shift).mean(axis=2) / FINE
    return arrivals.astype(np.float32), (usual * signs).astype(np.int8), (scores / len(i)).astype(np.float32)
