"""A run's run.json: what it takes, beside config.yaml, to repeat the run and to tell it from others."""

import codecs
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from seq2seq import files

_Total = Annotated[int, Field(ge=0, lt=2**62)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class DataFile(_Part):
    path: str
    sha256: str


class DataFiles(_Part):
    train: tuple[DataFile, ...] = ()
    valid: tuple[DataFile, ...] = ()  # empty if the validation set is held out of `train`


class RunRecord(_Part):
    """Every field has a default, since older releases wrote fewer of them."""

    output: str | None = None  # the name that the run's folder had when it was last trained
    model: str | None = None  # in words
    data: DataFiles = DataFiles()
    parent: str | None = None  # the SHA-256 of the weights in train.init_from
    starts: tuple[dict[str, Any], ...] = ()  # the software and the machine of the first start, and of each resume

    # Only a finished run has these.
    stopped_by: str | None = None
    steps: _Total | None = None
    tokens: _Total | None = None
    seconds: Annotated[float, Field(ge=0, lt=1e10)] | None = None


def read_run_record(folder: Path) -> RunRecord | None:
    """Return the record of the run in this folder, or None if it is missing, unreadable or damaged."""
    try:
        content = (folder / files.RUN_RECORD).read_bytes()
        return RunRecord.model_validate_json(content.removeprefix(codecs.BOM_UTF8))
    except (OSError, ValidationError):
        return None


def write_run_record(folder: Path, record: RunRecord) -> None:
    """Write the fields that were set, so that the file of an unfinished run has no `stopped_by`."""
    content = record.model_dump_json(indent=2, exclude_unset=True)
    files.write_bytes(folder / files.RUN_RECORD, f"{content}\n".encode())
