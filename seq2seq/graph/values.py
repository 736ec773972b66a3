"""What flows through a graph. Floats are the core's tensors, so they have gradients; the other types are arrays."""

from typing import Any, TypeAlias

import numpy as np

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tensor import wrap
from seq2seq.graph.node import STRING, TYPES, MalformedError, Values, type_name

Value: TypeAlias = Tensor | Values


def array_of(value: Value) -> Values:
    return value._data if isinstance(value, Tensor) else value


def value_of(result: Any) -> Value:
    if isinstance(result, Tensor):
        return result
    array = np.asarray(result, STRING if isinstance(result, str) else None, order="C")
    return wrap(array) if array.dtype.kind == "f" else array


def as_type(dtype: Any) -> np.dtype[Any]:
    """One of a graph's types, given by name or in any way that NumPy knows."""
    if dtype is str or (isinstance(dtype, str) and dtype == "string"):
        return STRING
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError):
        raise MalformedError(f"{dtype!r:.60} is not one of the types {', '.join(TYPES)}") from None
    if found not in TYPES.values():
        raise MalformedError(f"{found} is not one of the types {', '.join(TYPES)}")
    return found


def as_array(given: Any) -> Values:
    try:
        return np.asarray(given)
    except ValueError:
        raise MalformedError("its rows are not all of one shape") from None


def convert(given: Any, dtype: np.dtype[Any] | None = None) -> Values:
    """A copy of what a user gave, as `dtype`. Floats may be rounded, but nothing else may change.

    With no `dtype`, an array keeps its own, and Python's numbers become float32, as they do in the core.
    """
    array = as_array(given)
    if array.dtype.kind in "USO":
        array = np.array(given, STRING)  # anew, since NumPy's own strings lose trailing NULs
        if (dtype is not None and dtype != STRING) or not all(isinstance(item, str | bytes) for item in array.flat):
            raise MalformedError(
                f"it is not an array of {'numbers or of strings' if dtype is None else type_name(dtype)}"
            )
        texts = [text_of(item) if isinstance(item, bytes) else str(item) for item in array.flat]
        return np.array(texts, STRING).reshape(array.shape)
    if dtype is None:
        typed = isinstance(given, np.ndarray | np.generic | Tensor) or array.dtype == bool
        dtype = as_type(array.dtype if typed else "float32")
    if dtype == STRING or array.dtype.kind not in "biuf":
        raise MalformedError(f"it is {array.dtype}, not {type_name(dtype)}")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, order="C")
    if dtype.kind != "f" and not np.array_equal(converted, array):
        raise MalformedError(f"{dtype} cannot hold its values")
    return converted


def text_of(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
