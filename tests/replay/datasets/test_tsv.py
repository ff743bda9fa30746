import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.datasets import tsv
from replay.datasets.tsv import numbers, read_tsv, write_tsv
from replay.datasets.yaw_files import read_yaw, with_yaw
from robot_listen.control import Yaw
from robot_listen.errors import ListenError
from tests.support.fuzzing import quick

CLEAN = 'audio\tangle\ttext\na.wav\t12.5\t"Stop, he said\nb é.wav\t-3\tnow" or "never"\n'


def saved(tmp_path, text, name="table.tsv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\t\t\n\n\t\t\n"),
        CLEAN.replace("\t", " \t"),
        "Labels, spring\n\n" + CLEAN.replace("audio\tangle", "Audio\tANGLE"),
        CLEAN.replace("b é", "audio\tangle\ttext\nb é"),
        CLEAN.replace("12.5", "12,5").replace("-3", "\N{MINUS SIGN}3"),
        '"audio"\t"angle"\t"text"\n"a.wav"\t12.5\t"""Stop, he said"\nb é.wav\t-3\t"now"" or ""never"""\n',
        'audio,angle,text\na.wav,12.5,"""Stop, he said"\nb é.wav,-3,"now"" or ""never"""\n',
        'text;audio;angle\n"""Stop, he said";a.wav;12,5\n"now"" or ""never""";b é.wav;-3\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    rows = read_tsv(saved(tmp_path, text), ["audio", "angle", "text"])
    assert [row["audio"] for row in rows] == ["a.wav", "b é.wav"]
    assert [row["text"] for row in rows] == ['"Stop, he said', 'now" or "never"']
    assert numbers(rows, "angle") == [12.5, -3]


def test_a_spreadsheets_line_break_stays_in_its_cell(tmp_path):
    rows = read_tsv(saved(tmp_path, 'audio\ttext\na\t"one\ntwo"\nb\tthree\n'), ["audio"])
    assert [row["text"] for row in rows] == ["one\ntwo", "three"]
    assert rows[1].place.endswith("line 4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("angel\n1\n", "columns angle.*starts with 'angel'"),
        ("angle\tangle\n1\t2\n", "two columns"),
        ("angle\n1\n2\t3\n", "line 3 has more cells"),
        ("angle\n1\nnan\n", "line 3: angle is 'nan'"),
        ("angle\n1,234\n", "line 2: angle is '1,234'"),
        ("angle\n1.200\n0,5\n", "line 3: angle is '0,5'"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(ListenError, match=message):
        numbers(read_tsv(saved(tmp_path, text), ["angle"]), "angle")


def test_other_encodings_and_huge_files_are_refused(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text(CLEAN, encoding="utf-16")
    with pytest.raises(ListenError, match="not UTF-8"):
        read_tsv(path, ["audio"])
    with path.open("wb") as file:
        file.truncate(tsv.MAX_MB * 10**6 + 1)
    with pytest.raises(ListenError, match="is over"):
        read_tsv(path, ["audio"])


@quick
@given(st.sampled_from("\t,;"), st.text('ab1.-\t\n\r",; \0é', max_size=60))
def test_any_text_gives_finite_numbers_or_a_message(tmp_path, delimiter, body):
    with contextlib.suppress(ListenError):
        assert np.isfinite(numbers(read_tsv(saved(tmp_path, f"a{delimiter}b\n{body}"), "ab"), "b")).all()


@quick
@given(st.lists(st.text(max_size=20), max_size=5))
def test_no_text_breaks_a_written_row(tmp_path, texts):
    write_tsv(tmp_path / "out.tsv", ["n", "text"], enumerate(texts))
    assert len((tmp_path / "out.tsv").read_text(encoding="utf-8").splitlines()) == len(texts) + 1
    assert numbers(read_tsv(tmp_path / "out.tsv", ["n", "text"]), "n") == list(range(len(texts)))


def test_a_failed_write_leaves_the_old_table(tmp_path):
    def rows():
        yield ["new"]
        raise OSError(28, "No space left on device")

    path = saved(tmp_path, "old\n")
    with pytest.raises(ListenError, match="No space left"):
        write_tsv(path, ["audio"], rows())
    assert path.read_text() == "old\n"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.b.yaw.tsv", "a.b.flac.yaw.tsv"])
def test_yaw_is_read_from_beside_the_clip_in_order(tmp_path, name):
    assert read_yaw(tmp_path / "a.b.flac") == []
    saved(tmp_path, "yaw_deg\tseconds\n-20\t1.5\n10\t0\n", name)
    assert read_yaw(tmp_path / "a.b.flac") == [Yaw(10, 0), Yaw(-20, 1.5)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("", "no headings"), ("1760000000\t5\n", "line 2.*clip's start"), ("1\t5\n1\t6\n", "line 3: a second")],
)
def test_impossible_yaw_is_refused(tmp_path, rows, message):
    saved(tmp_path, f"seconds\tyaw_deg\n{rows}", "a.yaw.tsv")
    with pytest.raises(ListenError, match=message):
        read_yaw(tmp_path / "a.flac")


@quick
@given(st.integers(1, 60), st.lists(st.integers(-5, 99), max_size=8).map(sorted))
def test_each_heading_comes_at_its_sample_for_any_block_size(size, samples):
    audio = np.arange(100, dtype=np.float32)[:, None]
    blocks = (audio[start : start + size] for start in range(0, 100, size))
    fed, arrivals = [], []
    for item in with_yaw(blocks, [Yaw(0, sample / 10) for sample in samples], rate=10):
        if isinstance(item, Yaw):
            arrivals.append(len(fed))
        else:
            fed.extend(item[:, 0])
    assert fed == list(range(100))
    assert arrivals == [max(sample, 0) for sample in samples]
