"""Checkpoints, as docs/formats.md describes them: whole or absent, checked when read, and rotated."""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from seq2seq import files
from seq2seq.errors import InputError
from seq2seq.inference import folder as model_folder
from seq2seq.inference.folder import NewerFormatError
from seq2seq.kernels import Array, copy_into
from seq2seq.training.learner import Learner
from seq2seq.training.plan import Recipe
from seq2seq.training.progress import Progress
from seq2seq.training.replica import Replica

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_STATE, _OPTIMIZER, _CARRIED = files.CHECKPOINT_STATE, "optimizer.safetensors", "carried.safetensors"


class State(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    recipe: Recipe
    progress: Progress
    optimizer_steps: int
    checksums: dict[str, int]  # CRC-32 of each other file


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int  # not state.progress.step, which the trainer goes on counting
    state: State

    def restore(self, replica: Replica, carried: Array) -> None:
        shapes = {name: view.shape for name, view in replica.learner.state().items()}
        for name, array in model_folder.read_arrays(self.path / _OPTIMIZER, shapes):
            replica.restore(name, array, self.state.optimizer_steps)
        with suppress(ValueError):  # after a change of the batch size, the lanes start afresh
            for _, array in model_folder.read_arrays(self.path / _CARRIED, {"carried": carried.shape}):
                copy_into(carried, array)

    def restate(self, recipe: Recipe, progress: Progress) -> None:
        """Note what has happened since it was written, with the weights unchanged."""
        state = self.state.model_copy(update={"recipe": recipe, "progress": progress})
        files.write_bytes(self.path / _STATE, state.model_dump_json(indent=2).encode())


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._damaged: list[Path] = []

    def newest(self) -> Checkpoint | None:
        """The newest that is whole."""
        return next(filter(None, map(self.open, reversed(self._by_step()))), None)

    def open(self, step: int) -> Checkpoint | None:
        """None if it is absent or damaged."""
        path = self._by_step().get(step)
        if path is None:
            return None
        try:
            state = State.model_validate(model_folder.read_versioned(path / _STATE, FORMAT_VERSION))
            for name, checksum in state.checksums.items():
                if files.checksum(model_folder.inside(path, name)) != checksum:
                    raise ValueError(f"{name} has changed since it was written")
        except NewerFormatError:
            raise
        except PermissionError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
        except (OSError, ValueError) as error:
            log.warning("The checkpoint %s is damaged, and is not used: %s.", path, model_folder.describe(error))
            self._damaged.append(path)
            return None
        return Checkpoint(path, state.progress.step, state)

    def set_damaged_aside(self) -> None:
        """So that their steps can be written again."""
        for path in self._damaged:
            aside = path.with_name(f"damaged-{path.name}")
            while aside.exists():
                aside = aside.with_name(f"damaged-{aside.name}")
            path.rename(aside)
            log.info("Moved %s to %s.", path, aside)
        self._damaged.clear()

    def write(self, learner: Learner, carried: Array, recipe: Recipe, progress: Progress) -> Checkpoint:
        path = self._folder / f"step-{progress.step}"
        self._folder.mkdir(exist_ok=True)
        with files.replacing(path) as spare:
            model_folder.fill_folder(spare, learner.bundle)
            model_folder.write_arrays(spare / _OPTIMIZER, learner.state())
            if carried.size:
                model_folder.write_arrays(spare / _CARRIED, {"carried": carried})
            checksums = {file.name: files.checksum(file) for file in sorted(spare.iterdir())}
            state = State(
                recipe=recipe, progress=progress, optimizer_steps=learner.optimizer._steps, checksums=checksums
            )
            (spare / _STATE).write_bytes(state.model_dump_json(indent=2).encode())
        return Checkpoint(path, state.progress.step, state)

    def rotate(self, newest: Checkpoint, keep: int, spared: Collection[int]) -> None:
        ours = {*newest.state.checksums, _STATE}
        for step, path in list(self._by_step().items())[:-keep]:
            # A file that someone has put into a checkpoint is not ours to delete.
            if step not in spared and all(file.name in ours or file.name[0] == "." for file in path.iterdir()):
                files.remove_folder(path)

    def _by_step(self) -> dict[int, Path]:
        found = ((re.fullmatch(r"step-([0-9]+)", path.name), path) for path in self._folder.glob("step-*"))
        return dict(sorted((int(match[1]), path) for match, path in found if match and path.is_dir()))
