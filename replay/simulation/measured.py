"""Reads measured responses: of heads from SOFA files, and of rooms from ambisonic WAV files."""

import math
from collections.abc import Sequence

import numpy as np
import soxr
from scipy import fft

from replay.datasets import clarity
from replay.simulation import ambisonics
from replay.simulation.rooms import SINC_LEAD
from replay.simulation.sounds import opened
from robot_listen.errors import ListenError
from robot_listen.text_files import text_as_name
from robot_listen.units import Doubles, Floats

MAX_RESPONSE_S = 5


def read_field(name: str, rate: int) -> Floats:
    """(channels, taps) in ACN order and N3D scaling, SINC_LEAD samples late like a simulated one."""
    with opened(name) as file:
        if file.channels < 4 or math.isqrt(file.channels) ** 2 != file.channels:
            raise ListenError(f"{name} has {file.channels} channels. An ambisonic response has 4, 9, ... 49.")
        if file.frames > MAX_RESPONSE_S * file.samplerate:
            raise ListenError(f"{name} is over {MAX_RESPONSE_S} s, so it is no impulse response. Cut it.")
        field = soxr.resample(file.read(dtype="float32"), file.samplerate, rate).T
    if not (np.isfinite(field).all() and field.any()):
        raise ListenError(f"{name} is silent, or holds values that are not numbers. Export it again.")
    return np.ascontiguousarray(np.pad(field, ((0, 0), (SINC_LEAD, 0))))


def head_decoder(files: Sequence[str], order: int) -> Floats:
    """(6, channels, taps) from the front, middle and back pairs, each left first; or from two ears."""
    ears = [ear for name in files for ear in _read_sofa(name, order)]
    if len(ears) == 2:
        # A microphone behind the ear hears much as the ear would, with the head turned to put it there.
        behind = [
            math.degrees(math.atan2(y, x) - math.copysign(math.pi / 2, y)) for x, y, _ in clarity.MICROPHONES
        ]
        ears = [ambisonics.rotation(order, turn).T @ ear for turn, ear in zip(behind, ears * 3, strict=True)]
    if len(ears) != len(clarity.MICROPHONES):
        raise ListenError(f"The SOFA files hold {len(ears)} receivers. Give two ears, or three pairs.")
    taps, lead = max(ear.shape[1] for ear in ears), round(ambisonics.DECODER_LEAD_S * clarity.RATE)
    return np.stack([np.pad(ear, ((0, 0), (lead, taps - ear.shape[1]))) for ear in ears])


def _read_sofa(name: str, order: int) -> Floats:
    import sofar  # slow to import, and rarely needed

    try:
        sofa = sofar.read_sofa(text_as_name(name), verify=False, verbose=False)
        responses, places = np.asarray(sofa.Data_IR, float), np.asarray(sofa.SourcePosition, float)
        delays, rate = np.atleast_2d(sofa.Data_Delay), float(np.ravel(sofa.Data_SamplingRate)[0])
    except (OSError, ValueError, AttributeError) as error:
        raise ListenError(f"Cannot read {name} as a SOFA file of impulse responses: {error}.") from error
    if responses.ndim != 3 or places.shape != (len(responses), 3) or not np.isfinite(responses).all():
        raise ListenError(f"{name} needs one finite response for each source position and receiver.")
    directions = places.T if sofa.SourcePosition_Type == "cartesian" else _cartesian(np.radians(places.T))
    taps = responses.shape[2] + math.ceil(delays.max())
    late = np.exp(-2j * np.pi * fft.rfftfreq(taps) * delays[..., None])
    decoder = ambisonics.measured_decoder(
        fft.irfft(fft.rfft(responses, taps) * late, taps), directions, order
    )
    return np.stack([soxr.resample(ear.T, rate, clarity.RATE).T for ear in decoder])


def _cartesian(angles: Doubles) -> Doubles:
    azimuth, elevation, _ = angles
    return np.array(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    )
