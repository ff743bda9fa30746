"""The dry sound of a source, and how loud a sound is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

from replay import bundled
from replay.simulation.description import BUNDLED, SYNTHETIC, Source
from replay.simulation.synthetic import SOUNDS
from robot_listen.errors import ListenError
from robot_listen.text_files import text_as_name
from robot_listen.units import Floats

FRAME_S = 0.02
ACTIVE_DB = 25  # frames this far under the loud ones are pauses
FADE_S = 0.005  # so that joins and cuts do not click
LOUDSPEAKER_CORNER_HZ = 200


@contextmanager
def opened(name: str) -> Iterator[soundfile.SoundFile]:
    folder = bundled.FOLDER if name.startswith(BUNDLED) else Path()
    path = folder / text_as_name(name.removeprefix(BUNDLED))
    if not os.path.isfile(path):
        raise ListenError(f"There is no file {name}. Correct its name, or restore it.")
    try:
        with soundfile.SoundFile(os.fsencode(path)) as file:
            if not file.frames:
                raise ListenError(f"{name} holds no audio. Remove or replace it.")
            yield file
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", error)
        raise ListenError(f"Cannot read {name} as audio: {cause} Remove or replace it.") from error


@cache
def file_seconds(name: str) -> float:
    if name.startswith(SYNTHETIC):
        if name not in SOUNDS:
            raise ListenError(f"There is no sound {name}. Use one of {', '.join(SOUNDS)}.")
        return 0.0  # it is made to measure
    with opened(name) as file:
        return float(file.frames / file.samplerate)


def played_seconds(source: Source) -> float:
    whole = sum(map(file_seconds, source.files))
    return source.seconds or (whole - source.offset_s % whole)


def dry_sound(source: Source, rate: int, rng: np.random.Generator) -> Floats:
    """Mono, with a peak of 1 unless it is silent. Each of the files is brought to the same level."""
    count, parts = max(1, round(played_seconds(source) * rate)), []
    whole = sum(map(file_seconds, source.files))
    skip_s, missing = source.offset_s % whole if whole else 0.0, count
    for name in source.files:
        if name not in SOUNDS and skip_s >= file_seconds(name):
            skip_s -= file_seconds(name)
        elif missing > 0:
            parts.append(_piece(name, skip_s, missing, rate, rng))
            skip_s, missing = 0.0, missing - len(parts[-1])
    sound = np.concatenate(parts)
    if source.seconds and missing > 0:
        once = np.concatenate([_piece(name, 0, missing, rate, rng) for name in source.files])
        sound = np.append(sound, np.resize(once, missing))
    sound = _faded(np.pad(sound, (0, max(0, count - len(sound))))[:count], rate)
    return np.asarray(sound / (np.abs(sound).max() or 1))


def _piece(name: str, skip_s: float, count: int, rate: int, rng: np.random.Generator) -> Floats:
    """About `count` samples at most, so that an hour of noise costs no more than a minute of it."""
    if name in SOUNDS:
        sound = SOUNDS[name](rng, count, rate).astype(np.float32)
    else:
        with opened(name) as file:
            file.seek(int(skip_s * file.samplerate))
            samples = file.read(count * file.samplerate // rate + 1, "float32", always_2d=True)
            sound = soxr.resample(
                np.nan_to_num(samples, posinf=0, neginf=0).mean(axis=1), file.samplerate, rate
            )
    if not len(sound):
        return np.zeros(1, np.float32)
    sound -= sound.mean()
    return _faded(sound / (active_rms(sound[None], rate) or 1), rate)


def _faded(sound: Floats, rate: int) -> Floats:
    ramp = np.linspace(0, 1, min(len(sound), round(FADE_S * rate)), dtype=np.float32)
    sound[: len(ramp)] *= ramp
    sound[-len(ramp) :] *= ramp[::-1]
    return sound


def high_pass(sound: Floats, corner_hz: float, rate: int) -> Floats:
    return np.asarray(
        signal.sosfilt(signal.butter(2, corner_hz, "high", fs=rate, output="sos"), sound), np.float32
    )


def through_loudspeaker(sound: Floats, source: Source, rate: int) -> Floats:
    """A small loudspeaker: late, without bass, and with a soft, slightly uneven limit on its travel."""
    if (drive := source.distortion) > np.finfo(np.float32).eps:
        sound = np.tanh(drive * sound) / drive
        sound = sound + 0.1 * drive * sound**2
    return np.pad(high_pass(sound, LOUDSPEAKER_CORNER_HZ, rate), (round(source.delay_s * rate), 0))


def _frames(channels: Floats, rate: int) -> tuple[Floats, np.typing.NDArray[np.bool]]:
    """The power of each frame of `channels` (channels, samples), and whether it is more than a pause."""
    size = min(round(FRAME_S * rate), channels.shape[1])
    power = (
        np.square(channels[:, : channels.shape[1] // size * size]).mean(axis=0).reshape(-1, size).mean(axis=1)
    )
    loud = np.sort(power)[-5:].mean()  # more than one click
    return power, power >= loud * 10 ** (-ACTIVE_DB / 10)


def active_rms(channels: Floats, rate: int) -> float:
    power, active = _frames(channels, rate)
    return float(np.sqrt(power[active].mean()))


def spoken_span(sound: Floats, rate: int) -> tuple[float, float]:
    """The seconds at which speech begins and ends. Sounds under 60 ms, such as clicks, do not count."""
    _, active = _frames(high_pass(sound, 150, rate)[None], rate)
    runs = np.flatnonzero(active[:-2] & active[1:-1] & active[2:]).tolist()
    return (runs[0] * FRAME_S, (runs[-1] + 3) * FRAME_S) if runs else (0.0, len(sound) / rate)
