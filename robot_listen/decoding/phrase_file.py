"""Reads a list of phrases as people write it: by hand, in Markdown, or from a spreadsheet's column."""

import csv
import logging
import re
from pathlib import Path

from robot_listen.errors import ListenError
from robot_listen.settings import MAX_PHRASE_CHARACTERS, MAX_PHRASES, Phrases
from robot_listen.text_files import read_text

log = logging.getLogger(__name__)

MAX_MB = 4
HEADING = re.compile(r"#(?!\d).*|.*:|sep=.")  # "#1 combo" is a phrase.
BULLET = re.compile(
    r"^(?:[-*+\u2013\u2014>] |[-\u2013](?=[^\W\d])|[•◦▪·‣●○■\uf0b7] ?)(?:\[[ xX]\] )?"
)  # "-5" has a sign.
NUMBERING = re.compile(r"^(?:\(?\d{1,5}\) ?|\d{1,5}\.(?: |(?=[^\W\d]))|\(?[a-z]\) )")
ENCLOSED = re.compile(r"\"(.*)\"|“(.*)”|'(.*)'|\*\*(.*)\*\*|\*(.*)\*|`(.*)`")
COLUMN_SEPARATOR = re.compile(r"[\t;|]|,(?! |\d{3}\b)(?<!\d,)|(?<=\d),(?=[^\d ])")


def read_phrases(path: Path) -> Phrases:
    """One a line. Headings, bullets, numbering, quotes, empty cells and repeats do not count."""
    line_numbers: dict[str, int] = {}
    for line_number, line in enumerate(read_text(path, MAX_MB).splitlines(), 1):
        if "\0" in line:
            raise ListenError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        try:
            phrase = _parse_line(line)
        except ListenError as error:
            raise ListenError(f"{path}, line {line_number}, {error}. Write one phrase a line.") from None
        if re.search(r"\w", phrase):
            line_numbers.setdefault(phrase, line_number)
        if len(line_numbers) > MAX_PHRASES:
            raise ListenError(f"{path} lists over {MAX_PHRASES} phrases, the limit. Remove some.")
    _report_homophones(path, line_numbers)
    return tuple(line_numbers)


def _parse_line(line: str) -> str:
    line = re.sub("[\u200b\u00ad\ufeff]", "", line).strip(" \t\xa0,;|")
    if HEADING.fullmatch(line):
        return ""
    if len(line) > 4 * MAX_PHRASE_CHARACTERS:
        raise ListenError(f"is over {MAX_PHRASE_CHARACTERS} characters")
    is_quoted = line.startswith('"') and line.endswith('"') and len(line) > 1
    if is_quoted:
        cells = [cell for cell in next(csv.reader([line], skipinitialspace=True)) if cell.strip()]
        if len(cells) > 1 or '";"' in line or '"\t"' in line:
            raise ListenError("has several columns")
        line = "".join(cells).strip()
    line = NUMBERING.sub("", BULLET.sub("", re.sub(r"^(\S+[.)]|[-*•])\t", r"\1 ", line)))
    line = re.sub(r"\s+#\s.*", "", line).strip()
    if HEADING.fullmatch(line):
        return ""
    if not is_quoted and COLUMN_SEPARATOR.search(line):
        raise ListenError("has several columns")
    if enclosed := ENCLOSED.fullmatch(line):
        line = enclosed[enclosed.lastindex or 0]
    if len(phrase := " ".join(line.split())) > MAX_PHRASE_CHARACTERS:
        raise ListenError(f"is over {MAX_PHRASE_CHARACTERS} characters")
    return phrase


def _report_homophones(path: Path, line_numbers: dict[str, int]) -> None:
    from robot_listen.decoding.vocabulary import PhraseList

    for group in PhraseList(list(line_numbers), "en").find_homophones()[:10]:
        lines = " and ".join(f"{phrase!r} (line {line_numbers.get(phrase, '?')})" for phrase in group)
        log.warning("%s: %s sound the same. The audio cannot tell which was said.", path, lines)
