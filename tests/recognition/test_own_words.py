"""Which transcripts only repeat the `text` of a `speaking` message."""

import pytest

from robot_listen.recognition.own_words import OwnWords

QUESTION = "Shall I go to the kitchen, or wait by the theatre's front door?"


def is_own(words, text, start_s):
    said = words.during(start_s, start_s + 1)
    return bool(said and said.explains(text, start_s))


@pytest.mark.parametrize(
    ("text", "start_s", "expected"),
    [
        (QUESTION, 10, True),
        ("go to the Kitchen.", 11, True),
        ("wait by the theaters front door", 12, True),
        ("Shall we go to the kitchen or wait by the", 10, True),
        ("Don't go to the kitchen.", 11, False),
        ("Stop.", 11, False),
        ("door, wait", 11, False),
        ("...", 11, False),
        ("theatre's front door", 14.3, True),  # it talked for longer than it said
        ("Front door.", 14.3, False),  # answers
        ("Go to the kitchen.", 14.3, False),
        (QUESTION, 15, False),
        (QUESTION, 8, False),
    ],
)
def test_only_the_robots_words_in_their_time_are_its_own(text, start_s, expected):
    words = OwnWords()
    words.add(QUESTION, 10, 14)
    assert is_own(words, text, start_s) == expected


def test_sentences_join_and_an_early_end_frees_their_words():
    words = OwnWords()
    words.add("Hello there.", 0, 1)
    words.add("Tea or coffee?", 1, 60)
    assert is_own(words, "there, tea or", 0.5)
    assert is_own(words, "coffee", 3)
    words.add(None, 2, 2)
    assert not is_own(words, "coffee", 3)


@pytest.mark.parametrize(
    ("text", "expected"), [("要茶还是咖啡", True), ("要查还是咖啡", True), ("不要茶", False)]
)
def test_a_script_without_spaces(text, expected):
    words = OwnWords()
    words.add("请问您要茶还是咖啡。", 0, 3)
    assert is_own(words, text, 1) == expected


def test_a_word_of_the_robots_that_is_heard_seconds_later_is_a_persons():
    words = OwnWords()
    words.add("Say stop if you need me to halt. I am going to drive there now, so please follow me.", 0, 7)
    assert words.during(0.4, 0.8).explains("Stop.", 0.4, 0.8)
    assert not words.during(4.5, 4.9).explains("Stop.", 4.5, 4.9)
