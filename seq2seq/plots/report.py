"""One page about one or several runs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from seq2seq.config.units import format_duration
from seq2seq.errors import InputError
from seq2seq.plots.charts import AXES, MARKS, Axis, Line, Mark, colour, line_chart, timeline
from seq2seq.plots.history import Event, History, read_history
from seq2seq.plots.markup import Content, Markup, page, tag

MAX_RUNS = 40

_SCORES = {"bleu": "BLEU", "chrf": "chrF", "accuracy": "Exact, %", "perplexity": "Perplexity", "loss": "Loss"}
_MEANINGS = {
    "best": "the model that is kept",
    "checkpoint": "checkpoint",
    "validation": "validation, whose checkpoint is gone",
    "split": "batch split to fit in memory",
    "skip": "step or pairs skipped",
}


def report(folders: Sequence[Path]) -> bytes:
    folders = list({folder.resolve(): folder for folder in folders}.values())
    if len(folders) > MAX_RUNS:
        raise InputError(f"There are {len(folders)} runs, past the limit of {MAX_RUNS} for one page.")
    runs = [read_history(folder, name) for folder, name in zip(folders, _names(folders), strict=True)]
    title = f"Training of {runs[0].name}" if len(runs) == 1 else f"{len(runs)} training runs"
    axes = [Axis(unit, max(_end(run, unit) for run in runs)) for unit in AXES]
    switch = [
        tag("label", tag("input", type="radio", name="axis", id=unit, checked="" if unit == "step" else None), text)
        for unit, text in AXES.items()
    ]
    body = [
        tag("header", tag("h1", title)),
        _summary(runs),
        tag(
            "section",
            tag("nav", tag("h2", "Curves"), "Against", switch),
            tag("div", _curves(runs, axes), class_="charts"),
        ),
        tag("section", tag("h2", "Checkpoints, splits and skips"), _events(runs, axes)),
        _samples(runs),
        _settings(runs),
    ]
    return page(title, tag("main", body), "report.css")


def _names(folders: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    paths = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    longest = max(map(len, paths))
    length = next((n for n in range(1, longest) if len({path[-n:] for path in paths}) == len(paths)), longest)
    return [Path(*path[-length:]).as_posix() for path in paths]


def _end(run: History, unit: str) -> float:
    return run.at([max([0, *run.checkpoints, *(event.step for event in run.events)])], unit)[0]


def _name(number: int, run: History) -> Markup:
    return tag("span", run.name, class_=f"name {colour(number)}")


def _table(header: Sequence[Content], rows: Iterable[Sequence[Content]], kind: str) -> Markup:
    head = tag("thead", tag("tr", [tag("th", cell) for cell in header]))
    body = tag("tbody", [tag("tr", [tag("td", cell) for cell in row]) for row in rows])
    return tag("div", tag("table", head, body, class_=kind), class_="wide")


def _value(event: Event, key: str) -> float | None:
    value: float | None = getattr(event, key)
    return value if value is None or key != "accuracy" else 100 * value


def _score(event: Event | None, key: str) -> str:
    value = event and _value(event, key)
    return "–" if value is None else f"{value:,.3f}" if key == "loss" else f"{value:,.2f}"


def _scores_of(runs: Sequence[History]) -> list[str]:
    return [key for key in _SCORES if any(_value(event, key) is not None for run in runs for event in run.of("valid"))]


def _summary(runs: Sequence[History]) -> Content:
    scores = _scores_of(runs)

    def row(number: int, run: History) -> list[Content]:
        kept = next((event for event in run.of("valid") if event.step == run.best), None)
        seconds, tokens = _end(run, "seconds"), _end(run, "tokens")
        return [
            [_name(number, run), " ", tag("small", run.status), tag("small", run.model, class_="model")],
            f"{_end(run, 'step'):,.0f}",
            f"{max((event.epoch or 0 for event in run.of('train')), default=0):,.0f}",
            format_duration(round(seconds)),
            f"{tokens / seconds:,.0f}" if seconds else "–",
            "–" if run.best is None else f"{run.best:,}",
            *(_score(kept, key) for key in scores),
        ]

    header = ["Run", "Steps", "Epoch", "Time", "Tokens/s", "Best step", *(_SCORES[key] for key in scores)]
    note = "Scores are those of the best step, on each run's own validation set."
    greedy = " Translations are by greedy search." * ("bleu" in scores)
    return _table(header, (row(*pair) for pair in enumerate(runs)), "numbers"), scores and tag("p", note, greedy)


def _curves(runs: Sequence[History], axes: Sequence[Axis]) -> Iterator[Markup]:
    def points(run: History, kind: str, key: str) -> dict[int, float]:
        if key != "speed":
            return {event.step: value for event in run.of(kind) if (value := _value(event, key)) is not None}
        totals = [(0, 0.0, 0.0), *((event.step, event.tokens or 0, event.seconds or 0) for event in run.of(kind))]
        return {b[0]: (b[1] - a[1]) / (b[2] - a[2]) for a, b in pairwise(totals) if b[2] > a[2] and b[1] >= a[1]}

    def figure(title: str, note: str, key: str, *kinds: str) -> Iterator[Markup]:
        found = [
            (n, run, kind, values) for n, run in enumerate(runs) for kind in kinds if (values := points(run, kind, key))
        ]

        def lines(axis: Axis) -> Iterator[Line]:
            for number, run, kind, values in found:
                x, sparse = run.at(list(values), axis.unit), kind == "valid"
                yield Line(number, run.name, x, list(values.values()), sparse, dashed=sparse and len(kinds) > 1)

        if found:
            charts = [line_chart(title, list(lines(axis)), axis, key not in ("loss", "perplexity")) for axis in axes]
            yield tag("figure", tag("figcaption", tag("b", title), " ", note), charts)

    chosen = {run.settings.get("train.metric") for run in runs}
    yield from figure("Loss", "in nats a token: training, and validation (dashed)", "loss", "train", "valid")
    yield from figure("BLEU", "in validation", "bleu", "valid")
    if "chrf" in chosen:
        yield from figure("chrF", "in validation", "chrf", "valid")
    if "accuracy" in chosen:
        yield from figure("Exact matches", "in validation, %", "accuracy", "valid")
    yield from figure("Perplexity", "in validation", "perplexity", "valid")
    yield from figure("Learning rate", "", "lr", "train")
    yield from figure("Speed", "in target tokens a second, pauses to validate included", "speed", "train")
    if len(runs) > 1:
        yield tag("p", [_name(*pair) for pair in enumerate(runs)], class_="legend")


def _incident(event: Event) -> str:
    if event.event == "skip":
        return f"skipped: {event.reason}"
    return f"split {event.factor} ways" + (f" in {event.during}" if event.during else "")


def _events(runs: Sequence[History], axes: Sequence[Axis]) -> Iterator[Content]:
    def marks(run: History) -> list[tuple[int, str, str]]:
        saved = {event.step: "validation" for event in run.of("valid")} | dict.fromkeys(run.checkpoints, "checkpoint")
        saved |= {} if run.best is None else {run.best: "best"}
        incidents = [
            (event.step, event.event, _incident(event)) for event in run.events if event.event in ("split", "skip")
        ]
        return incidents + [
            (step, kind, _MEANINGS[kind]) for step, kind in sorted(saved.items(), key=lambda item: item[1] == "best")
        ]

    found = [marks(run) for run in runs]
    for axis in axes:
        rows = []
        for run, own in zip(runs, found, strict=True):
            places = zip(run.at([step for step, _, _ in own], axis.unit), own, strict=True)
            placed = [Mark(x, kind, f"Step {step:,}: {text}") for x, (step, kind, text) in places]
            rows.append((run.name, _end(run, axis.unit), placed))
        yield timeline("Checkpoints, splits and skips", rows, axis)
    kinds = {kind for own in found for _, kind, _ in own}
    boxes = {"split": "-8 1 16 16", "skip": "-8 -17 16 16"}
    icons = {k: tag("svg", tag("path", d=MARKS[k], class_=k), viewBox=boxes.get(k, "-8 -8 16 16")) for k in _MEANINGS}
    yield tag(
        "p", [tag("span", icons[kind], text) for kind, text in _MEANINGS.items() if kind in kinds], class_="legend"
    )

    for number, (run, own) in enumerate(zip(runs, found, strict=True)):
        incidents = Counter(text for _, kind, text in own if kind in ("split", "skip"))
        counted = "; ".join(f"{count:,} × {text}" for text, count in incidents.most_common(6)) or "no splits or skips"
        scores, valid = _scores_of([run]), {event.step: event for event in run.of("valid")}
        steps = sorted({*valid, *run.checkpoints})
        lines = [
            [
                f"{step:,}",
                format_duration(round(seconds)),
                *(_score(valid.get(step), key) for key in scores),
                ", ".join(
                    [*["model/"] * (step == run.best), *[f"checkpoints/step-{step}"] * (step in run.checkpoints)]
                ),
            ]
            for step, seconds in zip(steps, run.at(steps, "seconds"), strict=True)
        ]
        table = _table(["Step", "Time", *(_SCORES[key] for key in scores), "Kept in"], lines, "numbers steps")
        heading = f" {len(run.checkpoints)} of {len(steps)} checkpoints kept; {counted}"
        yield tag("details", tag("summary", _name(number, run), heading), table)


def _samples(runs: Sequence[History]) -> Content:
    """Of each run's best step; and for a lone run, how they got there."""
    groups: dict[tuple[str, str], list[tuple[Content, str]]] = {}
    for number, run in enumerate(runs):
        if not (steps := sorted(run.samples)):
            continue
        last = steps.index(run.best) if run.best in steps else len(steps) - 1
        for place in sorted({0, last // 2, last}) if len(runs) == 1 else [last]:
            step = f"step {steps[place]:,}"
            label = step if len(runs) == 1 else [_name(number, run), " ", tag("small", step)]
            samples = run.samples[steps[place]]
            for source, reference, output in samples if samples[0].source else samples[:1]:
                groups.setdefault((source, reference), []).append((label, output))

    def group(source: str, reference: str, outputs: list[tuple[Content, str]]) -> Markup:
        rows = [("source", source), ("reference", reference), *outputs] if source else outputs
        cells = [tag("div", tag("dt", label), tag("dd", text, dir="auto")) for label, text in rows]
        return tag("dl", cells, class_="pair" if source else "prose")

    title = "Sample translations" if all(source for source, _ in groups) else "Samples"
    return (
        tag("section", tag("h2", title), [group(*key, outputs) for key, outputs in groups.items()]) if groups else None
    )


def _settings(runs: Sequence[History]) -> Markup:
    sections = list(dict.fromkeys(key.partition(".")[0] for run in runs for key in run.settings))
    keys = list(dict.fromkeys(key for run in runs for key in run.settings if key != "output"))
    keys.sort(key=lambda key: sections.index(key.partition(".")[0]))
    differing = [key for key in keys if len({run.settings.get(key) for run in runs}) > 1]
    same = [(tag("dt", key), tag("dd", runs[0].settings[key])) for key in keys if key not in differing]
    shared = tag("div", [tag("dl", pair) for pair in same], class_="settings")
    if len(runs) == 1:
        return tag("section", tag("h2", "Settings"), shared)
    rows = [[key, *(run.settings.get(key, "–") for run in runs)] for key in differing]
    table = _table(["Setting", *(_name(*pair) for pair in enumerate(runs))], rows, "differences")
    rest = tag("details", tag("summary", f"The {len(same)} settings that are the same"), shared)
    return tag("section", tag("h2", "Settings that differ"), table if rows else tag("p", "None do."), rest)
