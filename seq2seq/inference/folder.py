"""The model folder, as docs/formats.md describes it. Opening one runs no code and reads nothing outside it."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from seq2seq import files, kernels, models
from seq2seq.config.architecture import Architecture
from seq2seq.config.seq2seqsharp import NOT_OURS
from seq2seq.config.units import check_device
from seq2seq.data.marks import with_features
from seq2seq.data.text import normalize
from seq2seq.data.tokenizers.base import StoredType
from seq2seq.data.tokenizers.pair import Side, Tokenizers
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.kernels import Array
from seq2seq.models.encoder_decoder import EncoderDecoder
from seq2seq.models.ensemble import Ensemble
from seq2seq.models.language_model import LanguageModel
from seq2seq.models.network import Network

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"


class NewerFormatError(InputError):
    pass


class TextProfile(BaseModel):
    """What a model knows of the text that it was trained on."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    lowercase: bool = False
    source_lang: str | None = None
    target_lang: str | None = None
    columns: tuple[int | str, int | str] | None = None  # only if the source has features
    longest_source: int = Field(default=1, ge=1)  # in tokens
    length_ratio: float = Field(
        default=1.0, gt=0, le=10_000
    )  # target tokens to a source token, which an output may not pass

    def as_source(self, line: str) -> str:
        """Normalised. For a model that takes features, they may follow a tab."""
        if self.columns:
            line, *features = line.split("\t")
            line = with_features(line, features)
        return normalize(line, self.lowercase)


