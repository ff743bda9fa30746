"""The round compass: the robot's front is up and its left is on the left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style

from robot_listen.dashboard.lines import degrees
from robot_listen.sectors import in_sectors
from robot_listen.settings import Sectors
from robot_listen.units import Doubles

GRID, MAP, ROBOT, LABEL = "grey58", "deep_sky_blue1", "grey93", "bold grey78"
IGNORED, ATTENDED = "indian_red1", "pale_green1"
ATTENDED_HALF_DEG = 15
SIDE_COLUMNS = 6  # for "left" and "right"
HUB = 0.15  # of the radius
# A braille character is 2 dots wide and 4 high, and these are their bits.
DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


@dataclass(frozen=True)
class Needle:
    azimuth_deg: float
    colour: str
    solid: bool  # the talker speaks now


@dataclass(frozen=True)
class Compass:
    directions: Sequence[float]  # 0..1, at even steps counter-clockwise from the front
    needles: Sequence[Needle]
    ignored_sectors_deg: Sectors = ()
    attended_deg: float | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, height = options.max_width, options.height or 20
        # A character is about twice as high as wide.
        rows = max(3, min(height - 2, (width - 2 * SIDE_COLUMNS) // 2))
        cells = [[(" ", "")] * width for _ in range(max(height, rows + 2))]
        top, left = (len(cells) - rows) // 2, max(0, width // 2 - rows)
        for (row, column), cell in self._face(rows).items():
            if left + column < width:
                cells[top + row][left + column] = cell

        def write(row: float, middle: float, text: str, style: str) -> None:
            start = round(left + middle - len(text) / 2)
            for column, character in enumerate(text, start):
                if 0 <= column < width:
                    cells[top + math.floor(row)][column] = character, style

        write(-1, rows, "front", LABEL)
        write(rows, rows, "back", LABEL)
        write((rows - 1) / 2, -3, "left", LABEL)
        write((rows - 1) / 2, 2 * rows + 3.5, "right", LABEL)
        for needle in self.needles:
            angle, text = math.radians(needle.azimuth_deg), f" {degrees(needle.azimuth_deg)}° "
            style = f"bold grey0 on {needle.colour}" if needle.solid else needle.colour
            write(
                rows / 2 - (rows - 1) / 2 * math.cos(angle), rows - (rows - 2) * math.sin(angle), text, style
            )
        for line in cells:
            yield from Segment.simplify(Segment(text, Style.parse(style)) for text, style in line)
            yield Segment.line()

    def _face(self, rows: int) -> dict[tuple[int, int], tuple[str, str]]:
        """(row, column) -> (character, style). Thin things are braille dots, solid ones half blocks."""
        face: dict[tuple[int, int], tuple[str, str]] = {}
        dotted = [
            (_grid(rows), GRID),
            (self._map(rows), MAP),
            (_band(rows, self.ignored_sectors_deg), IGNORED),
        ]
        if (middle := self.attended_deg) is not None:
            dotted.append(
                (_band(rows, ((middle - ATTENDED_HALF_DEG, middle + ATTENDED_HALF_DEG),)), ATTENDED)
            )
        dotted += [(_needle(4 * rows, n.azimuth_deg, 0.03), n.colour) for n in self.needles if not n.solid]
        for dots, colour in dotted:
            codes = np.einsum("rycx,yx->rc", dots.reshape(rows, 4, 2 * rows, 2), DOT_BITS)
            for row, column in np.argwhere(codes).tolist():
                face[row, column] = chr(0x2800 + codes[row, column]), colour
        solid = [(_needle(2 * rows, n.azimuth_deg, 0.045), n.colour) for n in self.needles if n.solid]
        for pixels, colour in [*solid, (_robot(rows), ROBOT)]:
            halves = pixels[0::2] + 2 * pixels[1::2]
            for row, column in np.argwhere(halves).tolist():
                face[row, column] = " ▀▄█"[halves[row, column]], colour
        return face

    def _map(self, rows: int) -> np.ndarray:
        _, _, radius, azimuth = _plane(4 * rows)
        if not self.directions:
            return np.zeros_like(radius, bool)
        steps = np.linspace(0, 360, len(self.directions), endpoint=False)
        reach = HUB + (0.93 - HUB) * np.interp(azimuth, steps, self.directions, period=360)
        return np.asarray((radius > HUB + 0.03) & (radius < reach))


@cache
def _plane(size: int) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """For each point of a square, (size, size): how far ahead, how far left, its radius and its azimuth."""
    axis = 1 - (2 * np.arange(size) + 1) / size
    ahead, left = np.meshgrid(axis, axis, indexing="ij")
    return ahead, left, np.hypot(ahead, left), np.degrees(np.arctan2(left, ahead)) % 360


def _grid(rows: int) -> np.ndarray:
    _, _, radius, azimuth = _plane(4 * rows)
    dot = 1 / (2 * rows)
    from_tick = radius * np.radians(np.abs((azimuth + 15) % 30 - 15))
    rim = (radius <= 1) & (radius > 1 - 1.6 * dot)
    return np.asarray(rim | ((radius <= 1) & (radius > 0.9) & (from_tick < 0.6 * dot)))


def _band(rows: int, sectors_deg: Sectors) -> np.ndarray:
    _, _, radius, azimuth = _plane(4 * rows)
    return np.asarray((radius <= 1) & (radius > 0.86) & in_sectors(azimuth, sectors_deg))


def _needle(size: int, azimuth_deg: float, half_width: float) -> np.ndarray:
    ahead, left, _, _ = _plane(size)
    cos, sin = math.cos(math.radians(azimuth_deg)), math.sin(math.radians(azimuth_deg))
    along, across = ahead * cos + left * sin, left * cos - ahead * sin
    tapered = np.maximum(half_width * along, 1.2 / size)
    return np.asarray((along > HUB + 0.05) & (along < 0.92) & (np.abs(across) <= tapered))


def _robot(rows: int) -> np.ndarray:
    """An arrowhead that points ahead."""
    ahead, left, _, _ = _plane(2 * rows)
    return np.asarray((ahead > -0.7 * HUB) & (np.abs(left) < 0.55 * (HUB + 0.02 - ahead)))
