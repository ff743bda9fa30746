"""Tells the microphones of one take from separate recordings that are merely numbered alike."""

from collections.abc import Iterable, Iterator

import numpy as np

from robot_listen.arrays import MAX_WIDTH_M
from robot_listen.errors import ListenError
from robot_listen.units import SPEED_OF_SOUND, Floats

FRAME_S = 0.064
PEAK_SIGMAS = 8.0  # by which GCC-PHAT's peak must stand over chance


def checking_simultaneity(blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
    """`blocks`, (samples, channels), unless by their end no two channels have heard the same sound."""
    frame, reach = round(FRAME_S * rate), round(MAX_WIDTH_M / SPEED_OF_SOUND * rate)
    blocks, waiting, cross = iter(blocks), [], np.zeros(1, complex)
    for block in blocks:
        yield block
        waiting.append(block)
        if sum(map(len, waiting)) < frame:
            continue
        samples, waiting = np.nan_to_num(np.vstack(waiting)), []
        framed = samples[: len(samples) // frame * frame].reshape(-1, frame, samples.shape[1])
        spectra = np.fft.rfft(framed * np.hanning(frame)[:, None], axis=1)
        phases = spectra / (np.abs(spectra) + 1e-20)
        cross = cross + (phases * np.roll(phases, 1, axis=2).conj()).sum(axis=0)  # each with its neighbour
        lags = np.roll(np.fft.irfft(cross, frame, axis=0), reach, axis=0)
        if (lags[: 2 * reach + 1].max(axis=0) > PEAK_SIGMAS * lags[2 * reach + 1 :].std(axis=0) + 1e-9).any():
            yield from blocks
            return
    raise ListenError(
        "Its mono files hold no sound in common, so they are not the microphones of one take. "
        "If they are, put ch or mic before their numbers."
    )
