"""A small network that marks near speech, and its direct sound, in each frame and bin.

Its inputs are ratios to the noise and likenesses between vectors, so they do not depend on the level, and one
network serves every array. `replay.training` makes the weights.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robot_listen.dsp.hermitian import likeness, power
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.dsp.onnx_models import open_model
from robot_listen.dsp.signature import SpatialSignature
from robot_listen.dsp.stft import BINS, FRAMES, STEP_S
from robot_listen.frontend.detectors import Silero
from robot_listen.frontend.reference_mic import ReferenceMic
from robot_listen.units import Floats, Spectra

WEIGHTS = Path(__file__).with_name("speech_mask.onnx")
FEATURES = 11  # for each frame and bin
RATIOS = 5  # the first features are power ratios, and reach the network as logarithms. So does the last.
SCALARS = 5
CONTEXT = SCALARS + Silero.STATE  # for each step
STATE = 160
SETTLING_S = 2.0  # the time constant of the input that says how young the noise model is


class Observed(NamedTuple):
    """One step, set against the noise. Whitened means multiplied by what makes the noise white."""

    powers: Floats  # (FRAMES, BINS) the mean over the microphones
    noise: Spectra  # (mics, mics, BINS) its covariance
    unit: Spectra  # (FRAMES, mics, BINS) whitened, of unit length
    posterior_snr: Floats  # (FRAMES, BINS) the whitened power for each microphone
    waves: Spectra  # (2, mics, BINS) whitened steering for the last talker, and for what is new in this step
    mics: int  # how many work


class SpeechMask:
    def __init__(self, mics: int, radius_m: float, weights: Path) -> None:
        self._model = open_model(weights)
        self.state = np.zeros((1, 1, STATE), np.float32)
        self._size = math.log(radius_m / 0.08)
        self.newness = 1.0
        self._last_unit = np.zeros((mics, BINS), np.complex64)
        self._recent_snr = np.ones(BINS, np.float32)
        self.signature = SpatialSignature(mics)  # of whatever speech there was lately
        self.features = np.empty((FEATURES, FRAMES, BINS), np.float32)
        self.context = np.empty(CONTEXT, np.float32)

    def process(self, observed: Observed, reference: ReferenceMic) -> tuple[Floats, Floats, float]:
        """The shares of near speech and of its direct sound, (FRAMES, BINS), and how probable speech is."""
        features, mics = self.features, observed.mics
        _describe(features, *observed, reference.floor, self._last_unit, self._recent_snr)
        features[8] = 3 * self.signature.fit(observed.unit, mics)
        if mics < 2:  # with no directions, everything is alike
            features[RATIOS:-1] = 0
        np.log(features[:RATIOS], out=features[:RATIOS])
        np.log(features[-1], out=features[-1])
        self.newness = max(self.newness * math.exp(-STEP_S / SETTLING_S), 1e-3)
        self.context[:SCALARS] = (
            4 * reference.probability - 2,
            min(reference.snr_db, 40) / 10 - 1,
            3 * self.newness,
            2 * math.log(mics / 4),
            self._size,
        )
        self.context[SCALARS:] = reference.silero.hidden.ravel()
        inputs = {"features": features[None, None], "context": self.context[None, None], "state": self.state}
        shares, probability, self.state = self._model.run(None, inputs)
        return shares[0, 0, 0], shares[0, 0, 1], float(probability[0, 0])

    def restart(self) -> None:
        """The noise model starts anew."""
        self.newness = 1.0
        self.state = np.zeros_like(self.state)
        self.signature.forget(1.0)


@kernel
def _describe(
    features: Floats,
    heard: Floats,
    noise: Spectra,
    unit: Spectra,
    posterior_snr: Floats,
    waves: Spectra,
    mics: int,
    minima: Floats,
    last_unit: Spectra,
    recent_snr: Floats,
) -> None:
    noise_power = np.full(BINS, TINY, np.float32)
    for i in range(len(noise)):
        for f in range(BINS):
            noise_power[f] += noise[i, i, f].real / np.float32(len(noise))
    level = np.exp(np.log(noise_power[8:112:4]).mean())
    talker, newest = likeness(unit, waves[0]), likeness(unit, waves[1])
    unrelated = np.float32(1 / max(mics, 2))  # the likeness of vectors that have nothing in common
    stretch = np.float32(3) / (np.float32(1) - unrelated)
    floor, ceiling = np.float32(0.02), np.float32(1e5)
    for t in range(FRAMES):
        steady = likeness(unit[t : t + 1], unit[t - 1] if t else last_unit)
        for f in range(BINS):
            new = min(posterior_snr[t, f] + floor, ceiling)
            features[0, t, f] = min(heard[t, f] / noise_power[f] + floor, ceiling)
            features[1, t, f] = min(heard[t, f] / level + np.float32(1e-3), ceiling)
            features[2, t, f] = new
            features[3, t, f] = new * talker[t, f] / unrelated + floor
            features[4, t, f] = new / recent_snr[f]
            recent_snr[f] += np.float32(0.25) * (new - recent_snr[f])
        for f in range(BINS):
            features[5, t, f] = (talker[t, f] - unrelated) * stretch
            features[6, t, f] = (newest[t, f] - unrelated) * stretch
            features[7, t, f] = (steady[0, f] - unrelated) * stretch
            features[10, t, f] = min(np.float32(0.5) * heard[t, f] / minima[f] + floor, ceiling)
        # Direct sound changes little from one frequency to the next, wherever the microphones really are.
        across = np.zeros(BINS, np.complex64)
        for i in range(unit.shape[1]):
            for f in range(1, BINS - 1):
                across[f] += unit[t, i, f - 1].conjugate() * unit[t, i, f + 1]
        for f in range(BINS):
            features[9, t, f] = (power(across[f]) - unrelated) * stretch
    last_unit[:] = unit[-1]
