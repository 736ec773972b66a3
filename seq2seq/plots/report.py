"""The HTML page of `s2s report`: the summary, curves, checkpoints, samples and settings of one or several runs."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from seq2seq.config.units import format_duration
from seq2seq.errors import InputError
from seq2seq.plots.charts import AXES, MARK_PATHS, Axis, Line, Mark, MarkKind, line_chart, timeline
from seq2seq.plots.events import INCIDENTS, Event
from seq2seq.plots.history import History, read_history
from seq2seq.plots.markup import Content, Markup, page, tag
from seq2seq.plots.summary import SCORES, run_name, score_text, scores_of, summary, table, value_of
from seq2seq.storage.events import EventKind

MAX_RUNS = 40

_MAX_RUNS_ON_ONE_LOSS_CHART = 3  # With more runs, the training loss and the validation loss get a chart each.
_MAX_SETTINGS_COLUMNS = 4  # With more runs, their settings are listed below one another.
_MAX_INCIDENTS = 6  # At most this many kinds of splits and skips are listed for a run.
_MARK_TEXTS = {
    MarkKind.BEST: "the model that is kept",
    MarkKind.CHECKPOINT: "checkpoint",
    MarkKind.VALIDATION: "validation, whose checkpoint is gone",
    MarkKind.SPLIT: "batch split to fit in memory",
    MarkKind.SKIP: "step or pairs skipped",
}
# On a timeline, a split is drawn below the line and a skip above it. These view boxes centre them in the legend.
_ICON_VIEW_BOXES = {MarkKind.SPLIT: "-8 1 16 16", MarkKind.SKIP: "-8 -17 16 16"}


def report(folders: Sequence[Path]) -> bytes:
    """Return the page for these run folders. A folder that is given twice is shown once."""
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
            _timelines(runs, axes),
        ),
        _samples(runs),
        _settings(runs),
    ]
    # When the reader ticks a run in the legend, report.css fades all runs. These rules exempt the ticked ones.
    ticked = "".join(f"main:has(#run{n}:checked) .run{n} {{ opacity: 1 !important; }}\n" for n in range(len(runs)))
    return page(title, tag("main", body), "report.css", style=Markup(ticked))


def _controls(runs: Sequence[History]) -> Markup:
    """Return the switch for the horizontal axis, and the legend. They stay in view while the curves scroll."""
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
    """Name each run by the last parts of its path, with as few parts as it takes to tell all runs apart."""
    paths = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    longest = max(map(len, paths))
    length = next((n for n in range(1, longest) if len({path[-n:] for path in paths}) == len(paths)), longest)
    return [Path(*path[-length:]).as_posix() for path in paths]


def _curves(runs: Sequence[History], axes: Sequence[Axis]) -> Iterator[Markup]:
    """Yield a figure for each quantity that some run has. It has one chart for each axis, and CSS shows one of them."""

    def figure(title: str, note: str, key: str, *kinds: EventKind) -> Iterator[Markup]:
        curves = [
            (number, run, kind, points)
            for number, run in enumerate(runs)
            for kind in kinds
            if (points := _points(run.events_of(kind), key))
        ]

        def lines(axis: Axis) -> Iterator[Line]:
            for number, run, kind, points in curves:
                x, sparse = run.in_unit(list(points), axis.unit), kind == EventKind.VALID
                yield Line(number, run.name, x, list(points.values()), sparse, dashed=sparse and len(kinds) > 1)

        if curves:
            from_zero = key not in ("loss", "perplexity")
            charts = [line_chart(title, list(lines(axis)), axis, from_zero) for axis in axes]
            yield tag("figure", tag("figcaption", tag("b", title), " ", note), charts)

    train, valid = EventKind.TRAIN, EventKind.VALID
    metrics = {run.metric for run in runs}
    if len(runs) <= _MAX_RUNS_ON_ONE_LOSS_CHART:
        yield from figure("Loss", "in nats a token: training, and validation (dashed)", "loss", train, valid)
    else:
        yield from figure("Training loss", "in nats a token", "loss", train)
        yield from figure("Validation loss", "in nats a token", "loss", valid)
    yield from figure("BLEU", "in validation", "bleu", valid)
    if "chrf" in metrics:
        yield from figure("chrF", "in validation", "chrf", valid)
    if "accuracy" in metrics:
        yield from figure("Exact matches", "in validation, %", "accuracy", valid)
    yield from figure("Perplexity", "in validation", "perplexity", valid)
    yield from figure("Learning rate", "", "lr", train)
    yield from figure("Speed", "in target tokens a second, pauses to validate included", "speed", train)


def _points(events: Sequence[Event], key: str) -> dict[int, float]:
    """Return the values of one key by step. The key "speed" gives the tokens a second since the event before."""
    if key != "speed":
        return {event.step: value for event in events if (value := value_of(event, key)) is not None}
    speeds = {}
    for before, event in pairwise([Event(event=EventKind.TRAIN, step=0), *events]):
        tokens, seconds = (event.tokens or 0) - (before.tokens or 0), (event.seconds or 0) - (before.seconds or 0)
        if seconds > 0 and tokens >= 0:
            speeds[event.step] = tokens / seconds
    return speeds


def _incident_text(event: Event) -> str:
    if event.event == EventKind.SKIP:
        return f"skipped: {event.reason}"
    return f"split {event.factor} ways" + (f" in {event.during}" if event.during else "")


def _marks(run: History) -> list[tuple[int, MarkKind, str]]:
    """Return the step, the kind and the text of each mark on a run's timeline."""
    kinds = {event.step: MarkKind.VALIDATION for event in run.events_of(EventKind.VALID)}
    kinds |= dict.fromkeys(run.checkpoints, MarkKind.CHECKPOINT)
    if run.best:
        kinds.pop(run.best.step, None)  # The best step goes last, so that its mark is drawn on top of the others.
        kinds[run.best.step] = MarkKind.BEST
    incidents = [event for event in run.events if event.event in INCIDENTS]
    return [
        *((event.step, MarkKind(event.event), _incident_text(event)) for event in incidents),
        *((step, kind, _MARK_TEXTS[kind]) for step, kind in kinds.items()),
    ]


