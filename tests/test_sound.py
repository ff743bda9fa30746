"""Each talker's cleaned audio among the events."""

import base64
import json
import runpy
from itertools import groupby

import numpy as np
import pytest
import soundfile
from scipy import signal

from robot_listen import Listener, Settings, load_array
from robot_listen.control import Speaking, Yaw
from robot_listen.dsp.stft import HOP, STEP, InverseStft, Stft
from robot_listen.settings import VadSettings
from robot_listen.units import RATE
from tests.support import echoes
from tests.support.listening import comparable, in_room, listen, mixed, of
from tests.support.manual import ROOT
from tests.support.replaying import run
from tests.support.running import words
from tests.support.scenes import free_field, plane_wave, speech

SOUND, RING = Settings(sound=True), load_array("ring16")


def sound_of(events, length, utterance=None):
    """Laid out on the audio clock."""
    laid = np.zeros(length + 2 * STEP)
    for event in of("sound", events):
        if utterance in (None, event.utterance):
            pcm = np.frombuffer(event.pcm, "<i2") / 32768
            laid[round(event.start * RATE) :][: len(pcm)] += pcm
    return laid[:length]


def share_db(sound, voice):
    """The part of `sound` that is `voice` at this very timing, over the rest."""
    part = voice * (sound @ voice) / (voice @ voice)
    return 10 * np.log10((part @ part) / ((sound - part) @ (sound - part)))


def placed(mono, start_s, length):
    return np.pad(mono, (round(start_s * RATE), length))[:length]


