"""Words in any script, and their sounds."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen.decoding.phonetic_keys import compute_key
from robot_listen.decoding.spoken_form import spell_out
from robot_listen.plain import plain
from robot_listen.recognition.words import folded_words, joined, words_in


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t stop, 'Jarvis'!", "don't stop jarvis"),
        ("At 9.30, 2 teas.", "at 9.30 2 teas"),
        ("Straße CAFE\u0301", "strasse café"),
        ("İstanbul", "istanbul"),
        ("请带我去Gate 5。", "请 带 我 去 gate 5"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("น้ำดื่ม", "น้ \u0e4d\u0e32 ดื่ ม"),
        ("... _ \x1b", ""),
    ],
)
def test_words(text, words):
    assert folded_words(text) == tuple(words.split())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text())
def test_words_hold_every_letter_once(text):
    covered = [place for word in words_in(text) for place in range(word.start, word.stop)]
    assert covered == sorted(set(covered))
    assert {place for place, character in enumerate(text) if character.isalnum()} <= set(covered)


@pytest.mark.parametrize(
    ("texts", "whole"),
    [(["Go.", "", "Stop."], "Go. Stop."), (["好的。", "谢谢"], "好的。谢谢"), (["네", "가요"], "네 가요")],
)
def test_texts_are_joined_as_their_script_does(texts, whole):
    assert joined(texts) == whole


@pytest.mark.parametrize(
    ("one", "other", "language"),
    [
        ("Phillip", "filip", "en"),
        ("quick", "kwik", "en"),
        ("knight", "nite", "en"),
        ("9", "nine", "en"),
        ("9", "neun", "de"),
        ("Наташа", "Natasha", "ru"),
        ("小艾", "小爱", "zh"),
        ("さくら", "サクラ", "ja"),
    ],
)
def test_two_spellings_of_one_sound(one, other, language):
    keys = [compute_key(spell_out(word, language), language) for word in (one, other, "robot")]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("language", ["am", "zu", "auto"])
def test_a_number_that_cannot_be_spelled_keeps_its_digits(language):
    assert spell_out("4969", language) == "4969"


def test_plain_text_keeps_the_joiners_of_its_spelling_and_no_other_invisible_sign():
    assert plain("a\u200cb\u200dc\u202ed\x1be") == "a\u200cb\u200dc d e"
