"""Choosing a device, and `doctor`'s checks of it."""

import pytest
from msgspec.structs import replace

from robot_listen import ListenError, load_array
from robot_listen.capture import card, devices
from tests.support.running import need, run
from tests.support.virtual_card import VirtualCard

PLUGGED = [
    card.Device("HDA Intel: Analog (hw:0,0)", 2, "ALSA"),
    card.Device("ReSpeaker 4 Mic Array (UAC1.0) (hw:2,0)", 6, "ALSA"),
    card.Device("default", 32, "ALSA"),
]


def test_a_known_array_is_recognised_and_the_default_microphone_is_never_taken(monkeypatch):
    monkeypatch.setattr(devices, "list_devices", lambda: PLUGGED)
    assert devices.choose_array(None, None) == load_array("respeaker-usb")
    assert devices.choose_array(None, "respeaker").channels == (1, 2, 3, 4)
    assert devices.choose_array(None, "default") == replace(load_array(), device="default")
    for array, device, cause in [
        (load_array(), None, "--device"),
        (None, "2", "numbers"),
        (None, "x", "found"),
    ]:
        with pytest.raises(ListenError, match=cause):
            devices.choose_array(array, device)
    monkeypatch.setattr(devices, "list_devices", lambda: PLUGGED[::2])
    with pytest.raises(ListenError, match=r"No known array.*HDA Intel"):
        devices.choose_array(None, None)


def test_a_pasted_name_finds_its_device():
    assert card.find(PLUGGED, "respeaker\N{NO-BREAK SPACE}4") == 1


def test_wrong_firmware_and_an_ambiguous_name_are_named():
    with pytest.raises(LookupError, match=r"has 1 input channel and the array needs 6. Flash the firmware"):
        card.find([card.Device("ReSpeaker 4 Mic Array", 1, "ALSA")], "ReSpeaker", 6)
    with pytest.raises(LookupError, match="Several"):
        card.find(PLUGGED, "hw:")


def test_doctor_passes_a_good_card_and_names_each_fault(tmp_path):
    need("pulseaudio")
    with VirtualCard() as virtual:
        good = run("doctor", "--device", "pulse", "--asr", "none", env=virtual.env)
        virtual.gains[:] = [1, 0, 1, 1000]
        bare = virtual.env | {"XDG_CACHE_HOME": str(tmp_path)}
        bad = run("doctor", "--device", "pulse", "--asr", "whisper-medium", env=bare)
    assert (good.returncode, "PROBLEM" in good.stdout, "channel 3" in good.stdout) == (0, False, True)
    assert bad.returncode == 1
    for fault in ("Channel 1 is dead", "Channel 3 is clipping", "robot-listen models whisper-medium"):
        assert fault in bad.stdout


def test_doctor_says_how_to_install_portaudio(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes.util\nctypes.util.find_library = lambda _: None"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = run("doctor", "--asr", "none")
    assert (done.returncode, "apt install libportaudio2" in done.stdout) == (1, True)
