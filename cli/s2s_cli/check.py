from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from s2s_cli import options, outputs
from seq2seq.errors import InputError
from seq2seq.text.special_tokens import SYNTHETIC

if TYPE_CHECKING:
    from seq2seq.data.audit import Audit

_FINDINGS = {
    "duplicates": "pairs repeat an earlier one; data.drop_duplicates leaves them out",
    "identical": "pairs have the same text on both sides",
    "odd_ratios": "pairs have sides of oddly unequal length; data.max_length_ratio leaves such pairs out",
    "overlap": "validation pairs have a source that is also in training, which flatters the scores",
    "valid_empty": "validation pairs have an empty side",
}
_BARS, _BAR_WIDTH = 10, 24
_SHOWN_CHARACTERS = 70


@click.command()
@options.training_data
@click.option("--time", "max_time", metavar="T", help="As for train, where it bears on the size of the vocabulary.")
@options.compute
@options.as_json
def check(**given: Any) -> None:
    """Read a corpus as training would, and report on it.

    \b
    s2s check --data memory.tmx --source-lang en --target-lang de
    s2s check --config recipe.yaml
    """
    from seq2seq import tasks
    from seq2seq.config import loading
    from seq2seq.config.settings import Settings

    flags = {"train.max_time": given["max_time"], "threads": given["threads"], "device": given["device"]}
    config = options.training_config(given, flags)
    if isinstance(data := config.get("data", {}), dict) and "train" not in data:
        raise InputError("Give --config, or --source with --target, or --data.")
    settings = loading.check(Settings, {"output": "unused"} | config)
    result = tasks.for_settings(settings).audit(settings)
    with outputs.writing() as write:
        write([json.dumps(_as_json(result))] if given["as_json"] else _as_text(result))


def _as_json(result: Audit) -> dict[str, object]:
    import numpy as np

    skips, findings = result.selection.skips, result.findings
    return {
        "pairs": result.pairs,
        "skipped": dict(+skips.counts),
        **{finding: findings.counts[finding] for finding in _FINDINGS},
        "valid_pairs": result.valid_pairs,
        "lines": {
            reason: [{"file": str(file), "line": line} for file, line in places]
            for reason, places in (skips.first | findings.first).items()
        },
        "misaligned": [slip._asdict() for slip in result.misalignments],
        "subword_mark": result.subword_mark,
        "tokens": {
            side: {"mean": round(lengths.mean(), 2), "median": float(np.median(lengths)), "max": int(lengths.max())}
            for side, lengths in result.token_lengths.items()
        },
    }


def _as_text(result: Audit) -> Iterator[str]:
    selection, findings = result.selection, result.findings
    about = "About " if result.estimated else ""
    yield f"{about}{result.pairs:,} usable pairs, such as:"
    for pair in result.sample[:: len(result.sample) // 3 + 1]:
        yield f"  {_shown(pair.source)}  →  {_shown(pair.target)}"
    if skipped := +selection.skips.counts:
        yield from ("", "Left out:", *(f"  {selection.account(reason)}" for reason in skipped))
    yield from ("", *_histograms(result), "")
    for finding, meaning in _FINDINGS.items():
        if findings.counts[finding]:
            yield f"{findings.counts[finding]:,} {meaning} ({findings.where(finding)})."
    if not findings.counts.total():
        overlap = ", overlap" if result.valid_pairs else ""
        yield f"No duplicates, identical sides{overlap} or odd length ratios."
    for file, line, offset in result.misalignments:
        how = f"stands {abs(offset)} {'later' if offset > 0 else 'earlier'} than its source" if offset else "is far off"
        yield f"Warning: the sides seem to slip out of alignment at about line {line} of {file}."
        yield f"From there on, a translation {how}."


def _histograms(result: Audit) -> Iterator[str]:
    """Yield the lines of two histograms side by side, of the source and target lengths in tokens."""
    import numpy as np

    both = np.concatenate(list(result.token_lengths.values()))
    step = int(np.quantile(both, 0.995)) // _BARS + 1  # the range of lengths in one bar
    shares = [
        np.bincount(np.minimum((n - 1).clip(0) // step, _BARS), minlength=_BARS + 1) / len(n)
        for n in result.token_lengths.values()
    ]
    scale = _BAR_WIDTH / max(side.max() for side in shares)
    sampled = f"  (a sample of {len(result.sample):,})" if len(result.sample) < result.pairs else ""
    yield f"{'Tokens':>9}  {'source':{_BAR_WIDTH + 7}}  target{sampled}"
    for bar in range(min(_BARS, (int(both.max()) - 1) // step) + 1):
        label = str(bar * step + 1)
        if bar == _BARS:
            label += "+"
        elif step > 1:
            label += f"-{(bar + 1) * step}"
        cells = (f"{side[bar]:6.1%} {'█' * round(side[bar] * scale):{_BAR_WIDTH}}" for side in shares)
        yield f"{label:>9}  {'  '.join(cells)}".rstrip()


def _shown(text: str) -> str:
    """Shorten the text, and replace any control character that the terminal would act on."""
    text = text.replace(SYNTHETIC, "(synthetic) ")
    shown = re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", text[:_SHOWN_CHARACTERS])
    return f"{shown}…" if len(text) > _SHOWN_CHARACTERS else shown
