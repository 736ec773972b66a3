"""How alike two texts are, for the near matches of a translation memory."""

from collections.abc import Sequence

from rapidfuzz import fuzz, process

_NEAR = 70  # percent; translation tools usually offer matches from 70 or 75 on
_MAX_CHARACTERS = 5000  # The comparison takes quadratic time.


def similarity(text: str, other: str) -> int:
    """Return the percentage of their characters that the texts have in common, in order. Only equal texts get 100."""
    return min(int(fuzz.ratio(text[:_MAX_CHARACTERS], other[:_MAX_CHARACTERS])), 100 if text == other else 99)


def nearest(text: str, choices: Sequence[str]) -> str | None:
    """Return the first of the most similar choices, if it is similar enough to be of use."""
    if len(text) > _MAX_CHARACTERS:
        return None
    found = process.extractOne(text, choices, scorer=fuzz.ratio, score_cutoff=_NEAR)
    return found[0] if found else None
