"""Separates one talker from the rest by how each reaches the microphones."""

import numpy as np

from robot_listen.dsp.hermitian import add_outer, project, whiten, whitener
from robot_listen.dsp.kernel import kernel
from robot_listen.localisation.association import fits_to, posteriors
from robot_listen.units import Floats, Spectra

ROUNDS = 3
LOADING = 1e-4
SCARCE_LOADING = 0.05  # more, for a covariance from few frames: this much over their number
MIN_GAIN = 0.45  # deeper masking costs the recogniser more than the noise does
NEVER = np.float32(0.01)  # no source is ruled out of a bin altogether


def separate(spectra: Spectra, speech: Floats, waves: Spectra, present: Floats, focus: Floats) -> Spectra:
    """The first talker's sound, (frames, bins).

    spectra: (frames, mics, bins); speech: (frames, bins) the share that is anyone's near speech
    waves: (talkers, mics, bins) plane waves from their bearings; present: (talkers, frames) 0 or 1
    focus: (frames,) how nearly the first talker is at that bearing
    """
    shares = _refine(spectra, _first_shares(spectra, speech, waves, present))
    wanted = shares[0]
    whitening = _whitening(spectra, 1 - wanted)
    unit, lengths = whiten(whitening, spectra)
    # In the whitened space, the talker's main component is the beam with the best ratio to the rest.
    talker = _covariance(unit, wanted * lengths * focus[:, None]).transpose(2, 0, 1)
    component = np.linalg.eigh(talker)[1][..., -1:]
    # Its scale is free in each bin: take the level at the microphones, and the phase of the direct sound.
    response = np.linalg.solve(whitening.transpose(2, 0, 1), component)[..., 0].T
    phase = np.exp(1j * np.angle((response * waves[0].conj()).sum(axis=0)))
    scale = (phase * np.linalg.norm(response, axis=0)).astype(np.complex64)
    beam: Spectra = project(unit, np.ascontiguousarray(component[..., 0].T))
    beam *= np.sqrt(lengths) * np.maximum(wanted, MIN_GAIN)
    beam *= scale
    return beam


def _first_shares(spectra: Spectra, speech: Floats, waves: Spectra, present: Floats) -> Floats:
    """(talkers and then noise, frames, bins): the speech, shared out by the fit to each one's bearing."""
    voices = speech[None]
    if len(waves) > 1:
        whitening = _whitening(spectra, 1 - speech)
        unit = whiten(whitening, spectra)[0]
        fits = fits_to(unit, whiten(whitening, waves)[0])
        voices = speech * posteriors(fits, present[..., None] + NEVER)
    shares: Floats = np.concatenate([voices, 1 - speech[None]]) + NEVER
    shares /= 1 + len(shares) * NEVER
    return shares


def _refine(spectra: Spectra, prior: Floats) -> Floats:
    """Fits a mixture of complex angular Gaussians, one for each source, with `prior` as its weights."""
    mics = spectra.shape[1]
    identity = np.zeros((mics, *spectra.shape[1:]), np.complex64)
    identity[range(mics), range(mics)] = 1
    unit = whiten(identity, spectra)[0]
    shares, distances = prior, np.ones_like(prior)
    for _ in range(ROUNDS):
        log_odds = np.empty_like(prior)
        for source, share in enumerate(shares):
            whitening = whitener(_covariance(unit, share / distances[source]), LOADING)
            # Scaled to a determinant of 1, the likelihood is the distance to the power of -mics.
            whitening /= np.exp(np.log(whitening[range(mics), range(mics)].real).mean(axis=0))
            distances[source] = whiten(whitening, unit)[1] + 1e-6
            log_odds[source] = -mics * np.log(distances[source])
        shares = prior * np.exp(log_odds - log_odds.max(axis=0))
        shares /= shares.sum(axis=0)
    return shares


def _whitening(spectra: Spectra, weights: Floats) -> Spectra:
    return whitener(_covariance(spectra, weights), LOADING + SCARCE_LOADING / len(spectra))


@kernel
def _covariance(vectors: Spectra, weights: Floats) -> Spectra:
    """The weighted mean of the outer products; (mics, mics, bins), lower triangle."""
    frames, mics, bins = vectors.shape
    total = np.zeros((mics, mics, bins), np.complex64)
    normaliser = np.float32(1) / (weights.sum(axis=0) + np.float32(1e-12))
    for t in range(frames):
        add_outer(total, vectors[t], weights[t] * normaliser)
    return total
