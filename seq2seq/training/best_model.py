"""The backup of a run's best weights, and the repair of its model/ folder.

The best weights may be older than every checkpoint, so they cannot always be made again. A repair therefore replaces
only the files that are damaged, and keeps a copy of each one that it replaces.
"""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

import safetensors
from pydantic import ValidationError

from seq2seq import files
from seq2seq.errors import InputError, MalformedFileError, NewerFormatError
from seq2seq.storage import model_folder, saved_files
from seq2seq.storage.calibration import CALIBRATION, read_calibration, write_calibration
from seq2seq.storage.loaded_model import WEIGHTS, LoadedModel
from seq2seq.storage.search_defaults import SEARCH_DEFAULTS, read_search_defaults, write_search_defaults
from seq2seq.storage.shortlist import read_shortlist
from seq2seq.training.checkpoints import Checkpoint, Checkpoints
from seq2seq.training.progress import Best, Progress
from seq2seq.training.run_folder import RunFolder, name_for_damaged

log = logging.getLogger(__name__)


def back_up(folder: RunFolder, progress: Progress) -> None:
    """Copy the weights in model/ to the backup file, and store their checksum in `progress`."""
    _copy(folder.model / WEIGHTS, folder.backup)
    progress.best_checksum = files.checksum(folder.backup)


def repair(folder: RunFolder, checkpoints: Checkpoints, newest: Checkpoint) -> None:
    """Make model/ whole again, if any of its files is missing, damaged or not what training wrote."""
    progress, model = newest.state.progress, folder.model
    if progress.best is None and not model.exists():
        return
    loaded = model_folder.read_model(newest.path)
    if not _has_same_small_files(model, loaded):
        _repair_small_files(model, loaded)
    if not _are_intact(model / WEIGHTS, loaded, progress):
        _repair_weights(folder, checkpoints, newest, loaded)
        newest.update_state(newest.state.recipe, progress)
    if progress.best and progress.calibration and read_calibration(model) != progress.calibration:
        _set_aside(model / CALIBRATION)
        write_calibration(model, progress.calibration)
    if progress.best and progress.search_defaults and read_search_defaults(model) != progress.search_defaults:
        _set_aside(model / SEARCH_DEFAULTS)
        write_search_defaults(model, progress.search_defaults)


def _has_same_small_files(model: Path, loaded: LoadedModel) -> bool:
    """Return whether the folder opens, and has the config and the tokenizers of `loaded`."""
    try:
        return model_folder.read_model(model).small_files() == loaded.small_files()
    except NewerFormatError:  # A newer format, or a plugin that is not loaded, is not damage.
        raise
    except InputError:
        return False


def _repair_small_files(model: Path, loaded: LoadedModel) -> None:
    """Write the config and the tokenizers again. They are the same in all of a run's checkpoints."""
    if not model.is_dir() and (model.exists() or model.is_symlink()):
        model.rename(name_for_damaged(model))
    model.mkdir(exist_ok=True)
    for name, content in loaded.small_files().items():
        path = model / name
        if path.is_symlink() or not path.is_file() or path.read_bytes() != content:
            _set_aside(path)
            files.write_bytes(path, content)
            log.warning("%s was missing or damaged, and is made again.", path)


def _are_intact(weights: Path, loaded: LoadedModel, progress: Progress) -> bool:
    """Return whether the file holds finite weights for the run's model, and is not known to have changed."""
    if not weights.is_file() or weights.is_symlink():
        return False
    checksum = files.checksum(weights)  # If the file may not be read, this raises, since that is not damage.
    shapes = {name: parameter.shape for name, parameter in loaded.network.parameters().items()}
    try:
        for _ in saved_files.read_arrays(weights, shapes):
            pass
    except MalformedFileError:
        return False
    with safetensors.safe_open(weights, "numpy") as file:
        stored = (file.metadata() or {}).get("best")
    try:
        best = Best.model_validate_json(stored) if stored else None
    except ValidationError:
        return False
    # After a kill, or a fall back to an older checkpoint, the file can be newer than the checksum in `progress`.
    checksum_applies = best is not None and best == progress.best and progress.best_checksum is not None
    return not checksum_applies or checksum == progress.best_checksum


def _repair_weights(folder: RunFolder, checkpoints: Checkpoints, newest: Checkpoint, loaded: LoadedModel) -> None:
    """Restore the best weights from the backup or from their checkpoint. If neither is left, use the newest."""
    progress, weights = newest.state.progress, folder.model / WEIGHTS
    # A link in model/ may lead to good weights, but a model folder has to hold its files itself.
    source = next((path for path in (weights.resolve(), folder.backup) if _are_intact(path, loaded, progress)), None)
    _set_aside(weights)
    if source:
        _copy(source, weights)
    elif progress.best and (original := checkpoints.open(progress.best.step)):
        source = original.path
        best = model_folder.read_model(source)
        shortlist = read_shortlist(folder.model, best.network)  # It was fitted to these very weights.
        model_folder.write_model(folder.model, replace(best, shortlist=shortlist), progress.best.as_metadata())
    else:
        source = newest.path
        model_folder.write_model(folder.model, loaded)
        if progress.best:
            log.warning("No copy is left of the best weights, of step %d, so the newest are used.", progress.best.step)
        progress.best, progress.calibration, progress.search_defaults = None, None, ()
    progress.best_checksum = files.checksum(weights)
    log.warning("%s was missing or damaged, and is made again from %s.", weights, source)


def _set_aside(path: Path) -> None:
    """Move a damaged file out of model/ into the run folder, if it exists."""
    if path.exists() or path.is_symlink():
        aside = name_for_damaged(path, path.parent.parent)
        path.rename(aside)
        log.info("Moved %s to %s.", path, aside)


def _copy(source: Path, target: Path) -> None:
    with files.replacing(target) as temporary:
        shutil.copyfile(source, temporary)
