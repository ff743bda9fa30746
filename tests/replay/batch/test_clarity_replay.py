import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
import soundfile
from scipy.special import eval_legendre, spherical_jn, spherical_yn

from replay.datasets import clarity
from replay.datasets.yaw_files import read_yaw
from robot_listen.errors import ListenError
from robot_listen.events import decode
from robot_listen.units import signed_angle
from tests.support.listening import mixed, of
from tests.support.replaying import rows_of, run, save
from tests.support.scenes import free_field, speech

RATE = clarity.RATE
DATA = Path("set") / clarity.DATA_FOLDER
SCENES = DATA / "dev/scenes"
# The target is at 180 degrees in the room. The head turns from 150 through 180 to 190, at 2.0-2.2 s.
ROOM = clarity.Room(
    "R007", "5x5x2", clarity.Facing((-1, 2, 1.2), (1, 0, 0)), clarity.Facing((1, 2, 1.2), (-1, 0, 0)), []
)
TURN = clarity.Head([clarity.Rotation(2.0 * RATE, 150), clarity.Rotation(2.2 * RATE, -170)])


def scene(name, snr, *types):
    interferers = [clarity.Interferer(1, 0, 4 * RATE, kind, "x.wav", 0) for kind in types]
    target = clarity.Target("T1", RATE, 3 * RATE)
    return clarity.SceneEntry("dev", "R20007", name, target, 4 * RATE, interferers, snr, TURN)


@pytest.fixture(autouse=True)
def _data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SCENES.mkdir(parents=True)
    (DATA / "metadata").mkdir()
    for name, content in {
        "scenes.dev": [scene("S1", -7, "noise", "music"), scene("S2", 2, "speech", "speech")],
        "rooms.dev": [ROOM],
        "target_speech_list": [clarity.Sentence("T1", "Come here.")],
    }.items():
        (DATA / f"metadata/{name}.json").write_bytes(msgspec.json.encode(content))


def test_the_true_bearing_follows_the_turn():
    samples = np.array([0, 2.05, 2.1, 4]) * RATE
    assert clarity.true_bearing_deg(scene("S", 0), ROOM, samples) == pytest.approx([30, 23.75, 10, 350])


def test_free_field_steering_of_the_head_array_fits_a_rigid_sphere():
    radius, orders = clarity.HEAD_RADIUS_M, np.arange(35)[:, None]
    wavenumbers = 2 * np.pi * np.linspace(200, 7500, 120) / 343
    towards = np.exp(1j * np.radians(np.arange(360)))

    def along(positions):
        return np.column_stack([towards.real, towards.imag]) @ np.array(positions)[:, :2].T

    slopes = [
        bessel(orders, wavenumbers * radius, derivative=True) for bessel in (spherical_jn, spherical_yn)
    ]
    modes = (2 * orders + 1) * 1j**orders / (slopes[0] - 1j * slopes[1])
    legendre = eval_legendre(orders[:, :, None], along(clarity.MICROPHONES)[::5] / radius)
    sphere = np.einsum("nf,nam->fam", modes, legendre)
    steering = np.exp(-1j * wavenumbers[:, None, None] * along(clarity.head_array().positions).T)
    found = (np.abs(sphere / np.abs(sphere) @ steering) ** 2).sum(axis=0).argmax(axis=1)
    truth = np.arange(0.0, 360, 5)
    errors = np.abs(signed_angle(found - truth))
    assert errors.mean() < 4
    assert errors.max() <= 15
    assert errors[np.abs(signed_angle(truth)) <= 35].mean() < 1.5


def test_head_rotation_is_read_as_yaw_from_the_view_vector():
    yaw = clarity.head_yaw_deg(scene("S", 0), np.arange(4.0 * RATE))
    coded = clarity.encode_rotation(yaw, ROOM)
    assert coded[[0, -1]] == pytest.approx([150 / 180, -170 / 180])
    save(clarity.rotation_path(SCENES, "S1"), coded, RATE, "FLOAT")
    headings = {round(h.time, 2): h.yaw_deg for h in read_yaw(clarity.mix_paths(SCENES, "S1")[0])}
    assert [headings[0], headings[2.1], headings[3.99]] == pytest.approx([-30, -10, 10], abs=0.01)


def test_a_scenes_files_are_joined_into_one_clip(caplog):
    heard = free_field(speech(0)[0], 25, clarity.head_array(), rate=RATE)
    for name in ("S1", "S2"):
        for path, pair in zip(clarity.mix_paths(SCENES, name), np.hsplit(heard, 3), strict=True):
            save(path, pair, RATE)
        save(clarity.rotation_path(SCENES, name), np.full(len(heard), -0.5), RATE, "FLOAT")
        save(clarity.reference_path(SCENES, name), heard[:, 0], RATE)
    save(DATA / "dev/speaker_adapt/T1.wav", heard[:, 0], RATE)
    clarity.mix_paths(SCENES, "S2")[2].unlink()
    with pytest.raises(ListenError, match="1 of 2"):
        run("replay", "set", "--asr", "none", "--jobs", "1", "--events", "events.jsonl")
    assert "S2_mix_CH3.wav" in caplog.text
    assert rows_of(Path("solution.tsv"))["S1"][0] == pytest.approx(25, abs=3)
    final = json.loads(Path("events.jsonl").read_text().splitlines()[-1])
    assert signed_angle(final["azimuth_world_deg"] - final["azimuth_deg"]) == pytest.approx(90, abs=0.2)
    figures = json.loads(run("score", "set", "solution.tsv", "--json", "--report", "report.html"))
    assert figures["clips"] == 2
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.count('<polyline class="true"') == 1, "S1's truth crosses 0 degrees in one piece."
    assert page.count("No map") == 1


