"""Rendered sets, measured again from their files."""

import numpy as np
import pytest
import sofar
import soundfile
from scipy import signal

from replay import bundled
from replay.datasets import clarity
from replay.datasets.discovery import find_clips
from replay.datasets.speaker_adapt import TargetSamples
from replay.datasets.yaw_files import read_yaw
from replay.scoring.clarity import read_scene_labels
from replay.scoring.metric import read_labels
from replay.simulation import ambisonics
from replay.simulation.description import write_json
from replay.simulation.sounds import file_seconds
from robot_listen.arrays import load_array
from tests.support.running import off_by
from tests.support.scenes import SPEECH
from tests.support.simulation import (
    METADATA,
    SCENES,
    decibels,
    edited,
    hearing_aids,
    load,
    localise,
    noise_speech,
    simulate,
    track_at,
    truths,
)

CLEAN = "--rt60 0 --steady-noises 0 --test-clips 0"


def level_talkers(description):
    """The localiser looks along the horizon."""
    for scene in description["scenes"]:
        scene["sources"] = scene["sources"][:1]
        scene["sources"][0]["position"][2] = scene["listener"]["position"][2]


def render_level(root, *options):
    simulate(root, *options, "--describe-only")
    return simulate(root, "--scenes", edited(root, level_talkers))


def microphones(root, truth):
    array = load_array(root / "array.toml")
    audio, rate = soundfile.read(root / truth["audio"])
    assert (rate, audio.shape[1]) == (array.rate, array.channel_count)
    return audio[:, array.microphone_channels], rate, array.mounted_positions


def test_the_contest_layout(tmp_path):
    root = simulate(tmp_path / "set", "--clips 2 --parts")
    assert (root / "test.tsv").read_text() == "audio\naudio/test/test_000000.flac\n"
    labels = read_labels(root / "val.tsv") + read_labels(root / "test_labels.tsv")
    assert sorted(label.name for label in labels) == [clip.name for clip in find_clips([root / "audio"])]
    for label, truth, scene in zip(labels, truths(root), load(root / "scenes.json")["scenes"], strict=True):
        mixture, rate = soundfile.read(label.path)
        assert (mixture.shape, rate, soundfile.info(label.path).subtype) == ((480_000, 4), 16000, "PCM_16")
        [talker] = truth["talkers"]
        assert (label.azimuth_deg, label.text) == (talker["azimuth"], talker["text"])
        target, rest = (
            soundfile.read(root / f"parts/{scene['name']}_{p}.wav")[0] for p in ("target", "interference")
        )
        assert np.abs(target + rest - mixture).max() < 2**-14
        spoken = target[int(talker["start"] * rate) : int((talker["end"] + 0.1) * rate)]
        assert np.sum(spoken**2) > 0.99 * np.sum(target**2)
        source = scene["sources"][0]
        first = round(source["start_s"] * rate)
        span = slice(
            first, first + soundfile.info(bundled.FOLDER / source["files"][0].removeprefix("bundled:")).frames
        )
        assert decibels(target[span], rest[span]) == pytest.approx(label.snr_db, abs=0.1)


