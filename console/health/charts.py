"""Charts as SVG. Positions are percentages, so a chart fits any width and its text never scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from console.health import numbers
from workers.health.figures import Figure, FigureReading
from workers.health.reports import HealthReport

_GRID = '<line class="{}" x1="0" x2="100%" y1="{}%" y2="{}%"/>'
_SEGMENT = '<line class="trend" x1="{}%" y1="{}%" x2="{}%" y2="{}%"/>'
_DOT = '<circle class="mark{}" cx="{}%" cy="{}%" r="{}"/>'
_BAR = '<rect class="mark" x="{}%" y="{}%" width="{}%" height="{}%" rx="1"/>'
_COLUMN = '<title>{}</title><rect class="column{}" x="{}%" y="0" width="{}%" height="100%"/>{}'


@dataclass(frozen=True)
class Chart:
    svg: SafeString
    scale: list[str]  # The labels of the top, the middle and the bottom.


@dataclass(frozen=True)
class _Point:
    start: datetime
    reading: FigureReading
    left: float
    width: float
    y: float

    @property
    def x(self) -> float:
        return round(self.left + self.width / 2, 2)


def over_time(
    figure: Figure,
    report: HealthReport,
    link: Callable[[datetime], str] | None = None,
    chosen: datetime | None = None,
) -> Chart:
    """Draw a figure's buckets. `link` gives the address to which a bucket's mark leads."""
    readings = {start: figure.read(sums) for start, sums in report.buckets.items()}
    top = ceiling(figure, [reading.value for reading in readings.values()])
    width = round(100 / len(readings), 3)
    row = [
        None if r.value is None else _Point(at, r, round(n * width, 2), width, _y(r.value, top))
        for n, (at, r) in enumerate(readings.items())
    ]
    points = [point for point in row if point]
    lines = [("grid", 0.0), ("grid", 50.0), ("grid base", 100.0)]
    lines += [("limit", _y(figure.limit, top))] if figure.limit else []
    joined = [] if figure.unit == "money" else [(a, b) for a, b in pairwise(row) if a and b]
    svg = format_html(
        '<svg role="{}" aria-label="{}">{}{}{}</svg>',
        "group" if link else "img",
        _summary(figure, report, points),
        format_html_join("", _GRID, ((kind, y, y) for kind, y in lines)),
        format_html_join("", _SEGMENT, ((a.x, a.y, b.x, b.y) for a, b in joined)),
        format_html_join("", "{}", ([_column(figure, p, link, chosen)] for p in points)),
    )
    scale = [numbers.amount(value, figure.unit) for value in (top, top / 2)]
    return Chart(svg, [*scale, "0"] if points else [])


def ceiling(figure: Figure, values: list[float | None]) -> float:
    """Choose a round top for the scale, which covers every value and leaves room for the limit."""
    most = max([value or 0 for value in values] + [(figure.limit or 0) * 1.2]) or 1
    size = numbers.time_unit(most)[0] if figure.unit == "seconds" else 1
    power = 10.0 ** math.floor(math.log10(most / size))
    steps = (step * power * size for step in (1, 2, 3, 4, 6, 8, 10))
    return next(step for step in steps if step >= most * 0.9999)


def _y(value: float, top: float) -> float:
    return round(100 - 100 * value / top, 2)


def _column(
    figure: Figure, point: _Point, link: Callable[[datetime], str] | None, chosen: datetime | None
) -> SafeString:
    reading, width = point.reading, point.width
    if figure.unit == "money":
        left, height = round(point.left + width * 0.15, 2), round(100 - point.y, 2)
        mark = format_html(_BAR, left, point.y, round(width * 0.7, 2), height)
    else:
        radius = (3 if link else 2) + reading.flagged
        mark = format_html(_DOT, " flagged" * reading.flagged, point.x, point.y, radius)
    said = (
        f"From {point.start:%d %b %H:%M} UTC: {numbers.amount(reading.value, figure.unit)}, "
        f"{numbers.basis(figure, reading)}{', above the limit' * reading.flagged}"
    )
    inner = format_html(_COLUMN, said, " chosen" * (point.start == chosen), point.left, width, mark)
    if link is None:
        return format_html("<g>{}</g>", inner)
    return format_html('<a href="{}" aria-label="{}">{}</a>', link(point.start), said, inner)


def _summary(figure: Figure, report: HealthReport, points: list[_Point]) -> str:
    subject = f"{figure.title} over the last {report.window.title}"
    if not points:
        return f"{subject}: nothing was counted."
    values = [point.reading.value or 0 for point in points]
    low, high, last = (
        numbers.amount(value, figure.unit) for value in (min(values), max(values), values[-1])
    )
    return f"{subject}: lowest {low}, highest {high}, latest {last}."
