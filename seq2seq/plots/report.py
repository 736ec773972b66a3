"""One page about one or several runs."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from seq2seq.config.units import format_duration
from seq2seq.errors import InputError
from seq2seq.plots.charts import AXES, MARKS, Axis, Line, Mark, line_chart, timeline
from seq2seq.plots.events import Event
from seq2seq.plots.history import History, read_history
from seq2seq.plots.markup import Content, Markup, page, tag
from seq2seq.plots.summary import SCORES, run_name, score_text, scores_of, summary, table, value_of

MAX_RUNS = 40

_MOST_ON_ONE_LOSS_CHART = 3  # runs; with more, the training loss and the validation loss get a chart each
_MOST_COLUMNS = 4  # runs side by side in the table of settings
_MOST_INCIDENTS = 6  # kinds of splits and skips that are listed for a run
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
    axes = [Axis(unit, max(run.end(unit) for run in runs)) for unit in AXES]
    body = [
        tag("header", tag("h1", title)),
        summary(runs),
        tag(
            "section",
            _controls(runs),
            tag("div", _curves(runs, axes), class_="charts"),
            tag("h2", "Checkpoints, splits and skips", class_="later"),
            _events(runs, axes),
        ),
        _samples(runs),
        _settings(runs),
    ]
    # A run that the reader has ticked stays as it is, while the others fade.
    ticked = "".join(f"main:has(#run{n}:checked) .run{n} {{ opacity: 1 !important; }}\n" for n in range(len(runs)))
    return page(title, tag("main", body), "report.css", style=Markup(ticked))


def _controls(runs: Sequence[History]) -> Markup:
    """These stay in sight while the curves scroll by: the choice of the axis, and the legend."""
    switch = [
        tag("label", tag("input", type="radio", name="axis", id=unit, checked="" if unit == "step" else None), text)
        for unit, text in AXES.items()
    ]
    legend = [
        tag("label", tag("input", type="checkbox", id=f"run{number}"), run_name(number, run))
        for number, run in enumerate(runs)
    ]
    return tag(
        "div",
        tag("nav", tag("h2", "Curves"), "Against", switch),
        tag("div", tag("span", "Tick runs to single them out:"), legend, class_="runs") if len(runs) > 1 else None,
        class_="controls",
    )


def _names(folders: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    paths = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    longest = max(map(len, paths))
    length = next((n for n in range(1, longest) if len({path[-n:] for path in paths}) == len(paths)), longest)
    return [Path(*path[-length:]).as_posix() for path in paths]


def _curves(runs: Sequence[History], axes: Sequence[Axis]) -> Iterator[Markup]:
    def points(run: History, kind: str, key: str) -> dict[int, float]:
        if key != "speed":
            return {event.step: value for event in run.of(kind) if (value := value_of(event, key)) is not None}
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

    chosen = {run.metric for run in runs}
    if len(runs) <= _MOST_ON_ONE_LOSS_CHART:
        yield from figure("Loss", "in nats a token: training, and validation (dashed)", "loss", "train", "valid")
    else:
        yield from figure("Training loss", "in nats a token", "loss", "train")
        yield from figure("Validation loss", "in nats a token", "loss", "valid")
    yield from figure("BLEU", "in validation", "bleu", "valid")
    if "chrf" in chosen:
        yield from figure("chrF", "in validation", "chrf", "valid")
    if "accuracy" in chosen:
        yield from figure("Exact matches", "in validation, %", "accuracy", "valid")
    yield from figure("Perplexity", "in validation", "perplexity", "valid")
    yield from figure("Learning rate", "", "lr", "train")
    yield from figure("Speed", "in target tokens a second, pauses to validate included", "speed", "train")


def _incident(event: Event) -> str:
    if event.event == "skip":
        return f"skipped: {event.reason}"
    return f"split {event.factor} ways" + (f" in {event.during}" if event.during else "")


def _events(runs: Sequence[History], axes: Sequence[Axis]) -> Iterator[Content]:
    def marks(run: History) -> list[tuple[int, str, str]]:
        saved = {event.step: "validation" for event in run.of("valid")} | dict.fromkeys(run.checkpoints, "checkpoint")
        saved |= {} if run.best is None else {run.best.step: "best"}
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
            rows.append((run.name, run.end(axis.unit), placed))
        yield timeline("Checkpoints, splits and skips", rows, axis)
    kinds = {kind for own in found for _, kind, _ in own}
    boxes = {"split": "-8 1 16 16", "skip": "-8 -17 16 16"}
    icons = {k: tag("svg", tag("path", d=MARKS[k], class_=k), viewBox=boxes.get(k, "-8 -8 16 16")) for k in _MEANINGS}
    yield tag(
        "p", [tag("span", icons[kind], text) for kind, text in _MEANINGS.items() if kind in kinds], class_="legend"
    )

    for number, (run, own) in enumerate(zip(runs, found, strict=True)):
        yield _checkpoints(number, run, Counter(text for _, kind, text in own if kind in ("split", "skip")))


def _checkpoints(number: int, run: History, incidents: Counter[str]) -> Markup:
    counts = [f"{count:,} × {text}" for text, count in incidents.most_common(_MOST_INCIDENTS)]
    if len(incidents) > _MOST_INCIDENTS:
        counts.append(f"and {len(incidents) - _MOST_INCIDENTS} other kinds")
    scores, valid = scores_of([run]), {event.step: event for event in run.of("valid")}
    steps = sorted({*valid, *run.checkpoints})

    def row(step: int, seconds: float) -> list[str]:
        places = ["model/"] if step == run.best_step else []
        if step in run.checkpoints:
            places.append(f"checkpoints/step-{step}")
        texts = [score_text(valid.get(step), key) for key in scores]
        return [f"{step:,}", format_duration(round(seconds)), *texts, ", ".join(places)]

    header = ["Step", "Time", *(SCORES[key] for key in scores), "Kept in"]
    heading = f" {len(run.checkpoints)} of {len(steps)} checkpoints kept; {'; '.join(counts) or 'no splits or skips'}"
    rows = map(row, steps, run.at(steps, "seconds"))
    return tag("details", tag("summary", run_name(number, run), heading), table(header, rows, "numbers steps"))


def _samples(runs: Sequence[History]) -> Content:
    """Show those of each run's best step; and for a lone run, how they got there."""
    groups: dict[tuple[str, str], list[tuple[Content, str]]] = {}
    for number, run in enumerate(runs):
        if not (steps := sorted(run.samples)):
            continue
        last = steps.index(run.best.step) if run.best and run.best.step in steps else len(steps) - 1
        for place in sorted({0, last // 2, last}) if len(runs) == 1 else [last]:
            step = f"step {steps[place]:,}"
            label = step if len(runs) == 1 else [run_name(number, run), " ", tag("small", step)]
            samples = run.samples[steps[place]]
            for sample in samples if any(sample.source for sample in samples) else samples[:1]:
                groups.setdefault((sample.source, sample.reference), []).append((label, sample.output.strip("\n")))
    if not groups:
        return None

    def group(source: str, reference: str, outputs: list[tuple[Content, str]]) -> Markup:
        rows = [("source", source), ("reference", reference), *outputs] if source or reference else outputs
        cells = [tag("div", tag("dt", label), tag("dd", text, dir="auto")) for label, text in rows]
        return tag("dl", cells, class_="pair" if source or reference else "prose")

    heading = [tag("h2", "Sample translations")]
    if ("", "") in groups:
        heading = [
            tag("h2", "Samples"),
            tag("p", "A language model's sample is stopped after a fixed number of tokens."),
        ]
    return tag("section", heading, [group(*key, outputs) for key, outputs in groups.items()])


def _settings(runs: Sequence[History]) -> Content:
    sections = list(dict.fromkeys(key.partition(".")[0] for run in runs for key in run.settings))
    keys = list(dict.fromkeys(key for run in runs for key in run.settings if key != "output"))
    if not keys:
        return None
    keys.sort(key=lambda key: sections.index(key.partition(".")[0]))
    differing = [key for key in keys if len({run.settings.get(key) for run in runs}) > 1]
    same = [(tag("dt", key), tag("dd", runs[0].settings[key])) for key in keys if key not in differing]
    shared = tag("div", [tag("dl", pair) for pair in same], class_="settings")
    if len(runs) == 1:
        return tag("section", tag("h2", "Settings"), shared)
    rows = [[key, *(run.settings.get(key, "–") for run in runs)] for key in differing]
    differences = tag(
        "div",
        table(["Setting", *(run.name for run in runs)], rows, "differences"),
        class_="stacked" if len(runs) > _MOST_COLUMNS else None,
    )
    note = tag("p", "Files go by their names here. The line above the summary compares the validation text itself.")
    rest = tag("details", tag("summary", f"The {len(same)} settings that are the same"), shared)
    return tag(
        "section",
        tag("h2", "Settings that differ"),
        differences if rows else tag("p", "None do."),
        rest,
        note if sum(run.validation is not None for run in runs) > 1 else None,
    )
