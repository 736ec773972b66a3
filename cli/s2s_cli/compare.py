import json
from collections.abc import Iterator
from typing import Any

import click

from s2s_cli import options

_COLUMNS = {"bleu": ("BLEU", ".2f"), "chrf": ("chrF", ".2f"), "accuracy": ("Exact", ".1%")}  # a title and a format


@click.command()
@click.argument("runs", metavar="RUN_OR_FILE...", nargs=-1, required=True)
@options.corpus(several_targets=True)
@options.search
@options.bleu_tokenizer
@options.as_json
@options.compute
def compare(runs: tuple[str, ...], **given: Any) -> None:
    """Score several systems side by side, and test each against the first.

    A system is a run, or a text file of another system's output with one translation on each line.

    \b
    s2s compare runs/base runs/new other.txt --source test.en --target test.de
    """
    from seq2seq.inference.systems import compare_systems

    result = compare_systems(
        runs,
        test_paths=options.corpus_arguments(given),
        load=lambda folder: options.load_model(given, [folder]),
        decoding=options.decoding_arguments(given),
        columns=given["columns"],
        bleu_tokenizer=given["bleu_tokenizer"],
    )
    click.echo(json.dumps(result) if given["as_json"] else "\n".join(_as_table(result)))


def _as_table(result: dict[str, Any]) -> Iterator[str]:
    rows = result["runs"]
    width = max(len("Run"), *(len(row["run"]) for row in rows))
    titles = "  ".join(f"{title:>6} {'± 95%':>6} {'p':>7} " for title, _ in _COLUMNS.values())
    yield f"{'Run':{width}}  {titles}".rstrip()
    for row in rows:
        cells = "  ".join(_cells(row, metric) for metric in _COLUMNS)
        yield f"{row['run']:{width}}  {cells}".rstrip()
    for group in result["seed_groups"]:
        yield f"\nMean ± standard deviation of {', '.join(group['runs'])}, which differ only by seed:"
        yield (
            f"BLEU {group['bleu']:.2f} ± {group['bleu_sd']:.2f}, chrF {group['chrf']:.2f} ± {group['chrf_sd']:.2f}, "
            f"exact {group['accuracy']:.1%} ± {group['accuracy_sd']:.1%}"
        )
    yield "\np is against the first run, by the paired bootstrap for BLEU and chrF and by McNemar's test for Exact."
    yield "* marks a difference with p < 0.05."
    yield f"{result['sentences']} sentences; {result['signature']}"


def _cells(row: dict[str, Any], metric: str) -> str:
    """Return a system's score on one metric, its interval and its p-value."""
    _, style = _COLUMNS[metric]
    p = row[f"{metric}_p"]
    significance = "" if p is None else f"{p:.4f}" if p >= 0.0001 else "<.0001"
    if p is not None and p < 0.05:
        significance += "*"
    return f"{row[metric]:6{style}} {row[f'{metric}_ci']:6{style}}  {significance:7}"