def test_a_point_noise_is_as_far_under_the_talker_as_was_asked(tmp_path):
    speech = noise_speech(tmp_path)
    options = "--clips 1 --test-clips 0 --seconds 3 --steady-noises 1 --snr 7 --rt60 0 --describe-only"
    root = simulate(tmp_path / "set", options, "--speech", speech, "--noise", tmp_path)

    def only_points(description):
        [scene] = description["scenes"]
        scene["sources"] = [source for source in scene["sources"] if "position" in source]

    [truth] = truths(simulate(root, "--scenes", edited(root, only_points)))
    assert truth["snr_db"] == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize(
    ("style", "array"),
    [("contest", "ring16"), ("contest", "respeaker-usb"), ("contest", "uma8"), ("clarity", "ring16")],
)
def test_the_localiser_finds_the_label_before_and_after_a_turn(tmp_path, style, array):
    options = f"{CLEAN} --seconds 3" if style == "contest" else "--rt60 0 --snr 60 --start 0.1"
    root = tmp_path / "set"
    simulate(root, f"--style {style} --array {array} --clips 3 --turn 60..170 --describe-only {options}",
             "--speech", noise_speech(tmp_path))  # fmt: skip

    def turn_in_the_middle(description):
        level_talkers(description)
        for scene in description["scenes"]:
            scene.pop("snr_db", None)
            scene["listener"]["turn"]["start_s"] = scene["sources"][0]["start_s"] + 0.7

    simulate(root, "--scenes", edited(root, turn_in_the_middle))
    for truth, label in zip(truths(root), read_labels(root / "val.tsv"), strict=True):
        [talker], heard = truth["talkers"], microphones(root, truth)
        before = localise(*heard, talker["start"] + 0.1, talker["start"] + 0.6)
        after = localise(*heard, talker["end"] - 0.5, talker["end"])
        assert off_by(before, talker["track"][0][1]) <= 1
        assert off_by(after, label.azimuth_deg) <= 1
        assert off_by(before, after) >= 58
        yaw = read_yaw(label.path)
        assert off_by([before + yaw[0].yaw_deg, after + yaw[-1].yaw_deg], talker["azimuth_world"]).max() <= 1
        middle = truth["turn"]["start_s"] + truth["turn"]["seconds"] / 2
        reading = min(yaw, key=lambda reading: abs(reading.time - middle))
        assert off_by(track_at(talker, reading.time) + reading.yaw_deg, talker["azimuth_world"]) < 1


def test_a_mounted_array_of_many_microphones(tmp_path):
    ring = [[0.05 * np.cos(k * 0.6), 0.05 * np.sin(k * 0.6), 1.0] for k in range(10)]
    (tmp_path / "mine.toml").write_text(
        f"positions = {np.array(ring).tolist()}\nmirror = true\nrotation_deg = 40"
    )
    root = render_level(tmp_path / "set", f"--clips 1 --seconds 3 {CLEAN} --array", tmp_path / "mine.toml")
    [truth] = truths(root)
    [talker] = truth["talkers"]
    assert load_array(root / "array.toml") == load_array(tmp_path / "mine.toml")
    assert off_by(localise(*microphones(root, truth), talker["start"], talker["end"]), talker["azimuth"]) <= 1


def test_a_walking_talker_is_where_the_track_says(tmp_path):
    root = render_level(
        tmp_path / "set", f"--clips 2 --seconds 3 --walk 40 {CLEAN} --speech", noise_speech(tmp_path)
    )
    for truth in truths(root):
        [talker], heard = truth["talkers"], microphones(root, truth)
        times = talker["start"] + np.array([0.2, 1.0, 1.8])
        found = [localise(*heard, time - 0.05, time + 0.05) for time in times]
        assert off_by(found, [track_at(talker, time) for time in times]).max() <= 1.5
        assert off_by(found[0], found[-1]) == pytest.approx(40 * 1.6, abs=2)


@pytest.mark.parametrize(("array", "loopback"), [("ring16", 4), ("respeaker-usb", 5)])
def test_the_robots_voice_and_its_loopback(tmp_path, array, loopback):
    root = tmp_path / "set"
    simulate(root, f"--clips 1 --seconds 10 --own-voice 15 --array {array} --describe-only {CLEAN}")

    def quiet(description):
        [scene] = description["scenes"]
        scene["sources"] = scene["sources"][:: len(scene["sources"]) - 1]
        del scene["sensor_noise_db"]

    [truth] = truths(simulate(root, "--parts --scenes", edited(root, quiet)))
    [talker], [robot] = truth["talkers"], truth["robot"]
    assert robot["start"] < talker["start"] < robot["end"]
    assert truth["snr_db"] == pytest.approx(-15, abs=2)
    assert load_array(root / "array.toml").loopback == loopback
    playback = soundfile.read(root / truth["audio"])[0][:, loopback]
    echo = soundfile.read(root / "parts/val_000000_interference.wav")[0][:, 0]
    cross = np.fft.rfft(echo) * np.fft.rfft(playback).conj()
    lag = np.fft.irfft(cross / (np.abs(cross) + 1e-9)).argmax()
    assert 0 < lag / 16000 - load(root / "scenes.json")["scenes"][0]["sources"][1]["delay_s"] < 0.0015
    # What the best linear filter leaves of the echo is the loudspeaker's distortion.
    past = np.lib.stride_tricks.sliding_window_view(playback[:-lag], 200)[::7]
    now = echo[lag + 160 :][::7][: len(past)]
    assert -45 < decibels(now - past @ np.linalg.lstsq(past, now)[0], now) < -20


