"""How an operation is defined, and the checks of a node's inputs and attributes that come before it computes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seq2seq.graph.node import STRING, TYPES, MalformedError, Values, type_name
from seq2seq.graph.values import Value, array_of, as_type

Attributes = Mapping[str, Any]
Compute = Callable[..., Any]  # (attributes, *inputs) to a result, or a tuple of results

# The kinds of NumPy type that an operation can work on: floats, whole numbers, truth values and strings.
ANY_TYPE, NO_STRING, NO_BOOL = "fiubO", "fiub", "fiu"
INDEX_TYPES = ("Tidx", "Tshape", "Tdim", "Tperm", "Tmultiples", "Index")


class Operation(NamedTuple):
    """`takes` and `gives` have the type of each input and result: a type's name, or the attribute that holds it.

    One that ends in * stands for N inputs. `kinds` limits the types of those inputs that are not indices.
    """

    takes: str
    gives: str
    compute: Compute
    kinds: str = NO_STRING

    def input_types(self, count: int) -> list[str]:
        """Raises MalformedError if there cannot be this many inputs."""
        words, repeated = self.takes.split(), self.takes.count("*")
        times = max((count - len(words)) // repeated + 1, 1) if repeated else 1
        types = [word.rstrip("*") for word in words for _ in range(times if word[-1] == "*" else 1)]
        if len(types) != count:
            raise MalformedError(f"it takes {'at least ' * bool(repeated)}{len(words)} inputs, not {count}")
        return types

    def check_types(self, inputs: Sequence[Value], skipped: int = 0) -> None:
        """Refuse inputs that `compute` cannot work on. They follow so many `skipped` ones, which are not checked."""
        strings = set()
        for name, value in zip(self.input_types(skipped + len(inputs))[skipped:], inputs, strict=True):
            if name == "int32" or (name in INDEX_TYPES and name != self.gives):  # Range's Tidx is that of its result
                if value.dtype.kind not in "iu":
                    raise MalformedError(f"its axes, sizes and indices are {type_name(value.dtype)}, not whole numbers")
                _check_range([array_of(value).min(initial=0), array_of(value).max(initial=0)])
            elif value.dtype.kind not in self.kinds:
                raise MalformedError(f"it does not work on {type_name(value.dtype)}")
            else:
                strings.add(value.dtype == STRING)
        if len(strings) > 1:
            raise MalformedError("it cannot mix strings and numbers")


# The types that a node need not state.
DEFAULT_TYPES = {"out_type": TYPES["int32"], "output_type": TYPES["int64"]}


def _check_range(items: Iterable[Any]) -> None:
    """NumPy takes an axis as a C int, and no tensor here is so large that a size or an index needs more."""
    if any(isinstance(item, int | np.integer) and abs(int(item)) >= 2**31 for item in items):
        raise MalformedError("an axis, size or index is out of range")


def attribute(attributes: Attributes, name: str, kind: Any, default: Any = None, listed: bool = False) -> Any:
    """Return an attribute that has to be of this kind, or with `listed` a list of it. With no default, it is needed."""
    value = attributes.get(name, default)
    if value is None:
        raise MalformedError(f"it lacks the attribute '{name}'")
    items = value if isinstance(value, list) else [value]
    if isinstance(value, list) != listed or not all(isinstance(item, kind) for item in items):
        raise MalformedError(f"its attribute '{name}' cannot be {value!r:.60}")
    _check_range(items)
    return value


def type_attribute(attributes: Attributes, name: str) -> np.dtype[Any]:
    return as_type(attribute(attributes, name, np.dtype | str, DEFAULT_TYPES.get(name)))


def as_vector(values: Values) -> list[int]:
    if values.ndim != 1:
        raise MalformedError(f"it needs a vector of whole numbers, and has one of shape {values.shape}")
    return list(values.tolist())


def flag_attribute(attributes: Attributes, name: str) -> bool:
    return bool(attribute(attributes, name, int, False))  # a bool is an int
