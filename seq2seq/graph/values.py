"""The values that flow through a graph. Floats are Tensors, so they have gradients. Other types are NumPy arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tensor import array_of, wrap
from seq2seq.graph.errors import InvalidArgumentError

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = Tensor | Array

STRING = np.dtype(object)  # The elements are Python strings. Bytes that are not UTF-8 are kept as surrogates.
_NUMBERS = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")
TYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name) for name in _NUMBERS} | {"string": STRING}


def type_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype == STRING else dtype.name


def to_numpy(value: Value) -> Array:
    """Return the array that holds a value, without copying it."""
    return array_of(value) if isinstance(value, Tensor) else value


def to_value(result: Any) -> Value:
    """Return an operation's result as a Tensor if it holds floats, and otherwise as an array."""
    if isinstance(result, Tensor):
        return result
    array = np.asarray(result, STRING if isinstance(result, str) else None, order="C")
    return wrap(array) if array.dtype.kind == "f" else array


def as_type(dtype: Any) -> np.dtype[Any]:
    """Return one of TYPES, which may be given by its name or in any way that NumPy accepts."""
    if dtype is str or (isinstance(dtype, str) and dtype == "string"):
        return STRING
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{dtype!r:.60} is not one of the types {', '.join(TYPES)}") from None
    if found not in TYPES.values():
        raise InvalidArgumentError(f"{found} is not one of the types {', '.join(TYPES)}")
    return found


def as_array(given: Any) -> Array:
    """Return what a user gave as an array, and refuse ragged lists."""
    try:
        return np.asarray(given)
    except ValueError:
        raise InvalidArgumentError("its rows are not all of one shape") from None


def convert(given: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """Return a copy of what a user gave, as `dtype`. Floats may be rounded, but no other value may change.

    With no `dtype`, an array keeps its type and Python's numbers become float32, as they do in `autodiff`.
    """
    array = as_array(given)
    if array.dtype.kind in "USO":
        return _convert_strings(given, dtype)
    if dtype is None:
        has_own_type = isinstance(given, np.ndarray | np.generic | Tensor) or array.dtype == bool
        dtype = as_type(array.dtype if has_own_type else "float32")
    if dtype == STRING or array.dtype.kind not in "biuf":
        raise InvalidArgumentError(f"it is {array.dtype}, not {type_name(dtype)}")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, order="C")
    if dtype.kind != "f" and not np.array_equal(converted, array):
        raise InvalidArgumentError(f"{dtype} cannot hold its values")
    return converted


def _convert_strings(given: Any, dtype: np.dtype[Any] | None) -> Array:
    array = np.array(given, STRING)  # NumPy's own string types would lose trailing NULs.
    if (dtype is not None and dtype != STRING) or not all(isinstance(item, str | bytes) for item in array.flat):
        wanted = "numbers or of strings" if dtype is None else type_name(dtype)
        raise InvalidArgumentError(f"it is not an array of {wanted}")
    texts = [text_of(item) if isinstance(item, bytes) else str(item) for item in array.flat]
    return np.array(texts, STRING).reshape(array.shape)


def text_of(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
