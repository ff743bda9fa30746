"""The bundled speech, and simple scenes. Their delays share no code with the product's steering vectors."""

import csv

import numpy as np
import soundfile
import soxr

from replay.bundled import FOLDER
from robot_listen.arrays import Array, load_array

with (FOLDER / "speech/index.tsv").open(encoding="utf-8") as index:
    SPEECH = list(csv.DictReader(index, delimiter="\t"))
TEXTS = {row["file"].removesuffix(".flac"): row["text"] for row in SPEECH}


def samples_of(name):
    return soundfile.read(FOLDER / "speech" / f"{name}.flac", dtype="float32")[0]


def speech(number):
    """Mono samples at 16 kHz and their text. 0-8 are sentences, 9 is a long one, 10-13 are commands."""
    name, text = list(TEXTS.items())[number]
    samples = samples_of(name)
    return 0.2 * samples / np.abs(samples).max(), text


def plane_wave(mono, azimuth_deg, array, rate=16000):
    """(samples, mics). `azimuth_deg` is one bearing, or one for each sample."""
    angle = np.radians(np.broadcast_to(azimuth_deg, len(mono)))
    positions = np.array(array.mounted_positions)
    lead_s = (np.outer(np.cos(angle), positions[:, 0]) + np.outer(np.sin(angle), positions[:, 1])) / 343
    fine = soxr.resample(mono, rate, 16 * rate)
    places = 16 * (np.arange(len(mono))[:, None] + lead_s * rate)
    return np.interp(places, np.arange(len(fine)), fine)


def free_field(mono, azimuth_deg, array="ring16", *, lead_s=1.0, tail_s=1.5, snr_db=30, rate=16000, seed=0):
    """(samples, device channels): a talker with no echo, and each microphone's own hiss."""
    array = array if isinstance(array, Array) else load_array(array)
    voice = plane_wave(soxr.resample(mono, 16000, rate), azimuth_deg, array, rate)
    voice = np.pad(voice, ((round(lead_s * rate), round(tail_s * rate)), (0, 0)))
    hiss = np.random.default_rng(seed).standard_normal(voice.shape) * mono.std() * 10 ** (-snr_db / 20)
    channels = np.zeros((len(voice), array.channel_count), np.float32)
    channels[:, list(array.microphone_channels)] = voice + hiss
    return channels
