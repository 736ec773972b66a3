"""Line charts and timelines as inline SVG. Their colours and fonts come from report.css.

An x coordinate is a percentage and a y coordinate is in pixels, so a chart fits any width without scaling its text.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from seq2seq.config.units import format_duration
from seq2seq.plots.markup import Markup, tag

AXES = {"step": "steps", "seconds": "time", "tokens": "target tokens"}

_HEIGHT, _TOP, _BOTTOM = 250, 10, 38
_COLOURS, _PATTERNS = 10, 4  # report.css defines this many colours and dash patterns.
_MAX_POINTS = 260  # A longer line is averaged down to this many points.
_MAX_DOTS = 40  # A sparse line with more points than this has no dots.
_ROW_HEIGHT = 40  # the height of a timeline's row, in pixels
_MAX_NAME_LENGTH = 42  # A timeline shows only the end of a longer name.
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


class Line(NamedTuple):
    run: int  # The run's number picks the colour and the dash pattern.
    label: str
    x: Sequence[float]
    y: Sequence[float]
    sparse: bool = False  # A sparse line, such as that of a validation score, has a dot on each point.
    dashed: bool = False


class MarkKind(StrEnum):
    """What a mark on a timeline stands for. The value is its CSS class, and the legend lists them in this order."""

    BEST = "best"
    CHECKPOINT = "checkpoint"
    VALIDATION = "validation"
    SPLIT = "split"
    SKIP = "skip"


class Mark(NamedTuple):
    x: float
    kind: MarkKind
    label: str


MARK_PATHS = {
    MarkKind.VALIDATION: "M0-4a4 4 0 1 0 .01 0z",
    MarkKind.CHECKPOINT: "M0-4a4 4 0 1 0 .01 0z",
    MarkKind.BEST: "M0-8 2.4-2.9 8-2.3 3.8 1.5 4.9 7 0 4.2-4.9 7-3.8 1.5-8-2.3-2.4-2.9z",
    MarkKind.SPLIT: "M0 5 4 12H-4z",
    MarkKind.SKIP: "M-3-12 3-6M3-12-3-6",
}


class Axis(NamedTuple):
    """A horizontal axis from zero to `end`. Its `unit` is a key of AXES."""

    unit: str
    end: float

    def percent(self, value: float) -> float:
        return 100 * value / (self.end or 1)

    def position(self, value: float) -> str:
        return f"{self.percent(value):.2f}%"

    def label(self, value: float) -> str:
        return format_duration(round(value, 1 if value < 60 else 0)) if self.unit == "seconds" else compact(value)

    def ticks(self) -> list[float]:
        step = max(_round_step(self.end / 5), 1)
        if self.unit == "seconds":
            step = next(
                (span for span in _TICK_SECONDS if span >= self.end / 6), 86400 * max(_round_step(self.end / 432e3), 1)
            )
        return [step * number for number in range(int(self.end / step + 1e-9) + 1)]


def compact(value: float) -> str:
    """Format a number in at most four digits, such as 12.5k for 12,500."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1e12:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def line_chart(title: str, lines: Sequence[Line], axis: Axis, from_zero: bool) -> Markup:
    """Draw the lines in one chart. With `from_zero`, its vertical axis starts at zero."""
    thinned = [(line, _averaged(line.x), _averaged(line.y)) for line in lines]
    ticks, height_of = _vertical_axis([y for _, _, ys in thinned for y in ys], from_zero)

    def drawn(line: Line, xs: Sequence[float], ys: Sequence[float]) -> Iterator[Markup]:
        # A polyline takes no percentages, so it is drawn in a canvas 100 wide that is stretched to the chart's width.
        path = " ".join(f"{axis.percent(x):.2f},{height_of(y):.1f}" for x, y in zip(xs, ys, strict=True))
        polyline = tag("polyline", points=path, class_="dashed" if line.dashed else None)
        yield tag("svg", polyline, viewBox=f"0 0 100 {_HEIGHT}", preserveAspectRatio="none")
        marked = len(xs) == 1 or (line.sparse and len(xs) <= _MAX_DOTS)
        for x, y in zip(xs, ys, strict=True):
            place = f"step {axis.label(x)}" if axis.unit == "step" else axis.label(x)
            tip = tag("title", f"{line.label}: {compact(y)} at {place}")
            yield tag("circle", tip, cx=axis.position(x), cy=height_of(y), r=3, class_="dot" if marked else None)

    return _canvas(
        title,
        axis,
        _HEIGHT,
        [tag("line", x1=0, x2="100%", y1=height_of(tick), y2=height_of(tick), class_="grid") for tick in ticks],
        [tag("text", compact(tick), x=-7, y=height_of(tick) + 4, text_anchor="end") for tick in ticks],
        _horizontal_axis(axis, _HEIGHT - _BOTTOM),
        [tag("g", drawn(line, x, y), class_=run_classes(line.run)) for line, x, y in thinned],
    )


