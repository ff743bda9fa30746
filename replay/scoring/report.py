"""One self-contained page: the score, where the errors lie, and why the worst clips failed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from replay.datasets.overwriting import write_output
from replay.datasets.privacy import is_private
from replay.scoring.charts import Axis, Chart, even_axis, text
from replay.scoring.clarity import SceneLabel
from replay.scoring.metric import Scored, normalise
from replay.scoring.players import players
from replay.scoring.rehearing import Rehearing, rehear
from replay.scoring.scorecard import Scorecard
from replay.scoring.word_errors import aligned, error_table
from robot_listen.config import Config
from robot_listen.errors import ListenError
from robot_listen.events import Bearing, Scope, SpeechEnd, SpeechStart
from robot_listen.units import Degrees, Doubles, signed_angle

MAP_COLUMNS = 300
FAINTEST_PEAK = 0.1  # a map is shaded against its own peak, unless that is mere noise
TRUTH_POINTS = 400
AUDIBLE_CLIPS = 20  # the worst ones: each adds about 200 kB, and under 1 MB
BEARING = Axis("Bearing (°)", 0, 360, range(0, 361, 90))
ERROR = Axis("Bearing error (°)", 0, 180, (0, 2, 10, 20, 45, 90, 180), power=0.5)
WER = Axis("Word errors (%)", 0, 100, range(0, 101, 25))

HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline';\
 media-src data:">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 980px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.5em } h2 { font-size: 1.2em; margin-top: 2em } h3 { font-size: 1em; margin: 0 }
dl { display: flex; flex-wrap: wrap; gap: .6em } dl div { background: #f1f4f8; padding: .5em 1em }
dt { color: #566273; font-size: .85em } dd { margin: 0; font-size: 1.4em; font-weight: 600 }
table { border-collapse: collapse; margin: 1.2em 0; overflow-wrap: normal }
td, th { padding: .2em .7em; text-align: right; border-bottom: 1px solid #dde2ea }
td:first-child, th:first-child { text-align: left; white-space: nowrap }
section { border-top: 1px solid #dde2ea; padding: 1em 0 } section p { margin: .3em 0 }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); gap: 1em }
svg { width: 100% } text { font-size: 12px; fill: #566273; text-anchor: middle } .y { text-anchor: end }
.grid { stroke: #dde2ea } .clip { fill: #2563b8; opacity: .65 } polyline { fill: none; stroke-width: 2 }
.heat { color: #27364d; fill: currentColor; shape-rendering: crispEdges }
.speech { fill: #f2c23040; background: #f2c23060 } .event { color: #2f86ff; fill: currentColor }
.true { color: #0a8f4d; stroke: currentColor }
.found { color: #d3361f; stroke: currentColor; stroke-dasharray: 7 5 }
.words td:last-child, .words th:last-child { text-align: left; overflow-wrap: anywhere }
.players { display: grid; grid-template-columns: 1fr 1fr; gap: .4em 1em } .whole { grid-column: 1 / -1 }
figure { margin: 0; min-width: 0 } figcaption { color: #566273; font-size: .85em }
audio { width: 100%; height: 2.4em }
del { background: #d9f2e3 } ins { background: #fde0db }
</style>"""
LEGEND = """<p>Each map is from listening to the clip again: <b class="heat">■ speech evidence</b>,
<span class="speech">detected speech</span>, <b class="event">● bearing events</b>, the <b class="true">true
bearing</b> and the <b class="found">row's bearing</b>. Words: <del>said and not written</del>,
<ins>written and not said</ins>.</p>"""


def write_report(
    path: Path, card: Scorecard, config: Config, *, yaw: bool, title: str, audio: bool | None = None
) -> None:
    """`audio`: whether the page holds voices. By default it does, unless the clips are private."""
    private = is_private((clip.label.path for clip in card.clips), path)
    audible = AUDIBLE_CLIPS if audio or (audio is None and not private) else 0
    tiles = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in card.headline())
    parts = [HEAD, f"<title>{text(title)}</title><h1>{text(title)}</h1><dl>{tiles}</dl>"]
    parts += [*map(_table, card.tables()), "<h2>Bearing errors</h2>", _bearing_charts(card.clips)]
    if worded := [clip for clip in card.clips if clip.words]:
        parts += ["<h2>Word errors</h2>", _word_charts(worded), _table(error_table(worded), "words")]
    if card.worst:
        parts += ["<h2>The worst clips</h2>", LEGEND]
        if audio is None and private:
            parts.append(
                "<p>The clips are private, so their sound is left out. <code>--audio</code> adds it.</p>"
            )
        elif 0 < audible < len(card.worst):
            parts.append(f"<p>The first {audible} can be heard.</p>")
        parts += [_clip(clip, config, yaw, place < audible) for place, clip in enumerate(card.worst)]
    write_output(path, ["\n".join([*parts, "</html>\n"]).encode()], private=private)


def word_diff(reference: str, heard: str) -> str:
    parts = []
    for kind, said, written in aligned(reference, heard):
        old, new = text(" ".join(said)), text(" ".join(written))
        parts += [old] if kind == "equal" else [old and f"<del>{old}</del>", new and f"<ins>{new}</ins>"]
    return " ".join(filter(None, parts)) or text(normalise(heard))


