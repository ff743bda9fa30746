"""Detects bytes that are not audio in the stated sample format. Raw PCM has no header to check."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robot_listen.errors import ListenError
from robot_listen.service_settings import SampleFormat

WINDOW_S = 0.5
MIN_FRAMES = 512
RANDOM_BYTE_STEP = 48  # mean circular difference between successive bytes; uniform noise has 64
MAX_FLOAT = 4.0  # resampling and gain overshoot 1 a little


class FormatCheck:
    """A fault in the first audible window raises `ListenError`. A later one only sets `problem`."""

    def __init__(self, rate: int, microphone_channels: Sequence[int]) -> None:
        self._window_frames, self._channels = round(WINDOW_S * rate), list(microphone_channels)
        self._blocks: list[NDArray[np.uint8]] = []
        self._has_passed = False
        self.problem: str | None = None

    def add(self, frames: NDArray[np.uint8], sample_format: SampleFormat) -> None:
        """`frames`: (frames, device channels, bytes of a sample)."""
        self._blocks.append(frames[:, self._channels])
        if sum(map(len, self._blocks)) >= self._window_frames:
            self.flush(sample_format)

    def flush(self, sample_format: SampleFormat) -> None:
        blocks, self._blocks = self._blocks, []
        if sum(map(len, blocks)) < MIN_FRAMES:
            return
        window = np.ascontiguousarray(np.concatenate(blocks))
        cause = _check_floats(window) if sample_format == "f32le" else _check_integers(window)
        self.problem = cause and f"The input is not {sample_format} audio: {cause}"
        if self.problem and not self._has_passed:
            raise ListenError(self.problem)
        self._has_passed |= bool(window.any())


def _check_floats(window: NDArray[np.uint8]) -> str | None:
    out_of_range = ~(np.abs(window.view("<f4")[..., 0]) <= MAX_FLOAT)
    if _is_majority(out_of_range.mean(axis=0) > 0.05):
        return "its values are far outside -1 to 1. Scale them to that range, or correct --format."
    return None


def _check_integers(window: NDArray[np.uint8]) -> str | None:
    """In little-endian audio, the last byte of a sample changes least."""
    steps = np.abs(np.diff(window, axis=0).view(np.int8).astype(np.int16)).mean(axis=0)  # (mics, bytes)
    first, last = steps[:, 0], steps[:, -1]
    if _is_majority((first > 0) & (last > 1) & (last > 4 * first) & (last >= steps.max(axis=1))):
        return "it looks big-endian. Send little-endian PCM."
    if _is_majority(last > RANDOM_BYTE_STEP):
        return "it decodes as full-scale noise, as compressed audio does. Send PCM, or correct --format."
    if window.shape[2] == 4 and not window[..., -1].any():
        values = window.view("<i4")[..., 0]
        peaks = values.max(axis=0)
        wraps = np.abs(np.diff(values, axis=0)) > 0.9 * peaks
        if _is_majority((peaks >= 2**15) & (wraps.mean(axis=0) > 0.002)):
            return "its samples wrap around zero. For ALSA's S24_LE give --format s24_32le, or send S32_LE."
    return None


def _is_majority(flags: NDArray[np.bool_]) -> bool:
    return bool(flags.mean() > 0.5)
