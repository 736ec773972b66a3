"""Line charts and timelines as SVG, to go inside a page. Colours and fonts come from its style sheet.

Places across are percentages and heights are pixels, so a chart takes any width while its text keeps its size.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.config.units import format_duration
from seq2seq.plots.markup import Markup, tag

AXES = {"step": "steps", "seconds": "time", "tokens": "target tokens"}

_HEIGHT, _TOP, _BOTTOM = 250, 10, 38
_COLOURS, _PATTERNS = 10, 4  # that report.css has
_MOST_POINTS = 260  # of a line; more are averaged
_MOST_DOTS = 40
_ROW, _LONGEST_NAME = 40, 42  # of a timeline, in pixels and in characters
_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


class Line(NamedTuple):
    run: int
    label: str
    x: Sequence[float]
    y: Sequence[float]
    sparse: bool = False  # measured now and then, so each point is marked
    dashed: bool = False


class Mark(NamedTuple):
    x: float
    kind: str  # a key of MARKS
    label: str


MARKS = {
    "validation": "M0-4a4 4 0 1 0 .01 0z",
    "checkpoint": "M0-4a4 4 0 1 0 .01 0z",
    "best": "M0-8 2.4-2.9 8-2.3 3.8 1.5 4.9 7 0 4.2-4.9 7-3.8 1.5-8-2.3-2.4-2.9z",
    "split": "M0 5 4 12H-4z",
    "skip": "M-3-12 3-6M3-12-3-6",
}


class Axis(NamedTuple):
    """From zero to `end`, in steps, tokens or seconds."""

    unit: str
    end: float

    def percent(self, value: float) -> float:
        return 100 * value / (self.end or 1)

    def place(self, value: float) -> str:
        return f"{self.percent(value):.2f}%"

    def spell(self, value: float) -> str:
        return format_duration(round(value, 1 if value < 60 else 0)) if self.unit == "seconds" else compact(value)

    def ticks(self) -> list[float]:
        step = max(_round_step(self.end / 5), 1)
        if self.unit == "seconds":
            step = next(
                (span for span in _SECONDS if span >= self.end / 6), 86400 * max(_round_step(self.end / 432e3), 1)
            )
        return [step * number for number in range(int(self.end / step + 1e-9) + 1)]


def compact(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1e12:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def line_chart(title: str, lines: Sequence[Line], axis: Axis, from_zero: bool) -> Markup:
    thinned = [(line, _averaged(line.x), _averaged(line.y)) for line in lines]
    ticks, height_of = _vertical([y for _, _, ys in thinned for y in ys], from_zero)

    def drawn(line: Line, xs: Sequence[float], ys: Sequence[float]) -> Iterator[Markup]:
        # A polyline takes no percentages, so it is drawn in a canvas 100 wide that is stretched to the chart's width.
        path = " ".join(f"{axis.percent(x):.2f},{height_of(y):.1f}" for x, y in zip(xs, ys, strict=True))
        polyline = tag("polyline", points=path, class_="dashed" if line.dashed else None)
        yield tag("svg", polyline, viewBox=f"0 0 100 {_HEIGHT}", preserveAspectRatio="none")
        marked = len(xs) == 1 or (line.sparse and len(xs) <= _MOST_DOTS)
        for x, y in zip(xs, ys, strict=True):
            place = f"step {axis.spell(x)}" if axis.unit == "step" else axis.spell(x)
            tip = tag("title", f"{line.label}: {compact(y)} at {place}")
            yield tag("circle", tip, cx=axis.place(x), cy=height_of(y), r=3, class_="dot" if marked else None)

    return _canvas(
        title,
        axis,
        _HEIGHT,
        [tag("line", x1=0, x2="100%", y1=height_of(tick), y2=height_of(tick), class_="grid") for tick in ticks],
        [tag("text", compact(tick), x=-7, y=height_of(tick) + 4, text_anchor="end") for tick in ticks],
        _horizontal(axis, _HEIGHT - _BOTTOM),
        [tag("g", drawn(line, x, y), class_=run_classes(line.run)) for line, x, y in thinned],
    )


def timeline(title: str, rows: Sequence[tuple[str, float, Sequence[Mark]]], axis: Axis) -> Markup:
    """Each row is a run's name, how far it went, and its marks."""
    bottom = _ROW * len(rows) + 6

    def drawn(name: str, end: float, marks: Sequence[Mark]) -> Iterator[Markup]:
        yield tag("text", name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}", y=-14)
        yield tag("line", x1=0, x2=axis.place(end), class_="course")
        # Of many marks on one spot, one will do.
        for mark in {(round(axis.percent(mark.x) * 3), mark.kind): mark for mark in marks}.values():
            symbol = tag("path", tag("title", mark.label), d=MARKS[mark.kind], class_=mark.kind)
            yield tag("svg", symbol, x=axis.place(mark.x))

    runs = [
        tag("g", drawn(*row), class_=run_classes(run), transform=f"translate(0 {_ROW * run + 28})")
        for run, row in enumerate(rows)
    ]
    return _canvas(title, axis, bottom + _BOTTOM, _horizontal(axis, bottom), runs)


def run_classes(run: int) -> str:
    """Each of 40 runs has its own pair of a colour and a dash pattern. The pattern changes after every five runs."""
    tens, colour = divmod(run, _COLOURS)
    pattern = (2 * tens + tens // 2 + colour // 5) % _PATTERNS
    return f"run{run} colour{colour} pattern{pattern}"


def _canvas(title: str, axis: Axis, height: int, *content: Sequence[Markup]) -> Markup:
    return tag("svg", content, height=height, class_=f"by-{axis.unit}", role="img", aria_label=title)


def _horizontal(axis: Axis, y: float) -> list[Markup]:
    name = tag("text", AXES[axis.unit], x="50%", y=y + 32, text_anchor="middle")
    parts = [tag("line", x1=0, x2="100%", y1=y, y2=y, class_="axis"), name]
    for tick in axis.ticks():
        x = axis.place(tick)
        parts.append(tag("line", x1=x, x2=x, y1=y, y2=y + 4, class_="axis"))
        parts.append(tag("text", axis.spell(tick), x=x, y=y + 17, text_anchor="middle"))
    return parts


def _vertical(values: Sequence[float], from_zero: bool) -> tuple[list[float], Callable[[float], float]]:
    """The ticks, and the height on the page of a value. Values that span over a factor of 20 are on a log scale."""
    low, high = 0.0 if from_zero else float(min(values)), float(max(values))
    scale: Callable[[float], float] = float
    if low > 0 and high > 20 * low:
        scale, powers = math.log, range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ticks = [digit * 10.0**power for power in powers for digit in ((1, 3) if len(powers) < 6 else (1,))]
        first = max(place for place, tick in enumerate(ticks) if tick <= low or not place)
        ticks = ticks[first : 1 + sum(tick < high for tick in ticks)]
    else:
        step = _round_step((high - low if high - low > high / 100 else high / 10 or 1) / 4)
        first = math.floor(low / step)
        ticks = [step * number for number in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
    bottom, top = scale(ticks[0]), scale(ticks[-1])
    span = _HEIGHT - _BOTTOM - _TOP
    return ticks[:: -(-len(ticks) // 8)], lambda value: _TOP + span * (top - scale(value)) / (top - bottom)


def _round_step(rough: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(rough := max(rough, 1e-30)))
    return min((digit * power for digit in (1, 2, 5, 10)), key=lambda step: abs(math.log(step / rough)))


def _averaged(values: Sequence[float]) -> list[float]:
    return [float(part.mean()) for part in np.array_split(np.array(values), min(len(values), _MOST_POINTS))]
