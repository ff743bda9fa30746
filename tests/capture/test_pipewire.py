"""Capture through a real PipeWire server."""

from contextlib import closing, contextmanager

import numpy as np
import pytest

from robot_listen import ListenError
from robot_listen.capture.card_process import CardProcess
from tests.support.pipewire import PipeWireServer
from tests.support.replaying import save

RATE, BLOCK_FRAMES = 16000, 256
SURROUND = "FL FR FC LFE RL RR"  # the order of USB audio
PRO_AUDIO = "AUX0 AUX1 AUX2 AUX3 AUX4 AUX5 AUX6 AUX7"
LOUDSPEAKER_HZ = 3000


def get_channel_frequencies(channel_count):
    return [250 * (index + 1) for index in range(channel_count)]


@pytest.fixture
def start_server(monkeypatch, tmp_path):
    """Each channel of the array, and the loudspeaker, carries a tone of its own."""

    @contextmanager
    def start(positions, **options):
        tones = {
            "array": get_channel_frequencies(len(positions.split())),
            "loudspeaker": [LOUDSPEAKER_HZ] * 2,
        }
        with PipeWireServer(positions, **options) as server:
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            for node, frequencies in tones.items():
                samples = 0.1 * np.sin(2 * np.pi * np.outer(np.arange(RATE) / RATE, frequencies))
                server.play(node, save(tmp_path / f"{node}.wav", np.tile(samples, (60, 1))))
            yield

    return start


def capture_frequencies(device, channel_count):
    """The tone in each channel, or None where tones are mixed. With 0 channels, it captures the playback."""
    with closing(CardProcess(device, RATE, channel_count, BLOCK_FRAMES)) as card:
        blocks = np.array([card.read().samples for _ in range(50)], float)
    # The median over blocks ignores an underrun on a busy machine.
    power = np.median(np.abs(np.fft.rfft(blocks, axis=1)) ** 2, axis=0).T
    return [row.argmax() * RATE / BLOCK_FRAMES if row.max() > 0.98 * row.sum() else None for row in power]


@pytest.mark.parametrize(
    ("positions", "with_pulse", "devices"),
    [
        (SURROUND, True, ["pipewire", "default", "pulse"]),
        (SURROUND, False, ["default"]),
        (PRO_AUDIO, True, ["pipewire", "pulse"]),
    ],
)
def test_channels_arrive_unmixed_in_the_cards_order(start_server, positions, with_pulse, devices):
    with start_server(positions, with_pulse=with_pulse):
        for device in devices:
            for channel_count in (len(positions.split()), 4):
                assert capture_frequencies(device, channel_count) == get_channel_frequencies(channel_count)


def test_a_source_with_too_few_channels_is_refused(start_server):
    with start_server("FL FR"), pytest.raises(ListenError, match="would mix its source's 2 channels"):
        capture_frequencies("pipewire", 4)


def test_the_playback_is_a_monitor_and_never_the_microphone(start_server):
    with start_server(SURROUND):
        for name in ("monitor", "loudspeaker.monitor"):
            assert capture_frequencies(name, 0) == [LOUDSPEAKER_HZ]
        for name in ("default", "pipewire", "pulse"):
            with pytest.raises(ListenError, match="leads to array, which is no output's monitor"):
                capture_frequencies(name, 0)
