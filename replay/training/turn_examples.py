"""Pauses and ends in recorded speech, as the end-of-turn network would hear them across a noisy room.

Rooms, noise and the speech mask are imitated on the power spectra. That takes a fiftieth of the time of the
listener's front end, and fits nothing to one mask's weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import ndimage, signal

from replay.training.corpus import Corpus, Voice
from replay.training.turn_network import CONTEXT_FRAMES
from robot_listen.dsp.stft import BINS, FREQUENCIES, HANN, HOP, STEP, WINDOW, transform
from robot_listen.units import RATE, Floats
from robot_listen.vad.endpointing import SHORTEST_WAIT_STEPS

LEAST_SPEECH = RATE // 4  # on either side of a pause: less may be a click or a breath
END_RANGE_DB = 28  # under the loudest of the last second, where speech has ended
DIP_DB = 14  # between words, or in a stop consonant
FRAGMENT_SHARE, FRAGMENT_S = 0.4, (0.45, 1.3)
BREAK_SHARE, PAIR_SHARE = 0.25, 0.5
LATE_S = 0.03, 0.06  # the mean and the spread of the VAD's last step of speech, after the true end
POOL_FRAMES = 20_000


@dataclass(frozen=True)
class Pause:
    voice: Voice
    start: int  # sample
    unfinished: bool
    dips: NDArray[np.int64]  # the samples at which the voice may be cut


def pauses(corpus: Corpus, rng: np.random.Generator) -> Iterator[Pause]:
    """Every end and natural pause. And in each sentence a hesitation, made by breaking off at a dip."""
    words = [word for word in corpus.words if word.spans and np.ptp(word.spans[0]) >= RATE // 8]
    pairs = [_joined(*two, rng) for two in pairwise(words) if rng.random() < PAIR_SHARE]
    for voice in words + pairs:
        yield Pause(voice, _true_end(_levels_db(voice), voice.spans[-1][1]), False, np.zeros(0, np.int64))
    for voice in filter(lambda voice: voice.spans, corpus.sentences):
        levels_db, (first, _), (last, end) = _levels_db(voice), voice.spans[0], voice.spans[-1]
        dips = HOP * signal.find_peaks(-levels_db, prominence=DIP_DB)[0]
        inner = range(first + LEAST_SPEECH, end - 2 * LEAST_SPEECH)
        for (_, stop), _ in pairwise(voice.spans):
            if stop in inner:
                yield Pause(voice, _true_end(levels_db, stop), True, dips)
        if end - last >= LEAST_SPEECH:
            yield Pause(voice, _true_end(levels_db, end), False, dips)
        if (breaks := [int(dip) for dip in dips if int(dip) in inner]) and rng.random() < BREAK_SHARE:
            early = breaks[: 3 if rng.random() < 0.5 else None]  # first words must not pass for commands
            yield Pause(voice, int(rng.choice(early)), True, dips)


def _joined(first: Voice, second: Voice, rng: np.random.Generator) -> Voice:
    """A command of two words. Neighbours in the corpus are mostly one speaker's."""
    head, tail = (voice.samples[slice(*voice.spans[0])].astype(np.float32) for voice in (first, second))
    head = head[: round(len(head) * rng.uniform(0.5, 0.85))]  # a word is drawn out only before a pause
    head *= np.minimum(np.arange(len(head))[::-1] / (0.03 * RATE), 1) * 10 ** rng.uniform(-0.3, 0.3)
    samples = np.concatenate([head, tail])
    return Voice(samples.astype(np.float16), [(0, len(samples))])


