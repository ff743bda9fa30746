"""Lays the dashboard out on a terminal of any size."""

import math

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.layout import Layout
from rich.panel import Panel
from rich.styled import Styled
from rich.text import Text

from robot_listen.dashboard.compass import ATTENDED, IGNORED, Compass, Needle
from robot_listen.dashboard.lines import degrees, format_intent, ignored, name_of, words
from robot_listen.dashboard.state import DashboardState, Utterance
from robot_listen.events import Final, Health
from robot_listen.plain import plain

TALKER_COLOURS = ("gold1", "spring_green2", "orchid1", "turquoise2", "dark_orange")
STATE_COLOURS = {"starting": "deep_sky_blue1", "listening": "green3", "degraded": "gold1", "no_audio": "red1"}
FRAME, FAINT = "grey42", "grey62"
FLOOR_DB = -90.0
ROOMY_ROWS = 34  # from this height on, bearings are also written large
DIGITS = (
    "█▀█ ▄█  ▀▀█ ▀▀█ █ █ █▀▀ █▀▀ ▀▀█ █▀█ █▀█ ",
    "█ █  █  █▀▀ ▀▀█ ▀▀█ ▀▀█ █▀█   █ █▀█ ▀▀█ ",
    "▀▀▀ ▀▀▀ ▀▀▀ ▀▀▀   ▀ ▀▀▀ ▀▀▀   ▀ ▀▀▀ ▀▀▀ ",
)


