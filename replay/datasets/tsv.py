"""Reads tables as people and spreadsheets save them, and writes them as the contest reads them."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from replay.datasets.outputs import replacing
from robot_listen.errors import ListenError
from robot_listen.text_files import read_text

SOLUTION_COLUMNS = ("audio", "azimuth_rel_robot_deg", "text")  # of labels too
MAX_MB = 100
MAX_LINES, MAX_CELLS = 2_000_000, 10_000_000  # a spreadsheet may export all of its 1,048,576 rows
MAX_TITLE_LINES = 20

# In a data set's TSV a quote is an ordinary character, often unpaired. Only a cell that is quoted from end
# to end, as a spreadsheet writes it, is unwrapped. The csv module has no such mode.
_TAB_CELL = re.compile(r'(?:"((?:[^"\t]|"")*+)"|([^\t\n]*+))(\t|\n|\Z)')
_BREAKS_A_CELL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


class MissingColumns(ListenError):
    pass


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # the file and line, for messages
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """The cell, or an empty text where the row is short or the table has no such column."""
        return self.cells.get(column, "")


def read_tsv(path: Path, columns: Sequence[str], *, as_contest: bool = False) -> list[Row]:
    """
    The rows under the header that names all of `columns`. Other columns are kept, in lower case.
    The header may be in any case, and commas or semicolons may stand for the tabs. With `as_contest` they
    may not, and cells beyond the header are ignored.
    """
    text = read_text(path, MAX_MB)
    if text.count("\n") > MAX_LINES or max(map(text.count, "\t;,")) > MAX_CELLS:
        raise ListenError(f"{path} is over {MAX_LINES:,} lines or {MAX_CELLS:,} cells. Split the table.")
    for delimiter in "\t" if as_contest else "\t;,":
        records = _records(text, delimiter, path)
        for _, cells in itertools.islice(records, MAX_TITLE_LINES):
            header = cells if as_contest else [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if set(columns) <= set(header):
                if as_contest:
                    records = ((line, row[: len(header)]) for line, row in records)
                return _rows(records, cells, header, columns, path)
    first_line = text.lstrip().partition("\n")[0][:120]
    raise MissingColumns(
        f"{path} needs a header with the columns {', '.join(columns)}, separated by tabs. "
        + (f"It starts with {first_line!r}." if first_line else "It is empty.")
    )


def numbers(rows: Sequence[Row], column: str) -> list[float]:
    """A column of finite numbers. A comma is a decimal point where some cell shows that it must be."""
    cells = [row[column].replace("\N{MINUS SIGN}", "-") for row in rows]
    has_points = any("." in cell for cell in cells)
    if not has_points and any("," in cell and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells):
        cells = [cell.replace(",", ".") for cell in cells]
    values = [number_or_nan(cell) for cell in cells]
    for row, value in zip(rows, values, strict=True):
        if math.isnan(value):
            raise ListenError(f"{row.place}: {column} is {row[column][:40]!r}. Write a number such as 12.5.")
    return values


def number_or_nan(cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def write_tsv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """`path` changes only once the whole table is written."""
    with replacing(path) as file:
        file.write(encode_tsv(header, rows))


def encode_tsv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Without quoting, one line a row."""
    cells = ([_BREAKS_A_CELL.sub(" ", str(cell)) for cell in row] for row in itertools.chain([header], rows))
    return "".join("\t".join(row) + "\n" for row in cells).encode()


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not empty, with its line number."""
    records = _tab_records(text) if delimiter == "\t" else _csv_records(text, delimiter, path)
    for line, cells in records:
        if any(stripped := [cell.strip() for cell in cells]):
            yield line, stripped


def _tab_records(text: str) -> Iterator[tuple[int, list[str]]]:
    line, cells = 1, []
    for match in _TAB_CELL.finditer(text):
        quoted, bare, ending = match.groups()
        cells.append(bare if quoted is None else quoted.replace('""', '"'))
        if ending != "\t":
            yield line, cells
            line, cells = line + 1 + sum(cell.count("\n") for cell in cells), []


def _csv_records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line[0] for line in re.finditer(r".*\n?", text)), delimiter=delimiter, strict=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        if reader.line_num > 1:  # otherwise this was not the table's delimiter
            raise ListenError(f"{path}, line {reader.line_num}: {error}. Save it with tabs.") from error


def _rows(
    records: Iterator[tuple[int, list[str]]],
    title: list[str],
    header: list[str],
    columns: Sequence[str],
    path: Path,
) -> list[Row]:
    if twice := [column for column in columns if header.count(column) > 1]:
        raise ListenError(f"{path} has two columns called {twice[0]}. Remove one.")
    rows = []
    for line, cells in records:
        if any(cells[len(header) :]):
            raise ListenError(f"{path}, line {line} has more cells than the header. Remove the extra ones.")
        if cells != title:  # joined files repeat their header
            rows.append(Row(f"{path}, line {line}", dict(zip(header, cells, strict=False))))
    return rows
