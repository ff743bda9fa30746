"""The report's charts, as SVG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from robot_listen.plain import plain
from robot_listen.units import Doubles

LEFT, RIGHT, TOP, BOTTOM = 48, 16, 10, 40  # margins, in pixels
SHADES = 6


def text(value: object) -> str:
    """`value` as plain text in a page."""
    return escape(plain(value))


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[float]
    power: float = 1.0  # below 1 spreads out the small values

    def share(self, value: float) -> float:
        return float(np.clip((value - self.low) / (self.high - self.low), 0, 1) ** self.power)


class Chart:
    def __init__(self, x: Axis, y: Axis, width: int, height: int) -> None:
        self._x, self._y, self._width, self._height = x, y, width, height
        self._marks: list[str] = []

    def dot(self, x: float, y: float, style: str, hint: str = "") -> None:
        title = f"<title>{text(hint)}</title>" if hint else ""
        self._marks.append(
            f'<circle class="{style}" cx="{self._across(x)}" cy="{self._up(y)}" r="2.5">{title}</circle>'
        )

    def line(self, points: Iterable[tuple[float, float]], style: str) -> None:
        path = " ".join(f"{self._across(x)},{self._up(y)}" for x, y in points)
        self._marks.append(f'<polyline class="{style}" points="{path}"/>')

    def band(self, start: float, end: float, style: str) -> None:
        corners = self._box(start, end, self._y.low, self._y.high)
        self._marks.append(f'<path class="{style}" d="{corners}"/>')

    def heat(self, values: Doubles) -> None:
        """`values`: (columns, rows) in 0..1. Columns fill the x axis; row 0 is centred on y's low end."""
        columns, rows = values.shape
        xs = np.linspace(self._x.low, self._x.high, columns + 1)
        ys = self._y.low + (np.arange(rows + 2) - 0.5) * (self._y.high - self._y.low) / rows
        shades = np.rint(np.hstack([values, values[:, :1]]) * SHADES)  # the circle closes at the top
        for shade in range(1, SHADES + 1):
            cells = "".join(
                self._box(*xs[i : i + 2], *ys[j : j + 2]) for i, j in np.argwhere(shades == shade)
            )
            self._marks.append(f'<path class="heat" opacity="{shade / SHADES:.2f}" d="{cells}"/>')

    def svg(self) -> str:
        x, y, floor = self._x, self._y, self._height - BOTTOM
        frame = [f'<text x="{(self._width + LEFT) / 2}" y="{self._height - 4}">{x.title}</text>']
        frame.append(f'<text transform="translate(11 {(floor + TOP) / 2}) rotate(-90)">{y.title}</text>')
        for tick in x.ticks:
            frame.append(f'<path class="grid" d="M{self._across(tick)} {TOP}V{floor}"/>')
            frame.append(f'<text x="{self._across(tick)}" y="{floor + 16}">{tick:g}</text>')
        for tick in y.ticks:
            frame.append(f'<path class="grid" d="M{LEFT} {self._up(tick)}H{self._width - RIGHT}"/>')
            frame.append(f'<text class="y" x="{LEFT - 6}" y="{self._up(tick) + 4}">{tick:g}</text>')
        label = f'role="img" aria-label="{y.title} by {x.title}"'
        opening = f'<svg viewBox="0 0 {self._width} {self._height}" {label}>'
        return "".join([opening, *frame, *self._marks, "</svg>"])

    def _across(self, value: float) -> float:
        return round(LEFT + self._x.share(value) * (self._width - LEFT - RIGHT), 1)

    def _up(self, value: float) -> float:
        return round(self._height - BOTTOM - self._y.share(value) * (self._height - TOP - BOTTOM), 1)

    def _box(self, left: float, right: float, low: float, high: float) -> str:
        x, y = self._across(left), self._up(low)
        return f"M{x} {y}H{self._across(right)}V{self._up(high)}H{x}z"


def even_axis(title: str, low: float, high: float) -> Axis:
    """An axis with up to about ten ticks at round numbers."""
    high = max(high, low + 1.0)
    decade = 10.0 ** np.floor(np.log10((high - low) / 10))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor * 10 >= high - low)
    ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0  # no "-0"
    return Axis(title, low, high, ticks.tolist())
