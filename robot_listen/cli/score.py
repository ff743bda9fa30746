"""`robot-listen score`."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from robot_listen.cli.options import ArrayOption, ConfigOption
from robot_listen.plain import plain

if TYPE_CHECKING:
    from replay.scoring.scorecard import Scorecard

log = logging.getLogger(__name__)


def score(
    labels: Annotated[Path, Argument(metavar="LABELS.tsv", help="The true rows, or a Clarity folder.")],
    solution: Annotated[Path, Argument(metavar="SOLUTION.tsv", help="The rows to score.")],
    as_json: Annotated[bool, Option("--json", help="Print the figures as one line of JSON.")] = False,
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Write a page that shows why the worst clips failed."),
    ] = None,
    events: Annotated[
        Path | None,
        Option(metavar="FILE.jsonl", help="Clarity: score these bearing events against the moving truth."),
    ] = None,
    worst: Annotated[
        int, Option(min=0, max=200, metavar="N", help="How many of the worst clips to show.")
    ] = 8,
    audio: Annotated[
        bool | None,
        Option(
            "--audio/--no-audio",
            help="Put the worst clips' sound in the report. By default it is there unless they are private.",
            show_default=False,
        ),
    ] = None,
    config: ConfigOption = None,
    array: ArrayOption = None,
    no_yaw: Annotated[bool, Option("--no-yaw", help="Draw the report's maps without the headings.")] = False,
) -> None:
    """Score a solution with the contest's metric.

    The report listens to the worst clips again, so give it the replay's --config and --array.
    """
    from replay.datasets.outputs import check_outputs
    from replay.datasets.overwriting import check_unmodified
    from replay.scoring.clarity import is_clarity
    from replay.scoring.report import write_report
    from replay.scoring.scorecard import make_scorecard
    from robot_listen.config import load_config

    settings = load_config(config, array)
    check_outputs([report], filter(None, [labels, solution, events, config]))
    check_unmodified(report)
    card = make_scorecard(labels, solution, events, worst)
    if as_json:
        print(json.dumps(card.as_json()))
    else:
        _show(card)
    if is_clarity(labels) and not events:
        log.info("These rows describe the end of each scene. Add --events to score the turn as well.")
    if report:
        title = f"{solution.name} against {labels.name}"
        write_report(report, card, settings, yaw=not no_yaw, title=title, audio=audio)
        log.info(plain(f"Wrote {report}."))


def _show(card: "Scorecard") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    for title, value in card.headline():
        console.print(f"{title:<20}{value:>8}")
    worst = [["Worst clips", "True", "Found", "Error", "Word errors"]]
    for clip in card.worst:
        found = "-" if clip.azimuth_deg is None else f"{clip.azimuth_deg:.1f}°"
        true, words = f"{clip.label.azimuth_deg % 360:.1f}°", f"{clip.edits}/{clip.words}"
        worst.append([plain(clip.label.name), true, found, f"{clip.error_deg:.1f}°", words])
    for header, *rows in [*card.tables(), worst]:
        # A title's words go on lines of their own, so that the figures fit 80 columns and names stay whole.
        figures = [Column(title.replace(" ", "\n"), justify="right", no_wrap=True) for title in header[1:]]
        table = Table(Column(header[0], overflow="fold"), *figures, box=None, padding=(0, 1, 0, 0))
        for row in rows:
            table.add_row(*row)
        if rows:
            console.print("", table)
