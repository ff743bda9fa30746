"""A reading changes how a number is said, and never which number it is."""

import pytest

from robot_listen.recognition.number_readings import apply_readings, choose_readings, list_readings


@pytest.mark.parametrize(
    ("number", "reading"),
    [
        ("250", "two fifty"),
        ("250", "two hundred and fifty"),
        ("105", "one oh five"),
        ("100", "a hundred"),
        ("1234", "one two three four"),
        ("1984", "nineteen eighty four"),
        ("9.30", "nine thirty"),
        ("007", "zero zero seven"),
        ("555-1200", "five five five one two zero zero"),
    ],
)
def test_the_best_scoring_reading_is_chosen(number, reading):
    text, expected = f"Room {number}, please.", f"Room {reading}, please."
    assert apply_readings(text, choose_readings(text, lambda candidate: candidate == expected)) == expected


def test_no_reading_is_of_another_number():
    assert not set(list_readings("250")) & set(list_readings("215"))


@pytest.mark.parametrize("text", ["$3.50", "22nd", "50%", "at 9.30 p.m.", "250 ml", "B250", "1/2"])
def test_numbers_with_a_fixed_reading_are_not_scored(text):
    assert choose_readings(text, pytest.fail) == {}


def test_a_very_long_number_is_read_digit_by_digit():
    assert " ".join(["seven"] * 5000) in list_readings("7" * 5000)
