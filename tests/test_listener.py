"""The listener as a program sees it: bearings, words, and the promises about its events."""

from itertools import pairwise

import numpy as np
import pytest

from robot_listen import Array, Listener, ListenError, Settings, load_array
from robot_listen.arrays import presets
from robot_listen.control import Speaking, Yaw
from robot_listen.dsp.geometry import Geometry
from robot_listen.dsp.hermitian import whiten
from robot_listen.dsp.stft import STEP, STEP_S, Stft
from robot_listen.frontend.analysis import Analyser
from robot_listen.frontend.speech_mask import SpeechMask
from robot_listen.settings import RecognitionSettings, VadSettings
from robot_listen.units import signed_angle
from tests.support.listening import comparable, error, in_room, listen, of
from tests.support.running import words
from tests.support.scenes import free_field, speech

RING = load_array("ring16")


def rumble(seconds, seed=1):
    noise = np.random.default_rng(seed).standard_normal(round(seconds * 16000))
    return np.convolve(noise, np.ones(4) / 2, "same").astype(np.float32)


@pytest.fixture(scope="module")
def noisy_room():
    """Two sentences from 70 degrees, and a machine as loud as they are at 200."""
    first, second = speech(0)[0], speech(7)[0]
    return in_room([(first, 70, 1.5), (second, 70, 6.0), (rumble(9.5) * first.std(), 200, 0)], RING)


def test_a_talker_is_heard_through_a_machine(noisy_room, recogniser):
    finals = of("final", listen(noisy_room, recogniser))
    assert [words(final.text) for final in finals] == [words(speech(n)[1]) for n in (0, 7)]
    assert all(error(final, 70) < 3 and final.azimuth_confidence > 0.9 for final in finals)
    assert [final.start for final in finals] == pytest.approx([1.55, 6.05], abs=0.2)
    assert [(final.talker, final.status, final.reason) for final in finals] == [(1, "ok", "pause")] * 2


@pytest.mark.parametrize("azimuth_deg", np.arange(0, 360, 7.3))
def test_the_whole_circle_is_within_a_degree(azimuth_deg):
    scene = in_room([(speech(1)[0], azimuth_deg, 0.5)], RING, rt60=0)
    (final,) = of("final", listen(scene))
    assert error(final, azimuth_deg) < 1


@pytest.mark.parametrize("name", sorted(presets().keys() - {"mono"}))
def test_each_preset_finds_the_talker(name):
    array = load_array(name)
    (final,) = of("final", listen(free_field(speech(2)[0], 140, array, rate=array.rate), array=array))
    if name == "ps-eye":
        assert (final.azimuth_deg, final.mirror_deg) == pytest.approx((40, 140), abs=2)
    else:
        assert error(final, 140) < 2
        assert final.mirror_deg is None


def test_the_mounting_turns_and_mirrors_the_bearing():
    mounted = Array(positions=RING.positions, mirror=True, rotation_deg=100)
    (final,) = of("final", listen(free_field(speech(2)[0], 30), array=mounted))
    assert error(final, 70) < 1


def test_blocks_and_partials_change_nothing(noisy_room, recogniser):
    whole = listen(noisy_room, recogniser)
    assert of("final", whole)
    for block, partials in ((160, True), (1023, False), (37, False)):
        events = listen(noisy_room, recogniser, block=block, partials=partials)
        assert bool(of("partial", events)) == partials
        assert comparable(event for event in events if event.type != "partial") == comparable(whole)


def test_blocks_change_nothing_through_a_resampler():
    scene = free_field(speech(0)[0], 10, rate=44100)
    messages = [(0.2, Yaw(0)), (1.7, Yaw(4)), (3.0, Speaking(0.1))]
    runs = [comparable(listen(scene, block=n, rate=44100, messages=messages)) for n in (None, 441, 5000)]
    assert runs[0]
    assert runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize("cut_s", [2.5, 5.2, 7.01])
def test_cutting_the_audio_short_changes_no_earlier_event(noisy_room, recogniser, cut_s):
    whole, short = (listen(audio, recogniser) for audio in (noisy_room, noisy_room[: round(cut_s * 16000)]))
    earlier = [event for event in whole if event.at < cut_s]
    assert earlier
    assert comparable(short[: len(earlier)]) == comparable(earlier)