def assert_in_order(events):
    for end in of("speech_end", events):
        own = [e for e in events if e.type in ("speech_start", "sound", "speech_end")]
        own = [event for event in own if event.utterance == end.utterance]
        assert [kind for kind, _ in groupby(e.type for e in own)] == ["speech_start", "sound", "speech_end"]
        sounds = own[1:-1]
        stops = [round(sound.start * RATE) + len(sound.pcm) // 2 for sound in sounds]
        assert [round(sound.start * RATE) for sound in sounds[1:]] == stops[:-1]
        assert all(0 < len(sound.pcm) <= 2 * STEP for sound in sounds)
        assert stops[-1] / RATE >= end.end - 0.001
    assert [sound.seq for sound in of("sound", events)] == list(range(1, len(of("sound", events)) + 1))


def test_the_inverse_transform_gives_the_samples_back():
    window = np.hanning(4 * HOP + 1)[:-1].astype(np.float32)
    tone = np.sin(0.3 * np.arange(5 * STEP), dtype=np.float32)
    forward, inverse = Stft(1, window), InverseStft(window)
    again = np.concatenate([inverse.process(forward.process(step)[:, 0]) for step in tone.reshape(5, 1, -1)])
    assert again[3 * HOP + STEP :] == pytest.approx(tone[STEP : -3 * HOP], abs=1e-3)


def test_sound_is_only_added_and_only_when_asked_for():
    scene = free_field(speech(0)[0], 70)
    plain, events = listen(scene), listen(scene, settings=SOUND)
    assert of("sound", events)
    assert comparable(plain) == comparable([event for event in events if event.type != "sound"])


@pytest.mark.parametrize("level", [1e-3, 4.0])
def test_it_is_the_whole_voice_on_time_at_a_steady_level_with_less_noise(level):
    mono = speech(0)[0]
    scene = level * free_field(mono, 70, lead_s=3, snr_db=8)
    events = listen(scene, settings=SOUND)
    assert_in_order(events)
    sound, voice = sound_of(events, len(scene)), placed(mono, 3, len(scene))
    spoken = slice(3 * RATE, 3 * RATE + len(mono))
    assert (
        share_db(sound[spoken], voice[spoken])
        > share_db(scene[spoken, 0], plane_wave(voice, 70, RING)[spoken, 0]) + 2
    )
    assert 0.03 < sound[spoken].std() < 0.1
    assert np.abs(sound).max() < 0.95
    sounds, (start,) = of("sound", events), of("speech_start", events)
    assert sounds[0].start < start.start
    assert max(sound.at - sound.start for sound in sounds if sound.at > start.at) < 0.12
    for edge in (sounds[0].pcm[:16], sounds[-1].pcm[-16:]):
        assert np.abs(np.frombuffer(edge, "<i2")).max() < 30


def test_a_shout_after_a_murmur_is_not_clipped():
    mono = speech(0)[0]
    scene = free_field(np.concatenate([0.02 * mono, 4 * mono]), 70, snr_db=70)
    events = listen(scene, settings=SOUND)
    sound = sound_of(events, len(scene))
    assert 0.2 < np.abs(sound).max() < 0.95
    assert np.abs(np.diff(sound)).max() < 1  # nor does it wrap round


def test_two_talkers_at_once_get_a_stream_each():
    first, second = speech(9)[0], speech(6)[0]
    scene = mixed(free_field(first, 40, lead_s=2), free_field(second, 200, lead_s=3.5, seed=1))
    events = listen(scene, settings=SOUND)
    assert_in_order(events)
    both = slice(4 * RATE, round(3.5 * RATE) + len(second))
    for start, mono, start_s in zip(of("speech_start", events), (first, second), (2, 3.5), strict=True):
        sound = sound_of(events, len(scene), start.utterance)
        assert share_db(sound[both], placed(mono, start_s, len(scene))[both]) > 8


def test_a_recogniser_understands_it_in_a_noisy_room(recogniser):
    (mono, text), rng = speech(3), np.random.default_rng(0)
    roar = signal.lfilter([1], [1, -0.7], rng.standard_normal(len(mono) + 4 * RATE))
    scene = in_room([(mono, 60, 3), (roar * mono.std() / roar.std(), 190, 0)], RING)[: len(roar)]
    pcm = b"".join(sound.pcm for sound in of("sound", listen(scene, settings=SOUND)))
    assert words(recogniser.transcribe(np.frombuffer(pcm, "<i2") / np.float32(32768)).text) == words(text)


@pytest.mark.parametrize("block", [160, 777])
def test_the_bytes_do_not_depend_on_the_blocks(block):
    scene = free_field(speech(0)[0], 70, snr_db=10)
    assert comparable(listen(scene, settings=SOUND, block=block)) == comparable(listen(scene, settings=SOUND))


def test_long_speech_that_is_cut_runs_on_with_nothing_repeated():
    scene = free_field(speech(9)[0], 70)
    events = listen(scene, settings=Settings(sound=True, vad=VadSettings(max_length_s=2)))
    assert [end.reason for end in of("speech_end", events)][:2] == ["max_length"] * 2
    assert_in_order(events)
    whole = sound_of(listen(scene, settings=SOUND), len(scene))
    assert np.array_equal(sound_of(events, len(scene)), whole)


@pytest.mark.parametrize("array", ["ring16", echoes.LOOPED])
def test_times_hold_from_the_first_sample_and_across_a_gap(array):
    mono, listener = speech(0)[0], Listener(array, settings=SOUND)
    scene = free_field(mono, 70, array, lead_s=0, tail_s=0)
    events = listener.feed(scene) + listener.skip(5000) + listener.feed(scene) + listener.finish()
    assert [end.reason for end in of("speech_end", events)] == ["gap", "stop"]
    assert_in_order(events)
    assert of("sound", events)[0].start >= 0
    voice = np.concatenate([mono, np.zeros(5000), mono])
    assert share_db(sound_of(events, len(voice)), voice) > 5


def test_the_beam_follows_a_turn_and_outlives_a_microphone():
    mono = np.pad(speech(9)[0], (2 * RATE, RATE))
    yaws_deg = np.clip(90 * (np.arange(len(mono)) / RATE - 3), 0, 120)
    scene = plane_wave(mono, 130 - yaws_deg, RING) + np.random.default_rng(0).normal(0, 1e-3, (len(mono), 4))
    scene[5 * RATE :, 1] = 0
    messages = [(n / RATE, Yaw(yaws_deg[n])) for n in range(0, len(mono), 320)]
    sound = sound_of(listen(scene, settings=SOUND, messages=messages), len(mono))
    for second in range(3, len(mono) // RATE - 1):
        part = slice(second * RATE, (second + 1) * RATE)
        assert share_db(sound[part], mono[part]) > 6, second


def test_the_robots_voice_is_not_in_it():
    assert listen(echoes.captured(echoes.echo_of()), array=echoes.LOOPED, settings=SOUND) == []
    scene = echoes.captured(echoes.with_person(echoes.echo_of(drift_ppm=100)))
    sound = sound_of(listen(scene, array=echoes.LOOPED, settings=SOUND), len(scene))
    person, robot = (
        np.abs(signal.correlate(sound, mono)).max() / np.linalg.norm(mono)
        for mono in (echoes.PERSON[0], echoes.PLAYED[round(echoes.BARGE_IN_S * RATE) :])
    )
    assert person > 8 * robot


def test_speaking_stops_it():
    scene = free_field(speech(9)[0], 70)
    events = listen(scene, settings=SOUND, messages=[(3, Speaking(30))])
    assert_in_order(events)
    assert np.flatnonzero(sound_of(events, len(scene)))[-1] < 3 * RATE


def test_replay_writes_it_as_privately_as_the_clip(tmp_path):
    soundfile.write(clip := tmp_path / "clip.flac", free_field(speech(0)[0], 70), RATE)
    clip.chmod(0o600)
    log = tmp_path / "events.jsonl"
    run("replay", clip, "--sound", "--asr", "none", "--events", log, "--out", tmp_path / "rows.tsv")
    sounds = [event for event in map(json.loads, log.read_text().splitlines()) if event["type"] == "sound"]
    assert len(base64.b64decode(sounds[1]["pcm"])) == 2 * STEP
    assert log.stat().st_mode & 0o077 == 0


def test_the_example_saves_each_utterance(tmp_path, monkeypatch, recogniser):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/stream_sound.py"))
    saved = [soundfile.read(path, dtype="float32")[0] for path in sorted(tmp_path.glob("utterance-*.wav"))]
    assert any("library" in words(recogniser.transcribe(sound).text) for sound in saved)
