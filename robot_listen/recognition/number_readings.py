"""Finds how a number that was written in digits was said: "250" may have been "two fifty"."""

import re
from collections.abc import Callable, Mapping

from robot_listen.recognition.text_normalisation import UNITS, as_label

# Digits with separators. Amounts, ordinals, units and a.m. times have one reading, which `as_label` gives.
BARE_NUMBER = re.compile(
    r"(?<![\w$£€#.,:/-])[0-9]+(?:[.,:-][0-9]+)*"
    rf"(?![\w%/]|[.,:-][0-9]| ?(?:{'|'.join(UNITS)}|[ap]\.?m)(?![a-z]))",
    re.IGNORECASE,
)
MAX_SCORED_NUMBERS = 4  # With Whisper, each reading takes one pass of the decoder.


def list_readings(number: str) -> list[str]:
    """The ways to say a match of BARE_NUMBER in English, the default first."""
    groups = re.split("[.:-]", number.replace(",", ""))
    digits = "".join(groups)
    cardinal = as_label(f"{int(number):,}" if re.fullmatch("[1-9][0-9]{3}", number) else number)  # not a year
    pairs = " ".join(re.findall(r"^.(?=(?:..)*$)|..", digits))  # from the right: 250 is 2 50
    by_group = [as_label(" ".join(groups)), as_label(pairs), as_label(" ".join(digits))]
    readings = [
        as_label(number),
        cardinal,
        cardinal.replace(" and ", " "),
        re.sub("^one (?=hundred|thousand)", "a ", cardinal),
    ]
    return list(dict.fromkeys(readings + by_group + [reading.replace("zero", "oh") for reading in by_group]))


def choose_readings(text: str, score_text: Callable[[str], float]) -> dict[str, str]:
    """For the bare numbers in `text`, the reading with which it has the highest `score_text`."""
    chosen: dict[str, str] = {}
    for number in list(dict.fromkeys(BARE_NUMBER.findall(text)))[:MAX_SCORED_NUMBERS]:
        texts = {
            reading: apply_readings(text, chosen | {number: reading}) for reading in list_readings(number)
        }
        if len(texts) > 1:
            chosen[number] = max(
                zip(map(score_text, texts.values()), texts, strict=True), key=lambda pair: pair[0]
            )[1]
    return chosen


def apply_readings(text: str, readings: Mapping[str, str]) -> str:
    return BARE_NUMBER.sub(lambda match: readings.get(match[0], match[0]), text)
