import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen.recognition.text_normalisation import as_label


@pytest.mark.parametrize(
    ("written", "label"),
    [
        ('"Hello,"\tshe said.\r\n', "hello she said"),
        ("It\u2019s John's, isn't it? 'Yes.'", "it's john's isn't it yes"),
        ("A well-known café", "a well known café"),
        ("0, 7, 42 and 114", "zero seven forty two and one hundred and fourteen"),
        ("1,500 or 3000", "one thousand five hundred or three thousand"),
        ("1,2,3", "one two three"),
        ("In 1984, 1905 and 2024.", "in nineteen eighty four nineteen oh five and twenty twenty four"),
        ("the 1990s, the 80's", "the nineteen nineties the eighties"),
        ("1st, 22nd, 103rd", "first twenty second one hundred and third"),
        ("3.14 and 0.5 and .25", "three point one four and zero point five and point two five"),
        ("-5°, 2-3", "minus five degrees two three"),
        ("007", "zero zero seven"),
        ("$1, $3.50, £0.01", "one dollar three dollars and fifty cents one penny"),
        ("€20.00, $1.5 million", "twenty euros one point five million dollars"),
        ("50% & more", "fifty percent and more"),
        ("10:30, 9:05, 7:00", "ten thirty nine oh five seven o'clock"),
        ("8pm or 6.15 a.m.", "eight p m or six fifteen a m"),
        ("At 10.30, I am 5.", "at ten thirty i am five"),
        ("1½ cups, 3/4 full", "one and a half cups three quarters full"),
        ("5 km, 1kg", "five kilometers one kilogram"),
        ("Mr. and Mrs. Lee met Dr. Gray.", "mister and missus lee met doctor gray"),
        ("St. Paul is on Baker St.", "saint paul is on baker street"),
        ("Gen. Grant, the next gen.", "general grant the next gen"),
        ("No. 5? No. OK, etc.", "number five no okay et cetera"),
        ("room B12", "room b twelve"),
        ("\x1b\x00\u202e", ""),
    ],
)
def test_label(written, label):
    assert as_label(written) == label


def test_a_huge_number_is_read_digit_by_digit():
    assert as_label("9" * 5000).split() == ["nine"] * 5000


PIECES = [*"0123456789$£%.,:/-' ½°٣²", "th", "s", "pm", "at ", "km", " million", "Mr", "St", "\t"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_becomes_plain_words(text):
    label = as_label(text)
    assert label.isprintable()
    assert label == " ".join(label.split())
    assert not re.search(r'[0-9A-Z".,]', label)
