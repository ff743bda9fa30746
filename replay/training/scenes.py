"""Random scenes: talkers, noises and crowds in a room, heard by an array that may be faulty."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from replay.training.acoustics import Place, RealRoom, Room, random_array
from replay.training.sounds import Sounds
from robot_listen.arrays import Array
from robot_listen.dsp.stft import HANN, HOP, STEP, WINDOW, transform
from robot_listen.units import RATE, Floats, Spectra

STEPS = 200
LENGTH = STEPS * STEP
FFT_SIZE = 245_760  # leaves room for the longest response


@dataclass(frozen=True)
class Talker:
    azimuths_deg: Floats  # (STEPS,) the robot may turn
    active: Floats  # (STEPS,) the share of each step in which they speak


@dataclass(frozen=True)
class TrainingScene:
    """The microphones get `speech + noise`. Each is (mics, LENGTH)."""

    array: Array  # as its user would state it
    speech: Floats
    direct: Floats
    noise: Floats
    talkers: list[Talker]
    is_sound: bool  # it is wired as stated, and can tell front from back


def draw_scene(
    sounds: Sounds, rng: np.random.Generator, miswired: float = 0.085, empty: float = 0.11
) -> TrainingScene:
    """The shares of scenes with swapped, inverted or late channels, and with nobody near."""
    return _Stage(sounds, rng).scene(miswired, empty)


def frames_of(samples: Floats) -> Spectra:
    """(..., LENGTH) -> (..., frames, WINDOW // 2 + 1), framed as `Stft` does."""
    padded = np.concatenate([np.zeros_like(samples[..., :HOP]), samples], axis=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW, axis=-1)[..., ::HOP, :]
    return transform(windows, HANN)


class _Stage:
    """Levels are in dB from a usual talker's."""

    def __init__(self, sounds: Sounds, rng: np.random.Generator) -> None:
        self._sounds, self._rng = sounds, rng
        self._setting = rng.choice(["quiet", "noisy", "loud", "crowd"], p=[0.2, 0.3, 0.4, 0.1])
        self._large = self._setting == "crowd" or self._odds(0.2 if self._setting == "quiet" else 0.05)
        rooms = sounds.corpus.rooms
        if rooms and not self._large and self._odds(0.13):
            self._room: Room = RealRoom(rooms[rng.integers(len(rooms))], rng)
        else:
            # Under loud noise a true geometry is most of what there is to go by, so there often is one.
            exact = self._setting == "loud" and self._odds(0.4)
            self._room = Room(random_array(rng), rng, self._large, exact)
        self._mics = len(self._room.array.positions)
        turn = rng.uniform(0.2, 0.8) * LENGTH if self._odds(0.12) else LENGTH
        self._turned = np.clip((np.arange(LENGTH, dtype=np.float32) - turn) / (0.3 * RATE), 0, 1)
        self._onsets: list[int] = []

    def scene(self, miswired: float, empty: float) -> TrainingScene:
        wet = np.zeros((3, self._mics, LENGTH), np.float32)  # speech, its direct sound, noise
        talkers = [] if self._odds(empty) else self._talkers(wet[:2])
        wet[2] = self._background() + self._point_noises()
        is_sound = (
            not self._spoil(wet, miswired)
            and self._mics > 2
            and np.ptp(np.array(self._room.array.positions)[:, 0]) > 0.01
        )
        return TrainingScene(self._room.array, wet[0], wet[1], wet[2], talkers, bool(is_sound))

    def _odds(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _talkers(self, wet: Floats) -> list[Talker]:
        rng, quiet = self._rng, self._setting == "quiet"
        count = rng.choice([1, 2, 3], p=[0.63, 0.29, 0.08])
        dry, active = np.zeros((2, count, LENGTH), np.float32)
        in_turn, pause_s, word_share = (
            self._odds(0.65),
            rng.choice([0.4, 0.8, 3, 9, 9]),
            rng.choice([0.1, 0.3, 0.9]),
        )
        for voices in [range(count)] if in_turn else [[talker] for talker in range(count)]:
            start = -RATE // 10 if self._odds(0.12) else int(rng.uniform(0, 0.6) * LENGTH)
            turn = 0
            while start < LENGTH - RATE // 2:
                voice = self._sounds.voice(min(LENGTH - start, LENGTH // len(voices)), word_share)[
                    max(0, -start) :
                ]
                talker, start = voices[turn % len(voices)], max(start, 0)
                span = slice(start, start + len(voice))
                dry[talker, span], active[talker, span] = (
                    voice[:, 0] * 2 ** rng.uniform(-0.7, 0.7),
                    voice[:, 1],
                )
                self._onsets.append(start)
                start, turn = span.stop + int(rng.uniform(0, pause_s) * RATE), turn + 1
        places: list[Place] = ["talker", "close", "overhead", "far", "hidden"]
        weights = np.array([7, 0.6, 1, 7 * (quiet and self._large), 2 * quiet])
        talkers: list[Talker] = []
        for sound, speaks in zip(dry, active.clip(0, 1), strict=True):
            if speaks.any():
                place, toward_deg = places[rng.choice(5, p=weights / weights.sum())], None
                if talkers and self._odds(0.45):  # side by side
                    toward_deg = talkers[0].azimuths_deg[0] + rng.choice([-1, 1]) * rng.uniform(20, 45)
                walks = place == "talker" and not self._turned.any() and self._odds(0.1)
                parts, azimuths_deg = (
                    self._walking(sound) if walks else self._played(sound, place, 2, toward_deg)
                )
                wet += parts * _gain(parts[0], rng.uniform(-12 if quiet and talkers else -3, 3))
                talkers.append(Talker(azimuths_deg, speaks.reshape(STEPS, -1).mean(axis=1)))
        return talkers

    def _background(self) -> Floats:
        """The microphones' hiss, sound from all round, far speech and crowds."""
        rng, sounds = self._rng, self._sounds
        range_db = {"quiet": (-50, -14), "noisy": (-20, -3), "loud": (-27, -10), "crowd": (-35, -15)}
        level_db = rng.uniform(*range_db[self._setting])
        hiss_db = rng.uniform(-60, min(-32, level_db))
        noise = rng.standard_normal((self._mics, LENGTH), np.float32)
        if self._setting == "quiet" and self._odds(0.35):
            if self._odds(0.5):  # with a building's rumble
                rumble = signal.lfilter([rng.uniform(0.05, 1)], [1, -0.99], np.roll(noise[0], 999))
                noise += rumble.astype(np.float32)
            return noise * np.float32(10 ** (level_db / 20))
        noise *= np.float32(10 ** (hiss_db / 20))
        ambient = (
            sounds.chatter(LENGTH, int(rng.integers(4, 9))) if self._odds(0.22) else sounds.noise(LENGTH)
        )
        all_round = [(ambient, level_db)]
        if self._odds(0.3):  # one far voice counts as noise only while it hardly rises over the rest
            all_round.append(
                (sounds.chatter(LENGTH, int(rng.integers(1, 3))), min(-12, level_db + rng.uniform(-12, 7)))
            )
        for sound, level_db in all_round:
            far = self._scattered(sound) if self._odds(0.55) else self._convolved(sound, self._room.tail(1.0))
            noise += _gain(far, level_db) * far
        if self._setting == "crowd":
            tables = int(rng.integers(5, 11))
            spectrum = sum(
                fft.rfft(
                    sounds.chatter(LENGTH, 1 + (tables < 8 and self._odds(0.5))) * rng.uniform(0.7, 1.3),
                    FFT_SIZE,
                )
                * fft.rfft(self._room.response("crowd").whole, FFT_SIZE)
                for _ in range(tables)
            )
            crowd = fft.irfft(spectrum)[:, :LENGTH]
            noise += _gain(crowd, rng.uniform(-15, -4)) * crowd
        return noise

    def _point_noises(self) -> Floats:
        rng, loud = self._rng, self._setting == "loud"
        noise = np.zeros((self._mics, LENGTH), np.float32)
        level_db = rng.uniform(-7, 11) if loud else -4.0
        if self._setting in ("quiet", "crowd"):
            level_db = rng.uniform(-25, 0)
        for _ in range(
            rng.integers(1, 4) if loud else rng.integers(3) if self._setting == "noisy" else self._odds(0.4)
        ):
            sound, own_db = self._sounds.noise(LENGTH), level_db + rng.uniform(-1, 1) * (2 if loud else 9)
            if self._odds(0.15 if loud else 0.85):
                start = int(rng.uniform(-0.2, 0.9) * LENGTH)
                if self._onsets and self._odds(0.45):  # too late to be learnt before the words
                    start, own_db = (
                        int(rng.choice(self._onsets) - rng.uniform(0, 1) * RATE),
                        rng.uniform(-4, 7),
                    )
                sound[: max(0, start)] = sound[max(0, start) + int(rng.uniform(0.4, 12) * RATE) :] = 0
            wet = self._played(sound, "noise", 1)[0][0]
            noise += _gain(wet, own_db) * wet
        return noise

    def _spoil(self, wet: Floats, miswired: float) -> bool:
        """Whether it added a fault of the wiring. `wet`: (speech, direct and noise; mics; LENGTH)"""
        rng, mics = self._rng, self._mics
        wet *= (0.02 * 10 ** (rng.normal(0, rng.choice([0.3, 1.5]), (mics, 1)) / 20)).astype(np.float32)
        some, fault = rng.permutation(mics)[: rng.integers(1, mics // 2 + 1)], rng.random()
        if fault < 0.35 * miswired:
            wet[:] = wet[:, rng.permutation(mics)]
        elif fault < 0.6 * miswired:
            wet[:, some] *= -1
        elif fault < miswired:
            wet[:, some] = np.roll(wet[:, some], round(2 ** rng.uniform(0, 5)), axis=2)
        elif fault < miswired + 0.02:  # broken: far more noise of its own, and perhaps no sound
            level = np.std(wet[0] + wet[2]) * 10 ** rng.uniform(-1, 0.7)
            wet[:, some] *= rng.integers(2)
            for mic in some:
                own = self._sounds.machine(LENGTH)
                wet[2, mic] += level * own / own.std()
        elif fault < miswired + 0.03:
            wet[:, some] = wet[:, :1]
        elif fault < miswired + 0.055:
            wet[:, rng.permutation(mics)[1:] if self._odds(0.7) else some] = 0
        if self._odds(0.07):  # the distortion belongs to whatever drives the converter past full scale
            mix = np.abs(wet[0] + wet[2]) + np.float32(1e-12)
            wet *= np.minimum(1, mix.max() * np.float32(10 ** rng.uniform(-1.4, -0.3)) / mix)
        return fault < miswired + 0.055

    def _played(
        self, sound: Floats, place: Place, parts: int, toward_deg: float | None = None
    ) -> tuple[Floats, Floats]:
        """(whole and, as a second part, direct sound; mics; LENGTH), and each step's azimuth."""
        wet, azimuths_deg = np.zeros((parts, self._mics, LENGTH), np.float32), np.zeros(STEPS, np.float32)
        for share in (1 - self._turned, self._turned) if self._turned.any() else (1 - self._turned,):
            response = self._room.response(place, toward_deg)
            toward_deg = None
            wet[0] += self._convolved(sound * share, response.whole)
            if parts > 1:
                wet[1] += self._convolved(sound * share, response.direct)
            azimuths_deg[share[::STEP] >= 0.5] = response.azimuth_deg
        return wet, azimuths_deg

    def _walking(self, sound: Floats) -> tuple[Floats, Floats]:
        """As `_played`, for someone who circles the array. Their reverberation stays where it is."""
        standing = self._room.response("talker")
        azimuths_deg = standing.azimuth_deg + self._rng.uniform(-50, 50) * np.arange(LENGTH) / RATE
        direct = self._room.walked(sound, azimuths_deg, standing)
        whole = direct + self._convolved(sound, standing.whole - standing.direct)
        return np.array([whole, direct]), azimuths_deg[::STEP].astype(np.float32)

    def _scattered(self, sound: Floats) -> Floats:
        """The sound's spectrogram with new phases at every instant, as if from many places at once."""
        hiss = frames_of(self._rng.standard_normal((self._mics, LENGTH), np.float32))
        if self._odds(0.5):
            hiss /= np.abs(hiss) + np.float32(1e-6)
        frames = fft.irfft(self._room.diffused(hiss * np.abs(frames_of(sound)))) * HANN
        samples = frames[..., HOP:]
        samples[:, :-1] += frames[:, 1:, :HOP]
        return np.asarray(samples.reshape(self._mics, LENGTH), np.float32)

    @staticmethod
    def _convolved(sound: Floats, response: Floats) -> Floats:
        return np.asarray(signal.fftconvolve(sound[None], response, axes=1)[:, :LENGTH], np.float32)


def _gain(sound: Floats, level_db: float) -> np.float32:
    """What brings the parts of `sound` that are not silent to that level."""
    powers = np.mean(sound[0].reshape(STEPS, -1) ** 2, axis=1)
    level = np.sqrt(powers[powers >= powers.max() / 300].mean())
    return np.float32(10 ** (level_db / 20) / level if level > 1e-7 else 0)