class _Config(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int = Field(ge=1)
    architecture: Architecture
    tokenizers: dict[Side, StoredType]
    text: TextProfile


@dataclass(frozen=True)
class Bundle:
    """All that a model folder holds."""

    network: Network
    tokenizers: Tokenizers
    text: TextProfile
    peers: tuple[Network, ...] = ()  # from other folders, in an ensemble
    copies: tuple["Bundle", ...] = ()  # on further devices

    def translation_model(self) -> Ensemble:
        members = [
            [network for network in (one.network, *one.peers) if isinstance(network, EncoderDecoder)]
            for one in (self, *self.copies)
        ]
        if len(members[0]) <= len(self.peers):
            raise InputError("This is a language model, which does not translate. `s2s sample` generates from it.")
        return Ensemble(*members)

    def language_model(self) -> LanguageModel:
        if not isinstance(self.network, LanguageModel):
            raise InputError("This is a translation model, and not a language model. `s2s test` translates with it.")
        if self.peers:
            raise InputError("Only translation models can form an ensemble. Give --model once.")
        return self.network

    def parameter_count(self) -> int:
        return sum(parameter._data.size for parameter in self.network.parameters().values())

    def summary(self) -> str:
        shape, sides = self.network.architecture, self.tokenizers.sides()
        vocabularies = " and ".join(f"{side} {one.type} of {one.size:,}" for side, one in sides.items())
        return f"{shape.describe()}; {vocabularies}; {self.parameter_count():,} parameters."

    def small_files(self) -> dict[str, bytes]:
        config = _Config(
            format_version=FORMAT_VERSION,
            architecture=self.network.architecture,
            tokenizers=self.tokenizers.types(),
            text=self.text,
        )
        return {**self.tokenizers.files(), CONFIG: config.model_dump_json(indent=2).encode() + b"\n"}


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


def read_model(folder: Path) -> Bundle:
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
    return Bundle(network, tokenizers, config.text)


def read_ensemble(paths: Sequence[str | os.PathLike[str]], precision: str = "float32", device: str = "cpu") -> Bundle:
    """One model, or several that are to predict together."""
    try:
        device = check_device(device)
    except ValueError as error:
        raise InputError(f"device {error}.") from None
    sets = kernels.on_devices(device)
    if precision == "int8" and device != "cpu":
        raise InputError("precision int8 is for the device cpu.")
    first, *copies = (_read_together(paths, precision) for _ in sets)
    for bundle, kernel_set in zip((first, *copies), sets, strict=True):
        for network in (bundle.network, *bundle.peers):
            network.move_to(kernel_set)
    return replace(first, copies=tuple(copies))


def _read_together(paths: Sequence[str | os.PathLike[str]], precision: str) -> Bundle:
    if precision not in ("float32", "int8"):
        raise InputError(f"precision must be float32 or int8, not {precision!r}.")
    first, *others = (read_model(find_model(path)) for path in paths)
    for path, other in zip(paths[1:], others, strict=True):
        other.translation_model()  # which refuses a language model
        if other.tokenizers.files() != first.tokenizers.files() or other.text.lowercase != first.text.lowercase:
            raise InputError(
                f"{path} and {paths[0]} have different tokenizers, so they cannot form an ensemble. Train the members "
                "on the same training and validation files, or give them the same data.tokenizer.path."
            )
    for member in (first, *others) if precision == "int8" else ():
        member.network.quantize()
    return replace(first, peers=tuple(other.network for other in others))


def fill_folder(folder: Path, bundle: Bundle, metadata: dict[str, str] | None = None) -> None:
    """Write the model's files into a new folder."""
    folder.mkdir()
    write_arrays(folder / WEIGHTS, _weights(bundle), metadata)
    for name, content in bundle.small_files().items():
        (folder / name).write_bytes(content)


def write_model(folder: Path, bundle: Bundle, metadata: dict[str, str] | None = None) -> None:
    """Make a model folder or update one. At every moment it holds the old model, or the new one, or is absent."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(folder) as spare:
            fill_folder(spare, bundle, metadata)
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. A model is saved as a folder.")
    missing = {}
    for name, content in bundle.small_files().items():
        if not (folder / name).exists():
            missing[name] = content
        elif not _same(name, (folder / name).read_bytes(), content):
            raise InputError(f"{folder} holds another model. Remove it first, or save to a new folder.")
    if CONFIG in missing and not files.is_empty(folder):
        raise InputError(f"{folder} holds other files, and no model. Save to a new folder.")
    with files.replacing(folder / WEIGHTS) as spare:
        write_arrays(spare, _weights(bundle), metadata)
        for name, content in missing.items():
            files.write_bytes(folder / name, content)


def read_metadata(folder: Path) -> dict[str, str]:
    """What was noted beside the weights; nothing, if they are missing or damaged."""
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            return file.metadata() or {}
    except (OSError, safetensors.SafetensorError):
        return {}


def read_versioned(path: Path, known: int) -> Any:
    """A JSON file whose `format_version` is at most `known`."""
    text = inside(path.parent, path.name).read_bytes()
    try:
        content = files.parse_json(text)
    except MalformedFileError as error:
        raise MalformedFileError(f"{path.name}: {error}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise MalformedFileError(f"{path.name} has no format_version, so another program wrote it")
    if version > known:
        raise NewerFormatError(
            f"{path} has format version {version}, which is newer than this s2s can read ({known}). Upgrade s2s."
        )
    return content


def read_arrays(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[tuple[str, Array]]:
    """Exactly these float32 arrays, all finite, one at a time to spare memory; or else MalformedFileError."""
    try:
        with safetensors.safe_open(inside(path.parent, path.name), "numpy") as file:
            if odd := set(file.keys()) ^ set(shapes):
                raise MalformedFileError(f"{path.name} and the architecture disagree on whether there is a {min(odd)}")
            for name, shape in shapes.items():
                # NumPy lacks some of the types that the file can name, so the type is checked before the array is read.
                array = file.get_tensor(name) if file.get_slice(name).get_dtype() == "F32" else None
                if array is None or array.shape != shape or not _is_finite(array):
                    raise MalformedFileError(f"{name} in {path.name} is not a finite float32 array of shape {shape}")
                yield name, array
    except safetensors.SafetensorError as error:
        raise MalformedFileError(f"{path.name} is damaged ({error})") from None


def write_arrays(path: Path, arrays: dict[str, Array], metadata: dict[str, str] | None = None) -> None:
    arrays = {name: kernels.to_host(array) for name, array in arrays.items()}
    for name, array in arrays.items():
        if not _is_finite(array):
            raise FloatingPointError(f"{name} is not finite")
    try:
        safetensors.numpy.save_file(arrays, path, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(str(error).partition("I/O error: ")[2].partition(" (os error")[0] or str(error)) from None
    path.chmod(path.parent.stat().st_mode & 0o664)  # the library leaves it readable by its owner alone


def inside(folder: Path, name: str) -> Path:
    """An ordinary file of the folder; or else MalformedFileError."""
    path = folder / name
    if not path.exists():
        raise MalformedFileError(f"{name} is missing")
    if not path.is_file() or path.resolve().parent != folder.resolve():
        raise MalformedFileError(f"{name} is a link out of the folder, or no ordinary file")
    return path


def describe(error: Exception) -> str:
    """One line about why a saved file could not be read."""
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.strerror else str(error)


def _weights(bundle: Bundle) -> dict[str, Array]:
    return {name: parameter._data for name, parameter in bundle.network.parameters().items()}


def _same(name: str, saved: bytes, content: bytes) -> bool:
    """Whether a saved file describes the same model. Another release may have laid its JSON out differently."""
    try:
        return saved == content or (
            name == CONFIG and _Config.model_validate_json(saved) == _Config.model_validate_json(content)
        )
    except ValidationError:
        return False


def _is_finite(array: Array) -> bool:
    return math.isfinite(array.min()) and math.isfinite(array.max())  # with no temporary array
