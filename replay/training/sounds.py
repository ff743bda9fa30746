"""The dry sounds of training scenes: recorded speech and noise, varied, and synthetic music and machines."""

import pickle
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import mido
import numpy as np
import soundfile
import soxr
from scipy import fft, signal

from replay.training.corpus import Corpus, read_corpus, write_manifest
from robot_listen.units import RATE, Floats

SCALE = np.array([0, 2, 3, 5, 7, 8, 10])
DRUM_CHANNEL = 9
PIECE_S = 6
DECODED = "sounds.pickle"


class Sounds:
    def __init__(self, corpus: Corpus, music: list[Floats], rng: np.random.Generator) -> None:
        self.corpus, self._music, self._rng = corpus, music, rng

    def voice(self, longest: int, word_share: float) -> Floats:
        """(samples, 2): a sentence, a scrap of one or a word, and 1 where it is speech (model-labelled)."""
        rng, short = self._rng, self._rng.random() < word_share
        pool = (
            self.corpus.words if short and self.corpus.words and rng.random() < 0.7 else self.corpus.sentences
        )
        picked = pool[rng.integers(len(pool))]
        voice = np.zeros((len(picked.samples), 2), np.float32)
        voice[:, 0] = picked.samples
        for start, stop in picked.spans:
            voice[start:stop, 1] = 1
        voice = soxr.resample(voice, RATE * np.exp(rng.uniform(-0.15, 0.15)), RATE, "LQ")
        length = min(
            longest, int(rng.uniform(0.4, 1.3) * RATE) if short and pool is self.corpus.sentences else longest
        )
        start = int(rng.integers(max(1, len(voice) - length)))
        voice = voice[start : start + length]
        ramp = np.minimum(np.arange(len(voice)), np.arange(len(voice))[::-1]) / (0.02 * RATE)
        sound = self.coloured(voice[:, 0] * np.minimum(ramp, 1).astype(np.float32), rng.choice([2.5, 2.5, 7]))
        voice[:, 0] = sound / (sound.std() + 1e-3)
        return np.asarray(voice, np.float32)

    def chatter(self, length: int, talkers: int) -> Floats:
        total, pool = np.zeros(length, np.float32), self.corpus.sentences
        for _ in range(talkers):
            voices = [pool[i].samples.astype(np.float32) for i in self._rng.integers(len(pool), size=5)]
            talk = np.concatenate([voice / voice.std() for voice in voices])
            total += np.resize(np.roll(talk, self._rng.integers(len(talk)) * self._rng.integers(2)), length)
        return total

    def noise(self, length: int) -> Floats:
        rng = self._rng
        kind = rng.random()
        if kind < 0.07:
            return self.machine(length)
        if kind < 0.14:
            return self._cries(length)
        # The recordings are few. Blended, chopped and given other rhythms, they cannot be learnt by heart.
        sound = self._recorded(length, is_music=kind < 0.4)
        if rng.random() < 0.35:
            sound += self._recorded(length, rng.random() < 0.3) * np.float32(rng.uniform(0.3, 1))
        if rng.random() < 0.25:
            knots = np.exp(rng.normal(0, 0.8, int(length / RATE * 2 ** rng.uniform(0, 3.5)) + 2))
            sound *= np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots)
        return self.coloured(sound, rng.choice([4.0, 8.0]))

    def _recorded(self, length: int, is_music: bool) -> Floats:
        rng, pool = self._rng, self._music if is_music else self.corpus.noises
        sizes = np.diff([0, *np.sort(rng.integers(length, size=rng.choice([0, 0, 0, 4, 15]))), length])
        pieces = []
        for size in sizes[sizes > 0]:
            sound = pool[rng.integers(len(pool))]
            sound = sound[::-1] if rng.random() < 0.2 else sound
            pieces.append(self._looped(sound, size, rng.choice([0.15, 0.8])) / (sound.std() + 1e-6))
        return np.concatenate(pieces)

    def coloured(self, sound: Floats, spread_db: float) -> Floats:
        """`sound` through a random smooth filter, sometimes with the top of the band cut off."""
        rng = self._rng
        size = fft.next_fast_len(len(sound), real=True)
        gains_db = rng.normal(0, spread_db, 8) + np.linspace(-1, 1, 8) * rng.normal(0, spread_db)
        gains_db[-1] -= 40 * (rng.random() < 0.1)
        knots = np.array([0, 150, 300, 600, 1200, 2400, 4800, 8000])
        curve = np.interp(fft.rfftfreq(size, 1 / RATE), knots, 10 ** (gains_db / 20)).astype(np.float32)
        return np.asarray(fft.irfft(fft.rfft(sound, size) * curve, size)[: len(sound)], np.float32)

    def _looped(self, sound: Floats, length: int, log_speed: float) -> Floats:
        rng = self._rng
        speed = np.exp(rng.uniform(-log_speed, log_speed))
        pieces: list[Floats] = []
        start = int(rng.integers(len(sound)))
        while (missing := length - sum(map(len, pieces))) > 0:
            rate = RATE * speed * rng.uniform(0.9, 1.1)
            piece = np.ascontiguousarray(sound[start : start + int(missing * rate / RATE) + 64])
            pieces.append(soxr.resample(piece, rate, RATE, "LQ"))
            start = 0
        return np.concatenate(pieces)[:length]

    def machine(self, length: int) -> Floats:
        """Hiss and a buzz whose pitch and level waver, like a fan, a motor, a beeper or a siren."""
        rng = self._rng
        seconds = np.arange(length) / RATE
        wobble = np.sin(2 * np.pi * 10 ** rng.uniform(-1, 1) * seconds + rng.uniform(0, 6))
        pitch = 10 ** rng.uniform(1.6, 3.2) * (1 + 10 ** rng.uniform(-3, -0.6) * wobble)
        buzz = (np.cumsum(pitch) / RATE % 1 - 0.5) * 10 ** rng.uniform(-1, 2)
        pulses = np.sin(2 * np.pi * 10 ** rng.uniform(-0.7, 1.2) * seconds) * 10 ** rng.uniform(-1.5, 1)
        sound = (buzz + rng.standard_normal(length)) * np.clip(1 + pulses, 0, 2)
        return self.coloured(sound.astype(np.float32), 9.0)

    def _cries(self, length: int) -> Floats:
        """Calls with a gliding pitch and fixed resonances, like an animal's or a baby's, and no words."""
        rng = self._rng
        sound = np.zeros(length, np.float32)
        pitch, call_s, start = 10 ** rng.uniform(2.4, 3), 10 ** rng.uniform(-0.8, 0.2), 0
        while start < length:
            size = int(call_s * rng.uniform(0.6, 1.5) * RATE)
            course = np.linspace(0, 1, size)
            glide = np.interp(course, np.linspace(0, 1, 5), rng.normal(0, 0.12, 5)) + rng.normal(
                0, 0.03, size
            )
            call = (
                np.cumsum(pitch * np.exp(glide)) / RATE % 1 - 0.5 + rng.normal(0, rng.uniform(0, 0.2), size)
            )
            envelope = np.abs(np.sin(np.pi * course ** rng.uniform(0.3, 1))) ** rng.uniform(0.3, 1.5)
            sound[start : start + size] = (call * envelope * rng.uniform(0.4, 1))[: length - start]
            start += size + int(rng.exponential(0.4) * RATE)
        for hertz in rng.uniform([500, 1200, 2500], [1200, 2500, 4500]):
            sound += rng.uniform(1, 6) * signal.lfilter(
                *signal.iirpeak(hertz, rng.uniform(2, 8), RATE), sound
            )
        return self.coloured(sound, 4.0)


