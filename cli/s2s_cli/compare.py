import json
from collections.abc import Iterator
from typing import Any

import click

from s2s_cli import options, test_sets
from seq2seq.errors import InputError


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@options.corpus(several_targets=True)
@options.search
@options.bleu_tokenizer
@options.as_json
@options.compute
def compare(runs: tuple[str, ...], **given: Any) -> None:
    """Score several runs side by side, and test each against the first.

    \b
    s2s compare runs/base runs/new --source test.en --target test.de
    """
    from seq2seq.evaluation import comparison
    from seq2seq.evaluation.metrics import References
    from seq2seq.inference.loading import read_ensemble
    from seq2seq.kernels import workers_for
    from seq2seq.storage.model_folder import find_model

    search, device = options.search_options(given), given["device"] or "cpu"
    outputs: list[list[str]] = []
    for run, folder in [(run, find_model(run)) for run in runs]:  # so that a wrong name is found before any work
        loaded = read_ensemble([folder], given["precision"], device)
        if not outputs:
            first = loaded.text
            corpora = test_sets.open_corpora(given, loaded)
            pairs, versions = test_sets.read_test_set(given, corpora, first.lowercase)
            references = References(versions, given["bleu_tokenizer"])
        elif loaded.text.lowercase != first.lowercase:
            raise InputError(f"Only one of {runs[0]} and {run} has data.lowercase, so their scores cannot be compared.")
        workers = workers_for(device, given["threads"])
        outputs.append(test_sets.translate_test_set(given, loaded, workers, corpora, pairs, search))
    result = comparison.compare(runs, outputs, references)
    click.echo(json.dumps(result) if given["as_json"] else "\n".join(_as_text(result)))


def _as_text(result: dict[str, Any]) -> Iterator[str]:
    width = max(len(row["run"]) for row in [{"run": "Run"}, *result["runs"]])
    yield f"{'Run':{width}}  {'BLEU':>6} {'± 95%':>6} {'p':>7}   {'chrF':>6} {'± 95%':>6} {'p':>7}   {'Exact':>6}"
    for row in result["runs"]:
        cells = []
        for name in ("bleu", "chrf"):
            p = row[f"{name}_p"]
            differs = row[name] != result["runs"][0][name]  # for no difference at all, sacreBLEU gives its least p
            significance = "" if p is None else f"{p:.4f}{'*' * (p < 0.05 and differs)}"
            cells.append(f"{row[name]:6.2f} {row[f'{name}_ci']:6.2f}  {significance:7}")
        yield f"{row['run']:{width}}  {'  '.join(cells)}  {row['accuracy']:6.1%}"
    for group in result["seed_groups"]:
        yield f"\nMean ± standard deviation of {', '.join(group['runs'])}, which differ only by seed:"
        yield (
            f"BLEU {group['bleu']:.2f} ± {group['bleu_sd']:.2f}, chrF {group['chrf']:.2f} ± {group['chrf_sd']:.2f}, "
            f"exact {group['accuracy']:.1%} ± {group['accuracy_sd']:.1%}"
        )
    yield "\np is the paired bootstrap's, against the first run; * marks a difference with p < 0.05."
    yield f"{result['sentences']} sentences; {result['signature']}"