def weighted_snr_db(target, rest):
    hertz = [0, 150, 250, 350, 450, 4000, 4800, 5800, 7000, 8500, 9500, 22050]
    gains = [0.0001, 0.0103, 0.0261, 0.0419, 0.0577, 0.0577, 0.046, 0.0343, 0.0226, 0.0110, 0.0001, 0.0001]
    weights = np.interp(np.fft.rfftfreq(len(target), 1 / 44100), hertz, gains)
    return max(
        decibels(*(weights * abs(np.fft.rfft(part[:, ear])) for part in (target, rest))) for ear in (0, 1)
    )


def test_the_clarity_layout(tmp_path):
    root = simulate(tmp_path / "set", "--style clarity --clips 3 --seed 2 --parts")
    labels, entries = read_scene_labels(root), load(root / METADATA / "scenes.dev.json")
    assert [clip.name for clip in find_clips([root])] == ["S00001", "S00002", "S00003"]
    [room] = load(root / METADATA / "rooms.dev.json")
    described = load(root / "scenes.json")["scenes"]
    for label, entry, truth, scene in zip(labels, entries, truths(root), described, strict=True):
        [talker], name = truth["talkers"], entry["scene"]
        assert label.text == talker["text"]
        assert off_by(label.azimuth_deg, talker["azimuth"]) < 0.01
        places = [room["interferers"][one["position"] - 1]["position"] for one in entry["interferers"]]
        assert places == [source["position"] for source in scene["sources"][1:]]
        assert [one["type"] for one in entry["interferers"]] == truth["interferers"]

        mixture = hearing_aids(root, name)
        assert mixture.shape == (entry["duration"] + 255, 6)
        target, rest = (
            soundfile.read(root / SCENES / f"{name}_{p}.wav")[0] for p in ("target", "interference")
        )
        assert np.abs(target + rest - mixture).max() < 2**-14
        span = slice(entry["target"]["time_start"], entry["target"]["time_end"])
        assert weighted_snr_db(target[span], rest[span]) == pytest.approx(entry["SNR"], abs=0.1)
        assert entry["SNR"] == pytest.approx(scene["snr_db"], abs=0.001)

        reference = soundfile.read(root / SCENES / f"{name}_reference.wav")[0]
        assert np.abs(reference[span.stop + 2000 :]).max() < 1e-3 < np.abs(reference[span]).max()
        yaw = read_yaw(label.path)  # from the view vector, which points at the talker
        bearings = label.bearing_deg(np.array([reading.time for reading in yaw]))
        assert off_by([-reading.yaw_deg for reading in yaw], bearings).max() < 0.01


def test_speaker_adapt_holds_other_sentences_of_the_target(tmp_path):
    root = simulate(tmp_path / "set", "--style clarity --clips 2 --order 1 --rt60 0")
    voices = {f"bundled:speech/{row['file']}": row["voice"] for row in SPEECH}
    for scene, clip in zip(load(root / "scenes.json")["scenes"], find_clips([root]), strict=True):
        [said], samples = (scene["sources"][0][key] for key in ("files", "voice_samples"))
        assert said not in samples
        assert {voices[name] for name in samples} == {voices[said]}
        [written] = TargetSamples().of(clip.path)
        assert soundfile.info(written).duration == pytest.approx(sum(map(file_seconds, samples)), abs=0.01)


def test_an_unknown_speaker_gets_no_voice_samples(tmp_path):
    table = noise_speech(tmp_path)
    (tmp_path / "other.wav").write_bytes((tmp_path / "hiss.wav").read_bytes())
    table.write_text("file\ttext\tspeaker\nhiss.wav\ta b c\tcv-unknown\nother.wav\td e f\tcv-unknown\n")
    root = simulate(tmp_path / "set", "--style clarity --clips 2 --describe-only --speech", table)
    assert not any("voice_samples" in scene["sources"][0] for scene in load(root / "scenes.json")["scenes"])


def turn_bearings(root, *, sphere):
    """Each scene's bearings, found and labelled, before and after its turn."""
    for label in read_scene_labels(root):
        audio, (start, end) = hearing_aids(root, label.name), label.span_s
        for first, last in ((start + 0.05, start + 0.45), (end - 0.5, end)):
            found = localise(audio, clarity.RATE, clarity.MICROPHONES, first, last, sphere=sphere)
            yield found, label.bearing_deg(np.array([first]))[0]


