"""Files that no output may replace: those that a command reads, and those that make up a run or a model."""

import fnmatch
import os
from collections.abc import Iterable
from pathlib import Path

from seq2seq.errors import InputError
from seq2seq.files import CHECKPOINT_STATE, RUN_LOG, RUN_RECORD, is_run

_MODEL_FILES = ("config.json", CHECKPOINT_STATE, "*.safetensors", "tokenizer*", "symbols*.json")
_RUN_FILES = (RUN_LOG, RUN_RECORD, "config.yaml", "metrics.jsonl", "best.safetensors", ".lock")
_RUN_FOLDERS = ("model", "checkpoints", "data", "pairs")


def check_output(output: Path, inputs: Iterable[str | os.PathLike[str] | None] = ()) -> None:
    """Refuse an --output that would replace one of the inputs, a file in one, or a file of a run or a model.

    The input `-` is standard input. Links are followed on both sides.
    """
    if not output.is_file():
        return
    for name in filter(None, inputs):
        if _is_read(output, name):
            raise InputError(f"--output {output} is an input file, which would be lost. Name another file.")
    if any(map(_is_saved_file, _spellings(output))):
        raise InputError(f"--output {output} is part of a run or a model, which would be lost. Name another file.")


def belongs_to_run(folder: Path) -> bool:
    """Tell whether the folder is, or would be, a checkpoint or a folder that a training run keeps for itself."""
    return (folder / CHECKPOINT_STATE).exists() or any(
        one.name in _RUN_FOLDERS and _is_run(one.parent) for path in _spellings(folder) for one in (path, path.parent)
    )


def _spellings(path: Path) -> set[Path]:
    """Return the path with no link followed, with all but the last, and with all. A run's `model` may be a link."""
    return {Path(os.path.normpath(path.absolute())), _real(path.parent) / path.name, _real(path)}


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Unlike Path.resolve, this does not raise for a loop of links.


def _is_read(output: Path, name: str | os.PathLike[str]) -> bool:
    given = Path(name).expanduser()
    try:
        status = os.fstat(0) if name == "-" else given.stat()
    except OSError:  # A file that is not there cannot be lost.
        return False
    if given.is_dir():
        return any(path.is_relative_to(_real(given)) for path in _spellings(output))
    return os.path.samestat(output.stat(), status)


def _is_saved_file(path: Path) -> bool:
    """A user may keep files of their own in a run's or a model's folder, and replace those."""
    folder = path.parent
    if (folder / "model.safetensors").exists():
        return any(fnmatch.fnmatch(path.name, pattern) for pattern in _MODEL_FILES)
    return belongs_to_run(folder) or (path.name in _RUN_FILES and _is_run(folder))


def _is_run(folder: Path) -> bool:
    """Other programs write a train.log too, beside a `data` or `model` folder that is the user's to write in."""
    return is_run(folder) and ((folder / "checkpoints").exists() or (folder / RUN_RECORD).exists())