def _levels_db(voice: Voice) -> Floats:
    """(hops,)"""
    hops = voice.samples[: len(voice.samples) // HOP * HOP].astype(np.float32).reshape(-1, HOP)
    return np.asarray(10 * np.log10(ndimage.uniform_filter1d((hops**2).mean(axis=1), 2).clip(1e-7)))


def _true_end(levels_db: Floats, about: int) -> int:
    """By one rule for words, sentences and pauses, or the timing would give the label away."""
    first = max(0, (about - RATE) // HOP)
    lately = levels_db[first : about // HOP + 4]
    return HOP * (first + int(np.flatnonzero(lately > lately.max() - END_RANGE_DB)[-1]) + 1)


class Degrader:
    def __init__(self, noises: list[Floats], rng: np.random.Generator) -> None:
        self._rng = rng
        length = 2 * CONTEXT_FRAMES * HOP
        pieces = (np.resize(noise[len(noise) // 4 :][:length], length) for noise in noises)
        spectra = (_powers(piece, HOP) for piece in pieces)
        self._noises = [powers / (powers.mean() + 1e-12) for powers in spectra]
        self._ripple = (rng.gamma(3.0, 1 / 3.0, (POOL_FRAMES, BINS))).astype(np.float32)
        blotches = ndimage.gaussian_filter(rng.standard_normal((POOL_FRAMES, BINS), np.float32), (2.5, 10))
        self._mask_errors = np.exp(1.1 * blotches / blotches.std())

    def heard(self, pause: Pause) -> Floats:
        """(CONTEXT_FRAMES, BINS): the power under the speech mask, up to when the network is asked."""
        rng, dry = self._rng, self._dry(pause)
        decay = np.float32(10 ** (-6 * HOP / RATE / rng.uniform(0.15, 0.9)))
        echo = signal.lfilter([0, 1 - decay], [1, -decay], dry, axis=0).astype(np.float32)
        speech = (dry + np.float32(10 ** rng.uniform(-1, 0.7)) * echo) * self._some(self._ripple)
        speech *= self._colour(4.0)
        noise = self._some(self._noises[rng.integers(len(self._noises))]) + 0.1 * self._colour(8.0)
        loud = np.sort(speech.mean(axis=1))[-CONTEXT_FRAMES // 8]
        noise = noise * np.float32(loud * 10 ** rng.uniform(-3, 0.2) / noise.mean()) + np.float32(1e-20)
        # The mask finds the direct sound better than the reverberation, and errs in patches.
        found = speech * self._some(self._mask_errors)
        found *= ((dry.sum(axis=1) + 1e-20) / ((dry + echo).sum(axis=1) + 1e-12))[:, None] ** rng.uniform(
            0, 0.15
        )
        mask = found / (found + noise) + np.float32(10 ** rng.uniform(-2.7, -1))
        powers = (speech + noise * self._some(self._ripple)) * mask
        powers[: max(0, int(dry.any(axis=1).argmax() + rng.integers(-10, 4)))] = 0  # before the track began
        return np.asarray(powers, np.float32)

    def _dry(self, pause: Pause) -> Floats:
        """Whatever follows the pause's start is faded out alike, be it a word, a breath or the file's end."""
        rng, (first, _) = self._rng, pause.voice.spans[0]
        lengths_s = (pause.start - pause.dips) / RATE
        starts = pause.dips[(lengths_s > FRAGMENT_S[0]) & (lengths_s < FRAGMENT_S[1])]
        if len(starts) and rng.random() < FRAGMENT_SHARE:  # so that being short does not mean being finished
            first = int(rng.choice(starts))
        speed, hop = np.exp(rng.uniform(-0.1, 0.1)), round(HOP * np.exp(rng.uniform(-0.1, 0.1)))
        kept = pause.voice.samples[max(first, pause.start - 3 * RATE) : pause.start].astype(np.float32)
        ramp = np.minimum(np.arange(len(kept)), np.arange(len(kept))[::-1]) / (0.015 * RATE)
        kept = soxr.resample(kept * np.minimum(ramp, 1).astype(np.float32), RATE * speed, RATE, "LQ")
        silence = SHORTEST_WAIT_STEPS * STEP + round(RATE * np.clip(rng.normal(*LATE_S), -0.15, 0.25))
        length = (CONTEXT_FRAMES - 1) * hop + WINDOW
        return _powers(np.pad(kept, (length, silence * hop // HOP))[-length:], hop)

    def _some(self, pool: Floats) -> Floats:
        first = self._rng.integers(len(pool) - CONTEXT_FRAMES)
        return pool[first : first + CONTEXT_FRAMES]

    def _colour(self, spread_db: float) -> Floats:
        """(BINS,) random smooth gains of power."""
        gains_db = np.interp(FREQUENCIES, [0, 200, 500, 1200, 3000, 8000], self._rng.normal(0, spread_db, 6))
        return np.asarray(10 ** (gains_db / 10), np.float32)


def _powers(samples: Floats, hop: int) -> Floats:
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::hop]
    return np.abs(transform(frames, HANN)[:, 1:]) ** 2
