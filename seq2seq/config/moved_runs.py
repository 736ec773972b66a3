"""A run's own config.yaml stands for the folder that it lies in, even after that has been moved or copied."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, ValidationError

from seq2seq import files


class _SavedOutput(BaseModel):
    """The one value that is needed here of run.json, or of a checkpoint's state.json."""

    model_config = ConfigDict(defer_build=True)

    output: str = Field(validation_alias=AliasChoices("output", AliasPath("recipe", "settings", "output")))


def follow_move(path: Path, tree: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of this file, with the file's folder as `output` if it is the config that a run wrote.

    An `output` that the user has since edited to name another folder is left as it is.
    """
    folder, output = path.parent, tree.get("output")
    if path.name != "config.yaml" or not isinstance(output, str) or output == str(folder):
        return tree
    if output not in _saved_outputs(folder) or Path(output).resolve() == folder.resolve():
        return tree
    return tree | {"output": str(folder)}


def _saved_outputs(folder: Path) -> set[str]:
    """Return the names that the run had when it wrote its record and its checkpoints, which may have been deleted."""
    outputs = set()
    for state in (folder / files.RUN_RECORD, *folder.glob(f"checkpoints/step-*/{files.CHECKPOINT_STATE}")):
        # Training names a damaged checkpoint, and may be removing an old one at this moment.
        with suppress(OSError, ValidationError):
            outputs.add(_SavedOutput.model_validate_json(state.read_bytes()).output)
    return outputs
