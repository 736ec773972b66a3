"""Several systems' outputs on one test set: their scores, their significance, and their spread over seeds."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from seq2seq.evaluation.metrics import References
from seq2seq.evaluation.significance import paired_accuracy, paired_bootstrap

METRICS = ("bleu", "chrf", "accuracy")


class Recipe(NamedTuple):
    """How a run was trained."""

    fingerprint: str  # equal for runs that differ only by their seed
    seed: int


class System(NamedTuple):
    name: str
    outputs: Sequence[str]
    recipe: Recipe | None = None


def compare(systems: Sequence[System], references: References) -> dict[str, Any]:
    """Return what `s2s compare --json` prints. docs/research.md lists its keys."""
    outputs = [system.outputs for system in systems]
    estimates, signature = paired_bootstrap(outputs, references)
    estimates["accuracy"] = paired_accuracy(outputs, references)
    rows: list[dict[str, Any]] = [{"run": system.name} for system in systems]
    for metric in METRICS:
        for row, estimate in zip(rows, estimates[metric], strict=True):
            row |= {metric: estimate.score, f"{metric}_ci": estimate.ci, f"{metric}_p": estimate.p}

    by_recipe: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for system, row in zip(systems, rows, strict=True):
        if system.recipe:
            by_recipe[system.recipe.fingerprint].setdefault(system.recipe.seed, row)  # each seed counts once
    groups = [_mean_and_deviation(list(by_seed.values())) for by_seed in by_recipe.values() if len(by_seed) > 1]
    return {"runs": rows, "seed_groups": groups, "sentences": len(outputs[0]), "signature": signature}


def _mean_and_deviation(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    group: dict[str, Any] = {"runs": [row["run"] for row in rows]}
    for metric in METRICS:
        values = [row[metric] for row in rows]
        group |= {metric: statistics.mean(values), f"{metric}_sd": statistics.stdev(values)}
    return group
