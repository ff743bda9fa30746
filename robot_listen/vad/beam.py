"""A noise-cancelling beam that gives the voice detector one talker at a steady level."""

import numpy as np

from robot_listen.dsp.agc import Agc
from robot_listen.dsp.hermitian import power, project, scaled
from robot_listen.dsp.kernel import TINY, kernel
from robot_listen.frontend.analysis import Analysis
from robot_listen.units import Floats, Spectra


class Beam:
    def __init__(self) -> None:
        self._agc = Agc()

    def process(self, spectra: Spectra, analysis: Analysis, steering: Spectra) -> Floats:
        """MVDR towards `steering` (mics, BINS): (frames, mics, BINS) -> (frames * HOP,)"""
        return self._agc.process(project(spectra, mvdr(analysis.whitening, steering, analysis.gains)))


@kernel
def mvdr(whitening: Spectra, steering: Spectra, gains: Floats) -> Spectra:
    """W^H W a / |W a|^2"""
    mics, bins = steering.shape
    weights, norm = np.zeros_like(steering), np.full(bins, TINY, np.float32)
    for i in range(mics):
        white = np.zeros(bins, np.complex64)
        for j in range(i + 1):
            for f in range(bins):
                white[f] += whitening[i, j, f] * scaled(steering[j, f], gains[j])
        for f in range(bins):
            norm[f] += power(white[f])
        for j in range(i + 1):
            for f in range(bins):
                weights[j, f] += whitening[i, j, f].conjugate() * white[f]
    for j in range(mics):
        for f in range(bins):
            weights[j, f] = scaled(weights[j, f], np.float32(1) / norm[f])
    return weights
