"""What users keep opens in every later release. Add files to tests/stored, and never change those there."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from robot_listen import load_array
from robot_listen.capture.pieces import Gap, length
from robot_listen.config import load_config
from robot_listen.control import Ignore, Speaking, Yaw
from robot_listen.events import decode
from robot_listen.recording.format import Recording, runs
from tests.support.replaying import rows_of, run
from tests.support.running import off_by
from tests.support.simulation import simulate, truths

V1 = Path(__file__).parent / "stored/v1"


@pytest.fixture(params=["as written", "saved on Windows"])
def stored(request, tmp_path):
    folder = shutil.copytree(V1, tmp_path / "stored")
    if request.param == "saved on Windows":
        for path in (*folder.rglob("*.toml"), *folder.rglob("*.json*")):
            path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    return folder


def test_a_calibrated_array(stored):
    array = load_array(stored / "array.toml")
    assert (array.microphone_channels, array.loopback, array.channel_count) == ((1, 2, 3, 4), 5, 6)
    assert array.mounted_positions[1] == pytest.approx((0.0216, 0.0236, 0), abs=1e-4)


def test_settings(stored):
    config = load_config(stored / "robot.toml")
    assert (config.name, config.ignore_sectors_deg) == ("waiter", ((170, 190),))
    assert (config.array.rotation_deg, config.vad.hangover_s, config.recognition.beam_size) == (-42.5, 0.7, 2)
    assert config.service.keys == str(stored / "keys")


def test_a_recording(stored, tmp_path):
    (folder,) = runs(stored / "recordings")
    pieces = list(Recording(folder).pieces())
    assert sum(map(length, pieces)) == 75_506
    marks = [piece for piece in pieces if isinstance(piece, Gap | Yaw | Speaking | Ignore)]
    assert marks == [Speaking(0), Ignore(((10, 30),)), Gap(4000), Yaw(30, 0.35)]
    run("replay", folder, "--out", tmp_path / "solution.tsv")
    [(azimuth_deg, text)] = rows_of(tmp_path / "solution.tsv").values()
    assert off_by(azimuth_deg, 200) < 3
    assert text == "please bring a glass of water to the table"


def test_an_event_log():
    lines = (V1 / "events.jsonl").read_bytes().splitlines()
    assert len({decode(line).type for line in lines}) == 7
    for line in lines:
        assert json.loads(line).items() <= msgspec.to_builtins(decode(line)).items()


def test_a_description(stored, tmp_path):
    [truth] = truths(simulate(tmp_path / "set", "--scenes", stored / "scenes.json"))
    [talker] = truth["talkers"]
    walked_deg = 10 * (talker["end"] - 6.477)
    assert off_by(talker["azimuth"], 89.2 + walked_deg - (135.657 - 90)) < 0.5
