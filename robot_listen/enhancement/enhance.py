"""Cleans a whole utterance for the recogniser: dereverberation, then a beam for each place it came from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robot_listen.dsp import stft
from robot_listen.dsp.direction import Direction
from robot_listen.dsp.geometry import plane_wave
from robot_listen.dsp.stft import FRAMES, HOP, STEP_S
from robot_listen.enhancement.beamformer import separate
from robot_listen.enhancement.wpe import dereverberate
from robot_listen.units import RATE, Doubles, Floats, Spectra, signed_angle

WINDOW = 4 * HOP  # twice the front end's, so that one beam takes in more of the room's response
HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
FIRST_BIN = 2  # those below hold only offset and rumble
FREQUENCIES = np.linspace(0, RATE / 2, WINDOW // 2 + 1, dtype=np.float64)[FIRST_BIN:]
BAND = 128  # bins at a time, which bounds the memory that long speech needs
PIECE_DEG = 30.0  # how far the talker may move against the array under one beam
SHORTEST_PIECE_STEPS = 4
REACH_STEPS = round(1.5 / STEP_S)  # how far round a piece the noise is learnt, while the array stands still
STILL_DEG = 12.0


@dataclass(frozen=True)
class ArrayAudio:
    samples: Floats  # (mics, steps * STEP) with the gains evened out
    positions: Doubles  # (mics, 3)
    speech: Floats  # (steps * FRAMES, BINS) the share that is anyone's near speech
    paths: Doubles  # (talkers, steps, azimuth or elevation) in the robot's axes, the wanted talker first
    present: Floats  # (talkers, steps) 0 or 1
    yaws_deg: Doubles  # (steps,)


def enhance(audio: ArrayAudio, dereverberation: bool) -> Floats:
    """(steps * STEP,)"""
    spectra = _analyse(audio.samples / (audio.samples.std() + np.float32(1e-20)))
    beam = np.empty((len(spectra), len(FREQUENCIES)), np.complex64)
    for first in range(0, len(FREQUENCIES), BAND):
        band = slice(first, first + BAND)
        beam[:, band] = _enhance_band(spectra[..., band].copy(), FREQUENCIES[band], audio, dereverberation)
    return _synthesise(beam)


def _enhance_band(
    spectra: Spectra, frequencies: Doubles, audio: ArrayAudio, dereverberation: bool
) -> Spectra:
    """(frames, mics, bins) -> (frames, bins)"""
    if dereverberation:
        for start, stop in _stretches(audio.yaws_deg, STILL_DEG):  # a turn changes the room's response
            spectra[start * FRAMES : stop * FRAMES] = dereverberate(spectra[start * FRAMES : stop * FRAMES])
    places = frequencies / stft.FREQUENCIES[0] - 1  # among the mask's bins: on one, or half-way between two
    below, above = (audio.speech.take(edge(places).astype(int), axis=1) for edge in (np.floor, np.ceil))
    speech = 0.5 * (below + above)
    present, azimuths = np.repeat(audio.present, FRAMES, axis=1), np.repeat(audio.paths[0, :, 0], FRAMES)
    beam = np.empty(speech.shape, np.complex64)
    for piece, around in _pieces(audio.paths[0, :, 0], audio.yaws_deg):
        bearings = audio.paths[:, (piece.start + piece.stop) // (2 * FRAMES)]
        waves = np.array(
            [plane_wave(audio.positions, Direction(*bearing), frequencies) for bearing in bearings]
        )
        focus = np.exp(-((signed_angle(azimuths[around] - bearings[0, 0]) / PIECE_DEG) ** 2))
        wanted = separate(
            spectra[around], speech[around], waves, present[:, around], focus.astype(np.float32)
        )
        beam[piece] = wanted[piece.start - around.start : piece.stop - around.start]
    return beam


def _pieces(azimuths_deg: Doubles, yaws_deg: Doubles) -> Iterator[tuple[slice, slice]]:
    """The frames of each stretch in which the talker keeps their place, and the frames to learn from."""
    for start, stop in _stretches(azimuths_deg, PIECE_DEG):
        before = min(_steady(yaws_deg[start::-1], STILL_DEG) - 1, REACH_STEPS)
        after = min(_steady(yaws_deg[stop - 1 :], STILL_DEG) - 1, REACH_STEPS)
        yield slice(start * FRAMES, stop * FRAMES), slice((start - before) * FRAMES, (stop + after) * FRAMES)


def _stretches(degrees: Doubles, within: float) -> Iterator[tuple[int, int]]:
    """Cuts the steps wherever the angle has moved on by `within`: each part's start and stop."""
    start = 0
    while start < len(degrees):
        stop = start + max(_steady(degrees[start:], within), SHORTEST_PIECE_STEPS)
        stop = len(degrees) if stop + SHORTEST_PIECE_STEPS > len(degrees) else stop
        yield start, stop
        start = stop


def _steady(degrees: Doubles, within: float) -> int:
    """How many of the angles, from the first on, stay near the first."""
    return int(np.argmax(np.append(np.abs(signed_angle(degrees - degrees[0])) > within, True)))


def _analyse(samples: Floats) -> Spectra:
    """(mics, n) -> (n / HOP, mics, bins), frame k centred on sample k * HOP as in the front end."""
    padded = np.pad(samples, ((0, 0), (WINDOW // 2, WINDOW // 2 - HOP)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW, axis=1)[:, ::HOP].swapaxes(0, 1)
    spectra = np.empty((len(frames), len(samples), len(FREQUENCIES)), np.complex64)
    for start in range(0, len(frames), 32):  # small batches stay in the cache
        spectra[start : start + 32] = stft.transform(frames[start : start + 32], HANN)[..., FIRST_BIN:]
    return spectra


def _synthesise(beam: Spectra) -> Floats:
    frames = np.fft.irfft(np.pad(beam, ((0, 0), (FIRST_BIN, 0)))) * HANN
    hops = np.zeros((len(frames) + 3, HOP), np.float32)
    for quarter, part in enumerate(np.split(frames, 4, axis=1)):
        hops[quarter : quarter + len(frames)] += part
    return hops[2:-1].ravel()
