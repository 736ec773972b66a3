"""Reading and writing the files of models and checkpoints: versioned JSON, and arrays as safetensors."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from pydantic import ValidationError

from seq2seq import files, kernels
from seq2seq.errors import MalformedFileError, NewerFormatError
from seq2seq.kernels import Array


class WrongArraysError(MalformedFileError):
    """A safetensors file is sound, but its arrays have other names or shapes than the model's."""


def read_versioned(path: Path, known: int) -> Any:
    """Return the content of a JSON file, whose `format_version` must be at most `known`."""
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
    """Yield the arrays one at a time, to save memory. The file must hold exactly these, as finite float32 numbers."""
    try:
        with safetensors.safe_open(inside(path.parent, path.name), "numpy") as file:
            if odd := set(file.keys()) ^ set(shapes):
                raise WrongArraysError(f"{path.name} and the architecture disagree on whether there is a {min(odd)}")
            for name, shape in shapes.items():
                # NumPy lacks some of the types that the file can name, so the type is checked before the array is read.
                array = file.get_tensor(name) if file.get_slice(name).get_dtype() == "F32" else None
                problem = f"{name} in {path.name} is not a finite float32 array of shape {shape}"
                if array is not None and array.shape != shape:
                    raise WrongArraysError(f"{problem}, but has the shape {array.shape}")
                if array is None or not _is_finite(array):
                    raise MalformedFileError(problem)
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
    path.chmod(path.parent.stat().st_mode & 0o664)  # The library leaves it readable by its owner alone.


def inside(folder: Path, name: str) -> Path:
    """Return the path of a file in the folder. It must be an ordinary file, and not a link that leads out of it."""
    path = folder / name
    if not path.exists():
        raise MalformedFileError(f"{name} is missing")
    if not path.is_file() or path.resolve().parent != folder.resolve():
        raise MalformedFileError(f"{name} is a link out of the folder, or no ordinary file")
    return path


def describe(error: Exception) -> str:
    """Say in one line why a saved file could not be read."""
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.strerror else str(error)


def _is_finite(array: Array) -> bool:
    # Unlike np.isfinite, this makes no temporary array.
    return math.isfinite(array.min()) and math.isfinite(array.max())
