"""Line charts and timelines as SVG, to go inside a page. Colours and fonts come from its style sheet."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.config.units import format_duration
from seq2seq.plots.markup import Markup, tag

AXES = {"step": "steps", "seconds": "time", "tokens": "target tokens"}

_WIDTH, _HEIGHT = 520, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 20, 10, 38
_MOST_POINTS = 260  # of a line; more are averaged
_MOST_DOTS = 40
_ROW = 30  # of a timeline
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

    def place(self, value: float, left: float, right: float) -> float:
        return left + value / (self.end or 1) * (right - left)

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
    right, bottom = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def drawn(line: Line, xs: Sequence[float], ys: Sequence[float]) -> Iterator[Markup]:
        points = [(axis.place(x, _LEFT, right), height_of(y)) for x, y in zip(xs, ys, strict=True)]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        yield tag("polyline", points=path, class_="dashed" if line.dashed else None)
        marked = len(points) == 1 or (line.sparse and len(points) <= _MOST_DOTS)
        for (left, top), x, y in zip(points, xs, ys, strict=True):
            tip = tag("title", f"{line.label}: {compact(y)} at {'step ' * (axis.unit == 'step')}{axis.spell(x)}")
            yield tag("circle", tip, cx=left, cy=top, r=3, class_="dot" if marked else None)

    return _canvas(
        title,
        axis,
        (_WIDTH, _HEIGHT),
        [tag("line", x1=_LEFT, x2=right, y1=height_of(tick), y2=height_of(tick), class_="grid") for tick in ticks],
        [tag("text", compact(tick), x=_LEFT - 7, y=height_of(tick) + 4, text_anchor="end") for tick in ticks],
        _horizontal(axis, _LEFT, right, bottom),
        [tag("g", drawn(line, x, y), class_=colour(line.run)) for line, x, y in thinned],
    )


def timeline(title: str, rows: Sequence[tuple[str, float, Sequence[Mark]]], axis: Axis) -> Markup:
    """Each row is a run's name, how far it went, and its marks."""
    width, bottom = 2 * _WIDTH + 30, _ROW * len(rows) + 6
    left, right = min(180, 24 + 7 * max(len(name) for name, _, _ in rows)), width - _RIGHT

    def drawn(name: str, end: float, marks: Sequence[Mark]) -> Iterator[Markup]:
        yield tag("text", name if len(name) <= 22 else f"…{name[-21:]}", x=left - 12, y=4, text_anchor="end")
        yield tag("polyline", points=f"{left},0 {axis.place(end, left, right):.1f},0")
        # Of many marks on one spot, one will do.
        for (x, kind), mark in {(round(axis.place(m.x, left, right) / 3) * 3, m.kind): m for m in marks}.items():
            yield tag("path", tag("title", mark.label), d=MARKS[kind], transform=f"translate({x})", class_=kind)

    runs = [
        tag("g", drawn(*row), class_=colour(run), transform=f"translate(0 {_ROW * run + 16})")
        for run, row in enumerate(rows)
    ]
    return _canvas(title, axis, (width, bottom + _BOTTOM), _horizontal(axis, left, right, bottom), runs)


def colour(run: int) -> str:
    return f"run{run % 8}"


def _canvas(title: str, axis: Axis, size: tuple[int, int], *content: Sequence[Markup]) -> Markup:
    return tag(
        "svg", content, viewBox=f"0 0 {size[0]} {size[1]}", class_=f"by-{axis.unit}", role="img", aria_label=title
    )


def _horizontal(axis: Axis, left: float, right: float, y: float) -> list[Markup]:
    name = tag("text", AXES[axis.unit], x=(left + right) / 2, y=y + 32, text_anchor="middle")
    parts = [tag("line", x1=left, x2=right, y1=y, y2=y, class_="axis"), name]
    for tick in axis.ticks():
        x = axis.place(tick, left, right)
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
