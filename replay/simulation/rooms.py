"""Impulse responses of a shoebox room, and of a diffuse field, at microphones in free air."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyroomacoustics as pra
from scipy import fft

from replay.simulation.description import Room
from replay.simulation.motion import turned
from robot_listen.dsp.geometry import diffuse_coherence
from robot_listen.units import SPEED_OF_SOUND, Doubles, Floats

DECAY_DB = 40  # reflections are followed until the walls have taken this much
MAX_REFLECTIONS = 80
JITTER_M = 0.05  # a perfect lattice of images makes echoes that sweep, which no real room has
SINC_TAPS, SINC_STEPS = 65, 20  # of the fractional delay filter
SINC_LEAD = SINC_TAPS // 2
DIFFUSE_S, DIFFUSE_RT60_S = 0.6, 1.2

# The listener's heading in degrees -> (microphones, taps)
Response = Callable[[float], Floats]


class Paths:
    """The image sources of one source, as the listener sees them."""

    def __init__(
        self,
        room: Room | None,
        source: Doubles,
        listener: Doubles,
        seed: int,
        max_order: int = MAX_REFLECTIONS,
    ) -> None:
        self.offsets = (source - listener)[:, None].astype(np.float32)  # (3, paths) metres, in room axes
        self.gains = np.ones(1, np.float32)  # (paths,) what the walls leave
        if room and room.rt60_s:
            order = min(max_order, math.ceil(DECAY_DB / (-10 * math.log10(1 - room.absorption))))
            box = pra.ShoeBox(room.size, materials=pra.Material(room.absorption), max_order=order)
            box.add_microphone(listener).add_source(source).image_source_model()
            found = box.sources[0]
            # pyroomacoustics' own jitter moves the direct path too, and so the bearing off its label.
            jitter = np.random.default_rng(seed).random(found.images.shape, np.float32) * 2 - 1
            offsets = (
                found.images - listener[:, None].astype(np.float32) + JITTER_M * jitter * (found.orders > 0)
            )
            audible = np.linalg.norm(offsets, axis=0) < SPEED_OF_SOUND * room.rt60_s + math.hypot(*room.size)
            self.offsets, self.gains = offsets.compress(audible, axis=1), found.damping[0, audible]
        self.metres: Floats = np.linalg.norm(self.offsets, axis=0)

    def taps(self, rate: int) -> int:
        """A length that holds every arrival at any microphone within 1 m of the listener."""
        return math.ceil((float(self.metres.max()) + 1) / SPEED_OF_SOUND * rate) + SINC_TAPS + 2


def add_arrivals(response: Floats, metres: Floats, gains: Floats, rate: int) -> None:
    """Adds spherical waves to `response` (..., taps), SINC_LEAD samples late. `gains` is (..., paths)."""
    seconds = metres / np.float32(SPEED_OF_SOUND) + np.float32((SINC_LEAD + 1e-3) / rate)
    pra.libroom.rir_builder(response, seconds, gains / metres, rate, SINC_TAPS, SINC_STEPS, 1)


class Receiver(Protocol):
    """What turns the sound field at the listener into microphone signals."""

    microphones: Doubles  # (microphones, 3) metres from the listener, x ahead
    rate: int
    lead: int  # samples by which its responses are late

    def response(self, paths: Paths) -> Response: ...


class OpenArray:
    """Every path is followed to every microphone, so this is exact at all frequencies and distances."""

    lead = SINC_LEAD

    def __init__(self, microphones: Doubles, rate: int) -> None:
        self.microphones, self.rate = microphones, rate

    def response(self, paths: Paths) -> Response:
        def facing(heading_deg: float) -> Floats:
            rows = np.zeros((len(self.microphones), paths.taps(self.rate)), np.float32)
            for row, place in zip(
                rows, turned(self.microphones, heading_deg).astype(np.float32), strict=True
            ):
                metres = np.linalg.norm(paths.offsets - place[:, None], axis=0)
                add_arrivals(row, metres.clip(0.01), paths.gains, self.rate)
            return rows

        return facing


def diffuse_mixing(microphones: Doubles, frequencies: Doubles) -> Doubles:
    """(frequencies, microphones, microphones): gives independent spectra the coherence of a diffuse field."""
    coherence = diffuse_coherence(microphones, frequencies)
    return np.asarray(np.linalg.cholesky(coherence + 1e-9 * np.eye(len(microphones))), np.float64)


def diffuse_response(microphones: Doubles, rate: int, seed: int) -> Floats:
    """(microphones, taps): a reverberant tail from all directions at once, as of a sound in another room."""
    taps = round(DIFFUSE_S * rate)
    mixing = diffuse_mixing(microphones, fft.rfftfreq(taps, 1 / rate))
    white = fft.rfft(np.random.default_rng(seed).standard_normal((len(microphones), taps)))
    tail: Doubles = fft.irfft(np.einsum("fij,jf->if", mixing, white), taps)
    return (tail * 10 ** (-3 * np.arange(taps) / rate / DIFFUSE_RT60_S)).astype(np.float32)
