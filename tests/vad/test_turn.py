"""The shipped end-of-turn network, alone and in the listener."""

import numpy as np
import pytest

from robot_listen.dsp.stft import BINS, FRAMES, STEP, Stft
from robot_listen.settings import Settings, VadSettings
from robot_listen.vad.turn import TurnDetector
from tests.support.listening import comparable, listen, of
from tests.support.scenes import free_field, speech

FIXED = Settings(vad=VadSettings(adaptive_hangover=False))
STOP, COAT = speech(10)[0], speech(2)[0]
I_LEFT = round(0.46 * 16000)  # where "I left my coat..." is broken off


def log_odds(mono):
    detector, stft = TurnDetector(), Stft(1)
    samples = np.pad(np.float32(mono), (-len(mono) % STEP, 4 * STEP))
    for step in samples.reshape(-1, 1, STEP):
        detector.hear(np.abs(stft.process(step)[:, 0]) ** 2)
    return detector.unfinished_log_odds()


def test_a_sentence_sounds_less_finished_the_moment_it_is_broken_off():
    assert log_odds(COAT[:I_LEFT]) > 0 > log_odds(COAT)


@pytest.mark.parametrize("gain", [1e-5, 100])
def test_the_level_does_not_matter(gain):
    assert log_odds(gain * STOP) == pytest.approx(log_odds(STOP), abs=0.01)


def test_silence_gives_a_number():
    detector = TurnDetector()
    detector.hear(np.zeros((FRAMES, BINS), np.float32))
    assert np.isfinite(detector.unfinished_log_odds())


def test_a_command_ends_in_half_the_time_and_keeps_its_limits():
    scene = free_field(STOP, 60)
    [quick], [fixed] = (
        of("speech_end", listen(scene, settings=settings)) for settings in (Settings(), FIXED)
    )
    assert (quick.at - quick.end, fixed.at - fixed.end) == pytest.approx((0.256, 0.512), abs=0.002)
    assert (quick.start, quick.end) == (fixed.start, fixed.end)


def test_a_hesitation_that_splits_a_sentence_at_the_fixed_wait_is_waited_out_whatever_the_blocks():
    scene = free_field(np.concatenate([COAT[:I_LEFT], np.zeros(10_500), COAT[I_LEFT:]]), 60)
    events = listen(scene)
    assert (len(of("final", events)), len(of("final", listen(scene, settings=FIXED)))) == (1, 2)
    assert comparable(listen(scene, block=777)) == comparable(events)
