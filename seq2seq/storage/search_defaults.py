"""search.json: the options of beam search that did best on the validation set, for each target language."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from seq2seq import files
from seq2seq.errors import MalformedFileError
from seq2seq.storage.saved_files import describe, inside

log = logging.getLogger(__name__)

SEARCH_DEFAULTS = "search.json"


class SearchDefaults(BaseModel):
    """The declared values are those of a model that has not been tuned."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    target_lang: str | None = None  # None unless the model is multilingual
    length_penalty: float = Field(default=1.0, ge=-10, le=10)
    no_repeat_ngram: int = Field(default=0, ge=0, le=100)
    min_length_ratio: float = Field(default=0.0, ge=0, le=100)


@functools.cache
def _schema() -> TypeAdapter[tuple[SearchDefaults, ...]]:
    return TypeAdapter(tuple[SearchDefaults, ...])


def read_search_defaults(folder: Path) -> tuple[SearchDefaults, ...]:
    """Return none if there is no such file. The model translates without it, so damage only earns a warning."""
    if not (folder / SEARCH_DEFAULTS).exists():
        return ()
    try:
        return _schema().validate_python(files.parse_json(inside(folder, SEARCH_DEFAULTS).read_bytes()))
    except (OSError, MalformedFileError, ValidationError) as error:
        log.warning(
            "%s is damaged (%s), so the search has its usual defaults.", folder / SEARCH_DEFAULTS, describe(error)
        )
        return ()


def write_search_defaults(folder: Path, defaults: Sequence[SearchDefaults]) -> None:
    """Write the file. With no defaults, remove it, since it was tuned for other weights."""
    if defaults:
        files.write_bytes(folder / SEARCH_DEFAULTS, _schema().dump_json(tuple(defaults), indent=2) + b"\n")
    else:
        (folder / SEARCH_DEFAULTS).unlink(missing_ok=True)
