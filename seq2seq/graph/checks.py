"""The checks of shapes and axes that operations make before they compute.

`autodiff` would refuse the same inputs with a ValueError, but so might a bug. Checking first tells the two apart.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.values import Array, Value, to_numpy

Result = TypeVar("Result")


def call_numpy(function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Call one NumPy function on a node's inputs. No code of ours runs in it, so a ValueError is about those inputs."""
    try:
        return function(*arguments, **options)
    except ValueError as error:
        raise InvalidArgumentError(str(error).rstrip(". ")) from error


def as_scalar(value: Value) -> Any:
    array = to_numpy(value)
    if array.size != 1:
        raise InvalidArgumentError(f"it needs a single number, and has an array of shape {array.shape}")
    return array.item()


def as_vector(array: Array) -> list[int]:
    if array.ndim != 1:
        raise InvalidArgumentError(f"it needs a vector of whole numbers, and has one of shape {array.shape}")
    return list(array.tolist())


def check_broadcast(*values: Value) -> None:
    shapes = {value.shape for value in values} - {()}
    if len(shapes) > 1:
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise InvalidArgumentError("they cannot be broadcast together") from None


def check_axes(x: Value, axes: Sequence[int]) -> None:
    """Refuse axes that `x` does not have, and an axis that is given twice."""
    call_numpy(normalize_axis_tuple, axes, len(x.shape))


def check_has_maximum(x: Value, axes: Sequence[int]) -> None:
    if any(x.shape[axis] == 0 for axis in axes):
        raise InvalidArgumentError("it needs the maximum along an axis that is empty")


def check_concatenation(parts: Sequence[Value], axis: int) -> None:
    """Refuse parts whose shapes differ anywhere but along `axis`."""
    axis = call_numpy(normalize_axis_index, axis, len(parts[0].shape))
    if len({(len(part.shape), *part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}) > 1:
        raise InvalidArgumentError(f"the shapes of its parts may differ only along axis {axis}")
