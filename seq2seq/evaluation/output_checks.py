"""Signs that another system's output file holds something other than plain translations, and so scores wrongly."""

import re
from collections.abc import Iterator, Sequence

from seq2seq.evaluation.metrics import is_tokenized

# Each pattern comes with the share of the lines that must match it, and with what that suggests.
_SIGNS = (
    (re.compile(r"\S\t+\S"), 0.5, "most lines have several columns. Keep only the column of translations"),
    (re.compile(r'^\s*\{".*\}\s*$'), 0.5, "its lines are JSON. Give the translations alone, as plain text"),
    (re.compile(r"@@(?: |$)|(?:^| )▁"), 0.1, "it is cut into subwords. Join them first"),
)


def oddities(outputs: Sequence[str], references: Sequence[str]) -> Iterator[str]:
    """Yield a clause for each way in which the raw output lines look unlike their normalised references."""
    for pattern, share, problem in _SIGNS:
        if _share(pattern, outputs) > share >= _share(pattern, references):
            yield problem
    if is_tokenized(outputs) and not is_tokenized(references):
        yield "it is tokenized, and the references are not. Detokenize it first"
    if references[-1] and not outputs[-1].strip():
        yield "its last translation is empty. If a line is missing, all those after it have the wrong reference"


def _share(pattern: re.Pattern[str], lines: Sequence[str]) -> float:
    return sum(1 for line in lines if pattern.search(line)) / len(lines)