def _timelines(runs: Sequence[History], axes: Sequence[Axis]) -> Iterator[Content]:
    """Yield a timeline of all runs for each axis, the legend of its marks, and each run's table of checkpoints."""
    marks_by_run = [_marks(run) for run in runs]
    for axis in axes:
        rows = []
        for run, marks in zip(runs, marks_by_run, strict=True):
            xs = run.in_unit([step for step, _, _ in marks], axis.unit)
            placed = [Mark(x, kind, f"Step {step:,}: {text}") for x, (step, kind, text) in zip(xs, marks, strict=True)]
            rows.append((run.name, run.end(axis.unit), placed))
        yield timeline("Checkpoints, splits and skips", rows, axis)

    def legend_entry(kind: MarkKind) -> Markup:
        path = tag("path", d=MARK_PATHS[kind], class_=kind)
        return tag("span", tag("svg", path, viewBox=_ICON_VIEW_BOXES.get(kind, "-8 -8 16 16")), _MARK_TEXTS[kind])

    used = {kind for marks in marks_by_run for _, kind, _ in marks}
    yield tag("p", [legend_entry(kind) for kind in MarkKind if kind in used], class_="legend")
    for number, run in enumerate(runs):
        yield _checkpoints(number, run)


def _checkpoints(number: int, run: History) -> Markup:
    """Return a collapsed table of a run's validations and checkpoints. Its heading counts the splits and skips."""
    incidents = Counter(_incident_text(event) for event in run.events if event.event in INCIDENTS)
    counts = [f"{count:,} × {text}" for text, count in incidents.most_common(_MAX_INCIDENTS)]
    if len(incidents) > _MAX_INCIDENTS:
        counts.append(f"and {len(incidents) - _MAX_INCIDENTS} other kinds")
    scores, valid = scores_of([run]), {event.step: event for event in run.events_of(EventKind.VALID)}
    steps = sorted({*valid, *run.checkpoints})

    def row(step: int, seconds: float) -> list[str]:
        folders = ["model/"] if step == run.best_step else []
        if step in run.checkpoints:
            folders.append(f"checkpoints/step-{step}")
        texts = [score_text(valid.get(step), key) for key in scores]
        return [f"{step:,}", format_duration(round(seconds)), *texts, ", ".join(folders)]

    header = ["Step", "Time", *(SCORES[key] for key in scores), "Kept in"]
    heading = f" {len(run.checkpoints)} of {len(steps)} checkpoints kept; {'; '.join(counts) or 'no splits or skips'}"
    rows = map(row, steps, run.in_unit(steps, "seconds"))
    return tag("details", tag("summary", run_name(number, run), heading), table(header, rows, "numbers steps"))


def _samples(runs: Sequence[History]) -> Content:
    """Show the samples of each run's best step. A report on a single run also shows those of two earlier steps."""
    groups: dict[tuple[str, str], list[tuple[Content, str]]] = {}  # the labelled outputs for a source and reference
    for number, run in enumerate(runs):
        if not (steps := sorted(run.samples)):
            continue
        last = steps.index(run.best.step) if run.best and run.best.step in steps else len(steps) - 1
        for index in sorted({0, last // 2, last}) if len(runs) == 1 else [last]:
            step = f"step {steps[index]:,}"
            label = step if len(runs) == 1 else [run_name(number, run), " ", tag("small", step)]
            samples = run.samples[steps[index]]
            for sample in samples if any(sample.source for sample in samples) else samples[:1]:
                groups.setdefault((sample.source, sample.reference), []).append((label, sample.output.strip("\n")))
    if not groups:
        return None

    def group(source: str, reference: str, outputs: list[tuple[Content, str]]) -> Markup:
        rows = [("source", source), ("reference", reference), *outputs] if source or reference else outputs
        cells = [tag("div", tag("dt", label), tag("dd", text, dir="auto")) for label, text in rows]
        return tag("dl", cells, class_="pair" if source or reference else "generated")

    heading = [tag("h2", "Sample translations")]
    if ("", "") in groups:
        heading = [
            tag("h2", "Samples"),
            tag("p", "A language model's sample is stopped after a fixed number of tokens."),
        ]
    return tag("section", heading, [group(*key, outputs) for key, outputs in groups.items()])


def _settings(runs: Sequence[History]) -> Content:
    """Show the settings that differ between the runs, and then those that they share."""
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
        class_="stacked" if len(runs) > _MAX_SETTINGS_COLUMNS else None,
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
