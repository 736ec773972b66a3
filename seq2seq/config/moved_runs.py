"""A run's own config.yaml stands for the folder that it lies in, even after that has been moved or copied."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, ValidationError

from seq2seq import files
from seq2seq.config import pairs


class _SavedOutput(BaseModel):
    """The name that a run's folder had, as run.json or a checkpoint's state.json gives it."""

    model_config = ConfigDict(defer_build=True)

    output: str = Field(validation_alias=AliasChoices("output", AliasPath("recipe", "settings", "output")))


def follow_move(path: Path, tree: dict[str, Any]) -> None:
    """If a run wrote this config file, point the `output` and the saved pairs in `tree` at the file's folder.

    An `output` that the user has since edited to name another folder is left as it is.
    """
    folder, output = path.parent, tree.get("output")
    if path.name != "config.yaml" or not isinstance(output, str) or output == str(folder):
        return
    if Path(output).resolve() == folder.resolve():
        return
    old_names = _saved_outputs(folder)
    if output in old_names:
        tree["output"] = str(folder)
    old_folders = {Path(name) / pairs.FOLDER for name in old_names}
    for corpus in _corpora(tree):
        if isinstance(file := corpus.get("pairs"), str) and Path(file).parent in old_folders:
            corpus["pairs"] = str(folder / pairs.FOLDER / Path(file).name)


def _saved_outputs(folder: Path) -> set[str]:
    """Return the names that the run had when it wrote its record and its checkpoints, which may have been deleted."""
    outputs = set()
    for state in (folder / files.RUN_RECORD, *folder.glob(f"checkpoints/step-*/{files.CHECKPOINT_STATE}")):
        # Training reports a damaged checkpoint itself, and may be removing an old one at this moment.
        with suppress(OSError, ValidationError):
            outputs.add(_SavedOutput.model_validate_json(state.read_bytes()).output)
    return outputs


def _corpora(tree: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the corpora that are listed as a run lists them. The tree has not been checked yet."""
    data = tree.get("data")
    lists = [data.get("train"), data.get("valid")] if isinstance(data, dict) else []
    return [corpus for listed in lists if isinstance(listed, list) for corpus in listed if isinstance(corpus, dict)]
