"""`seq2seq.train`: start a run, resume it, or find that it is finished."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from seq2seq import console, kernels
from seq2seq.config.loading import check, read_config
from seq2seq.config.settings import Settings
from seq2seq.config.units import format_duration
from seq2seq.errors import InputError, TrainingError
from seq2seq.storage.model_folder import read_model
from seq2seq.training import best_model, resuming
from seq2seq.training.advice import what_would_help
from seq2seq.training.assembly import assemble
from seq2seq.training.best_scores import beside_parent, best_scores
from seq2seq.training.checkpoints import Checkpoint, Checkpoints, DamagedCheckpointError
from seq2seq.training.clock import Clock
from seq2seq.training.distributed.follower import follow
from seq2seq.training.distributed.process_group import ProcessGroup, launched_group
from seq2seq.training.distributed.rank_zero import RankZero, as_rank_zero
from seq2seq.training.plan import Plan, plan_new_run, plan_resumed_run
from seq2seq.training.progress import Progress
from seq2seq.training.recipe import Recipe
from seq2seq.training.run_folder import RunFolder
from seq2seq.training.saved_pairs import save_pairs
from seq2seq.training.trainer import DIVERGENCE_ADVICE

log = logging.getLogger(__name__)

Config = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    """A finished run. It serves as a path, so `load(run)` opens its best model.

    `scores` holds the best model's scores on the validation set, with the keys of `s2s valid --json`. Validation
    searches greedily, as `s2s valid --beam 1` does. A run with no validation set has an empty dict.
    """

    path: Path
    steps: int
    stopped_by: str  # "max_steps", "max_epochs", "max_time" or "patience"
    scores: dict[str, Any] = field(default_factory=dict, kw_only=True, compare=False)  # so that a Run stays hashable

    def __fspath__(self) -> str:
        return str(self.path)


def train(config: str | os.PathLike[str] | Mapping[str, Any]) -> Run:
    """Train a model as a config file says, or a mapping of the same keys. Call it again to resume the run."""
    with Clock() as clock:
        return train_since(clock, lambda: config)


def train_since(clock: Clock, find_config: Callable[[], Config]) -> Run:
    """Do what `train` does, but count train.max_time on a clock that is already running.

    The config comes from a function because finding it may fail. Under a launcher that must not happen until the
    ranks have met, or the others would wait for ever for the one that has left.
    """
    group = launched_group()
    asked = _agree_on_settings(group, find_config)
    if group.rank:
        return cast(Run, follow(group))
    with as_rank_zero(group, asked.device) as rank_zero:
        rank_zero.result = run = _start_or_resume(asked, rank_zero, clock)
    return run


def _agree_on_settings(group: ProcessGroup, find_config: Callable[[], Config]) -> Settings:
    """Return this rank's settings. Every rank raises InputError if any of them has a wrong config or another output."""
    failure, output = None, None
    try:
        asked = check(Settings, read_config(find_config()))
        output = asked.output
    except InputError as error:
        failure = error
    failures, outputs = zip(*group.gather((failure, output)), strict=True)
    if any(failures):
        raise next(filter(None, failures))
    if len(set(outputs)) > 1:
        raise InputError("The ranks of a launcher train one model together, but these name different outputs.")
    return asked


def _start_or_resume(asked: Settings, rank_zero: RankZero, clock: Clock) -> Run:
    folder = RunFolder(Path(asked.output).expanduser())
    # A wrong device or plan is found before a new folder is made, so that a mistake leaves nothing behind.
    kernels.on_devices(asked.device)
    plan = None if folder.path.exists() else plan_new_run(asked)
    with console.showing_log(), folder.claimed():
        checkpoints = Checkpoints(folder.checkpoints)
        # Some damage shows only once the data has been read, so a checkpoint can still be given up then.
        while saved := checkpoints.newest():
            try:
                return _resume(asked, folder, checkpoints, saved, rank_zero, clock)
            except DamagedCheckpointError as error:
                checkpoints.reject(saved.path, error)
        plan = plan or plan_new_run(asked)
        if folder.model.exists():
            raise InputError(
                f"{folder.path} has a model, but no whole checkpoint to resume from. Train into another output "
                "folder; there, train.init_from can start from this model."
            )
        with folder.logging(console.LOGGER):
            checkpoints.set_damaged_aside()
            return _train(plan, folder, checkpoints, None, rank_zero, clock)