def draw(known: DashboardState, waiting: str, width: int, height: int) -> RenderableType:
    """`waiting` is shown while no listener is heard from."""
    scope, talkers = known.scope if known.connected else None, known.talkers()
    needles = [Needle(u.heard.azimuth_deg, _colour(u), u.speaking) for u in talkers]
    needles += [
        Needle(u.heard.mirror_deg, _colour(u), False) for u in talkers if u.heard.mirror_deg is not None
    ]
    compass_width = min(width * 11 // 20, 2 * height + 8)
    meters = _meters(known, width - compass_width - 4)
    visible = known.list_visible()
    newer_count = len(known.utterances) - len(visible)
    side = [
        Layout(_panel(_Transcript(visible), "Heard" + f" ({newer_count} newer: End)" * bool(newer_count))),
        Layout(_panel(Group(*meters), "Microphones"), size=len(meters) + 2),
    ]
    if height >= ROOMY_ROWS:
        side.insert(0, Layout(_panel(_large_bearings(talkers), "Talkers"), size=6))
    body, right, screen = Layout(), Layout(), Layout()
    right.split_column(*side)
    health = known.health if known.connected else None
    sectors, attended = (health.ignored_sectors_deg, health.attended) if health else ((), None)
    attended_deg = attended.azimuth_deg if attended else None
    face = Compass(scope.directions if scope else [], needles, sectors, attended_deg)
    compass = Panel(face, box.ROUNDED, padding=0, border_style=FRAME)
    body.split_row(Layout(compass, size=compass_width), right)
    footer = _footer(known, waiting)
    footer_rows = min(3, 1 + max(0, footer.cell_len - 1) // max(1, width - 8))
    screen.split_column(Layout(_header(known, width), size=1), body, Layout(footer, size=footer_rows))
    return Styled(screen, "grey93 on grey7")  # the colours need a dark ground, whatever the theme


def _panel(content: RenderableType, title: str) -> Panel:
    return Panel(
        content, box.ROUNDED, title=Text(title, "bold grey78"), title_align="left", border_style=FRAME
    )


def _colour(utterance: Utterance) -> str:
    return TALKER_COLOURS[(utterance.heard.talker - 1) % len(TALKER_COLOURS)]


def _state_colour(health: Health) -> str:
    return STATE_COLOURS.get(health.state, FAINT)  # a later release may know more states


def _header(known: DashboardState, width: int) -> Text:
    health = known.health if known.connected else None
    state, colour = (plain(health.state), _state_colour(health)) if health else ("waiting", FAINT)
    left = Text.assemble((f" {state.replace('_', ' ').upper()} ", f"bold grey0 on {colour}"))
    if health and health.muted_s:
        left.append(" ").append(f" MUTED {math.ceil(health.muted_s)} s ", "bold grey0 on gold1")
    if health and (attended := health.attended):
        place = "" if attended.azimuth_deg is None else f"{degrees(attended.azimuth_deg)}°"
        left.append(" ").append(f" WITH {name_of(attended) or place} ", f"bold grey0 on {ATTENDED}")
    if known.latest:
        left.append(f"  {plain(known.latest.source)}", "bold").append(
            f"  {plain(known.latest.audio or '')}", FAINT
        )
    right = Text()
    if known.latency_s is not None:
        right.append("  speech to text ", FAINT).append(f"{known.latency_s:.2f} s", "bold")
    if health:
        right.append("  lag ", FAINT).append(f"{1000 * health.lag_s:.0f} ms ", "bold")
    left.truncate(max(1, width - len(right)), overflow="ellipsis", pad=True)
    return left + right


def _footer(known: DashboardState, waiting: str) -> Text:
    health = known.health
    if not (known.connected and health):
        return Text(f" {plain(waiting)}", FAINT)
    if health.preparing:
        fetched = f": {health.fetched_mb:.0f} MB fetched" if health.fetched_mb else ""
        return Text(f" {plain(health.preparing)}{fetched}.", FAINT)
    footer = Text.assemble((f" Ignoring {ignored(health)}°. " if health.ignored_sectors_deg else "", IGNORED))
    if health.problems:
        return footer.append(f" {plain(' '.join(health.problems))}", f"bold {_state_colour(health)}")
    lost = ", ".join(f"{count} {plain(name)}" for name, count in health.dropped.items() if count)
    return footer.append(f" Dropped: {lost or 'nothing'}.  ↑ ↓ scroll.  Ctrl-C quits.", FAINT)


def _meters(known: DashboardState, width: int) -> list[Text]:
    scope = known.scope if known.connected else None
    speaking = any(utterance.speaking for utterance in known.talkers())
    state, colour = ("SPEECH", "bold spring_green2") if speaking else ("quiet", FAINT)
    lines = [_meter("voice", scope.speech_probability if scope else 0.0, state, colour, width)]
    levels = scope.levels_db if scope else []
    columns = 1 if len(levels) <= 4 else 2
    meters = [
        _meter(f"mic {index}", 1 - level / FLOOR_DB, *_level(level), (width + 1) // columns - 1)
        for index, level in enumerate(levels)
    ]
    return lines + [Text(" ").join(meters[at : at + columns]) for at in range(0, len(meters), columns)]


def _level(level_db: float) -> tuple[str, str]:
    if level_db < -140:
        return "dead", "bold red1"
    return f"{level_db:.0f} dB", "red1" if level_db > -6 else "deep_sky_blue1"


def _meter(name: str, share: float, reading: str, style: str, width: int) -> Text:
    room = max(1, width - 13)
    full = round(room * min(1.0, max(0.0, share)))
    bar = ("■" * full, style), ("·" * (room - full), FRAME)
    return Text.assemble((f"{name:6}", FAINT), *bar, (f"{reading:>7}", style), no_wrap=True)


def _large_bearings(talkers: list[Utterance]) -> RenderableType:
    lines = [Text(no_wrap=True, overflow="crop") for _ in range(len(DIGITS) + 1)]
    for utterance in sorted(talkers, key=lambda u: u.heard.talker):
        heard, number = utterance.heard, str(degrees(utterance.heard.azimuth_deg))
        rows = ["".join(row[4 * int(digit) :][:4] for digit in number) for row in DIGITS]
        rows[0] += "°"
        rows.append(f"#{heard.talker}  {heard.azimuth_confidence:.0%} sure")
        for line, row in zip(lines, rows, strict=True):
            line.append(row.ljust(17), _colour(utterance) if utterance.speaking else FAINT)
    return Group(*lines)


class _Transcript:
    """The latest utterances that fit, oldest at the top."""

    def __init__(self, utterances: list[Utterance]) -> None:
        self._utterances = utterances

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        height, lines = options.height or 1, list[Text]()
        for utterance in reversed(self._utterances):
            tag = f" {degrees(utterance.heard.azimuth_deg):3}° "
            text = _said(utterance).append(_format_details(utterance), FAINT)
            wrapped = text.wrap(console, max(1, options.max_width - len(tag) - 1))
            starts = [
                Text(tag, f"bold grey0 on {_colour(utterance)}"),
                *[Text(" " * len(tag))] * len(wrapped),
            ]
            spacing = [Text()] if lines and height > 12 else []
            lines[:0] = [*(Text.assemble(a, " ", b) for a, b in zip(starts, wrapped, strict=False)), *spacing]
            if len(lines) >= height:
                break
        yield from lines[-height:]


def _format_details(utterance: Utterance) -> str:
    """A final's audio seconds, and the confidence of its text or withheld text."""
    if not isinstance(final := utterance.heard, Final):
        return ""
    confidence = (final.rejection or final).text_confidence
    return f"  {final.start:.1f}-{final.end:.1f}s" + ("" if confidence is None else f" {confidence:.0%}")


def _said(utterance: Utterance) -> Text:
    call = Text.assemble((" CALL ", f"bold grey0 on {ATTENDED}"), " ") if utterance.called else Text()
    if utterance.has_stop_word:
        call.append(" STOP ", "bold grey100 on red1").append(" ")
    if isinstance(final := utterance.heard, Final):
        intent = f"\n→ {format_intent(final)}" if final.intent else ""
        style = "bold" if final.status == "ok" and final.addressed is not False else FAINT
        name = f"{name_of(final)}: " if name_of(final) else ""
        name_style = ATTENDED if final.addressed else FAINT
        return Text.assemble(call, (name, name_style), (words(final), style), (intent, "spring_green2"))
    text, stable = (utterance.partial.text, utterance.partial.stable) if utterance.partial else ("", "")
    unsettled = f"{plain(text[len(stable) :])} …" if text else "…"
    return Text.assemble(call, (plain(stable), _colour(utterance)), (unsettled, f"italic {FAINT}"))