def decode_sounds(data: Path, soundfont: Path, out: Path, tunes: int, seed: int) -> None:
    """Keeps the recordings and the music in `out`, with a manifest, unless they are there."""
    out.mkdir(parents=True, exist_ok=True)
    if not (out / DECODED).exists():
        write_manifest(data, out / "manifest.tsv")
        music = compose(soundfont, tunes, np.random.default_rng(seed))
        (out / "sounds.new").write_bytes(pickle.dumps((*read_corpus(data), music)))
        (out / "sounds.new").replace(out / DECODED)


@cache
def read_sounds(out: Path) -> tuple[Corpus, Corpus, list[Floats]]:
    """The recordings for training, those held out, and the music."""
    seen, held_out, music = pickle.loads((out / DECODED).read_bytes())
    return seen, held_out, music


def compose(soundfont: Path, pieces: int, rng: np.random.Generator) -> list[Floats]:
    """Random tunes on one to five General MIDI instruments each, played by FluidSynth."""
    timed: list[tuple[float, mido.Message]] = []
    for start in range(0, pieces * PIECE_S, PIECE_S):
        beat, key = rng.uniform(0.08, 0.25), rng.integers(12)
        channels = [*range(rng.choice([1, 1, 2, 3, 4])), *[DRUM_CHANNEL] * (rng.random() < 0.4)]
        for channel in channels:
            timed.append((start, mido.Message("program_change", channel=channel, program=rng.integers(128))))
            low, pace, now = 12 * rng.integers(3, 7) + key, rng.choice([1, 1, 2, 4]), float(start)
            while now < start + PIECE_S:
                length = min(beat * pace * rng.integers(1, 4), start + PIECE_S - now + 1e-6)
                notes = low + rng.choice(SCALE, rng.choice([1, 1, 1, 3])) + 12 * rng.integers(2)
                for note in rng.integers(35, 60, 2) if channel == DRUM_CHANNEL else notes:
                    on = mido.Message("note_on", channel=channel, note=note, velocity=rng.integers(60, 127))
                    timed += [(now, on), (now + length * rng.uniform(0.6, 0.99), on.copy(velocity=0))]
                now += length
    timed.sort(key=lambda pair: pair[0])
    ticks = np.diff([round(960 * seconds) for seconds, _ in timed], prepend=0)  # at the default tempo
    track = mido.MidiTrack(
        message.copy(time=int(wait)) for wait, (_, message) in zip(ticks, timed, strict=True)
    )
    with tempfile.TemporaryDirectory() as folder:
        score, wave = Path(folder, "score.mid"), Path(folder, "music.wav")
        mido.MidiFile(tracks=[track]).save(score)
        options = ["-niq", "-r", str(RATE), "-O", "float", "-F"]
        subprocess.run(["fluidsynth", *options, wave, soundfont, score], check=True, capture_output=True)
        music = soundfile.read(wave, dtype="float32", frames=pieces * PIECE_S * RATE, fill_value=0)[0]
    return [piece for piece in music.mean(axis=1).reshape(pieces, -1) if piece.std() > 1e-4]
