"""The loop guard, with a scripted decoder in place of the model."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen.recognition.whisper.guard import Attempt, LoopGuard
from robot_listen.recognition.whisper.repetition import repeats, without_loop
from robot_listen.units import RATE

WORD, PAUSE = round(0.4 * RATE), round(0.2 * RATE)  # samples
SCRIPTS = {
    "English": (" ", ["stop", "show", "me", "the", "way"]),
    "Chinese": ("", [*"停请带我去"]),
    "Thai": ("", [*"กขคงจ"]),
}


def audio_of(numbers):
    """Each word is a stretch of samples whose value tells its number."""
    return np.concatenate([np.repeat([1 + n / 100, 0], [WORD, PAUSE]) for n in numbers])


def words_in(samples):
    """The number and start of each word that is there for the most part."""
    start = 0
    for value, run in groupby(samples.tolist()):
        length = len(list(run))
        if value and length > WORD / 2:
            yield round((value - 1) * 100), start / RATE
        start += length


def attempt(words, space=" ", *, ran_on=False, starts_s=(), confidence=0.8):
    return Attempt(space.join(words), confidence, len(words), ran_on, lambda: starts_s)


def text_of(decode, samples, space=" "):
    return space.join(piece.text for piece in LoopGuard(decode, 6.0).pieces(samples) if piece.text)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("fault", ["runs on", "miscounts", "skips"])
@pytest.mark.parametrize("count", [5, 6, 9, 30])
def test_every_repeat_and_the_sentence_after_them_are_written(script, fault, count):
    space, vocabulary = SCRIPTS[script]

    def decode(samples, window_s, spell_numbers):
        """Right, unless it hears the first word more than three times."""
        heard = list(words_in(samples))
        rest = [(number, start) for number, start in heard if number]
        if len(heard) - len(rest) > 3:
            if fault == "runs on":
                return attempt([vocabulary[0]] * 50, space, ran_on=True)
            heard = rest if fault == "skips" and rest else heard[:1] + heard
        return attempt([vocabulary[number] for number, _ in heard], space, starts_s=[s for _, s in heard])

    said = [0] * count + [1, 2, 3, 4]
    assert text_of(decode, audio_of(said), space) == space.join(vocabulary[number] for number in said)


@pytest.mark.parametrize(
    ("script", "text", "windows"),
    [
        ({7: attempt(["go"])}, "go", [7]),
        ({7: attempt(["go", "go"]), 15: attempt(["go"])}, "go", [7, 15]),
        ({7: attempt(["go", "go"]), 15: attempt(["go", "go"])}, "go go", [7, 15]),
        ({7: attempt(["go"] * 9, ran_on=True)}, "go", [7]),
        ({7: attempt([*"abcdefgh"], ran_on=True), 15: attempt(["go"])}, "go", [7, 15]),
    ],
)
def test_a_command_that_loops_is_retried_in_a_longer_window_or_cut(script, text, windows):
    asked = []

    def decode(samples, window_s, spell_numbers):
        asked.append(window_s)
        return script[window_s]

    assert (text_of(decode, np.ones(round(0.8 * RATE))), asked) == (text, windows)


def test_a_loop_does_not_make_a_word_sure():
    (piece,) = LoopGuard(lambda *_: attempt(["you"] * 9, ran_on=True, confidence=0.95), 6.0).pieces(
        np.ones(RATE)
    )
    assert piece.confidence < 0.5


def test_repeated_digits_are_counted_as_words():
    def decode(samples, window_s, spell_numbers):
        count = len(list(words_in(samples)))
        return attempt(["nine"] * count) if spell_numbers else attempt(["9"] * 2 * count)

    assert text_of(decode, audio_of([0] * 6)) == " ".join(["nine"] * 6)


@pytest.mark.parametrize(("invented", "confidence"), [(["you"], 0.7), (["thank", "you", "all"], 0.3)])
def test_noise_before_a_command_brings_no_words(invented, confidence):
    def decode(samples, window_s, spell_numbers):
        starts_s = [start for number, start in words_in(samples) if number]
        return attempt(["stop"], starts_s=starts_s) if starts_s else attempt(invented, confidence=confidence)

    assert text_of(decode, audio_of([0] * 5 + [1])) == "stop"


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 30 * RATE), st.integers(0, 99), st.booleans())
def test_the_pieces_cover_all_sound_whatever_the_decoder_says(length, seed, ran_on):
    rng, lengths = np.random.default_rng(seed), {}
    samples = rng.normal(size=length) * np.repeat(0.05 + rng.random(length // 2000 + 1) ** 4, 2000)[:length]

    def decode(samples, window_s, spell_numbers):
        assert len(samples) <= window_s * RATE
        lengths[word := f"w{len(lengths)}"] = len(samples)
        return attempt([word], ran_on=ran_on, starts_s=[rng.uniform(0, len(samples) / RATE)])

    assert sum(lengths[word] for word in text_of(decode, samples).split()) == length


def test_a_loop_without_spaces_is_cut_to_its_first_round():
    assert without_loop("我说" + "好的" * 20) == "我说好的"


@pytest.mark.parametrize(
    ("text", "looks_looped"),
    [
        ("Go. Go.", True),
        ("Come here, come here, come", True),
        ("Please open the front door. Please open the front", True),
        ("好的好的", True),
        ("Стоп, стоп.", True),
        ("请带我去车站", False),
        ("Stop.", False),
        ("He said that that was very, very good.", False),
        ("", False),
    ],
)
def test_repeats(text, looks_looped):
    assert repeats(text) == looks_looped


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 5), st.integers(1, 6), st.integers(3, 8), st.integers(0, 5))
def test_a_loop_is_cut_to_its_first_round(opening, period, rounds, rest):
    start, phrase = [f"a{n}" for n in range(opening)], [f"b{n}" for n in range(period)]
    assert without_loop(" ".join(start + phrase * rounds + phrase[:rest])) == " ".join(start + phrase)
    assert without_loop(" ".join(start + phrase)) == " ".join(start + phrase)


def test_the_pause_before_repeats_brings_no_word():
    def decode(samples, window_s, spell_numbers):
        count = len(list(words_in(samples * (samples > 0.5))))
        return attempt(["stop"] * (20 if count > 3 else count) or ["you"])

    samples = np.concatenate([np.full(3 * RATE, 1e-3), audio_of([0] * 6)])
    assert text_of(decode, samples) == " ".join(["stop"] * 6)


def test_a_word_that_runs_on_after_a_lead_in_is_decoded_once():
    windows_s = []

    def decode(samples, window_s, spell_numbers):
        windows_s.append(window_s)
        return attempt(["stop"] * 20, ran_on=True)

    assert text_of(decode, np.concatenate([np.full(round(1.3 * RATE), 0.01), audio_of([0])])) == "stop"
    assert len(windows_s) == 1


def test_a_long_sentence_that_gets_one_unlikely_word_is_decoded_in_parts():
    def decode(samples, window_s, spell_numbers):
        heard = [f"w{number}" for number, _ in words_in(samples)]
        return attempt(["What"], confidence=0.12) if len(heard) > 10 else attempt(heard)

    assert text_of(decode, audio_of(range(14))) == " ".join(f"w{number}" for number in range(14))


def test_slow_repeats_are_counted_in_short_pieces():
    def decode(samples, window_s, spell_numbers):
        count = len(list(words_in(samples)))
        return attempt(["no"] * (20 if count > 3 else count + (count == 2 and len(samples) > 2.5 * RATE)))

    slowly = np.tile(np.pad(audio_of([0]), (round(0.4 * RATE),) * 2), 4)
    assert text_of(decode, slowly) == "no no no no"
