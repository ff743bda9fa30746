"""Rewrites a recogniser's text in spoken form: lower case, no punctuation, numbers as words."""

import re
import unicodedata
from collections.abc import Callable

from num2words import num2words

from robot_listen.recognition.languages import ENGLISH
from robot_listen.recognition.words import without_punctuation

# LibriSpeech spells out "mister", "missus", "doctor" and "saint". These are never ordinary words.
ABBREVIATIONS = {
    "capt": "captain",
    "dr": "doctor",
    "etc": "et cetera",
    "jr": "junior",
    "lt": "lieutenant",
    "mr": "mister",
    "mrs": "missus",
    "mt": "mount",
    "ok": "okay",
    "sgt": "sergeant",
    "sr": "senior",
    "vs": "versus",
}
TITLES = {"Col": "colonel", "Gen": "general", "Gov": "governor", "Prof": "professor", "Rev": "reverend"}
SYMBOLS = {"%": "percent", "&": "and", "+": "plus", "=": "equals", "@": "at"}
CURRENCIES = {  # the unit, then one and several of its hundredths
    "$": ("dollar", "cent", "cents"),
    "£": ("pound", "penny", "pence"),
    "€": ("euro", "cent", "cents"),
}
UNITS = {
    "cm": "centimeter",
    "kg": "kilogram",
    "km": "kilometer",
    "ml": "milliliter",
    "mm": "millimeter",
    "°": "degree",
}
FRACTIONS = {
    "1/2": "a half",
    "1/3": "a third",
    "2/3": "two thirds",
    "1/4": "a quarter",
    "3/4": "three quarters",
}
LONGEST_NUMBER = 15  # digits; a longer one is read digit by digit

WHOLE = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
NUMBER = rf"{WHOLE}(?:\.\d+)?"
START = r"(?<!\d)"


def _spell(number: int, form: str = "cardinal") -> str:
    return str(num2words(number, to=form))


def _digits(digits: str) -> str:
    return " ".join(_spell(int(digit)) for digit in digits)


def _number(written: str, form: str = "cardinal") -> str:
    whole, _, decimals = written.replace(",", "").partition(".")
    one_by_one = len(whole) > LONGEST_NUMBER or whole.startswith("0")
    words = _digits(whole) if one_by_one else _spell(int(whole), form)
    return f"{words} point {_digits(decimals)}" if decimals else words


def _number_or_year(written: str) -> str:
    return _number(written, "year" if re.fullmatch(r"1[1-9]\d\d|20\d\d", written) else "cardinal")


def _counted(written: str, unit: str) -> str:
    return f"{_number(written)} {unit}{'s' * (written != '1')}"


def _money(match: re.Match[str]) -> str:
    unit, cent, cents = CURRENCIES[match[1]]
    amount, scale = match[2], match[3]
    whole, _, decimals = amount.partition(".")
    if scale:
        return f"{_number(amount)} {scale} {unit}s"
    if len(decimals) != 2:
        return _counted(amount, unit)
    small = f"{_spell(int(decimals))} {cent if decimals == '01' else cents}"
    if decimals == "00":
        return _counted(whole, unit)
    return small if whole == "0" else f"{_counted(whole, unit)} and {small}"


def _time(match: re.Match[str]) -> str:
    hour, minute = _spell(int(match["hour"])), int(match["minute"] or 0)
    words = f"{hour} {'oh ' * (minute < 10)}{_spell(minute)}" if minute else hour
    if half := match.groupdict().get("half"):
        return f"{words} {half} m"
    return words if minute else f"{words} o'clock"


def _plural(match: re.Match[str]) -> str:
    return re.sub("y$", "ie", _number_or_year(match[1])) + "s"


HOUR, MINUTE = r"(?<![\d.:])(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
# In order: each rule takes its digits before a more general one can.
RULES: list[tuple[str, Callable[[re.Match[str]], str]]] = [
    (rf"\b({'|'.join(TITLES)})\.(?= [A-Z])", lambda match: TITLES[match[1]]),
    (r"\b([A-Z][a-z]+|\d+(?:st|nd|rd|th)) St\b(?!\.? [A-Z])", lambda match: f"{match[1]} street"),
    (r"\bSt\b", lambda _: "saint"),
    (r"(?:\bNo\. ?|#)(?=\d)", lambda _: "number"),
    (rf"(?i)\b({'|'.join(ABBREVIATIONS)})\b(?!')", lambda match: ABBREVIATIONS[match[1].lower()]),
    (rf"([$£€]) ?({NUMBER})(?: (thousand|million|billion|trillion)\b)?", _money),
    (rf"(?i){HOUR}(?:[:.]{MINUTE})? ?(?P<half>[ap])\.?m\b", _time),
    (rf"{HOUR}:{MINUTE}(?!\d)(?: o'clock)?", _time),
    # Whisper is kept from writing colons, so its times have a full stop.
    (rf"(?i)(?<=\bat ){HOUR}\.{MINUTE}(?![\d%])", _time),
    (r"(?<!\S)-(?=\d)", lambda _: "minus"),
    (r"(?<=\d) (?=[123]/[234]\b(?!/))", lambda _: "and"),
    (rf"(?<![\d/])({'|'.join(FRACTIONS)})(?![\d/])", lambda match: FRACTIONS[match[1]]),
    (rf"(?i){START}({WHOLE})(?:st|nd|rd|th)\b", lambda match: _number(match[1], "ordinal")),
    (rf"{START}(\d*0)'?s\b", _plural),
    (rf"{START}({NUMBER}) ?({'|'.join(UNITS)})(?![a-z])", lambda match: _counted(match[1], UNITS[match[2]])),
    (r"(?<!\S)\.(\d+)", lambda match: f"point {_digits(match[1])}"),
    (NUMBER, lambda match: _number_or_year(match[0])),
    (f"[{''.join(SYMBOLS)}]", lambda match: SYMBOLS[match[0]]),
]


def _rewrite(text: str, pattern: str, words: Callable[[re.Match[str]], str]) -> str:
    return re.sub(pattern, lambda match: f" {words(match)} ", text, flags=re.ASCII)


def as_label(text: str, language: str | None = ENGLISH) -> str:
    """`text` as lower-case words with single spaces. Only apostrophes inside words are kept."""
    text = unicodedata.normalize("NFC", text).replace("\u2019", "'")
    words = without_punctuation((_as_english_words(text) if language == ENGLISH else text).lower(), kept="'")
    return " ".join(re.sub(r"(?<![^ ])'+|'+(?![^ ])|''+", " ", words).split())


def _as_english_words(text: str) -> str:
    text = re.sub("[¼-¾]", r" \g<0>", text)  # "1½" must not become "11/2"
    text = unicodedata.normalize("NFKC", text).replace("\u2044", "/")
    text = " ".join(text.split())
    for pattern, words in RULES:
        text = _rewrite(text, pattern, words)
    return text
