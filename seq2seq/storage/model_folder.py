"""Reading and writing the model folder that docs/formats.md describes.

Opening a folder runs no code from it, and reads no file outside it.
"""

import os
import re
from pathlib import Path

import safetensors
import safetensors.numpy
from pydantic import ValidationError

from seq2seq import files, models, plugins
from seq2seq.autodiff.tensor import array_of
from seq2seq.config.model import config_class
from seq2seq.config.seq2seqsharp import NOT_OURS
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError, MalformedFileError, UnknownModelTypeError
from seq2seq.kernels import Array
from seq2seq.storage.calibration import read_calibration, write_calibration
from seq2seq.storage.loaded_model import CONFIG, LEXICON, WEIGHTS, FolderConfig, LoadedModel
from seq2seq.storage.migrations import FORMAT_VERSION, migrate
from seq2seq.storage.saved_files import (
    WrongArraysError,
    describe,
    inside,
    read_arrays,
    read_versioned,
    write_arrays,
)
from seq2seq.storage.search_defaults import read_search_defaults, write_search_defaults
from seq2seq.storage.shortlist import read_shortlist, write_shortlist
from seq2seq.text.lexicon import Lexicon


def find_model(path: str | os.PathLike[str]) -> Path:
    """Return the model folder that the path stands for. It may be a run folder, a model folder or a checkpoint."""
    folder = Path(path).expanduser()
    for candidate in (folder, folder / "model"):
        if (candidate / WEIGHTS).exists() or ((candidate / CONFIG).exists() and not (folder / "model").exists()):
            return candidate
    if files.is_run(folder):
        raise InputError(f"{folder} has no model yet. Run its training command, which writes one at a checkpoint.")
    if folder.is_file() and folder.suffix.lower() == ".model" and not (folder.parent / CONFIG).exists():
        raise InputError(f"{folder} is a file, and a model of ours is a folder. {NOT_OURS}")
    problem = f"holds no {WEIGHTS}" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
    may_be_on_hub = not (folder.exists() or folder.parent.exists()) and len(folder.parts) == 2
    hint = " A model on Hugging Face's hub has to be brought in with `s2s import` first." if may_be_on_hub else ""
    raise InputError(f"{folder} {problem}. Give a run folder, its model folder, or one of its checkpoints.{hint}")


def read_model(folder: Path) -> LoadedModel:
    config = None
    try:
        config = _read_config(folder)
        tokenizers = Tokenizers.load(config.tokenizers, lambda name: inside(folder, name).read_bytes())
        model = config.architecture
        sizes = model.source_vocab_size or model.vocab_size, model.vocab_size
        if sizes != (tokenizers.source.size, tokenizers.target.size):
            raise MalformedFileError("its tokenizer does not have the size that its weights have")
        network = models.build(model)
        parameters = network.parameters()
        for name, array in read_arrays(folder / WEIGHTS, {name: p.shape for name, p in parameters.items()}):
            parameters[name].assign(array)
        lexicon = _read_lexicon(folder) if config.text.has_lexicon else None
    except (OSError, MalformedFileError, ValidationError) as error:
        if config and config.architecture.type and isinstance(error, WrongArraysError):
            raise _changed_plugin(folder, config.architecture.type, error) from None
        raise InputError(f"{folder} is not a whole s2s model: {describe(error)}.") from None
    calibration, defaults = read_calibration(folder), read_search_defaults(folder)
    shortlist = read_shortlist(folder, network)
    return LoadedModel(
        network,
        tokenizers,
        config.text,
        lexicon=lexicon,
        calibration=calibration,
        search_defaults=defaults,
        shortlist=shortlist,
    )


def _read_lexicon(folder: Path) -> Lexicon:
    content = inside(folder, LEXICON).read_bytes()
    try:
        return Lexicon.from_bytes(content)
    except MalformedFileError as error:
        raise MalformedFileError(f"{LEXICON}: {error}") from None


def _read_config(folder: Path) -> FolderConfig:
    content = migrate(read_versioned(folder / CONFIG, FORMAT_VERSION))
    architecture = content.get("architecture")
    name = architecture.get("type") if isinstance(architecture, dict) else None
    if isinstance(name, str) and re.fullmatch(plugins.TYPE_NAME, name):
        try:
            content["architecture"] = config_class(name).model_validate(architecture)
        except UnknownModelTypeError as error:
            raise UnknownModelTypeError(f"{folder}: {error}") from None
        except ValidationError as error:
            raise _changed_plugin(folder, name, error) from None
    return FolderConfig.model_validate(content)


def _changed_plugin(folder: Path, name: str, error: Exception) -> UnknownModelTypeError:
    """Return the error for a folder that its plugin does not fit. Resuming must not take that for damage."""
    return UnknownModelTypeError(
        f"{folder} does not fit the model type '{name}' as its plugin now defines it: {describe(error)}. "
        "Use the version of the plugin that the model was trained with."
    )


def fill_folder(folder: Path, loaded: LoadedModel, metadata: dict[str, str] | None = None) -> None:
    """Write the model's files into a new folder."""
    folder.mkdir()
    write_arrays(folder / WEIGHTS, _weights(loaded), metadata)
    for name, content in loaded.small_files().items():
        (folder / name).write_bytes(content)
    write_calibration(folder, loaded.calibration)
    write_search_defaults(folder, loaded.search_defaults)
    write_shortlist(folder, loaded.shortlist, loaded.network)


def write_model(folder: Path, loaded: LoadedModel, metadata: dict[str, str] | None = None) -> None:
    """Make a model folder or update one. At every moment it holds the old model, or the new one, or is absent."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(folder) as spare:
            fill_folder(spare, loaded, metadata)
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. A model is saved as a folder.")
    missing = {}
    for name, content in loaded.small_files().items():
        if not (folder / name).exists():
            missing[name] = content
        elif (folder / name).read_bytes() != content and not (name == CONFIG and _describes(folder, loaded)):
            raise InputError(f"{folder} holds another model. Remove it first, or save to a new folder.")
    if CONFIG in missing and not files.is_empty(folder):
        raise InputError(f"{folder} holds other files, and no model. Save to a new folder.")
    with files.replacing(folder / WEIGHTS) as spare:
        write_arrays(spare, _weights(loaded), metadata)
        for name, content in missing.items():
            files.write_bytes(folder / name, content)
    write_calibration(folder, loaded.calibration)
    write_search_defaults(folder, loaded.search_defaults)
    write_shortlist(folder, loaded.shortlist, loaded.network)


def read_metadata(folder: Path) -> dict[str, str]:
    """Return the metadata of the weights' file, which is empty if that file is missing or damaged."""
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            return file.metadata() or {}
    except (OSError, safetensors.SafetensorError):
        return {}


def _weights(loaded: LoadedModel) -> dict[str, Array]:
    return {name: array_of(parameter) for name, parameter in loaded.network.parameters().items()}


def _describes(folder: Path, loaded: LoadedModel) -> bool:
    """Tell whether the folder's config describes this model. Another release may have laid its JSON out differently."""
    try:
        return _read_config(folder) == loaded.folder_config()
    except (InputError, MalformedFileError, ValidationError):
        return False
