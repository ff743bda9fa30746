"""Tells the loudspeaker's sound by how it reaches the microphones.

Distortion, and bands that the filter has yet to learn, get past the canceller with an envelope that the
playback does not predict. But they still come from the loudspeaker.
"""

import numpy as np

from robot_listen.dsp.hermitian import likeness, power, scaled
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.stft import BINS
from robot_listen.frontend.echo_path import EARLY_TAPS
from robot_listen.units import Floats, Spectra

ASIDE_GAIN = np.float32(8)  # a bin with an eighth of its power off the loudspeaker's direction counts fully
LEAST_SPREAD = 0.1  # under it, all sound is alike, as with one working microphone
SPREAD_RATE = 0.05  # in a step


class LoudspeakerDirection:
    def __init__(self, mics: int) -> None:
        self._response = np.full((mics, BINS), mics**-0.5, np.complex64)  # of unit length
        self._spread = 0.0  # the usual share of a bin that is off that direction

    def elsewhere(self, spectra: Spectra, powers: Floats, taps: Spectra) -> Floats:
        """The part of `powers` (FRAMES, BINS), the mean of `spectra`, that may come from another place."""
        _follow_taps(self._response, taps)
        along = likeness(spectra, self._response) / np.float32(len(taps))
        aside = np.maximum(powers - along, 0)
        self._spread += SPREAD_RATE * (float((aside / (powers + np.float32(TINY))).mean()) - self._spread)
        return powers if self._spread < LEAST_SPREAD else np.minimum(powers, ASIDE_GAIN * aside)


@kernel
def _follow_taps(response: Spectra, taps: Spectra) -> None:
    """A step of power iteration toward the main component of the early taps, which have twice the bins."""
    mics = len(response)
    moved = np.empty(mics, np.complex64)
    for f in range(BINS):
        moved[:] = 0
        for i in range(EARLY_TAPS):
            along = np.complex64(0)
            for m in range(mics):
                along += taps[m, i, 2 * f + 2].conjugate() * response[m, f]
            for m in range(mics):
                moved[m] += taps[m, i, 2 * f + 2] * along
        length = np.float32(0)
        for m in range(mics):
            length += power(moved[m])
        if length > TINY:
            for m in range(mics):
                response[m, f] = scaled(moved[m], np.float32(1) / np.sqrt(length))
