"""From the samples' history to the coordinates of the overview's charts, in a box of 100 by 100."""

import math
from dataclasses import dataclass
from itertools import pairwise

from taskmanager.monitor.slow_reads import Point

Series = list[tuple[float, float]]
"""Pairs of seconds before the newest sample, and value."""

_SHORTEST_SPAN = 60
_SPAN_STEP = 20


@dataclass(frozen=True)
class Line:
    name: str
    latest: float
    path: str
    area: str


@dataclass(frozen=True)
class Chart:
    span: float
    top: float
    lines: list[Line]


def throughput(points: list[Point]) -> Chart:
    """Messages a second between each sample and the one before."""

    def rates(figure: str) -> Series:
        return [
            (_before(points[-1], new), max(0, getattr(new, figure) - getattr(old, figure)) / _before(new, old))
            for old, new in pairwise(points)
        ]

    return _draw(points, {"sent": rates("sent_total"), "completed": rates("completed_total")})


def backlog(points: list[Point]) -> Chart:
    return _draw(points, {"waiting": [(_before(points[-1], point), point.waiting) for point in points]})


def _before(later: Point, earlier: Point) -> float:
    return (later.at - earlier.at).total_seconds()


def _draw(points: list[Point], named: dict[str, Series]) -> Chart:
    oldest = _before(points[-1], points[0]) if points else 0
    span = max(_SHORTEST_SPAN, math.ceil(oldest / _SPAN_STEP) * _SPAN_STEP)
    top = _round_up(max((value for series in named.values() for _, value in series), default=0))
    return Chart(span, top, [_line(name, series, span, top) for name, series in named.items() if series])


def _line(name: str, series: Series, span: float, top: float) -> Line:
    corners = [(round(100 - 100 * ago / span, 2), round(100 - 100 * value / top, 2)) for ago, value in series]
    path = "M" + "L".join(f"{x},{y}" for x, y in corners)
    return Line(name, series[-1][1], path, f"{path}V100H{corners[0][0]}Z")


def _round_up(value: float) -> float:
    """A top for the axis whose half is a round number too."""
    if value <= 2:
        return 2
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= value)