def test_the_level_does_not_matter(noisy_room, recogniser):
    loud, quiet = (of("final", listen(noisy_room * gain, recogniser)) for gain in (1, 10**-1.5))
    assert [(f.text, f.start, f.end) for f in quiet] == [(f.text, f.start, f.end) for f in loud]
    assert [f.azimuth_deg for f in quiet] == pytest.approx([f.azimuth_deg for f in loud], abs=0.05)


def test_unequal_microphones_and_an_offset_cost_under_a_degree(noisy_room):
    even, uneven = (of("final", listen(audio)) for audio in (noisy_room, noisy_room * [1, 2, 1, 2] + 0.2))
    assert [f.azimuth_deg for f in uneven] == pytest.approx([f.azimuth_deg for f in even], abs=1)


def test_integers_give_what_floats_give(noisy_room):
    pcm = (noisy_room * 20000).astype(np.int16)
    assert comparable(listen(pcm)) == comparable(listen(pcm / 32768)) != []


@pytest.mark.parametrize("number", [1, 4, 7])
def test_speech_from_the_first_sample(recogniser, number):
    mono, text = speech(number)
    scene = in_room([(mono, 300, 0), (rumble(4) * mono.std() / 3, 100, 0)], RING, rt60=0.5)
    (final,) = of("final", listen(scene[np.argmax(np.abs(mono) > 0.02) :], recogniser))
    assert final.start < 0.3
    # The first word is cut into. Whisper guesses one to three words for it, as the CPU happens to round.
    heard, whole = words(final.text), words(text)[1:]
    assert heard[-len(whole) :] == whole
    assert len(heard) <= len(whole) + 3
    assert error(final, 300) < 5  # the noise has had no time to be learnt


def test_the_lead_in_holds_the_background_and_never_the_utterance_before():
    def lead_ins_s(pause_s, **recognition):
        voice, found = speech(0)[0], []
        listener = Listener(settings=Settings(recognition=RecognitionSettings(**recognition)))
        listener.on_utterance = lambda _, excerpt: found.append(excerpt.moments[excerpt.context].start_s)
        scene = free_field(np.concatenate([voice, np.zeros(round(pause_s * 16000)), voice]), 60, lead_s=2)
        first, second = of("final", listener.feed(scene) + listener.finish())
        assert found[1] > first.end
        return first.start - found[0], second.start - found[1]

    assert lead_ins_s(2) == pytest.approx((1.02, 1.02), abs=0.01)
    assert lead_ins_s(2, lead_in_s=0) == pytest.approx((0.32, 0.32), abs=0.01)
    assert lead_ins_s(0.8)[1] < 0.9


def test_speech_out_of_digital_silence(recogniser):
    mono, text = speech(4)
    (final,) = of("final", listen(free_field(mono, 300, snr_db=400), recogniser))
    assert words(final.text) == words(text)
    assert error(final, 300) < 2


def test_a_long_monologue_is_cut_and_nothing_is_lost():
    talk = np.concatenate([speech(n % 10)[0] for n in range(56)])
    assert len(talk) > 180 * 16000
    scene = in_room([(talk, 250, 1), (rumble(len(talk) / 16000) * talk.std() / 3, 40, 0)], RING)
    finals = of("final", listen(scene))
    assert sum(final.end - final.start for final in finals) > 0.98 * len(talk) / 16000
    assert max(final.end - final.start for final in finals) <= 20.2
    assert all(error(final, 250) < 3 and final.talker == 1 for final in finals)
    cut = [(before, after) for before, after in pairwise(finals) if before.reason == "max_length"]
    assert cut
    assert all(after.start == before.end for before, after in cut)


@pytest.mark.parametrize("seed", range(6))
def test_a_command_is_heard_after_long_speech_in_the_quiet(seed):
    talk = np.concatenate([np.trim_zeros(speech(n)[0].round(3)) for n in (8, 6, 9)])
    parts = (
        free_field(talk, 60 * seed, snr_db=80),
        free_field(speech(13)[0], 60 * seed + 137, lead_s=0, snr_db=80),
    )
    scene = np.concatenate(parts)
    scene += 2e-4 * np.random.default_rng(seed).standard_normal(scene.shape)
    assert error(of("final", listen(scene))[-1], 60 * seed + 137) < 3


def test_clear_speech_ends_after_the_plain_wait():
    finals = [of("final", listen(free_field(speech(n)[0], 0, snr_db=40)))[-1] for n in range(5)]
    assert np.median([final.at - final.end for final in finals]) == pytest.approx(0.512, abs=0.01)


