"""The unit, as systemd's own tools judge it. test_live.py checks the notifications."""

import re
import subprocess
import sys
from pathlib import Path

from robot_listen.config import Config, load_config
from tests.support.manual import blocks
from tests.support.running import need

FOLDER = Path(__file__).parents[2] / "systemd"


def analyse(*arguments):
    need("systemd-analyze")
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_the_unit_verifies(tmp_path):
    unit = tmp_path / "robot-listen.service"
    text = (FOLDER / unit.name).read_text()
    unit.write_text(re.sub(r"/opt/robot-listen/bin/\S+", sys.executable, text))
    done = analyse("verify", unit)
    assert done.returncode == 0
    assert unit.name not in done.stderr  # a mistyped key only warns


def test_the_unit_is_hardened():
    done = analyse("security", "--offline=true", "--threshold=25", FOLDER / "robot-listen.service")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_settings_file_loads():
    assert load_config(FOLDER / "config.toml") == Config()


def test_the_unit_admits_sound_cards_and_nvidia_gpus():
    report = analyse("security", "--offline=true", FOLDER / "robot-listen.service").stdout
    assert {"char-alsa:rw", "char-nvidia*:rw"} <= set(report.split())


def test_the_manuals_override_lifts_the_device_filter(tmp_path):
    (override,) = blocks("systemd", "ini")
    unit = tmp_path / "robot-listen.service"
    unit.write_text((FOLDER / unit.name).read_text() + override)
    done = analyse("security", "--offline=true", unit)
    assert "Service has no device ACL" in done.stdout
    assert unit.name not in done.stderr
