"""`calibrate`, the array file's corrections, and what `doctor` learns from speech."""

import subprocess

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from robot_listen import ListenError, load_array
from robot_listen.arrays import Array
from robot_listen.calibration.array_file import encode_array
from robot_listen.calibration.learning import learn
from robot_listen.calibration.mounting import Turn, find_turn
from robot_listen.capture.takes import TakeFinder, best_take
from robot_listen.config import Config
from robot_listen.frontend.intake import Intake
from robot_listen.recording import recorder
from robot_listen.recording.format import Recording, runs
from tests.support.listening import error, listen, of
from tests.support.miswiring import SIDES_DEG, ring, spoken, wired
from tests.support.running import COMMAND, PATIENCE_S, need, off_by, run
from tests.support.scenes import free_field, speech
from tests.support.virtual_card import VirtualCard

RING, LINE = load_array(), load_array("ps-eye")
BENT = Array(positions=((0.33, 0.04, 0), (-0.04, 0.26, 0), (-0.25, -0.03, 0), (0.04, -0.35, 0)))
PYRAMID = Array(positions=(*ring(0.06).positions, (0, 0, 0.06)))


def learnt(stated, true, sides=6, **wiring):
    takes = [best_take([wired(spoken(true, n), **wiring)], TakeFinder(stated, 16000)) for n in range(sides)]
    return learn(stated, takes, [f"take {n}" for n in range(sides)])


def test_the_mounting_follows_from_two_bearings():
    assert find_turn(350, 84) == Turn(8, False)
    assert find_turn(30, 300).of_array(RING) == replace(RING, rotation_deg=30, mirror=True)
    assert (find_turn(30, 40), find_turn(30, 210)) == (None, None)
    assert find_turn(20, 290, line_deg=90) == Turn(-160, False)


@pytest.mark.parametrize(
    ("true", "stated", "wiring", "sides", "changes"),
    [
        (RING, RING, {"order": (0, 2, 1, 3)}, 2, {"Order"}),
        (RING, RING, {"signs": (1, -1, 1, 1)}, 2, {"Polarity"}),
        (RING, RING, {"late": (0, 0, 9, 9)}, 4, {"Delay"}),
        (ring(0.032), RING, {"order": (1, 0, 2, 3)}, 4, {"Order", "Size"}),
        (
            RING,
            replace(RING, rotation_deg=70, mirror=True),
            {"late": (0, 25, 0, 0)},
            4,
            {"Delay", "Rotation"},
        ),
        (BENT, replace(ring(0.3), rotation_deg=40, mirror=True), {}, 6, {"Size", "Positions", "Rotation"}),
        (LINE, LINE, {"order": (0, 2, 1, 3), "signs": (1, 1, 1, -1)}, 6, {"Order", "Polarity"}),
        (ring(0.05, 8), ring(0.05, 8), {"order": (3, 7, 0, 5, 1, 2, 6, 4)}, 4, {"Order"}),
        (ring(0.05, 3), ring(0.05, 3), {"late": (4, 0, 0)}, 6, {"Delay"}),
        (replace(PYRAMID, mirror=True, rotation_deg=100), PYRAMID, {}, 4, {"Rotation"}),
    ],
)
def test_bearings_are_right_after_calibration(tmp_path, true, stated, wiring, sides, changes):
    result = learnt(stated, true, sides, **wiring)
    assert result.doubt is None
    assert {line.split()[0].rstrip(":") for line in result.changes} == changes
    (tmp_path / "array.toml").write_bytes(encode_array(result.array))
    array = load_array(tmp_path / "array.toml")
    for azimuth_deg in (25, 320):
        scene = wired(free_field(speech(7)[0], azimuth_deg, true), **wiring)
        assert error(of("final", listen(scene, array=array))[0], azimuth_deg) < 4
    assert learnt(array, true, sides, **wiring).changes == []


@pytest.mark.parametrize(
    "array", [RING, LINE, ring(0.3), replace(RING, rotation_deg=33, device='mïc "1" \\')]
)
@pytest.mark.parametrize("sides", [2, 6])
def test_a_sound_array_is_left_as_it_is(tmp_path, array, sides):
    (tmp_path / "array.toml").write_bytes(encode_array(learnt(array, array, sides).array))
    assert load_array(tmp_path / "array.toml") == array


def test_polarity_and_delays_are_undone_whatever_the_blocks():
    array = replace(RING, polarity=(1, -1, 1, 1), delays_ms=(0, 0, 0.15, 0))
    times = np.arange(8192)[:, None] / 16000 - [0, 0, 0.00015, 0]
    samples = np.sin(2 * np.pi * 1700 * times) * [1, -1, 1, 1]
    results = []
    for size in (8192, 37):
        intake = Intake(array, 16000)
        results.append(
            np.hstack([s for n in range(0, 8192, size) for s in intake.steps(samples[n : n + size])])
        )
    np.testing.assert_array_equal(*results)
    assert np.ptp(results[0][:, 100:], axis=0).max() < 0.005 < 0.99 < results[0].max()


@pytest.mark.parametrize(
    "line", ["polarity = [1, 0]", "polarity = [1]", "delays_ms = [0, -1]", "delays_ms = []"]
)
def test_wrong_corrections_are_refused(tmp_path, line):
    (tmp_path / "a.toml").write_text(f"positions = [[0, 0, 0], [0.1, 0, 0]]\n{line}\n")
    with pytest.raises(ListenError, match=line.split()[0]):
        load_array(tmp_path / "a.toml")


def test_corrections_survive_in_a_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "CLOSE_S", 60)
    array = replace(RING, polarity=(1, -1, 1, 1), delays_ms=(0, 0, 0.563, 0.563))
    writer = recorder.Recorder(tmp_path, Config(array=array), "5f0c1e7a9b24", 10**7)
    writer.add(spoken(RING, 0))
    writer.close()
    (folder,) = runs(tmp_path)
    assert Recording(folder).config.array == array