def timeline(title: str, rows: Sequence[tuple[str, float, Sequence[Mark]]], axis: Axis) -> Markup:
    """Draw a line with marks for each run. A row holds the run's name, where its line ends, and its marks."""
    bottom = _ROW_HEIGHT * len(rows) + 6

    def drawn(name: str, end: float, marks: Sequence[Mark]) -> Iterator[Markup]:
        yield tag("text", name if len(name) <= _MAX_NAME_LENGTH else f"…{name[1 - _MAX_NAME_LENGTH :]}", y=-14)
        yield tag("line", x1=0, x2=axis.position(end), class_="course")
        # Of the marks of one kind that fall on the same spot, only the last is drawn.
        for mark in {(round(axis.percent(mark.x) * 3), mark.kind): mark for mark in marks}.values():
            symbol = tag("path", tag("title", mark.label), d=MARK_PATHS[mark.kind], class_=mark.kind)
            yield tag("svg", symbol, x=axis.position(mark.x))

    runs = [
        tag("g", drawn(*row), class_=run_classes(run), transform=f"translate(0 {_ROW_HEIGHT * run + 28})")
        for run, row in enumerate(rows)
    ]
    return _canvas(title, axis, bottom + _BOTTOM, _horizontal_axis(axis, bottom), runs)


def run_classes(run: int) -> str:
    """Return a run's CSS classes. Each of 40 runs gets its own pair of a colour and a dash pattern.

    The pattern changes after every five runs.
    """
    tens, colour = divmod(run, _COLOURS)
    pattern = (2 * tens + tens // 2 + colour // 5) % _PATTERNS
    return f"run{run} colour{colour} pattern{pattern}"


def _canvas(title: str, axis: Axis, height: int, *content: Sequence[Markup]) -> Markup:
    return tag("svg", content, height=height, class_=f"by-{axis.unit}", role="img", aria_label=title)


def _horizontal_axis(axis: Axis, y: float) -> list[Markup]:
    name = tag("text", AXES[axis.unit], x="50%", y=y + 32, text_anchor="middle")
    parts = [tag("line", x1=0, x2="100%", y1=y, y2=y, class_="axis"), name]
    for tick in axis.ticks():
        x = axis.position(tick)
        parts.append(tag("line", x1=x, x2=x, y1=y, y2=y + 4, class_="axis"))
        parts.append(tag("text", axis.label(tick), x=x, y=y + 17, text_anchor="middle"))
    return parts


def _vertical_axis(values: Sequence[float], from_zero: bool) -> tuple[list[float], Callable[[float], float]]:
    """Return the ticks of the vertical axis, and a function from a value to its y coordinate.

    The scale is logarithmic if the largest value is over 20 times the smallest.
    """
    low, high = 0.0 if from_zero else float(min(values)), float(max(values))
    scale: Callable[[float], float] = float
    if low > 0 and high > 20 * low:
        scale, powers = math.log, range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ticks = [digit * 10.0**power for power in powers for digit in ((1, 3) if len(powers) < 6 else (1,))]
        first = max(index for index, tick in enumerate(ticks) if tick <= low or not index)
        ticks = ticks[first : 1 + sum(tick < high for tick in ticks)]
    else:
        step = _round_step((high - low if high - low > high / 100 else high / 10 or 1) / 4)
        first = math.floor(low / step)
        ticks = [step * number for number in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
    bottom, top = scale(ticks[0]), scale(ticks[-1])
    span = _HEIGHT - _BOTTOM - _TOP
    return ticks[:: -(-len(ticks) // 8)], lambda value: _TOP + span * (top - scale(value)) / (top - bottom)


def _round_step(rough: float) -> float:
    """Round a distance between ticks to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(rough := max(rough, 1e-30)))
    return min((digit * power for digit in (1, 2, 5, 10)), key=lambda step: abs(math.log(step / rough)))


def _averaged(values: Sequence[float]) -> list[float]:
    """Average neighbouring values, so that at most _MAX_POINTS are left."""
    return [float(part.mean()) for part in np.array_split(np.array(values), min(len(values), _MAX_POINTS))]
