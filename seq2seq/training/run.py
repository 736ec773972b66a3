"""`seq2seq.train`: start a run, resume it, or find that it is finished."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from seq2seq import console, kernels
from seq2seq.config.loading import check, read_config
from seq2seq.config.settings import Settings
from seq2seq.config.units import format_duration
from seq2seq.errors import InputError, TrainingError
from seq2seq.training import best_model, resuming
from seq2seq.training.assembly import assemble
from seq2seq.training.checkpoints import Checkpoint, Checkpoints, DamagedCheckpointError
from seq2seq.training.clock import Clock
from seq2seq.training.distributed.process_group import launched_group
from seq2seq.training.distributed.rank_zero import RankZero, follow, leading
from seq2seq.training.plan import Plan
from seq2seq.training.run_folder import RunFolder
from seq2seq.training.trainer import DIVERGED

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished run. It serves as a path, so `load(run)` opens its best model."""

    path: Path
    steps: int
    stopped_by: str  # "max_steps", "max_epochs", "max_time" or "patience"

    def __fspath__(self) -> str:
        return str(self.path)


def train(config: str | os.PathLike[str] | Mapping[str, Any]) -> Run:
    """Train by a config file, or a mapping of the same keys. Called again, it resumes."""
    with Clock() as clock:
        return train_since(clock, lambda: config)


def train_since(clock: Clock, find_config: Callable[[], str | os.PathLike[str] | Mapping[str, Any]]) -> Run:
    """`train`, with `max_time` counted on a clock that is already running."""
    group, failure, output = (
        launched_group(),
        None,
        None,
    )  # first, since a rank that left before this would be waited for
    try:
        output = (asked := check(Settings, read_config(find_config()))).output
    except InputError as error:
        failure = error
    failures, outputs = zip(*group.gather((failure, output)), strict=True)
    if any(failures) or len(set(outputs)) > 1:
        different = InputError("The ranks of a launcher train one model together, but these name different outputs.")
        raise next(filter(None, failures), different)
    if group.rank:
        return cast(Run, follow(group))
    with leading(group, asked.device) as rank_zero:
        rank_zero.result = run = _lead(asked, rank_zero, clock)
    return run


def _lead(asked: Settings, rank_zero: RankZero, clock: Clock) -> Run:
    folder = RunFolder(Path(asked.output).expanduser())
    # Mistakes are found before the folder is made, where there is none yet.
    kernels.on_devices(asked.device)
    first_plan = None if folder.path.exists() else Plan(asked, None)
    with console.showing_log(), folder.claimed():
        checkpoints = Checkpoints(folder.checkpoints)
        # Some damage shows only once the data has been read, so a checkpoint can still be given up then.
        while saved := checkpoints.newest():
            try:
                return _train(Plan(asked, saved.state.recipe), folder, checkpoints, saved, rank_zero, clock)
            except DamagedCheckpointError as error:
                checkpoints.reject(saved.path, error)
        plan = first_plan or Plan(asked, None)
        if folder.model.exists():
            raise InputError(
                f"{folder.path} has a model, but no whole checkpoint to resume from. Train into another output "
                "folder; there, train.init_from can start from this model."
            )
        return _train(plan, folder, checkpoints, None, rank_zero, clock)


def _train(
    plan: Plan, folder: RunFolder, checkpoints: Checkpoints, saved: Checkpoint | None, rank_zero: RankZero, clock: Clock
) -> Run:
    changes = {}
    if saved:
        changes = resuming.changes(saved.state.recipe, plan.recipe(), folder.path)
        best_model.repair(folder, checkpoints, saved)
        if finished := _finished(saved, plan, changes, folder):
            return finished

    with folder.logging(console.LOGGER), ExitStack() as stack:
        checkpoints.set_damaged_aside()
        if saved:
            log.info("Resuming from %s.", saved.path)
        for change in changes.values():
            log.info("%s.", change)
        try:
            folder.tidy()
            if saved:
                _note_move(saved, plan.settings.output)
            trainer = assemble(plan, folder, checkpoints, saved, rank_zero, clock, stack)
            trainer.run()
        except OSError as error:
            file = f"{error.filename}: " if error.filename else ""
            raise TrainingError(
                f"The run cannot go on in {folder.path}: {file}{error.strerror or error}. Earlier checkpoints and the "
                "best model are whole. Put that right, and run the same command to resume."
            ) from None
        except FloatingPointError as error:
            raise TrainingError(f"The run has diverged, and this state is not saved: {error}. {DIVERGED}") from None

        progress, best = trainer.progress, trainer.validator.kept()
        log.info(
            "Finished by %s after %d steps and %s. The best model, of step %d, is in %s.",
            *(progress.stopped_by, progress.step, format_duration(round(progress.seconds))),
            *(best.step if best else progress.step, folder.model),
        )
        return Run(folder.path, progress.step, str(progress.stopped_by))


def _note_move(saved: Checkpoint, output: str) -> None:
    """Record the folder's new name at once, since config.yaml is about to have it and is known as the run's by it."""
    recipe = saved.state.recipe
    if recipe.settings["output"] != output:
        log.info("This run was last trained as %s, and goes on in %s.", recipe.settings["output"], output)
        saved.restate(
            recipe.model_copy(update={"settings": recipe.settings | {"output": output}}), saved.state.progress
        )


def _finished(saved: Checkpoint, plan: Plan, changes: Mapping[str, str], folder: RunFolder) -> Run | None:
    """A finished run goes on only if the limit that ended it has been raised or lifted."""
    limit, progress = saved.state.progress.stopped_by, saved.state.progress
    if limit is None:
        return None
    now = getattr(plan.settings.train, limit)
    spent = {"max_steps": progress.step, "max_epochs": progress.epoch, "patience": progress.stale}
    if f"train.{limit}" in changes and (now is None or now > spent.get(limit, progress.seconds)):
        return None
    log.info(
        "%s is already finished, by train.%s at step %d. Raise that limit to train on.", folder.path, limit, saved.step
    )
    for change in changes.values():
        log.warning("%s, but no training is left for that to apply to.", change)
    return Run(folder.path, progress.step, limit)
