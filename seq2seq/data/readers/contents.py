"""Guess what a column holds from its cells, for a table that has no header to say so."""

import re
from collections.abc import Sequence

from seq2seq.data import languages

NUMBERS, LANGUAGE_TAGS, FEATURES, KEYS = "numbers", "language tags", "features", "keys"

_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_KEY = re.compile(r"[A-Za-z0-9][._/:#]+[A-Za-z0-9]|[A-Za-z]-?\d|[a-z][A-Z]")  # menu.open, msg12 or openFile
_CREDIT = re.compile(r"CC[- 0]|https?://")


def kind(values: Sequence[str]) -> str | None:
    """Return NUMBERS, LANGUAGE_TAGS, FEATURES or KEYS if that is what the values are, and None if they are text."""
    if not values:
        return None
    if all(_NUMBER.fullmatch(value) for value in values):
        return NUMBERS
    if len(set(values)) <= 2 < len(values) and all(map(languages.is_language, values)):
        return LANGUAGE_TAGS
    codes = [value for value in values if value.isascii() and " " not in value]
    bundles = [code for code in codes if code.isupper() or ";" in code or "=" in code]
    # A feature bundle such as V;PST may have one feature only, but most have several.
    if _are_most(bundles, values) and sum(map(_has_separator, bundles)) >= len(values) / 2:
        return FEATURES
    return KEYS if _are_most([code for code in codes if _KEY.search(code)], values) else None


def are_credits(values: Sequence[str]) -> bool:
    """Tell whether most values are licences or URLs, as in the third column of Tatoeba's files."""
    return _are_most([value for value in values if _CREDIT.match(value)], values)


def are_labels(values: Sequence[str], sides: Sequence[Sequence[str]]) -> bool:
    """Tell whether the values, ignoring digits, vary far less than either side of the pairs, as domains or dates do."""
    variety = _variety(values)
    return all(2 * variety <= _variety(side) for side in sides)


def _variety(values: Sequence[str]) -> int:
    return len({re.sub(r"\d+", "", value) for value in values})


def _has_separator(bundle: str) -> bool:
    return any(separator in bundle for separator in ";|+=")


def _are_most(some: Sequence[str], values: Sequence[str]) -> bool:
    return len(some) >= 2 / 3 * len(values)
