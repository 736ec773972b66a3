"""The model folder, as docs/formats.md describes it. Opening one runs no code and reads nothing outside it."""

import os
from pathlib import Path

import safetensors
import safetensors.numpy
from pydantic import ValidationError

from seq2seq import files, models
from seq2seq.autodiff.tensor import array_of
from seq2seq.config.seq2seqsharp import NOT_OURS
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.kernels import Array
from seq2seq.storage.loaded_model import CONFIG, FORMAT_VERSION, WEIGHTS, LoadedModel, _Config
from seq2seq.storage.saved_files import (
    describe,
    inside,
    read_arrays,
    read_versioned,
    write_arrays,
)


def find_model(path: str | os.PathLike[str]) -> Path:
    """The model folder that a run folder, a model folder or a checkpoint stands for."""
    folder = Path(path).expanduser()
    for candidate in (folder, folder / "model"):
        if (candidate / WEIGHTS).exists() or ((candidate / CONFIG).exists() and not (folder / "model").exists()):
            return candidate
    if files.is_run(folder):
        raise InputError(f"{folder} has no model yet. Run its training command, which writes one at a checkpoint.")
    if folder.is_file() and folder.suffix.lower() == ".model" and not (folder.parent / CONFIG).exists():
        raise InputError(f"{folder} is a file, and a model of ours is a folder. {NOT_OURS}")
    problem = f"holds no {WEIGHTS}" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
    raise InputError(f"{folder} {problem}. Give a run folder, its model folder, or one of its checkpoints.")


def read_model(folder: Path) -> LoadedModel:
    try:
        config = _Config.model_validate(read_versioned(folder / CONFIG, FORMAT_VERSION))
        tokenizers = Tokenizers.load(config.tokenizers, lambda name: inside(folder, name).read_bytes())
        shape = config.architecture
        if (shape.source_vocab_size or shape.vocab_size, shape.vocab_size) != (
            tokenizers.source.size,
            tokenizers.target.size,
        ):
            raise MalformedFileError("its tokenizer does not have the size that its weights have")
        network = models.build(shape)
        parameters = network.parameters()
        for name, array in read_arrays(folder / WEIGHTS, {name: p.shape for name, p in parameters.items()}):
            parameters[name].assign(array)
    except (OSError, MalformedFileError, ValidationError) as error:
        raise InputError(f"{folder} is not a whole s2s model: {describe(error)}.") from None
    return LoadedModel(network, tokenizers, config.text)


def fill_folder(folder: Path, loaded: LoadedModel, metadata: dict[str, str] | None = None) -> None:
    """Write the model's files into a new folder."""
    folder.mkdir()
    write_arrays(folder / WEIGHTS, _weights(loaded), metadata)
    for name, content in loaded.small_files().items():
        (folder / name).write_bytes(content)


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
        elif not _same(name, (folder / name).read_bytes(), content):
            raise InputError(f"{folder} holds another model. Remove it first, or save to a new folder.")
    if CONFIG in missing and not files.is_empty(folder):
        raise InputError(f"{folder} holds other files, and no model. Save to a new folder.")
    with files.replacing(folder / WEIGHTS) as spare:
        write_arrays(spare, _weights(loaded), metadata)
        for name, content in missing.items():
            files.write_bytes(folder / name, content)


def read_metadata(folder: Path) -> dict[str, str]:
    """What was noted beside the weights; nothing, if they are missing or damaged."""
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            return file.metadata() or {}
    except (OSError, safetensors.SafetensorError):
        return {}


def _weights(loaded: LoadedModel) -> dict[str, Array]:
    return {name: array_of(parameter) for name, parameter in loaded.network.parameters().items()}


def _same(name: str, saved: bytes, content: bytes) -> bool:
    """Whether a saved file describes the same model. Another release may have laid its JSON out differently."""
    try:
        return saved == content or (
            name == CONFIG and _Config.model_validate_json(saved) == _Config.model_validate_json(content)
        )
    except ValidationError:
        return False
