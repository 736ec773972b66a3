"""Several systems on one test set: are the differences more than chance, and how much is due to the seed?"""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from sacrebleu.significance import PairedTest

from seq2seq import files
from seq2seq.config.loading import check, flatten, read_config
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError
from seq2seq.evaluation.metrics import References

RESAMPLES = 1000  # as the sacrebleu command takes
METRICS = ("bleu", "chrf", "accuracy")

_INCIDENTAL = ("seed", "output", "threads", "device", "data.train", "data.valid")  # data goes by its content


class _Record(BaseModel):
    """What tells a run's data and its parent model from another's, in run.json."""

    data: dict[str, list[dict[str, str]]]
    parent: str | None


def compare(runs: Sequence[str], outputs: Sequence[Sequence[str]], references: References) -> dict[str, Any]:
    """docs/research.md describes the result."""
    metrics = {"bleu": references.bleu, "chrf": references.chrf}
    signatures, results = PairedTest(list(zip(runs, outputs, strict=True)), metrics, None, "bs", RESAMPLES)()
    rows: list[dict[str, Any]] = [{"run": run} for run in runs]
    for name, column in zip(metrics, signatures, strict=True):
        for row, result in zip(rows, results[column], strict=True):
            assert not isinstance(result, str)
            row |= {name: min(result.score, 100.0), f"{name}_ci": float(result.ci or 0), f"{name}_p": result.p_value}
    for row, output in zip(rows, outputs, strict=True):
        row["accuracy"] = statistics.fmean(references.exact_matches(output))

    by_recipe: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for row in rows:
        if found := _recipe(Path(row["run"]).expanduser()):
            by_recipe[found[0]].setdefault(found[1], row)
    groups = [_spread(list(by_seed.values())) for by_seed in by_recipe.values() if len(by_seed) > 1]
    signature = next(iter(signatures.values())).format()
    return {"runs": rows, "seed_groups": groups, "sentences": len(outputs[0]), "signature": signature}


def _spread(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    group: dict[str, Any] = {"runs": [row["run"] for row in rows]}
    for name in METRICS:
        values = [row[name] for row in rows]
        group |= {name: statistics.mean(values), f"{name}_sd": statistics.stdev(values)}
    return group


def _recipe(run: Path) -> tuple[str, int] | None:
    """All that makes a run what it is, but for its seed; and the seed. None for a model that is not a run's best."""
    folder = run.parent if run.name == "model" else run
    try:
        record = _Record.model_validate_json((folder / files.RUN_RECORD).read_bytes())
        settings = flatten(check(Settings, read_config(folder / "config.yaml")))
    except (OSError, ValidationError, InputError):
        return None
    hashes = [[file.get("sha256") for file in side] for side in record.data.values()], record.parent
    corpora = [(one["weight"], one["synthetic"]) for one in settings["data.train"]]
    essential = {key: value for key, value in settings.items() if key not in _INCIDENTAL}
    return json.dumps([essential, corpora, hashes]), settings["seed"]
