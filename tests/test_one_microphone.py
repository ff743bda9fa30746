"""An array of one microphone, through every entry point."""

import numpy as np
import pytest

from robot_listen import Array, Listener, ListenError
from robot_listen.control import Ignore, Yaw
from robot_listen.events import Located
from robot_listen.settings import Settings
from tests.support import echoes, running
from tests.support.listening import comparable, listen, of
from tests.support.replaying import rows_of, run, save
from tests.support.running import Live, need, words
from tests.support.scenes import free_field, speech
from tests.support.virtual_card import VirtualCard

SAMPLES, TEXT = speech(0)
SCENE = free_field(SAMPLES, 0, "mono")


def test_words_arrive_with_bearing_and_confidence_zero(recogniser):
    messages = [(0.0, Yaw(0.0)), (1.0, Yaw(40.0)), (2.0, Yaw(80.0))]
    events = listen(SCENE, recogniser, "mono", messages=messages, settings=Settings(sound=True))
    assert [words(final.text) for final in of("final", events)] == [words(TEXT)]
    assert {
        (event.azimuth_deg, event.azimuth_confidence, event.elevation_deg, event.mirror_deg)
        for event in events
        if isinstance(event, Located)
    } == {(0, 0, None, None)}
    pcm = np.frombuffer(b"".join(sound.pcm for sound in of("sound", events)), "<i2")
    assert len(pcm) > 0.8 * len(SAMPLES)
    assert pcm.std() > 100


def test_events_do_not_depend_on_block_size_or_array_position():
    expected = comparable(listen(SCENE, array="mono"))
    shifted = Array(positions=((0.3, -0.2, 1.0),), channels=(1,), rotation_deg=90)
    assert expected
    assert comparable(listen(np.c_[0 * SCENE, SCENE], array=shifted, block=333)) == expected


def test_noise_and_silence_give_no_utterance():
    noise = np.random.default_rng(0).normal(0, 0.01, (80_000, 1))
    assert listen(np.r_[0 * noise, noise], array="mono") == []


def test_loopback_cancels_the_echo(recogniser):
    captured = echoes.captured(echoes.with_person(echoes.echo_of()))[:, [0, 4]]
    events = listen(captured, recogniser, Array(positions=((0, 0, 0),), loopback=1))
    (final,) = [final for final in of("final", events) if final.text]
    assert final.start == pytest.approx(echoes.BARGE_IN_S, abs=0.7)


def test_sectors_and_calibration_are_refused():
    with pytest.raises(ListenError, match="no sector"):
        Listener("mono", settings=Settings(ignore_sectors_deg=((-10, 10),)))
    with pytest.raises(ListenError, match="no sector"):
        Listener("mono").control(Ignore(((-10, 10),)))
    with pytest.raises(ListenError, match="nothing to calibrate"):
        run("calibrate", "--array", "mono")


def test_replay_gives_each_numbered_file_a_row(tmp_path, caplog):
    for name in ("take1.wav", "take2.wav"):
        save(tmp_path / "clips" / name, SCENE)
    options = "--out", tmp_path / "rows.tsv", "--asr", "whisper-base.en", "--jobs", 1
    with pytest.raises(ListenError):
        run("replay", tmp_path / "clips", *options)
    assert "--array mono" in caplog.text
    run("replay", tmp_path / "clips", "--array", "mono", *options)
    rows = {name: (azimuth, text.split()) for name, (azimuth, text) in rows_of(options[1]).items()}
    assert rows == dict.fromkeys(("take1.wav", "take2.wav"), (0, words(TEXT)))


def test_live_and_doctor_take_a_stereo_source():
    need("pulseaudio")
    options = "--array", "mono", "--asr", "whisper-base.en"
    with VirtualCard(2) as card:
        with Live(card, *options) as live:
            live.state("listening")
            card.play(np.tile(SCENE, 2))
            final = live.next("final")
        doctor = running.run("doctor", "--device", "pulse", *options, env=card.env)
    assert (words(final.text), final.azimuth_deg, final.azimuth_confidence) == (words(TEXT), 0, 0)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr
