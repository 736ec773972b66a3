"""How an operation is defined, and how it reads a node's attributes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.values import STRING, TYPES, Value, as_type, to_numpy, type_name

Attributes = Mapping[str, Any]
Compute = Callable[..., Any]  # compute(attributes, *inputs) returns a result, or a tuple of results.

# Sets of NumPy's `dtype.kind`: f is floats, i and u are whole numbers, b is booleans, and O is strings.
ANY_TYPE, NO_STRING, NO_BOOL = "fiubO", "fiub", "fiu"
# TensorFlow's attributes for the types of axes, sizes and indices.
INDEX_TYPES = ("Tidx", "Tshape", "Tdim", "Tperm", "Tmultiples", "Index")
# A node need not state these attributes.
DEFAULT_TYPES = {"out_type": TYPES["int32"], "output_type": TYPES["int64"]}


class Operation(NamedTuple):
    """An operation's signature, and the function that computes it.

    `takes` has a word for each input and `gives` has one for each result. A word is a type ("int32"), or the attribute
    that holds the type ("T"). A word that ends in * stands for one or more inputs: ConcatV2 takes "T* Tidx".
    `kinds` limits the types of the inputs that are not indices.
    """

    takes: str
    gives: str
    compute: Compute
    kinds: str = NO_STRING

    def input_types(self, count: int) -> list[str]:
        """Return the word of `takes` for each of `count` inputs. Refuse a count that the operation cannot take."""
        words, starred = self.takes.split(), self.takes.count("*")
        repeats = max((count - len(words)) // starred + 1, 1) if starred else 1
        types = [word.rstrip("*") for word in words for _ in range(repeats if word[-1] == "*" else 1)]
        if len(types) != count:
            needed = f"at least {len(words)}" if starred else len(words)
            raise InvalidArgumentError(f"it takes {needed} inputs, not {count}")
        return types

    def check_types(self, inputs: Sequence[Value], skipped: int = 0) -> None:
        """Refuse inputs of a type that `compute` cannot work on. The first `skipped` inputs are not in the list."""
        are_strings = set()
        for name, value in zip(self.input_types(skipped + len(inputs))[skipped:], inputs, strict=True):
            # Range's Tidx is also the type of its result, so its inputs are not indices.
            if name == "int32" or (name in INDEX_TYPES and name != self.gives):
                if value.dtype.kind not in "iu":
                    found = type_name(value.dtype)
                    raise InvalidArgumentError(f"its axes, sizes and indices are {found}, not whole numbers")
                _check_range([to_numpy(value).min(initial=0), to_numpy(value).max(initial=0)])
            elif value.dtype.kind not in self.kinds:
                raise InvalidArgumentError(f"it does not work on {type_name(value.dtype)}")
            else:
                are_strings.add(value.dtype == STRING)
        if len(are_strings) > 1:
            raise InvalidArgumentError("it cannot mix strings and numbers")


def attribute(attributes: Attributes, name: str, kind: Any, default: Any = None, listed: bool = False) -> Any:
    """Return an attribute of this Python type, or with `listed` a list of them. With no default, it is required."""
    value = attributes.get(name, default)
    if value is None:
        raise InvalidArgumentError(f"it lacks the attribute '{name}'")
    items = value if isinstance(value, list) else [value]
    if isinstance(value, list) != listed or not all(isinstance(item, kind) for item in items):
        raise InvalidArgumentError(f"its attribute '{name}' cannot be {value!r:.60}")
    _check_range(items)
    return value


def type_attribute(attributes: Attributes, name: str) -> np.dtype[Any]:
    return as_type(attribute(attributes, name, np.dtype | str, DEFAULT_TYPES.get(name)))


def flag_attribute(attributes: Attributes, name: str) -> bool:
    return bool(attribute(attributes, name, int, False))  # A bool is an int, so 0 and 1 are accepted too.


def _check_range(items: Iterable[Any]) -> None:
    """Refuse numbers past 32 bits. NumPy takes an axis as a C int, and no size or index here needs more."""
    if any(isinstance(item, int | np.integer) and abs(int(item)) >= 2**31 for item in items):
        raise InvalidArgumentError("an axis, size or index is out of range")
