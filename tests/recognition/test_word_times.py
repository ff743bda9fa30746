"""Word times in finals, and across rewrites of the text."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen.events import TimedWord, decode, encode
from robot_listen.recognition.protocol import Transcript
from robot_listen.recognition.word_times import retime_words
from robot_listen.recognition.words import split_text
from tests.support.listening import listen, of
from tests.support.scenes import free_field, samples_of, speech

WORDS = [
    TimedWord("Room", 0.0, 1.0, 0.9),
    TimedWord("250,", 1.0, 3.0, 0.5),
    TimedWord("please.", 3.0, 4.0, 0.8),
]


def test_replacements_divide_the_span_of_the_words_that_they_replace():
    assert retime_words(WORDS, "room two fifty please") == (
        TimedWord("room", 0.0, 1.0, 0.9),
        TimedWord("two", 1.0, 2.0, 0.5),
        TimedWord("fifty", 2.0, 3.0, 0.5),
        TimedWord("please", 3.0, 4.0, 0.8),
    )


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["room", "250", "please", "请带我。", "-"]) | st.text(max_size=5)).map(" ".join)
)
def test_retimed_words_are_the_text_in_temporal_order(text):
    words = retime_words(WORDS, text)
    assert "".join(word.word for word in words) == "".join(text.split())
    times = [0.0, *(seconds for word in words for seconds in (word.start, word.end)), 4.0]
    assert all(earlier <= later + 1e-9 for earlier, later in pairwise(times))


def test_whisper_finals_have_words_in_audio_seconds(recogniser):
    mono, _ = speech(0)
    (final,) = of("final", listen(free_field(mono, 40, lead_s=3), recogniser))
    speech_s = 3 + np.flatnonzero(np.abs(mono) > 0.01) / 16000
    assert [word.word for word in final.words] == final.text.split()
    assert (final.words[0].start, final.words[-1].end) == pytest.approx((speech_s[0], speech_s[-1]), abs=0.25)
    assert all(0.2 < word.confidence <= 1 for word in final.words)
    assert decode(encode(final)) == final


def test_words_keep_their_times_when_whisper_splits_the_audio(recogniser):
    samples = np.tile(np.pad(samples_of("command-0"), 3000), 6)
    transcript = recogniser.transcribe(samples)
    assert [word.word for word in transcript.words] == split_text(transcript.text)
    assert all(earlier.start < later.start for earlier, later in pairwise(transcript.words))
    assert transcript.words[-1].end > 0.8 * len(samples) / 16000


@pytest.mark.parametrize(
    "words", [None, [TimedWord("go\x1b", np.float32(1), np.float32(1.5), np.float32(0.5))]]
)
def test_a_users_words_are_optional_and_sanitised(words):
    recogniser = SimpleNamespace(transcribe=lambda _: Transcript("go\x1b", words=words))
    (final,) = of("final", listen(free_field(speech(0)[0], 40), recogniser))
    assert (b'"words":null' in encode(final)) == (words is None)
    assert b"001b" not in encode(final)
