"""A list gives the same phrases however it was written, or an error that names the line."""

import pytest

from robot_listen import ListenError
from robot_listen.config import read_phrases
from robot_listen.settings import MAX_PHRASES


def read_text(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    return read_phrases(tmp_path / "list.txt")


@pytest.mark.parametrize(
    "text",
    [
        "# Drinks\n- flat white\n- tea\n",
        "Drinks:\r\n\r\n1. flat white\r\n2) tea\r\n",
        "\ufeff•\tflat white\n* [x] **tea**\n---\n",
        '"flat white",\n"tea",,\n,,\n',
        "flat\xa0white;;\n\ttea\t\t\n",
        "1.\tflat white  # the usual\n-tea\n",
        "“flat white”\n'tea'\ntea\n",
    ],
)
def test_markup_is_not_part_of_a_phrase(tmp_path, text):
    assert read_text(tmp_path, text) == ("flat white", "tea")


@pytest.mark.parametrize(
    "phrase", ["-5 degrees", "#1 combo", "1,000 roses", "Yes, please", "2.5 litres", "C#"]
)
def test_signs_and_numbers_of_a_phrase_are_retained(tmp_path, phrase):
    assert read_text(tmp_path, phrase) == (phrase,)


def test_a_quoted_cell_retains_its_comma_and_quotes(tmp_path):
    assert read_text(tmp_path, '"Smith, John",\n"the ""big"" one"') == ("Smith, John", 'the "big" one')


@pytest.mark.parametrize("row", ["tea,2.50", "tea;2", "tea\t2", '"tea","2"', "1,tea", "| tea | 2 |"])
def test_a_table_row_is_refused_with_its_line(tmp_path, row):
    with pytest.raises(ListenError, match="line 2, has several columns"):
        read_text(tmp_path, f"coffee\n{row}\n")


def test_the_longest_list_is_read(tmp_path):
    names = [f"guest {''.join(chr(97 + int(digit)) for digit in str(n))}" for n in range(MAX_PHRASES)]
    assert len(read_text(tmp_path, "\n".join(names))) == 10_000


def test_homophones_are_reported(tmp_path, caplog):
    read_text(tmp_path, "John Smith\nJane Smith\nJon Smyth\n")
    assert "'John Smith' (line 1) and 'Jon Smyth' (line 3) sound the same" in caplog.text
    assert "Jane" not in caplog.text
