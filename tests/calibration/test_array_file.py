"""`calibrate` changes only the values in the user's array file."""

import pytest
from msgspec.structs import replace

from robot_listen import load_array
from robot_listen.calibration.array_file import encode_array
from tests.support.listening import in_room
from tests.support.replaying import run, save
from tests.support.scenes import speech

ORIGINAL = """# Kopf, März
positions = [
    [0.08, 0, 0],   # front
    [0, 0.08, 0],   # left
    [-0.08, 0, 0],  # back
    [0, -0.08, 0],  # right
]

# The second capsule was replaced.
polarity = [1, -1, 1, 1]  # see the wiring diagram
rotation_deg = 0  # from the drawing
mirror = false # upright
# end"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_only_the_changed_values_are_rewritten(tmp_path, encoding, newline):
    (path := tmp_path / "array.toml").write_text(ORIGINAL, encoding, newline=newline)
    array, original = load_array(path), path.read_bytes()
    assert encode_array(array, original) == original
    positions = ((0.075, 0, 0), *array.positions[1:])
    calibrated = replace(array, positions=positions, polarity=None, mirror=True, channels=(1, 0, 2, 3))
    path.write_bytes(encode_array(calibrated, original))
    expected = ORIGINAL.replace("[0.08,", "[0.075,").replace("1, -1", "1, 1").replace("false", "true")
    expected += "\nchannels = [1, 0, 2, 3]\n"
    assert path.read_bytes() == expected.replace("\n", newline).encode(encoding)
    assert load_array(path) == replace(calibrated, polarity=(1, 1, 1, 1))


def test_the_command_keeps_every_comment(tmp_path):
    (path := tmp_path / "array.toml").write_text(ORIGINAL.replace("1, -1", "1, 1"), "utf-8")
    mounted = replace(load_array(), rotation_deg=40)
    clips = [save(tmp_path / f"{deg}.wav", in_room([(speech(0)[0], deg, 1)], mounted)) for deg in (0, 90)]
    run("calibrate", "--array", path, "--out", path, "--from", *clips)
    assert load_array(path).rotation_deg == pytest.approx(40, abs=5)
    comments = [line.partition("#")[2] for line in ORIGINAL.splitlines()]
    assert [line.partition("#")[2] for line in path.read_text("utf-8").splitlines()][
        : len(comments)
    ] == comments