def test_words_survive_the_cut(recogniser):
    mono, text = speech(9)
    short = Settings(vad=VadSettings(max_length_s=5))
    finals = of("final", listen(free_field(mono, 0), recogniser, settings=short))
    assert [final.reason for final in finals] == ["max_length", "pause"]
    assert words(" ".join(final.text for final in finals)) == words(text)


def test_a_walking_talker_is_followed(recogniser):
    mono, text = speech(9)
    events = listen(free_field(mono, 30 * np.arange(len(mono)) / 16000), recogniser)
    (final,) = of("final", events)
    assert np.median([error(event, 30 * (event.at - 1)) for event in of("bearing", events)]) < 4
    assert words(final.text) == words(text)


def test_webrtc_serves_as_the_voice_detector(noisy_room):
    finals = of("final", listen(noisy_room, settings=Settings(vad=VadSettings(model="webrtc"))))
    assert [error(final, 70) < 3 for final in finals] == [True, True]


def test_dozing_spares_the_mask_and_hears_the_same(noisy_room, recogniser, monkeypatch):
    steps, process = [], SpeechMask.process
    monkeypatch.setattr(SpeechMask, "process", lambda *given: steps.append(1) or process(*given))
    settings = Settings(vad=VadSettings(doze=True))
    listener = Listener(settings=settings)
    steps.clear()
    listener.feed(in_room([(rumble(10), 200, 0)], RING))
    assert 1 / 3 <= len(steps) / (listener.seconds / STEP_S) < 0.5

    awake, dozing = (of("final", listen(noisy_room, recogniser, settings=s)) for s in (Settings(), settings))
    assert [words(final.text) for final in dozing] == [words(final.text) for final in awake]
    assert [error(final, 70) < 3 for final in dozing] == [True, True]


def test_noise_alone_gives_no_events(recogniser):
    bursts = rumble(8) * (np.arange(8 * 16000) // 8000 % 3 == 2)
    assert listen(in_room([(bursts, 100, 0), (rumble(8, 2) / 10, 10, 0)], RING), recogniser) == []


def test_a_dead_microphone_is_named_left_out_and_taken_back(recogniser):
    mono, text = speech(0)
    scene, listener = free_field(mono, 123), Listener("ring16", recogniser)
    listener.feed(scene[:16000])
    (final,) = of("final", listener.feed(scene * [1, 1, 0, 1]))
    assert listener.faults == {2: "dead"}
    assert error(final, 123) < 2
    assert words(final.text) == words(text)
    listener.feed(scene[:16000])
    assert listener.faults == {}


def test_a_gap_ends_the_utterance_and_moves_the_clock():
    scene, listener = free_field(speech(6)[0], 45), Listener()
    events = listener.feed(scene[:40000]) + listener.skip(160000) + listener.feed(scene[40000:])
    before, after = of("final", events)
    assert (before.reason, before.end) == ("gap", pytest.approx(2.5, abs=STEP_S))
    assert after.start == pytest.approx(12.5, abs=0.2)
    assert abs(signed_angle(after.azimuth_deg - 45)) < 1


def test_a_negative_gap_is_refused():
    with pytest.raises(ListenError, match="0 or more"):
        Listener().skip(-5)


def test_the_best_guess_is_what_stayed_under_the_threshold(recogniser):
    mono, text = speech(11)
    listener = Listener("ring16", recogniser, settings=Settings(vad=VadSettings(threshold=0.999)))
    assert listener.feed(free_field(mono, 200, snr_db=0)) + listener.finish() == []
    guess = listener.best_guess()
    assert error(guess, 200) < 3
    assert words(guess.text) == words(text)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (np.zeros(100), r"\(samples, channels\)"),
        (np.zeros((100, 6)), "--array respeaker-usb"),
        (np.zeros((100, 4), np.uint8), "signed integers"),
    ],
)
def test_a_wrong_block_is_refused(block, message):
    with pytest.raises(ListenError, match=message):
        Listener().feed(block)


@pytest.mark.parametrize("seed", range(3))
def test_a_loud_noise_is_nulled_within_half_a_second(seed):
    geometry, stft = Geometry(RING), Stft(4)
    scene, analyser = in_room([(rumble(2, seed), 200, 4)], RING, seed=seed, hiss=0.05), Analyser(geometry)
    for step in np.split(scene[: 71 * STEP].T, 71, axis=1):
        analysis = analyser.process(stft.process(step))
    assert np.median(whiten(analysis.whitening, analysis.spectra)[1]) / 4 < 8
