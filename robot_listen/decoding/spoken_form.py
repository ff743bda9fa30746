"""Maps written text to its spoken form: lower-case ASCII words, with numbers and signs spelled out."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from anyascii import anyascii
from num2words import num2words

from robot_listen.recognition.languages import ENGLISH
from robot_listen.recognition.number_readings import BARE_NUMBER, list_readings
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.recognition.words import words_in

MAX_SPOKEN_FORMS = 12
MINUS = re.compile(r"(?<![^\s(])[-\u2212\u2013](?=\d)")
SIGN_NAMES = {
    "%": "percent",
    "&": "and",
    "+": "plus",
    "=": "equals",
    "@": "at",
    "#": "number",
    "°": "degrees",
}


class Term(NamedTuple):
    """A word or a sign of a text."""

    start: int
    stop: int
    readings: tuple[str, ...]  # spoken forms, the default first


def split_terms(text: str, language: str) -> list[Term]:
    terms = [Term(*match.span(), ("minus",)) for match in MINUS.finditer(text)]
    amount_starts = set()
    for folded, start, stop in words_in(text):
        if folded[0].isdigit() and text[start - 1 : start] in ("$", "£", "€"):  # read after its number
            folded, start = text[start - 1] + folded, start - 1
            amount_starts.add(start)
        terms.append(Term(start, stop, list_word_readings(folded, language)))
    for index, character in enumerate(text):
        is_sign = character in SIGN_NAMES or unicodedata.category(character) in ("Sc", "Sm")
        if is_sign and index not in amount_starts and not MINUS.match(text, index):
            name = SIGN_NAMES.get(character) or unicodedata.name(character).lower()
            terms.append(Term(index, index + 1, (name,)))
    return sorted(term for term in terms if term.readings[0])


def spell_out(text: str, language: str) -> str:
    return " ".join(term.readings[0] for term in split_terms(text, language))


def list_spoken_forms(text: str, language: str) -> list[str]:
    combinations = product(*(term.readings for term in split_terms(text, language)))
    return [" ".join(readings) for readings in islice(combinations, MAX_SPOKEN_FORMS) if readings]


@lru_cache(maxsize=65536)
def list_word_readings(word: str, language: str) -> tuple[str, ...]:
    """`word`: case-folded."""
    if language != ENGLISH:
        readings = [re.sub("[0-9]{1,9}", lambda digits: _spell_number(digits[0], language), word)]
    elif BARE_NUMBER.fullmatch(word):
        readings = list_readings(word)
    else:
        readings = [as_label(word)]
    return tuple(" ".join(re.findall("[a-z0-9']+", anyascii(reading).lower())) for reading in readings)


def _spell_number(digits: str, language: str) -> str:
    if language == "am":  # num2words raises on some Amharic numbers, and never returns on others.
        return digits
    with suppress(NotImplementedError):  # num2words lacks the language.
        return str(num2words(int(digits), lang=language))
    return digits
