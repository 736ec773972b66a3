"""The protections for real text, by the names that `data.protections` and a model's config.json give them."""

import enum
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, TypeAdapter, ValidationError


class Protection(enum.StrEnum):
    """docs/real-text.md describes each of these."""

    NUMBERS = "numbers"
    DIGITS = "digits"
    DATES = "dates"
    SPANS = "spans"
    NAMES = "names"
    NAME_ENDINGS = "name_endings"
    NO_LETTERS = "no_letters"
    CASE = "case"
    TYPOGRAPHY = "typography"
    SENTENCES = "sentences"
    ACCELERATORS = "accelerators"


# These are what --guard turns on. Only training can tell a name from a word, since that takes the corpus's lexicon.
WITHOUT_TRAINING = frozenset(Protection) - {Protection.NAMES, Protection.NAME_ENDINGS}


def _checked(value: object) -> object:
    """Refuse a wrong value here, since pydantic would complain once for each member of the union."""
    if value in ("auto", "none"):
        return value
    if not isinstance(value, Mapping):
        raise ValueError("should be auto, none, or a mapping such as {names: false}")
    for name, is_on in value.items():
        if name not in list(Protection):
            raise ValueError(f"has no protection {name!r:.40}. They are {', '.join(Protection)}")
        try:
            TypeAdapter(bool).validate_python(is_on)
        except ValidationError:
            raise ValueError(f"should set {name} to true or false, not {is_on!r:.40}") from None
    return value


# In a mapping, the corpus decides on the protections that are not named.
ProtectionsSetting = Annotated[Literal["auto", "none"] | dict[str, bool], BeforeValidator(_checked)]
