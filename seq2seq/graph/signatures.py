"""The types of a node's inputs and results. A new node states them in its attributes, as TensorFlow requires."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from seq2seq.errors import InputError
from seq2seq.graph.definition import DEFAULT_TYPES, INDEX_TYPES, Operation
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.node import Node, Shape
from seq2seq.graph.running import RUNNABLE
from seq2seq.graph.values import TYPES, Array, as_array, as_type, convert, type_name

_TYPE_ATTRIBUTES = ("T", "dtype", "SrcT", "DstT", *DEFAULT_TYPES, *INDEX_TYPES)


def result_type(node: Node, result: int) -> np.dtype[Any] | None:
    """Return the type of one of a node's results, or None if the node does not state it."""
    names = RUNNABLE[node.op].gives.split()[result : result + 1] if node.op in RUNNABLE else ["dtype", "T"]
    stated = (node.attributes.get(name, (TYPES | DEFAULT_TYPES).get(name)) for name in names)
    return next((dtype for dtype in stated if isinstance(dtype, np.dtype)), None)


def bind_types(
    operation: Operation, inputs: Sequence[Any], known: Sequence[np.dtype[Any] | None], attributes: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Array | None]]:
    """Work out the types of a new node. `known` has the type of each input that is an Output, and None for the others.

    Return the node's attributes with the types added, and for each input None or the array of its new constant.
    In `x + 1` with an int64 `x`, the attribute T becomes int64, and so does the 1.
    """
    names, stated = operation.input_types(len(inputs)), dict(attributes)
    for name, dtype in zip(names, known, strict=True):
        if dtype is None:
            continue
        wanted = TYPES[name] if name in TYPES else stated.setdefault(name, dtype)
        if dtype != wanted:
            raise InvalidArgumentError(
                f"an input is {type_name(dtype)} where {type_name(wanted)} is needed; add a Cast"
            )
    arrays: list[Array | None] = []
    for name, dtype, given in zip(names, known, inputs, strict=True):
        default = TYPES["int32"] if name in INDEX_TYPES else None
        array = convert(given, TYPES.get(name, stated.get(name, default))) if dtype is None else None
        arrays.append(array)
        if array is not None and name not in TYPES:
            stated[name] = array.dtype
    if "*" in operation.takes:
        stated["N"] = names.count("T")
    for name in operation.gives.split():
        if name not in TYPES | DEFAULT_TYPES | stated:
            raise InvalidArgumentError(f"it needs the attribute {name}")
    return stated, arrays


def as_attribute(key: str, value: Any) -> Any:
    """Return what a user gave for an attribute in a form that every file format can hold."""
    try:
        if key in _TYPE_ATTRIBUTES:
            return as_type(value)
        if key == "shape":
            return _as_shape(value)
        plain = as_array(value)
        if plain.ndim > 1 or plain.dtype.kind not in "bifU":
            raise InvalidArgumentError("it is not a number, a string, or a list of either")
        return plain.tolist()
    except InvalidArgumentError as error:
        raise InputError(f"The attribute {key} cannot be {value!r}: {error}.") from None


def _as_shape(value: Any) -> Shape:
    if value is None:
        return Shape(None)
    sizes = list(value) if isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1 else None
    if sizes is None or not all(size is None or isinstance(size, SupportsIndex) for size in sizes):
        raise InvalidArgumentError("it is not a list of whole numbers, with None for any size")
    return Shape(tuple(None if size in (None, -1) else int(size) for size in sizes))
