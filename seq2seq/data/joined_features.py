"""Noticing features that something other than semicolons separates, which makes one token of each bundle."""

import logging
from collections.abc import Sequence

from seq2seq.text.special_tokens import SPECIAL_TOKEN, TagSet

log = logging.getLogger(__name__)

_SEPARATORS = "|, .+:/-"  # An earlier one may separate features whose names hold a later one.
_UNIMORPH_DOTTED = ("V.PTCP", "V.CVB", "V.MSDR")


def warn_if_features_are_joined(sample: Sequence[tuple[str, str]], tags: TagSet) -> None:
    suffixes = [tags.split(source)[0].suffix for source, _ in sample[:: len(sample) // 1000 + 1]]
    joined = [found for suffix in suffixes if (found := _joined_feature(suffix))]
    if len(joined) > len(suffixes) / 2:
        feature, parts = joined[0]
        log.warning(
            "'%.100s' is read as one feature, since only a semicolon separates features. If it is several, write it as "
            "%.100s, and the others likewise: the model then learns more.",
            *(feature, ";".join(parts)),
        )


def _joined_feature(suffix: str) -> tuple[str, list[str]] | None:
    """Return a feature that seems to be several, and its parts. Among others, one such as IN+ESS is taken as meant."""
    features = [token[1:-1].replace("_", " ") for token in SPECIAL_TOKEN.findall(suffix)]
    for feature in features:
        separator = next((one for one in _SEPARATORS if one in feature), ".")
        parts = [part.strip() for part in feature.split(separator) if part.strip()]
        if separator != "." and len(features) > 1:
            continue
        # One name may well have two parts, as "past tense", "non-finite" and V.PTCP do.
        may_have_two = separator in " -" or (separator == "." and feature.startswith(_UNIMORPH_DOTTED))
        if len(parts) > (2 if may_have_two else 1):
            return feature, parts
    return None