def saved(folder, scenes):
    for number, scene in enumerate(scenes):
        soundfile.write(folder / f"{number}.flac", scene, 16000)
    return [folder / f"{number}.flac" for number in range(len(scenes))]


def test_calibrate_from_recordings_says_what_it_changed(tmp_path):
    paths = saved(tmp_path, [wired(spoken(RING, n), (0, 2, 1, 3), (1, 1, 1, -1)) / 100 for n in range(4)])
    done = run("calibrate", "--from", *paths, "--out", tmp_path / "array.toml")
    assert done.returncode == 0, done.stderr
    for line in ("`channels` is now [0, 2, 1, 3]", "channel 3 is reversed", "4 of 4 utterances fit"):
        assert line in done.stdout
    found = load_array(tmp_path / "array.toml")
    assert found == replace(RING, channels=(0, 2, 1, 3), device_channels=4, polarity=(1, 1, 1, -1))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (None, "--from FRONT LEFT"),
        (lambda: spoken(RING, 2), "not at a right angle"),
        (lambda: free_field(speech(1)[0], 117), "1.flac, a metre away"),
        (lambda: spoken(RING, 1) * [1, 0, 1, 1], "Channel 1 is dead"),
        (lambda: spoken(RING, 1)[:, :3], "1.flac: The audio has 3 channels"),
        (lambda: spoken(RING, 1)[:8000], "1.flac holds no clear speech"),
    ],
)
def test_what_cannot_be_solved_is_refused(tmp_path, second, cause):
    paths = saved(tmp_path, [spoken(RING, 0), *([second()] if second else [])])
    done = run("calibrate", "--out", tmp_path / "array.toml", "--from", *paths)
    assert (done.returncode, cause in done.stderr, (tmp_path / "array.toml").exists()) == (1, True, False)


def taken(*scenes):
    return [best_take([scene], TakeFinder(RING, 16000)) for scene in scenes]


@pytest.mark.parametrize("wall_deg", [35, 180])
def test_the_first_path_is_the_talker_though_a_reflection_is_stronger(wall_deg):
    direct, reflection = (free_field(speech(0)[0], azimuth_deg) for azimuth_deg in (0, wall_deg))
    front = 0.5 * (direct + 1.2 * np.roll(reflection, 100, axis=0))
    result = learn(RING, taken(front, spoken(RING, 1)), ["front", "left"])
    assert (result.array, result.doubt) == (RING, None)


@pytest.mark.parametrize(("turn_deg", "refused"), [(0, False), (50, True)])
def test_a_take_from_two_directions_cannot_change_the_mounting(turn_deg, refused):
    ahead, behind, left = (free_field(speech(0)[0][:32000], turn_deg + side) for side in (0, 180, 90))
    pause = np.flatnonzero(np.abs(ahead[:, 0]) > 0.1 * np.abs(ahead).max())[[0, -1]]
    front = np.concatenate([ahead[: pause[1]], behind[pause[0] :]])
    doubt = learn(RING, taken(front, left), ["front", "left"]).doubt
    assert doubt.startswith("The speech from front fits more than one") if refused else doubt is None


def test_takes_that_no_one_array_gives_are_refused():
    random = np.random.default_rng(0)
    scenes = [wired(spoken(ring(0.05, 8), n), late=random.integers(0, 20, 8)) for n in range(5)]
    takes = [best_take([scene], TakeFinder(ring(0.05, 8), 16000)) for scene in scenes]
    with pytest.raises(ListenError, match="No order, polarity, delays or positions"):
        learn(ring(0.05, 8), takes, "abcde")


def interviewed(arguments, true, sides, **wiring):
    """Answers the first `sides` requests for speech. The exit status, and the rest of the output."""
    need("pulseaudio")
    command = ["timeout", str(2 * PATIENCE_S), *COMMAND, *arguments, "--device", "pulse"]
    with (
        VirtualCard() as virtual,
        subprocess.Popen(command, env=virtual.env, stdout=subprocess.PIPE, text=True) as process,
    ):
        for place, azimuth_deg in zip(
            ("in front", "own left", "behind", "own right")[:sides], SIDES_DEG, strict=False
        ):
            assert any(place in line and "Stand" in line for line in process.stdout)
            virtual.play(
                wired(free_field(speech(0)[0][:32000], azimuth_deg, true, lead_s=0.3, tail_s=0), **wiring)
            )
        rest = process.stdout.read()
        return process.wait(), rest


def test_calibrate_finds_an_array_that_hangs_upside_down_and_turned(tmp_path):
    true, out = replace(RING, rotation_deg=130, mirror=True), tmp_path / "array.toml"
    assert interviewed(["calibrate", "--out", out], true, 2)[0] == 0
    found = load_array(out)
    assert (found.mirror, found.device, off_by(found.rotation_deg, 130) < 3) == (True, "pulse", True)
    again = run("calibrate", "--device", "pulse", "--out", out)
    assert (again.returncode, "exists" in again.stderr) == (1, True)


@pytest.mark.parametrize(
    ("wiring", "status", "line"),
    [
        ({}, 0, "Speech from 4 sides arrives as the array file says"),
        ({"signs": (1, 1, -1, 1)}, 1, "Channel 2 seems reversed"),
        ({"order": (2, 3, 0, 1)}, 1, "Bearings are 180 degrees off"),
    ],
)
def test_doctor_asks_for_speech_and_checks_it(wiring, status, line):
    done, output = interviewed(["doctor", "--asr", "none"], RING, 4, **wiring)
    assert (done, line in output) == (status, True), output
