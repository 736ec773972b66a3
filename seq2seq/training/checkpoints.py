"""Checkpoints, as docs/formats.md describes them: whole or absent, checked when read, and rotated."""

import json
import logging
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from seq2seq import files
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.kernels import Array, copy_into
from seq2seq.storage import model_folder, saved_files
from seq2seq.storage.loaded_model import CONFIG, WEIGHTS
from seq2seq.training.distributed.replica import Replica
from seq2seq.training.plan import Recipe
from seq2seq.training.progress import Counter, Progress
from seq2seq.training.run_folder import name_for_damaged
from seq2seq.training.train_state import TrainState

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_STATE, _OPTIMIZER, _CARRIED = files.CHECKPOINT_STATE, "optimizer.safetensors", "carried.safetensors"


class DamagedCheckpointError(Exception):
    """The message says what is wrong with the checkpoint."""


class State(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    recipe: Recipe
    progress: Progress
    optimizer_steps: Counter
    checksums: dict[str, int]  # CRC-32 of each other file
    checksum: int | None = None  # CRC-32 of the other values here; version 1 has none

    def to_bytes(self) -> bytes:
        """Return the content of state.json, in the current version and with its checksum."""
        state = self.model_copy(update={"format_version": FORMAT_VERSION})
        state.checksum = _checksum(state.model_dump(mode="json"))
        return state.model_dump_json(indent=2).encode()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int  # not state.progress.step, which the trainer goes on counting
    state: State

    def restore(self, replica: Replica, carried: Array) -> None:
        shapes = {name: view.shape for name, view in replica.train_state.state().items()}
        for name, array in _read_arrays(self.path / _OPTIMIZER, shapes):
            replica.restore(name, array, self.state.optimizer_steps)
        try:
            saved = dict(_read_arrays(self.path / _CARRIED, {"carried": carried.shape}))
        except DamagedCheckpointError:
            return  # The model carries no state, or the batch size has changed and its streams start afresh.
        copy_into(carried, saved["carried"])

    def restate(self, recipe: Recipe, progress: Progress) -> None:
        """Note what has happened since it was written, with the weights unchanged."""
        state = self.state.model_copy(update={"recipe": recipe, "progress": progress})
        files.write_bytes(self.path / _STATE, state.to_bytes())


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
        if path is None or path in self._damaged:
            return None
        try:
            state = _read_state(path / _STATE, step)
            _check_files(path, state.checksums)
        except DamagedCheckpointError as error:
            self.reject(path, error)
            return None
        return Checkpoint(path, step, state)

    def reject(self, path: Path, error: DamagedCheckpointError) -> None:
        """Name the checkpoint as damaged, and pass it over from now on."""
        log.warning("The checkpoint %s is damaged, and is not used: %s.", path, error)
        self._damaged.append(path)

    def set_damaged_aside(self) -> None:
        """So that their steps can be written again."""
        for path in self._damaged:
            log.info("Moved %s to %s.", path, path.rename(name_for_damaged(path)))
        self._damaged.clear()

    def write(self, train_state: TrainState, carried: Array, recipe: Recipe, progress: Progress) -> Checkpoint:
        path = self._folder / f"step-{progress.step}"
        self._folder.mkdir(exist_ok=True)
        with files.replacing(path) as spare:
            model_folder.fill_folder(spare, train_state.loaded)
            saved_files.write_arrays(spare / _OPTIMIZER, train_state.state())
            if carried.size:
                saved_files.write_arrays(spare / _CARRIED, {"carried": carried})
            checksums = {file.name: files.checksum(file) for file in sorted(spare.iterdir())}
            state = State(
                recipe=recipe, progress=progress, optimizer_steps=train_state.optimizer._steps, checksums=checksums
            )
            (spare / _STATE).write_bytes(state.to_bytes())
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


def _read_state(path: Path, step: int) -> State:
    """Read the state.json of the checkpoint of this step. Version 1 has no checksum, so the values are checked too."""
    with _reading():
        content = saved_files.read_versioned(path, FORMAT_VERSION)
    try:
        state = State.model_validate(content)
    except ValidationError as error:
        raise DamagedCheckpointError(f"{_STATE}: {saved_files.describe(error)}") from None
    if problem := _contradiction(state, step):
        raise DamagedCheckpointError(f"{_STATE}: {problem}")
    if (state.format_version > 1 or "checksum" in content) and state.checksum != _checksum(content):
        raise DamagedCheckpointError(f"{_STATE} has changed since it was written")
    return state


def _contradiction(state: State, step: int) -> str | None:
    if state.progress.step != step:
        return f"progress.step is {state.progress.step}, in the checkpoint of step {step}"
    if state.optimizer_steps > step:
        return "optimizer_steps is too high for progress.step"
    if missing := {CONFIG, WEIGHTS, _OPTIMIZER} - state.checksums.keys():
        return f"there is no checksum of {min(missing)}"
    return state.progress.contradiction() or state.recipe.problem()


def _checksum(content: Mapping[str, Any]) -> int:
    """Return the CRC-32 of a state's values. The layout of its JSON, and the checksum that it holds, do not count."""
    return zlib.crc32(json.dumps({**content, "checksum": None}, sort_keys=True).encode())


def _check_files(folder: Path, checksums: Mapping[str, int]) -> None:
    for name, expected in checksums.items():
        with _reading():
            found = files.checksum(saved_files.inside(folder, name))
        if found != expected:
            raise DamagedCheckpointError(f"{name} has changed since it was written")


def _read_arrays(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[tuple[str, Array]]:
    with _reading():
        yield from saved_files.read_arrays(path, shapes)


@contextmanager
def _reading() -> Iterator[None]:
    """Wrap one call that reads a checkpoint's file, which may be absent or malformed."""
    try:
        yield
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (OSError, MalformedFileError) as error:
        raise DamagedCheckpointError(saved_files.describe(error)) from None
