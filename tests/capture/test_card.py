"""A card behind a sound server, and one that PortAudio lists several times."""

import numpy as np
import pytest

from robot_listen import ListenError, load_array
from robot_listen.capture import card, devices
from robot_listen.capture.card import Device
from robot_listen.capture.microphone import take_sample
from tests.support.running import Live, need, off_by
from tests.support.scenes import free_field, speech
from tests.support.virtual_card import NAMES, VirtualCard

SURROUND = [NAMES[place] for place in (0, 1, 4, 5, 2, 3, 6, 7)]  # the order of USB audio

ALSA = Device("ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:2,0)", 6, "ALSA")
PULSE = Device("ReSpeaker 4 Mic Array (UAC1.0) Analog Surround 5.1", 6, "PulseAudio")
MONITOR = Device("Monitor of ReSpeaker 4 Mic Array (UAC1.0) Analog Stereo", 2, "PulseAudio")
WINDOWS = [Device("Microphone (ReSpeaker 4 Mic Array)", n, api) for n, api in ((2, "MME"), (6, "WASAPI"))]


@pytest.mark.parametrize(
    ("listed", "index"), [([ALSA, MONITOR, PULSE], 0), ([MONITOR, PULSE], 1), (WINDOWS, 1)]
)
def test_one_card_under_several_host_apis_is_one_card(listed, index, monkeypatch):
    monkeypatch.setattr(devices, "list_devices", lambda: listed)
    for given in (None, "respeaker"):
        array = devices.choose_array(None, given)
        assert array.channels == (1, 2, 3, 4)
        assert card.find(listed, array.device, array.channel_count) == index


def test_two_cards_are_refused_even_if_one_host_api_sees_only_one():
    with pytest.raises(LookupError, match="Several"):
        card.find([ALSA, PULSE, PULSE._replace(name=f"{PULSE.name} 2")], "ReSpeaker", 6)


def test_the_playback_is_the_capture_side_of_a_loopback_card():
    loopbacks = [Device(f"Loopback: PCM (hw:3,{index})", 32, "ALSA") for index in (0, 1)]
    long_names = [device._replace(name=device.name.replace("PCM", "Loopback PCM")) for device in loopbacks]
    for pair in (loopbacks, long_names):
        listed = [ALSA, *pair, Device("Loopback Analog Stereo", 2, "PulseAudio")]
        assert [card.find_playback(listed, name) for name in ("Loopback", "hw:3,0")] == [2, 1]
        with pytest.raises(LookupError, match="No single input"):
            card.find_playback(listed, "hw:")


def sample(monkeypatch, virtual, preset):
    need("pulseaudio")
    monkeypatch.setenv("PULSE_SERVER", virtual.env["PULSE_SERVER"])
    with virtual:
        return take_sample(devices.choose_array(load_array(preset), "pulse"), 0.6)[-4000:]


@pytest.mark.parametrize(
    ("preset", "names"),
    [
        ("respeaker-usb", SURROUND[:6]),
        ("respeaker-usb", NAMES[:6]),
        ("uma8", SURROUND),
        ("ring16", [NAMES[place] for place in (3, 0, 1, 2)]),
        ("ring16", SURROUND[:6]),
    ],
)
def test_channels_come_through_a_sound_server_in_the_cards_order(monkeypatch, preset, names):
    array = load_array(preset)
    virtual = VirtualCard(len(names), array.rate, names=names)
    virtual.gains[:] = 2.0 ** np.arange(len(names))
    levels = sample(monkeypatch, virtual, preset).std(axis=0) / virtual.hiss
    np.testing.assert_allclose(levels, virtual.gains[: array.channel_count], rtol=0.1)


@pytest.mark.parametrize("names", [NAMES[:2], SURROUND[:4]])
def test_a_source_that_the_server_would_mix_is_refused(monkeypatch, names):
    with pytest.raises(ListenError, match=rf"would mix its source's {len(names)} channels.*profile"):
        sample(monkeypatch, VirtualCard(len(names), names=names), "ring16")


@pytest.mark.parametrize("preset", ["respeaker-usb", "respeaker-xvf3800"])
def test_an_array_that_is_presented_as_surround_gives_the_right_bearing(preset):
    need("pulseaudio")
    virtual, loopback = VirtualCard(6, names=SURROUND), load_array(preset).loopback
    if loopback is not None:
        virtual.gains[loopback] = 0
    with virtual, Live(virtual, "--asr", "none", "--array", preset) as live:
        live.state("listening")
        virtual.play(free_field(speech(0)[0], 125, preset, lead_s=0.5, snr_db=60))
        assert off_by(live.next("final", patience_s=60).azimuth_deg, 125) < 5