def _resume(
    asked: Settings, folder: RunFolder, checkpoints: Checkpoints, saved: Checkpoint, rank_zero: RankZero, clock: Clock
) -> Run:
    progress, loaded = saved.state.progress, read_model(saved.path)
    earlier = saved.state.recipe.completed(loaded.network.config)
    plan = plan_resumed_run(asked, earlier, loaded)
    changes = resuming.changes(earlier, Recipe.of(plan.choices, plan.corpora, settled={}), folder.path)
    best_model.repair(folder, checkpoints, saved)

    if progress.stopped_by and not _limit_is_raised(progress, plan.choices.settings, changes):
        log.info(
            "%s is already finished, by train.%s at step %d. Raise that limit to train on.",
            folder.path,
            progress.stopped_by,
            progress.step,
        )
        for change in changes.values():
            log.warning("%s, but no training is left for that to apply to.", change)
        with _explaining_failures(folder):
            save_pairs(plan.pairs_to_save)
            return Run(folder.path, progress.step, progress.stopped_by, scores=best_scores(plan, folder))

    with folder.logging(console.LOGGER):
        checkpoints.set_damaged_aside()
        log.info("Resuming from %s.", saved.path)
        for change in changes.values():
            log.info("%s.", change)
        return _train(plan, folder, checkpoints, saved, rank_zero, clock)


def _limit_is_raised(progress: Progress, settings: Settings, changes: Mapping[str, str]) -> bool:
    """Tell whether the limit that ended a run has been lifted, or raised past what the run has used."""
    limit = str(progress.stopped_by)
    if f"train.{limit}" not in changes:
        return False
    used = {
        "max_steps": progress.step,
        "max_epochs": progress.epoch,
        "max_time": progress.seconds,
        "patience": progress.validations_without_gain,
    }
    allowed = getattr(settings.train, limit)
    return allowed is None or allowed > used[limit]


def _train(
    plan: Plan, folder: RunFolder, checkpoints: Checkpoints, saved: Checkpoint | None, rank_zero: RankZero, clock: Clock
) -> Run:
    with _explaining_failures(folder), ExitStack() as stack:
        folder.tidy()
        save_pairs(plan.pairs_to_save)
        if saved:
            _note_move(saved, plan.asked.output)
        trainer = assemble(plan, folder, checkpoints, saved, rank_zero, clock, stack)
        trainer.run()

        progress, best = trainer.progress, trainer.validator.saved_best()
        ended_early = trainer.limits.cooldown is not None
        log.info(
            "Finished %s after %s and %s. The best model, of step %d, is in %s.",
            "early" if ended_early else f"by {progress.stopped_by}",
            "1 step" if progress.step == 1 else f"{progress.step} steps",
            format_duration(round(progress.seconds)),
            best.step if best else progress.step,
            folder.model,
        )
        if saved and progress.step == saved.step and progress.stopped_by == "max_time":
            log.info(
                "No further step fitted in, since validating and finishing take time too. To train on, give --time "
                "well over %s.",
                format_duration(math.ceil(progress.seconds + 2 * trainer.limits.seconds_to_finish())),
            )
        scores = best_scores(plan, folder)
        if comparison := beside_parent(scores, folder):
            log.info("%s", comparison)
        accuracy = scores.get("accuracy") if trainer.replica.evaluator.ranks_checkpoints else None
        log.info("%s", what_would_help(trainer.settings, trainer.corpus, progress, ended_early, accuracy))
        return Run(folder.path, progress.step, str(progress.stopped_by), scores=scores)


@contextmanager
def _explaining_failures(folder: RunFolder) -> Iterator[None]:
    """Turn a failure of the disk or of the numbers into a TrainingError that says what is safe."""
    try:
        yield
    except OSError as error:
        file = f"{error.filename}: " if error.filename else ""
        raise TrainingError(
            f"The run cannot go on in {folder.path}: {file}{error.strerror or error}. Earlier checkpoints and the "
            "best model are whole. Put that right, and run the same command to resume."
        ) from None
    except FloatingPointError as error:
        raise TrainingError(
            f"The run has diverged, and this state is not saved: {error}. {DIVERGENCE_ADVICE}"
        ) from None


def _note_move(saved: Checkpoint, output: str) -> None:
    """Store the folder's new name in the checkpoint before config.yaml gets it: see config/moved_runs.py."""
    recipe = saved.state.recipe
    if recipe.settings["output"] != output:
        log.info("This run was last trained as %s, and goes on in %s.", recipe.settings["output"], output)
        moved = recipe.model_copy(update={"settings": recipe.settings | {"output": output}})
        saved.update_state(moved, saved.state.progress)
