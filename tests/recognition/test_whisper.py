"""Whisper with OpenAI's real weights."""

import re

import jiwer
import numpy as np
import pytest
from faster_whisper import WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor

from robot_listen.errors import ListenError
from robot_listen.recognition.models import ensure_model, load_recogniser, model_path
from robot_listen.recognition.protocol import Request, Transcript
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.recognition.whisper.features import LogMel
from robot_listen.settings import RecognitionSettings
from robot_listen.units import RATE
from tests.support.scenes import TEXTS, samples_of


@pytest.fixture(scope="module")
def folder():
    ensure_model("whisper-base.en")
    return model_path("whisper-base.en")


@pytest.fixture(scope="module")
def whisper(folder):
    return load_recogniser(str(folder))


@pytest.mark.parametrize("name", TEXTS)
def test_bundled_speech_comes_out_as_its_words(whisper, name):
    assert as_label(whisper.transcribe(samples_of(name)).text) == as_label(TEXTS[name])


def test_equal_samples_give_equal_transcripts(whisper):
    first = whisper.transcribe(samples_of("sentence-1"))
    whisper.transcribe(samples_of("command-0"))
    assert whisper.transcribe(samples_of("sentence-1")) == first


def test_confidence_is_high_for_speech_and_low_for_noise(whisper):
    noise = np.random.default_rng(0).normal(0, 0.1, 2 * RATE).astype(np.float32)
    assert 0.8 < whisper.transcribe(samples_of("sentence-0")).confidence <= 1
    assert (whisper.transcribe(noise).confidence or 0) < 0.4


@pytest.mark.parametrize("length", [0, 1, RATE])
def test_digital_silence_has_no_text(whisper, length):
    assert whisper.transcribe(np.zeros(length, np.float32)) == Transcript("")


def test_sounds_are_not_described(whisper):
    time = np.arange(3 * RATE) / RATE
    pitch = np.repeat([262, 330, 392, 523, 392, 330], RATE // 2)
    tune = sum(np.sin(2 * np.pi * n * pitch * time) / n for n in (1, 2, 3)) * np.exp(-5 * (time % 0.5)) / 4
    beeps = np.sin(2 * np.pi * 1000 * time) * (time % 1 < 0.3) / 2
    for sound in (tune, beeps):
        assert not re.search(r"[][()*♪]", whisper.transcribe(sound.astype(np.float32)).text)


def test_audio_longer_than_a_window_is_refused_not_cut(whisper):
    with pytest.raises(ListenError, match="30 s"):
        whisper.transcribe(np.ones(31 * RATE, np.float32))


def test_a_word_said_eight_times_is_counted_and_the_sentence_after_it_is_kept(whisper):
    parts = [np.pad(samples_of("command-2"), (0, RATE // 5))] * 8 + [samples_of("sentence-3")]
    text = as_label(whisper.transcribe(np.concatenate(parts)).text)
    assert text == as_label(" ".join([TEXTS["command-2"]] * 8 + [TEXTS["sentence-3"]]))


def test_the_alignment_places_the_words_in_the_audio(whisper):
    speech = samples_of("sentence-0")
    attempt = whisper.decode(np.pad(speech, (3 * RATE, 0)), 12, spell_numbers=False)
    starts_s = attempt.token_starts_s()
    assert 3 < starts_s[len(starts_s) // 2] < 3 + len(speech) / RATE


def test_a_sentence_that_is_said_twice_is_written_twice(whisper):
    names = ["sentence-1", "sentence-3", "sentence-1"]
    samples = np.concatenate([np.pad(samples_of(name), (0, RATE // 2)) for name in names])
    assert as_label(whisper.transcribe(samples).text) == as_label(" ".join(TEXTS[name] for name in names))


def test_beam_search_with_two_threads(folder, whisper):
    beam = load_recogniser(str(folder), RecognitionSettings(beam_size=3, threads=2))
    assert beam.transcribe(samples_of("sentence-3")).text == TEXTS["sentence-3"]
    # Speech played backwards is so unclear that the greedy path is seldom the likeliest.
    backwards = [samples_of(f"sentence-{number}")[::-1] for number in range(6)]
    searched, greedy = (sum(r.transcribe(clip).confidence for clip in backwards) for r in (beam, whisper))
    assert searched > 1.05 * greedy


def test_a_doubtful_sentence_is_searched_again_unless_it_is_a_partial(whisper):
    def errors(partial):
        heard = [whisper.transcribe_request(Request(clip, partial=partial)).text for clip in clips]
        return jiwer.process_words([*map(as_label, texts)], [*map(as_label, heard)]).wer

    rng, names = np.random.default_rng(0), [f"sentence-{number}" for number in range(9)]
    texts, clean = [TEXTS[name] for name in names], map(samples_of, names)
    clips = [(clip + rng.normal(0, 1.4 * clip.std(), len(clip))).astype(np.float32) for clip in clean]
    assert errors(partial=False) < errors(partial=True)


def test_a_multilingual_model_writes_english():
    assert load_recogniser("whisper-tiny").transcribe(samples_of("sentence-0")).text == TEXTS["sentence-0"]


@pytest.mark.parametrize("mels", [80, 128])
@pytest.mark.parametrize("length", [1, 159, 8000, 2 * RATE - 500])
def test_features_equal_those_of_faster_whisper(mels, length):
    samples = samples_of("sentence-9")[RATE : RATE + length]
    reference = FeatureExtractor(feature_size=mels)(np.pad(samples, (0, 2 * RATE - length)), padding=0)
    np.testing.assert_allclose(LogMel(mels)(samples, 200), reference, atol=1e-3)


def test_faster_whisper_loads_the_converted_folder(folder):
    peer = WhisperModel(str(folder), compute_type="int8", cpu_threads=1, local_files_only=True)
    segments, _ = peer.transcribe(samples_of("sentence-0"), beam_size=1, without_timestamps=True)
    assert [segment.text.strip() for segment in segments] == [TEXTS["sentence-0"]]
