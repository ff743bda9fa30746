"""Parakeet alone and under `auto`, with the published weights. One instance serves all tests."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from robot_listen import ListenError, Settings, load_recogniser
from robot_listen.recognition.hybrid import HybridRecogniser
from robot_listen.recognition.models import PARAKEET
from robot_listen.recognition.parakeet.convert import convert_checkpoint
from robot_listen.recognition.parakeet.features import compute_log_mel, find_active_frames
from robot_listen.recognition.parakeet.recogniser import ParakeetRecogniser
from robot_listen.recognition.protocol import Recogniser, Request, Transcript
from robot_listen.recognition.text_normalisation import as_label
from tests.support.listening import listen, of
from tests.support.scenes import TEXTS, free_field, samples_of, speech


class StubWhisper(Recogniser):
    def __init__(self, transcript):
        self.transcript, self.call_count = transcript, 0

    def decode_request(self, request):
        self.call_count += 1
        return self.transcript


@pytest.fixture(scope="module")
def parakeet():
    return load_recogniser(PARAKEET)


@pytest.fixture(scope="module")
def hybrid(parakeet, recogniser):
    return HybridRecogniser(parakeet, recogniser)


def test_a_final_has_timed_words(parakeet):
    mono, text = speech(3)
    (final,) = of("final", listen(free_field(mono, 40, lead_s=3), parakeet))
    speech_s = 3 + np.flatnonzero(np.abs(mono) > 0.01) / 16000
    assert final.text == " ".join(word.word for word in final.words) == as_label(text)
    assert (final.words[0].start, final.words[-1].end) == pytest.approx((speech_s[0], speech_s[-1]), abs=0.3)
    assert final.text_confidence > 0.9


@pytest.mark.parametrize("sample_count", [0, 1, 161, 1281])
def test_very_short_audio_gives_finite_scores(parakeet, sample_count):
    assert np.isfinite(parakeet.compute_scores(np.full(sample_count, 0.1, np.float32)).log_probs).all()
    assert parakeet.transcribe(np.zeros(sample_count, np.float32)) == Transcript("")


def test_requests_past_the_limits_are_refused(hybrid):
    with pytest.raises(ListenError, match="30 s at most"):
        hybrid.transcribe(np.ones(30 * 16000 + 1, np.float32))
    with pytest.raises(ListenError, match="only English"):
        hybrid.transcribe_request(Request(samples_of("command-0"), "de"))


def test_a_damaged_model_or_checkpoint_is_named(tmp_path):
    with pytest.raises(ListenError, match="Cannot load the Parakeet model"):
        ParakeetRecogniser(tmp_path, Settings().recognition)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(ListenError, match="not a ParakeetForCTC checkpoint"):
        convert_checkpoint(tmp_path, tmp_path)


def test_feature_statistics_exclude_the_lead_in_but_not_a_sentence_beside_an_impulse():
    samples = np.pad(samples_of("sentence-9"), (16000, 0))
    assert 80 <= find_active_frames(compute_log_mel(samples)).start <= 120
    samples[60000] = 1000
    frames = find_active_frames(compute_log_mel(samples))
    assert frames.stop - frames.start > len(samples) / 160 - 250


@pytest.mark.parametrize("name", ["command-0", "command-1", "command-2", "command-3", "sentence-0"])
def test_auto_writes_one_style(hybrid, name):
    transcript = hybrid.transcribe(samples_of(name))
    assert transcript.text == " ".join(word.word for word in transcript.words) == as_label(TEXTS[name])


@pytest.mark.parametrize(
    ("name", "partial", "call_count"),
    [("sentence-0", False, 0), ("command-0", False, 1), ("command-0", True, 0)],
)
def test_whisper_runs_only_for_short_finals(parakeet, name, partial, call_count):
    whisper = StubWhisper(Transcript(""))
    transcript = HybridRecogniser(parakeet, whisper).transcribe_request(
        Request(samples_of(name), partial=partial)
    )
    assert (transcript.text, whisper.call_count) == (as_label(TEXTS[name]), call_count)


@pytest.mark.parametrize(
    ("second_opinion", "expected"),
    [
        (Transcript("Forward!", 0.6), "forward"),
        (Transcript("Forward!", 0.1), "stop"),
        (Transcript("Thanks for watching!", 0.4), "stop"),
        (Transcript("Go forward.", 0.6), "go forward"),
    ],
)
def test_whispers_text_needs_confidence_or_parakeets_support(parakeet, second_opinion, expected):
    assert (
        HybridRecogniser(parakeet, StubWhisper(second_opinion)).transcribe(samples_of("command-0")).text
        == expected
    )


@pytest.mark.parametrize(("confidence", "word"), [(0.6, "step"), (0.1, "stop")])
def test_a_repeated_word_is_counted_by_parakeet_and_spelled_by_whisper(parakeet, confidence, word):
    samples = np.concatenate([np.tile(np.pad(samples_of("command-0"), 1600), 4), samples_of("sentence-0")])
    transcript = HybridRecogniser(parakeet, StubWhisper(Transcript("Step!", confidence))).transcribe(samples)
    assert transcript.text == f"{word} " * 4 + as_label(TEXTS["sentence-0"])


def test_auto_writes_numbers_as_they_were_said(hybrid):
    samples, _ = soundfile.read(Path(__file__).parents[1] / "replay/batch/numbers.flac", dtype="float32")
    assert hybrid.transcribe(samples).text == "the code is one two three four"


def test_auto_spells_listed_phrases(hybrid):
    transcript = hybrid.transcribe_request(Request(samples_of("sentence-3"), vocabulary=("Library",)))
    assert transcript.phrases == ("Library",)
    assert "Library" in [word.word for word in transcript.words]
