"""Random arrays in random or measured rooms, quick enough to make a new one for every training scene."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import soxr
from scipy import fft, signal

from replay.simulation import description
from replay.simulation.motion import direction_deg
from replay.simulation.rooms import OpenArray, Paths, diffuse_mixing
from replay.training.corpus import MeasuredRoom
from robot_listen.arrays import Array
from robot_listen.units import RATE, SPEED_OF_SOUND, Doubles, Floats, Spectra

COHERENCE_BINS = 257
DIRECT_TAPS = 24  # after a measured response's peak, that count as its direct sound

Place = Literal["talker", "close", "overhead", "far", "hidden", "crowd", "noise"]
REACH_M = {"close": (0.15, 0.5), "overhead": (0.1, 1.1), "far": (4, 9), "crowd": (2.8, 7)}


@dataclass(frozen=True)
class Response:
    whole: Floats  # (mics, taps), of unit energy
    direct: Floats
    azimuth_deg: float


def random_array(rng: np.random.Generator) -> Array:
    mics = rng.choice([2, 3, 4, 6, 7, 8, 12, 16], p=[0.04, 0.06, 0.76, 0.06, 0.03, 0.025, 0.01, 0.015])
    low, high = [(0.07, 0.09), (0.028, 0.05), (0.015, 0.12), (0.12, 0.35)][
        rng.choice(4, p=[0.42, 0.25, 0.13, 0.2])
    ]
    radius = rng.uniform(low, high)
    angles = 2 * np.pi * np.arange(mics) / mics
    positions = radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    layout = rng.random()
    if layout < 0.05:
        positions[:, 0], positions[:, 1] = 0, np.linspace(-radius, radius, mics)
    elif layout < 0.15:
        positions += rng.uniform(-0.25, 0.25, positions.shape) * radius * [1, 1, rng.integers(2)]
    elif layout < 0.18:  # two close groups, as on the ears of a head
        positions[:, 0], positions[:, 1] = np.arange(mics) // 2 * 0.008, 0.09 * (-1) ** np.arange(mics)
    return Array(positions=tuple(map(tuple, positions.tolist())), rotation_deg=rng.uniform(0, 360))


class Room:
    """A shoebox. Image sources give the early reflections, and diffuse noise the late ones."""

    def __init__(self, array: Array, rng: np.random.Generator, large: bool, exact: bool = False) -> None:
        """`exact`: the microphones are where `array` says, in free air."""
        self.array, self._rng = array, rng
        self._size = rng.uniform([3.5, 3.5, 2.4], [11, 9, 4])
        if large:
            self._size = rng.uniform([10, 9, 3], [23, 20, 7])
        x, y, z = self._size.tolist()
        self._volume, self._free_path_m = x * y * z, 2 * x * y * z / (x * y + y * z + x * z)
        shortest_s = description.Room(size=(x, y, z), rt60_s=0).shortest_rt60_s
        self._rt60 = min(
            1.7, max(1.05 * shortest_s, rng.uniform(0.15, 0.85) * max(1, self._volume / 400) ** 0.35)
        )
        if rng.random() < 0.12:  # bare walls
            self._rt60 = max(self._rt60, rng.uniform(0.7, 1.3))
        self._box = description.Room(size=(x, y, z), rt60_s=self._rt60)
        self._echo = 10 ** rng.uniform(-3, -0.4) if rng.random() < 0.12 else 1.0  # next to none outdoors
        self._centre = np.append(rng.uniform(0.6, self._size[:2] - 0.6), rng.uniform(0.3, 1.4))
        # Real arrays differ from their drawings, and a solid body shadows them and makes them seem larger.
        self._mics, self._shadow_db, self._scatter = np.array(array.mounted_positions), 0.0, 0.0
        radius, flaw = np.linalg.norm(self._mics, axis=1).max(), 0 if exact else rng.random()
        if flaw > (0.6 if radius < 0.12 else 0.35):
            self._mics *= (
                rng.uniform(0.97, 1.45) if flaw < 0.96 else min(2.4 ** rng.uniform(-1, 1), 0.4 / radius)
            )
            self._mics += rng.normal(0, radius * rng.choice([0.02, 0.05, 0.12]), self._mics.shape)
            self._shadow_db = rng.uniform(3, 14) * (rng.random() < 0.5)
            self._scatter = 10 ** rng.uniform(-0.7, 0.15) * (rng.random() < 0.5)
        mixing = diffuse_mixing(self._mics, np.linspace(0, RATE / 2, COHERENCE_BINS))
        self._mixing = mixing.transpose(1, 2, 0).astype(np.float32)  # (mics, mics, COHERENCE_BINS)

    def diffused(self, independent: Spectra) -> Spectra:
        """Gives spectra (mics, ..., bins) the coherence of sound that comes from all round."""
        nearest = np.linspace(0, COHERENCE_BINS - 1, independent.shape[-1]).round().astype(int)
        rows = self._mixing[..., nearest]
        return np.array([sum(row[j] * independent[j] for j in range(i + 1)) for i, row in enumerate(rows)])

    def tail(self, rt60: float) -> Floats:
        """(mics, taps): reverberation alone, starting at unit power, with the treble dying sooner."""
        taps = 1024 * int(rt60 * 0.8 * RATE / 1024 + 2)
        spectrum = self.diffused(fft.rfft(self._rng.standard_normal((len(self._mics), taps), np.float32)))
        treble = np.linspace(0, 1, spectrum.shape[1], dtype=np.float32)
        decay = 10 ** (-3 * np.arange(taps, dtype=np.float32) / (RATE * rt60))
        low, high = fft.irfft(spectrum * (1 - treble)), fft.irfft(spectrum * treble)
        return np.asarray(low * decay + high * decay ** self._rng.uniform(1, 1.8), np.float32)

    def response(self, place: Place, toward_deg: float | None = None) -> Response:
        """From a random position of that kind, at about that azimuth if the room allows."""
        rng = self._rng
        whole, direct, azimuth_deg = self._paths(place, toward_deg)
        direct = np.pad(direct, ((0, 0), (0, max(0, whole.shape[1] - direct.shape[1]))))[:, : whole.shape[1]]
        # A source that faces the array excites the room less, and one that faces away or is hidden, more.
        facing_db = rng.uniform(4, 12) if rng.random() < 0.17 else rng.uniform(-5, 3)
        echo = 10 ** (rng.uniform(8, 26) / 20) if place == "hidden" else self._echo * 10 ** (facing_db / 20)
        echoes = echo * (whole - direct)
        if self._shadow_db:
            angles = np.arctan2(self._mics[:, 1], self._mics[:, 0]) - math.radians(azimuth_deg)
            treble = 1 - 1 / (1 + (fft.rfftfreq(direct.shape[1], 1 / RATE) / rng.uniform(600, 2000)) ** 2)
            loss_db = self._shadow_db * np.outer((1 - np.cos(angles)) / 2, treble)
            direct = fft.irfft(fft.rfft(direct) * 10 ** (-loss_db / 20), direct.shape[1])
        if self._scatter:  # reflections off the robot itself, within 4 ms
            taps = rng.standard_normal((len(direct), 64)) * np.exp(-np.arange(64) / 20) / math.sqrt(10)
            echoes += self._scatter * signal.fftconvolve(direct, taps, axes=1)[:, : direct.shape[1]]
        scale = math.sqrt(len(direct)) / np.linalg.norm(direct + echoes)
        whole, direct = ((scale * part).astype(np.float32) for part in (direct + echoes, direct))
        return Response(whole, direct, azimuth_deg)

    def walked(self, sound: Floats, azimuths_deg: Doubles, standing: Response) -> Floats:
        """(mics, samples): the direct sound of a walker, as late and as loud as `standing`'s."""
        angles, arrival = np.radians(azimuths_deg), np.abs(standing.direct).argmax(axis=1).mean()
        lead = self._mics[:, :2] @ [np.cos(angles), np.sin(angles)] * (0.97 * RATE / SPEED_OF_SOUND)
        fine = soxr.resample(sound, RATE, 8 * RATE, "LQ")
        places = (8 * (np.arange(len(sound)) + lead - arrival)).astype(int).clip(0, len(fine) - 1)
        return np.asarray(fine[places] * np.linalg.norm(standing.direct, axis=1)[:, None], np.float32)

    def _paths(self, place: Place, toward_deg: float | None) -> tuple[Floats, Floats, float]:
        rng, position = self._rng, self._position(place, toward_deg)
        order = int(rng.integers(2, 5 if place == "crowd" else 13))
        early, direct = (
            OpenArray(self._mics, RATE).response(
                Paths(box, position, self._centre, int(rng.integers(2**31)), order)
            )(0)
            for box in (self._box, None)
        )
        tail = self.tail(self._rt60 * rng.uniform(1, 1.3))
        arrival = int(np.abs(direct).argmax(axis=1).min())
        handover = order * self._free_path_m / SPEED_OF_SOUND * RATE
        fade_in = np.clip((np.arange(tail.shape[1]) - arrival - 32) / handover, 0, 1) ** 1.5
        whole = (tail * fade_in * np.sqrt(4 * np.pi * SPEED_OF_SOUND / self._volume / RATE)).astype(
            np.float32
        )
        whole[:, : early.shape[1]] += early[:, : whole.shape[1]]
        return whole, direct, direction_deg(self._centre, position)

    def _position(self, place: Place, toward_deg: float | None) -> Doubles:
        rng, (low, high) = self._rng, REACH_M.get(place, (0.5, 4))
        height = rng.uniform(0.2, 2.2) if place == "noise" else rng.uniform(1.0, 1.9)
        if place in ("close", "overhead"):
            height = self._centre[2] + (rng.uniform(0, 0.15) if place == "close" else rng.uniform(0.5, 0.95))
        if place == "close":
            low = max(low, 1.5 * float(np.linalg.norm(self._mics, axis=1).max()))
        while True:
            angle, reach = rng.uniform(0, 2 * np.pi), rng.uniform(low, max(low, high))
            if toward_deg is not None and rng.random() < 0.9:
                angle = math.radians(toward_deg)
            floor = self._centre[:2] + reach * np.array([np.cos(angle), np.sin(angle)])
            if np.all(floor > 0.2) and np.all(floor < self._size[:2] - 0.2):
                return np.append(floor, height)
            low *= 0.98  # the room may be too small


class RealRoom(Room):
    """Measured responses, on some of the measuring array's microphones."""

    def __init__(self, measured: MeasuredRoom, rng: np.random.Generator) -> None:
        positions = np.array(measured.array.positions)
        while True:
            self._used = np.sort(rng.permutation(len(positions))[: rng.choice([2, 3, 4, 4, 4, 4, 6, 7])])
            if np.ptp(positions[self._used, :2], axis=0).max() > 0.01:
                break
        super().__init__(Array(positions=tuple(map(tuple, positions[self._used].tolist()))), rng, False, True)
        self._measured, self._echo = measured, 1.0

    def _paths(self, place: Place, toward_deg: float | None) -> tuple[Floats, Floats, float]:
        azimuth_deg, taps = self._measured.responses[self._rng.integers(len(self._measured.responses))]
        whole = taps[self._used]
        return whole, whole[:, : np.abs(whole).argmax(axis=1).max() + DIRECT_TAPS], azimuth_deg