def late_turns(root, *options):
    simulate(root, "--style clarity --snr 60 --start 0.1 --describe-only", *options)

    def delay(description):
        for scene in description["scenes"]:
            scene["listener"]["turn"]["start_s"] = 0.7

    return simulate(root, "--scenes", edited(root, delay))


def test_the_localiser_finds_the_label_at_the_hearing_aids(tmp_path):
    root = late_turns(tmp_path / "set", "--clips 4 --rt60 0 --speech", noise_speech(tmp_path))
    found, labelled = np.array(list(turn_bearings(root, sphere=True))).T
    assert off_by(found, labelled).max() <= 1
    assert off_by(labelled[::2], 0).min() >= 15


def write_sofa(path, ears):
    """Microphones in free air, whose delays any localiser knows. The left ear uses `Data_Delay`."""
    azimuth, elevation = np.meshgrid(np.arange(0, 360, 15.0), np.arange(-75, 76, 15.0))
    across, up = np.radians(azimuth.ravel()), np.radians(elevation.ravel())
    directions = np.array([np.cos(across) * np.cos(up), np.sin(across) * np.cos(up), np.sin(up)])
    delays = 40 - directions.T @ np.array(ears).T / 343 * 48000
    sofa = sofar.Sofa("SimpleFreeFieldHRIR")
    sofa.Data_Delay = np.floor(delays - 20) * [1, 0]
    sofa.Data_IR = np.sinc(np.arange(96) - (delays - sofa.Data_Delay)[..., None])
    sofa.SourcePosition = np.column_stack([azimuth.ravel(), elevation.ravel(), np.ones(azimuth.size)])
    sofa.Data_SamplingRate = 48000
    sofar.write_sofa(str(path), sofa)
    return path


@pytest.mark.parametrize("pairs", [1, 3])
def test_a_head_from_sofa_files(tmp_path, pairs):
    ears = np.reshape(clarity.MICROPHONES, (3, 2, 3)) if pairs == 3 else [[[0, 0.0875, 0], [0, -0.0875, 0]]]
    heads = [
        part for k, pair in enumerate(ears) for part in ("--head", write_sofa(tmp_path / f"{k}.sofa", pair))
    ]
    root = late_turns(tmp_path / "set", "--clips 2 --rt60 0 --speech", noise_speech(tmp_path), *heads)
    found, labelled = np.array(list(turn_bearings(root, sphere=False))).T
    assert off_by(found, labelled).max() <= 1
    front, back = (hearing_aids(root, "S00001")[-60_000:-50_000, pair] for pair in (0, 4))
    hertz, cross = signal.csd(back, front, clarity.RATE, nperseg=441)
    assert np.angle(cross[10]) / (2 * np.pi * hertz[10]) == pytest.approx(2 * 0.0076 / 343, rel=0.15)


def test_measured_room_responses(tmp_path):
    """Fifth order at 48 kHz, in the axes of a listener who looks along +y, with negative coordinates."""
    here, target, others = (-1.0, 0.0, 1.2), (-2.0, 1.0, 1.2), [(1.0, 1.0, 1.2), (0.0, -2.0, 1.2)]
    room = clarity.Room(
        "R7",
        "5x5x2",
        clarity.Facing(target, (1, 0, 0)),
        clarity.Facing(here, (0, 1, 0)),
        [*map(clarity.Placed, others)],
    )
    write_json(tmp_path / "rooms.json", [room])
    for key, place in zip(("t", "i1", "i2"), (target, *others), strict=True):
        x, y, z = np.subtract(place, here)
        response = np.zeros((600, 36))
        response[200] = 0.1 * ambisonics.harmonics(5, np.array([[y], [-x], [z]]))[:, 0]
        soundfile.write(tmp_path / f"HOA_R7_{key}.wav", response, 48000, "FLOAT")
    options = "--clips 1 --speech", noise_speech(tmp_path), "--measured", tmp_path / "rooms.json"
    root = late_turns(tmp_path / "set", *options)
    found, labelled = np.array(list(turn_bearings(root, sphere=True))).T
    assert off_by(found, labelled).max() <= 1
    assert truths(root)[0]["talkers"][0]["azimuth_world"] == 135
