"""Settings and array files, as people write and save them."""

import tomllib
from pathlib import Path

import msgspec
import pytest

from robot_listen import ListenError, load_array
from robot_listen.config import Config, load_config, read_phrases
from robot_listen.toml_files import BUNDLED
from tests.support.manual import text_of

PAIR = "positions = [[0, 0.05, 0], [0, -0.05, 0]]\n"


def leaves(values, prefix=""):
    return {
        name
        for key, value in values.items()
        for name in (leaves(value, f"{key}.") if isinstance(value, dict) else [prefix + key])
    }


def test_the_default_file_states_every_default():
    assert load_config(BUNDLED / "default.toml") == Config()
    stated = leaves(tomllib.loads((BUNDLED / "default.toml").read_text()))
    unset = {"array", "people", "grammar"}
    unset |= {"service.device", "service.input", "service.playback", "service.keys"}
    unset |= {f"bag.{key}" for key in ("audio_topic", "format", "odometry_topic", "imu_topic", "head_joint")}
    assert leaves(msgspec.to_builtins(Config())) - stated == unset


def test_the_manual_lists_every_setting():
    manual = text_of("settings")
    assert [key for key in leaves(msgspec.to_builtins(Config())) if f"`{key}`" not in manual] == []


def test_a_bundled_file_is_found_by_name():
    assert load_config(Path("fast")) == load_config(BUNDLED / "fast.toml") != Config()


def test_a_file_from_windows_with_paths_beside_it(tmp_path):
    (tmp_path / "head.toml").write_text(PAIR)
    (tmp_path / "model").mkdir()
    text = '\ufeffarray = "head.toml"\nasr = "model"\n\n[vad]\nhangover_s = 1\n[service]\nkeys = "keys"\n'
    (tmp_path / "robot.toml").write_bytes(text.replace("\n", "\r\n").encode())
    config = load_config(tmp_path / "robot.toml")
    assert (len(config.array.positions), config.vad.hangover_s) == (2, 1)
    assert (config.asr, config.service.keys) == (str(tmp_path / "model"), str(tmp_path / "keys"))


@pytest.mark.parametrize("written", ["arrays\\HEAD.TOML", "~/arrays/HEAD.TOML"])
def test_paths_as_people_write_them(tmp_path, monkeypatch, written):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "arrays").mkdir()
    (tmp_path / "arrays/HEAD.TOML").write_text(PAIR)
    (tmp_path / "robot.toml").write_text(f"array = '{written}'")
    assert len(load_config(tmp_path / "robot.toml").array.positions) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('array = "arrays\\head.toml"', "line 1.*write paths with /"),
        ("array = 'gone.toml'", r"robot\.toml, `array`: Cannot read"),
        ("[vad]\nhangovr_s = 1", r"unknown field `hangovr_s` - at `\$.vad`"),
        ("[vad]\nthreshold = 2", r"\$.vad.threshold"),
        ("[vad]\nthreshold = nan", r"\$.vad.threshold"),
        ("name = 'a'\nasr = none", "line 2"),
        ("array = 'ring'", "ring16"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_setting_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "robot.toml").write_text(text)
    with pytest.raises(ListenError, match=message):
        load_config(tmp_path / "robot.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("positions = [[0, 50, 0], [0, -50, 0]]", "give metres"),
        ("positions = [[0, nan, 0], [0, 0.1, 0]]", r"positions\[0\]\[1\]"),
        ("positions = []", "1 to 16"),
        ("positions = [[0, 0, 0], [0, 0, 0.1]]", "apart in x or y"),
        ("positions = [[0, 0], [0, 0.1]]", r"length 3"),
        (PAIR + "channels = [0]", "one entry for each"),
        (PAIR + "loopback = 1", "twice"),
        (PAIR + "channels = [1, 2]\ndevice_channels = 2", "device_channels"),
    ],
)
def test_an_impossible_array_is_refused(tmp_path, text, message):
    (tmp_path / "array.toml").write_text(text)
    with pytest.raises(ListenError, match=message):
        load_array(tmp_path / "array.toml")


def test_utf_16_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "array.toml").write_text(PAIR, encoding="utf-16")
    with pytest.raises(ListenError, match="Save it as UTF-8"):
        load_array(tmp_path / "array.toml")


def test_a_vocabulary_file_beside_the_settings_as_an_editor_saves_it(tmp_path):
    (tmp_path / "menu.txt").write_bytes("\ufeffcafé  au lait \r\n\r\n---\r\ntea\r\ntea".encode())
    (tmp_path / "robot.toml").write_text('vocabulary = "menu.txt"\npeople = "staff"')
    config = load_config(tmp_path / "robot.toml")
    assert (config.vocabulary, config.people) == (("café au lait", "tea"), str(tmp_path / "staff"))


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n".join(f"dish {n}" for n in range(10_001)), "over 10000 phrases"), ("a\n" + "b" * 81, "line 2")],
)
def test_a_vocabulary_past_its_limits_is_refused(tmp_path, text, message):
    (tmp_path / "menu.txt").write_text(text)
    with pytest.raises(ListenError, match=message):
        read_phrases(tmp_path / "menu.txt")
