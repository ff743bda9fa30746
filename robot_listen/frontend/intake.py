"""Turns blocks of any length, rate and sample type into whole, aligned steps at 16 kHz."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import ArrayLike

from robot_listen.arrays import MAX_RATE, MIN_RATE, Array
from robot_listen.dsp.stft import STEP
from robot_listen.errors import ListenError
from robot_listen.units import RATE, Floats

LOUDEST = 1e5  # lets 16-bit values pass as floats; far more would overflow the covariances
HALF_TAPS = 16  # of the filter that delays by part of a sample; it adds 1 ms


class Intake:
    """Steps are (channels, STEP): the microphones, then the loopback if there is one."""

    def __init__(self, array: Array, rate: int) -> None:
        if not MIN_RATE <= rate <= MAX_RATE:
            raise ListenError(f"The sample rate is {rate} Hz. Use {MIN_RATE} to {MAX_RATE} Hz.")
        self._array, self._channels = array, list(array.used_channels)
        self._resampler = (
            None if rate == RATE else soxr.ResampleStream(rate, RATE, len(self._channels), quality="MQ")
        )
        self._step = np.empty((len(self._channels), STEP), np.float32)
        self._filled = 0
        self._aligner = _Aligner(array) if array.polarity or array.delays_ms else None

    def steps(self, block: ArrayLike) -> Iterator[Floats]:
        """Takes `block` (samples, channels), and gives each step that it completes."""
        samples = np.asarray(block)
        if samples.ndim != 2:
            raise ListenError(f"A block has the shape (samples, channels), not {samples.shape}.")
        self._array.check_channels(samples.shape[1])
        for start in range(0, len(samples), 64 * STEP):  # bounds the copies of a long block
            floats = _as_floats(samples[start : start + 64 * STEP].take(self._channels, axis=1))
            yield from self._fill(self._resampler.resample_chunk(floats) if self._resampler else floats)

    def flush(self) -> Iterator[Floats]:
        """Gives what is held back, and starts afresh. The last step may be short."""
        if self._resampler:
            nothing = np.empty((0, len(self._channels)), np.float32)
            yield from self._fill(self._resampler.resample_chunk(nothing, last=True))
            self._resampler.clear()
        filled, self._filled = self._filled, 0
        if filled:
            yield self._corrected(self._step[:, :filled])
        if self._aligner:
            self._aligner = _Aligner(self._array)

    def _corrected(self, step: Floats) -> Floats:
        return self._aligner.process(step) if self._aligner else step.copy()

    def _fill(self, samples: Floats) -> Iterator[Floats]:
        while len(samples):
            taken, samples = samples[: STEP - self._filled], samples[STEP - self._filled :]
            self._step[:, self._filled : self._filled + len(taken)] = taken.T
            self._filled = (self._filled + len(taken)) % STEP
            if not self._filled:
                yield self._corrected(self._step)


class _Aligner:
    """Restores polarity, and holds each channel back to match the latest. The loopback is not held back,
    since it must not come after its echo."""

    def __init__(self, array: Array) -> None:
        mics = len(array.positions)
        late = np.array(array.delays_ms or np.zeros(mics)) * RATE / 1000
        half = HALF_TAPS if np.ptp(late) else 0
        waits = late.max() - late + half  # samples
        offsets = np.arange(int(waits.max()) + half + 1) - waits[:, None]
        window = np.cos(np.pi / 2 * np.clip(offsets / (half + 1), -1, 1)) ** 2
        signs = np.array(array.polarity or np.ones(mics))[:, None]
        self._filters = (signs * np.sinc(offsets) * window).astype(np.float32)
        self._past = np.zeros((mics, offsets.shape[1] - 1), np.float32)

    def process(self, step: Floats) -> Floats:
        joined = np.concatenate([self._past, step[: len(self._past)]], axis=1)
        self._past, aligned = joined[:, step.shape[1] :], step.copy()
        for mic, taps in enumerate(self._filters):
            aligned[mic] = np.convolve(joined[mic], taps, "valid")
        return aligned


def _as_floats(samples: np.ndarray) -> Floats:
    if samples.dtype.kind == "i":
        return samples.astype(np.float32) * np.float32(0.5 ** (8 * samples.itemsize - 1))
    if samples.dtype.kind != "f":
        raise ListenError(f"Samples must be floats or signed integers, not {samples.dtype}.")
    if not np.abs(samples).max() <= LOUDEST:
        samples = np.where(np.abs(samples) <= LOUDEST, samples, 0)
    return samples.astype(np.float32, copy=False)