def test_events_are_scored_against_the_moving_truth_beside_the_constant_answer():
    Path("solution.tsv").write_text("audio\tazimuth_rel_robot_deg\ttext\nS1\t352\tcome here\nS2\t0\tcome\n")
    # The first is before the target speaks, and the last is another talker's.
    bearings = [(0.5, 200, 1), (1.5, 32, 1), (2.1, 14, 1), (2.9, 350, 1), (2.9, 80, 2)]
    lines = [
        {"type": "bearing", "audio": "S1", "at": at, "azimuth_deg": deg, "talker": who}
        for at, deg, who in bearings
    ]
    Path("events.jsonl").write_text("\n".join(map(json.dumps, lines)))
    command = "score", DATA / "metadata/scenes.dev.json", "solution.tsv", "--events", "events.jsonl"
    figures = json.loads(run(*command, "--json"))
    expected = {
        "mae_deg": 6,
        "constant_mae_deg": 10,
        "wer": 0.25,
        "moving_mae_deg": 24,
        "moving_best_talker_mae_deg": 2,
        "moving_constant_mae_deg": 15,
        "moving_covered": 0.125,
    }
    assert {key: figures[key] for key in expected} == expected
    assert {name: band["mae_deg"] for name, band in figures["by_snr"].items()} == {
        "-12 to -6 dB": 2,
        "0 to 6 dB": 10,
    }
    covered = {name: group["moving_covered"] for name, group in figures["by_interferers"].items()}
    assert covered == {"music+noise": 0.25, "speech": 0, "all without speech": 0.25, "all with speech": 0}
    assert "music+noise" in run(*command)


def test_broken_metadata_is_refused_with_its_place():
    path = DATA / "metadata/scenes.dev.json"
    path.write_text(path.read_text().replace('"SNR":2', '"SNR":"loud"'))
    with pytest.raises(ListenError, match=r"scenes\.dev\.json.*\$\[1\]\.SNR"):
        run("score", path, "solution.tsv")


def two_talkers(name):
    """Somebody says more at 100 degrees, and then the person of sentences 1, 4 and 7 speaks at 20."""
    other, target = (
        free_field(speech(sentence)[0], deg, clarity.head_array(), rate=RATE, lead_s=lead_s)
        for sentence, deg, lead_s in ((6, 100, 0.5), (1, 20, 5.5))
    )
    for path, pair in zip(clarity.mix_paths(SCENES, name), np.hsplit(mixed(other, target), 3), strict=True):
        save(path, pair, RATE)


@pytest.mark.parametrize("sample", ["S1.wav", "T1.wav", "T1_b.flac"])
def test_the_row_is_of_the_voice_in_speaker_adapt(sample):
    two_talkers("S1")
    two_talkers("S3")
    save(DATA / "dev/speaker_adapt" / sample, speech(9)[0])
    save(DATA / "dev/speaker_adapt/T10.wav", speech(0)[0])
    run("replay", "set", "--asr", "none", "--jobs", "1", "--events", "events.jsonl")
    bearings = {name: row[0] for name, row in rows_of(Path("solution.tsv")).items()}
    assert bearings == pytest.approx({"S1": 20, "S3": 100}, abs=5)
    finals = of("final", map(decode, Path("events.jsonl").read_bytes().splitlines()))
    assert [final.person for final in finals] == [None, "target", None, None]


def test_others_words_make_no_row_for_the_target(caplog):
    two_talkers("S1")
    save(DATA / "dev/speaker_adapt/S1.wav", speech(9)[0])
    for path in clarity.mix_paths(SCENES, "S1"):
        save(path, soundfile.read(path, 5 * RATE)[0], RATE)
    run("replay", "set", "--asr", "none", "--jobs", "1")
    assert rows_of(Path("solution.tsv")) == {"S1": (0, "")}
    assert "Nobody sounds like the target" in caplog.text


def test_a_useless_voice_sample_is_named_and_costs_no_row(caplog):
    two_talkers("S1")
    save(DATA / "dev/speaker_adapt/S1.wav", np.zeros(32000))
    with pytest.raises(ListenError, match="1 of 1"):
        run("replay", "set", "--asr", "none", "--jobs", "1")
    assert "S1.wav holds no clear speech" in caplog.text
    assert rows_of(Path("solution.tsv"))["S1"][0] == pytest.approx(100, abs=5)