def _table(rows: Sequence[Sequence[str]], style: str = "figures") -> str:
    tags = ["th"] + ["td"] * (len(rows) - 1)
    lines = (
        "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in row) for tag, row in zip(tags, rows, strict=True)
    )
    return f'<table class="{style}"><tr>{"</tr><tr>".join(lines)}</tr></table>'


def _bearing_charts(clips: Sequence[Scored]) -> str:
    dots = [(clip.error_deg, f"{clip.label.name}: {clip.error_deg:.1f}°") for clip in clips]
    return _scatters(clips, ERROR, dots, BEARING, [clip.label.azimuth_deg % 360 for clip in clips])


def _word_charts(clips: Sequence[Scored]) -> str:
    dots = [
        (100 * clip.edits / clip.words, f"{clip.label.name}: {clip.edits} in {clip.words}") for clip in clips
    ]
    lengths = [clip.words for clip in clips]
    return _scatters(clips, WER, dots, even_axis("Words said", 0, max(lengths) + 1), lengths)


def _scatters(
    clips: Sequence[Scored], y: Axis, dots: Sequence[tuple[float, str]], x: Axis, places: Sequence[float]
) -> str:
    """Each clip's dot, which is a value on `y` and a hint, against its place on `x` and against its SNR."""
    plots: list[tuple[Axis, Sequence[float | None]]] = [(x, places)]
    snrs = [clip.label.snr_db for clip in clips]
    if known := [snr for snr in snrs if snr is not None]:
        plots.append((even_axis("SNR (dB)", min(known) - 1, max(known) + 1), snrs))
    charts = []
    for axis, values in plots:
        charts.append(chart := Chart(axis, y, 480, 280))
        for value, (height, hint) in zip(values, dots, strict=True):
            if value is not None:
                chart.dot(value, height, "clip", hint)
    return f'<div class="charts">{"".join(chart.svg() for chart in charts)}</div>'


def _clip(clip: Scored, config: Config, yaw: bool, audible: bool) -> str:
    label = clip.label
    found = "none" if clip.azimuth_deg is None else f"{clip.azimuth_deg:.1f}°"
    facts = f'<b class="true">True {label.azimuth_deg % 360:.1f}°</b>, <b class="found">found {found}</b>'
    facts += f": {clip.error_deg:.1f}° off. Word errors: {clip.edits} in {clip.words}."
    if label.snr_db is not None:
        facts += f" SNR {label.snr_db:.1f} dB."
    try:
        heard = rehear(label, config, yaw)
        picture, sound = _direction_map(clip, heard), players(heard) if audible else ""
    except ListenError as error:
        picture, sound = f"<p><i>No map. {text(error)}</i></p>", ""
    words = word_diff(label.text, clip.text)
    return f"<section><h3>{text(label.name)}</h3><p>{facts}</p>{picture}<p>{words}</p>{sound}</section>"


def _direction_map(clip: Scored, heard: Rehearing) -> str:
    label, events, seconds = clip.label, heard.events, heard.seconds
    # The circle is cut open on the side away from the talker.
    low = -180 if abs(signed_angle(label.azimuth_deg)) < 90 else 0
    bearings = Axis(BEARING.title, low, low + 360, range(low, low + 361, 90))
    chart = Chart(even_axis("Time (s)", 0, seconds), bearings, 960, 260)

    def unrolled(degrees: Degrees) -> Degrees:
        return (degrees - low) % 360.0 + low

    for event in events:
        if isinstance(event, SpeechEnd):
            chart.band(event.start, event.end, "speech")
    if scopes := [event for event in events if isinstance(event, Scope)]:
        columns = _columns(scopes, seconds)
        chart.heat(np.roll(columns, columns.shape[1] * -low // 360, axis=1))
    if isinstance(label, SceneLabel):
        times = np.linspace(*label.span_s, TRUTH_POINTS)
        track = np.column_stack([times, unrolled(label.bearing_deg(times))])
        for stretch in np.split(track, np.flatnonzero(np.abs(np.diff(track[:, 1])) > 180) + 1):
            chart.line(stretch.tolist(), "true")
    else:
        chart.line([(end, unrolled(label.azimuth_deg)) for end in (0, seconds)], "true")
    if clip.azimuth_deg is not None:
        chart.line([(end, unrolled(clip.azimuth_deg)) for end in (0, seconds)], "found")
    for event in events:
        if isinstance(event, SpeechStart | Bearing):
            chart.dot(event.at, unrolled(event.azimuth_deg), "event")
    return chart.svg()


def _columns(scopes: Sequence[Scope], seconds: float) -> Doubles:
    """(columns, directions): the strongest evidence in each even stretch of the clip."""
    count = min(len(scopes), MAP_COLUMNS)
    columns = np.zeros((count, len(scopes[0].directions)))
    # A scope describes the audio just before it.
    places = np.ceil(np.array([scope.at for scope in scopes]) / seconds * count - 1.001).astype(int)
    np.maximum.at(columns, places.clip(0, count - 1), [scope.directions for scope in scopes])
    return columns / max(float(columns.max()), FAINTEST_PEAK)
