import json
import re
from pathlib import Path

import pytest

from replay.scoring.report import word_diff
from robot_listen.errors import ListenError
from tests.support.replaying import run, save
from tests.support.scenes import free_field, speech

HEADER = "audio\tazimuth_rel_robot_deg\ttext\n"
LABELS = HEADER + "x/a.flac\t350\tTURN LEFT NOW\nx/b.flac\t90\tdon't go there\n"  # 3 and 4 words
WORST_CASE = {"mae_deg": 180, "wer": 1, "score": 0}


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(solution, *options, labels=LABELS):
    Path("val.tsv").write_bytes(labels.encode())
    Path("solution.tsv").write_bytes(solution.encode())
    return run("score", "val.tsv", "solution.tsv", *options)


@pytest.mark.parametrize(
    ("solution", "expected", "warning"),
    [
        (LABELS, {"clips": 2, "mae_deg": 0, "wer": 0, "score": 100}, ""),
        (
            HEADER + "x/b.flac\t-240\tDon-t, go  there now\nx/a.flac\t0\tturn_right\nextra\t1\tword\n",
            {"mae_deg": 20, "median_deg": 20, "over_20_deg": 0.5, "wer": 0.4286, "score": 67.46},
            "",
        ),
        (
            HEADER + "x/a.flac\t350\tturn left now\n",
            {"mae_deg": 90, "wer": 0.5714, "score": 21.43},
            "lacks 1",
        ),
        (HEADER + "x/a.flac\tnan\nx/b.flac\t\t\n", WORST_CASE, "line 2: the azimuth 'nan'"),
        (LABELS.replace("NOW", "NOW" + " no" * 14), {"wer": 2, "score": 50}, ""),
        (LABELS + "x/b.flac\t100\tdon't go there\n", {"mae_deg": 5}, "last row counts"),
        (LABELS.replace("text", "Text"), WORST_CASE, "needs a header"),
        (LABELS.replace("\t", ","), WORST_CASE, "separated by tabs"),
        (LABELS.replace("x/", ""), WORST_CASE, "labels have x/a.flac and the solution has a.flac"),
        ("\ufeff" + LABELS.replace("\n", "\r\n\r\n"), {"score": 100}, ""),
        (LABELS.replace("/", "\\"), {"score": 100}, "labels' spelling"),
    ],
)
def test_the_metric_and_its_worst_cases(solution, expected, warning, caplog):
    figures = json.loads(score(solution, "--json"))
    assert {key: figures[key] for key in expected} == expected
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("labels", "message"),
    [(HEADER, "no labelled clips"), ("audio\na\n", "needs a header"), (HEADER + "a\tleft\tgo\n", "line 2")],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ListenError, match=message):
        score(LABELS, labels=labels)


def test_azimuths_of_any_size_wrap():
    figures = json.loads(score(HEADER + "a\t1e308\tgo\n", "--json", labels=HEADER + "a\t-1e308\tgo\n"))
    assert figures["mae_deg"] == 128  # they are 296 and 64 degrees


def test_the_worst_clips_come_first_and_names_stay_plain():
    labels = LABELS.replace("x/b", "[bold]\x1b[2J:smile:")
    shown = score(labels.replace("\t90\t", "\t135\t"), "--worst", "1", labels=labels)
    assert re.search(r"\[bold\] \[2J:smile:\.flac +90\.0° +135\.0° +45\.0° +0/4", shown)
    assert "x/a.flac" not in shown


def test_snr_comes_from_the_labels_or_the_truth_file():
    Path("truth.jsonl").write_text('{"audio": "x/a.flac", "snr_db": -0.5}\n{"audio": "x/b.flac"}\n')
    labels = LABELS.replace("text", "text\tsnr_db").replace("there", "there\t7")
    bands = json.loads(score(LABELS.replace("350", "340"), "--json", labels=labels))["by_snr"]
    assert {name: band["mae_deg"] for name, band in bands.items()} == {"-6 to 0 dB": 10, "6 to 12 dB": 0}


def test_word_diff():
    shown = word_diff("Please go to the door.", "go to the floor")
    assert shown == "<del>please</del> go to the <del>door</del> <ins>floor</ins>"


def test_the_report_draws_the_talker_where_the_truth_is_and_stays_plain():
    save(Path("x/a.flac"), free_field(speech(0)[0], 270))
    labels = HEADER + "x/a.flac\t270\tgo left\n<script>.flac\t0\t<img src=x>\n"
    score(HEADER + "x/a.flac\t30\tgo right\n", "--report", "report.html", labels=labels)
    page = Path("report.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<img|<link|http:|https:", page)
    assert "No map. There is no file" in page
    assert "<del>left</del> <ins>right</ins>" in page
    assert '<path class="speech"' in page
    true_y = float(re.search(r'class="true" points="[\d.]+,([\d.]+)', page)[1])
    darkest = [path for path in re.findall(r'class="heat" opacity="[\d.]+" d="([^"]*)"', page) if path][-1]
    for marks in (
        re.findall(r"M[\d.]+ ([\d.]+)", darkest),
        re.findall(r'"event" cx="\S+ cy="([\d.]+)', page),
    ):
        assert sorted(map(float, marks))[len(marks) // 2] == pytest.approx(true_y, abs=6)


def test_the_character_error_rate_is_shown_for_a_script_without_spaces():
    shown = score(HEADER + "a.flac\t0\t请给我茶\n", labels=HEADER + "a.flac\t0\t请给我水\n")
    assert re.search(r"^CER +25.00%$", shown, re.MULTILINE)
