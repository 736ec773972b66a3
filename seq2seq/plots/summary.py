"""The summary table at the top of a report, and the helpers for names, scores and tables that all parts share."""

from collections.abc import Iterable, Iterator, Sequence

from seq2seq.config.units import format_duration
from seq2seq.plots.charts import run_classes
from seq2seq.plots.comparability import verdict
from seq2seq.plots.events import Event
from seq2seq.plots.history import History, Status
from seq2seq.plots.markup import Content, Markup, tag
from seq2seq.storage.events import EventKind

SCORES = {"bleu": "BLEU", "chrf": "chrF", "accuracy": "Exact, %", "perplexity": "Perplexity", "loss": "Loss"}
_METRICS = {"bleu": "BLEU", "chrf": "chrF", "accuracy": "exact", "loss": "loss"}
_STATUS_TEXTS = {
    Status.FINISHED: "finished by {limit}",
    Status.STOPPED: "stopped",
    Status.UNFINISHED: "not finished",
    Status.UNKNOWN: "",
}


def summary(runs: Sequence[History]) -> Iterator[Markup]:
    """Yield the table with one row for each run, and the notes above and below it."""
    scores = scores_of(runs)

    def row(number: int, run: History) -> list[Content]:
        seconds, tokens = run.end("seconds"), run.end("tokens")
        texts = {key: score_text(run.best.scores if run.best else None, key) for key in scores}
        status = _STATUS_TEXTS[run.status].format(limit=run.stopped_by)
        return [
            [run_name(number, run), " ", tag("small", status), tag("small", run.model, class_="model")],
            *(tag("b", text) if key == run.metric else text for key, text in texts.items()),
            "–" if run.best is None else f"{run.best.step:,}",
            _deciding_metric(run),
            f"{run.end('step'):,.0f}",
            f"{max((event.epoch or 0 for event in run.events_of(EventKind.TRAIN)), default=0):,.0f}",
            format_duration(round(seconds)),
            f"{tokens / seconds:,.0f}" if seconds else "–",
        ]

    header = ["Run", *(SCORES[key] for key in scores), "Best step", "Best by", "Steps", "Epoch", "Time", "Tokens/s"]
    if line := verdict({run.name: run.validation for run in runs}):
        yield tag("p", line, class_="verdict")
    yield tag("div", table(header, (row(*pair) for pair in enumerate(runs)), "numbers"), class_="summary")
    if scores:
        greedy = " Translations are by greedy search." if "bleu" in scores else ""
        yield tag("p", "Scores are those of the best step, in validation. The one that chose it is bold.", greedy)
    if damaged := [run.name for run in runs if run.has_gaps]:
        yield tag("p", f"The metrics.jsonl of {', '.join(damaged)} was cut off, so some events are missing.")


def run_name(number: int, run: History) -> Markup:
    """Return the run's name beside a swatch that has the colour and the dashes of its curves."""
    swatch = tag("svg", tag("polyline", points="0,4 26,4"), class_="swatch", aria_hidden="true")
    return tag("span", swatch, tag("span", run.name), class_=f"name {run_classes(number)}")


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], kind: str) -> Markup:
    """Return a table of the CSS class `kind`. Each cell carries its column's title, for a narrow screen to show."""

    def cells(row: Sequence[Content]) -> list[Markup]:
        return [tag("td", cell, data_title=title) for title, cell in zip(header, row, strict=True)]

    head = tag("thead", tag("tr", [tag("th", title) for title in header]))
    body = tag("tbody", [tag("tr", cells(row)) for row in rows])
    return tag("div", tag("table", head, body, class_=kind), class_="wide")


def value_of(event: Event, key: str) -> float | None:
    """Return an event's value as the report shows it, which for accuracy is a percentage."""
    value: float | None = getattr(event, key)
    return value if value is None or key != "accuracy" else 100 * value


def score_text(event: Event | None, key: str) -> str:
    value = value_of(event, key) if event else None
    if value is None:
        return "–"
    if value >= 1e6:  # The perplexity of a run that has diverged can be this large.
        return f"{value:.3g}"
    return f"{value:,.3f}" if key == "loss" else f"{value:,.2f}"


def scores_of(runs: Sequence[History]) -> list[str]:
    """Return the keys of the scores that any of these runs has."""
    events = [event for run in runs for event in run.events_of(EventKind.VALID)]
    events += [run.best.scores for run in runs if run.best and run.best.scores]
    return [key for key in SCORES if any(value_of(event, key) is not None for event in events)]


def _deciding_metric(run: History) -> str:
    """Name the score that chose the best step. A run with no validation set goes by its training loss."""
    if run.metric == "loss" and run.best and not run.validation and not run.has_gaps:
        return "training loss"
    return _METRICS.get(run.metric or "", "–")
