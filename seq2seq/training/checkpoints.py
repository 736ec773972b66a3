"""Writing, reading and deleting checkpoints. docs/formats.md describes their files.

A checkpoint is written to a temporary folder that is then renamed, so it is either whole or absent. Checksums detect
later damage, and a damaged checkpoint is passed over for an older one.
"""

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
from seq2seq.training.progress import Counter, Progress
from seq2seq.training.recipe import Recipe
from seq2seq.training.run_folder import name_for_damaged
from seq2seq.training.train_state import TrainState

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_STATE = files.CHECKPOINT_STATE
_OPTIMIZER = "optimizer.safetensors"
_BPTT_STATE = "carried.safetensors"
_BPTT_STATE_KEY = "carried"


class DamagedCheckpointError(Exception):
    """A checkpoint cannot be resumed from. The message says what is wrong with it."""


class State(BaseModel):
    """The content of a checkpoint's state.json."""

    model_config = ConfigDict(extra="forbid")

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    recipe: Recipe
    progress: Progress
    optimizer_steps: Counter
    checksums: dict[str, int]  # the CRC-32 of each of the other files
    checksum: int | None = None  # the CRC-32 of the other values here; version 1 has none

    def to_bytes(self) -> bytes:
        """Serialise the state, in the current format version and with its checksum."""
        state = self.model_copy(update={"format_version": FORMAT_VERSION})
        state.checksum = _checksum(state.model_dump(mode="json", by_alias=True))
        return state.model_dump_json(indent=2, by_alias=True).encode()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int  # state.progress.step starts out equal, but the trainer goes on counting in it
    state: State

    def restore(self, replica: Replica, bptt_state: Array) -> None:
        """Load the optimizer's state into the replica, and a recurrent language model's state into `bptt_state`.

        The replica must have been built from this checkpoint's model, which holds the weights.
        """
        shapes = {name: view.shape for name, view in replica.train_state.arrays().items()}
        for name, array in _read_arrays(self.path / _OPTIMIZER, shapes):
            replica.restore(name, array, self.state.optimizer_steps)
        try:
            saved = dict(_read_arrays(self.path / _BPTT_STATE, {_BPTT_STATE_KEY: bptt_state.shape}))
        except DamagedCheckpointError:
            return  # The model carries no state, or the batch size has changed and its streams start afresh.
        copy_into(bptt_state, saved[_BPTT_STATE_KEY])

    def update_state(self, recipe: Recipe, progress: Progress) -> None:
        """Write state.json again, to record what has happened without changing the weights, such as a validation."""
        state = self.state.model_copy(update={"recipe": recipe, "progress": progress})
        files.write_bytes(self.path / _STATE, state.to_bytes())


class Checkpoints:
    """The folder checkpoints/ of a run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._damaged: list[Path] = []

    def newest(self) -> Checkpoint | None:
        """Return the newest checkpoint that is not damaged, or None."""
        for step in reversed(self._paths_by_step()):
            if checkpoint := self.open(step):
                return checkpoint
        return None

    def open(self, step: int) -> Checkpoint | None:
        """Return the checkpoint of this step, or None if it is absent or damaged."""
        path = self._paths_by_step().get(step)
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
        """Warn that the checkpoint is damaged, and pass it over from now on."""
        log.warning("The checkpoint %s is damaged, and is not used: %s.", path, error)
        self._damaged.append(path)

    def set_damaged_aside(self) -> None:
        """Rename the damaged checkpoints, so that new ones can be written for the same steps."""
        for path in self._damaged:
            new_path = path.rename(name_for_damaged(path))
            log.info("Moved %s to %s.", path, new_path)
        self._damaged.clear()

    def write(self, train_state: TrainState, bptt_state: Array, recipe: Recipe, progress: Progress) -> Checkpoint:
        """Write the checkpoint of `progress.step`. `bptt_state` is empty unless the model carries any."""
        path = self._folder / f"step-{progress.step}"
        self._folder.mkdir(exist_ok=True)
        with files.replacing(path) as temporary:
            model_folder.fill_folder(temporary, train_state.loaded)
            saved_files.write_arrays(temporary / _OPTIMIZER, train_state.arrays())
            if bptt_state.size:
                saved_files.write_arrays(temporary / _BPTT_STATE, {_BPTT_STATE_KEY: bptt_state})
            checksums = {file.name: files.checksum(file) for file in sorted(temporary.iterdir())}
            state = State(
                recipe=recipe, progress=progress, optimizer_steps=train_state.optimizer_steps, checksums=checksums
            )
            (temporary / _STATE).write_bytes(state.to_bytes())
        return Checkpoint(path, state.progress.step, state)

    def rotate(self, newest: Checkpoint, keep_last: int, permanent_steps: Collection[int]) -> None:
        """Delete all but the last `keep_last` checkpoints and the permanent ones."""
        our_files = {*newest.state.checksums, _STATE}
        for step, path in list(self._paths_by_step().items())[:-keep_last]:
            if step in permanent_steps:
                continue
            # A file that someone has put into a checkpoint is not ours to delete.
            if all(file.name in our_files or file.name.startswith(".") for file in path.iterdir()):
                files.remove_folder(path)

    def _paths_by_step(self) -> dict[int, Path]:
        """Return the folder of each checkpoint, from the oldest to the newest."""
        found = []
        for path in self._folder.glob("step-*"):
            if (match := re.fullmatch(r"step-([0-9]+)", path.name)) and path.is_dir():
                found.append((int(match[1]), path))
        return dict(sorted(found))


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
    has_checksum = state.format_version > 1 or "checksum" in content
    if has_checksum and state.checksum != _checksum(content):
        raise DamagedCheckpointError(f"{_STATE} has changed since it was written")
    return state


def _contradiction(state: State, step: int) -> str | None:
    """Return a description of something in the state that no run can have written, or None."""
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
    """Wrap one call that reads a checkpoint's file. A missing or malformed file is damage; an unreadable one is not."""
    try:
        yield
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (OSError, MalformedFileError) as error:
        raise DamagedCheckpointError(saved_files.describe(error)) from None
