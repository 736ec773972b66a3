"""Modules and their parameters. A module's weights are its attributes, and are found by walking it."""

import math
from collections.abc import Iterator

import numpy as np

from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_of, quantize, set_array
from seq2seq.errors import InputError
from seq2seq.kernels import KernelSet


class Parameter(Variable):
    """A float32 weight of the given shape. It starts as `fill` plus uniform noise of the standard deviation `std`.

    A `table` is a matrix whose rows are looked up and not multiplied by, so Muon leaves it to Adam. A parameter takes
    no memory until it is initialised or assigned, so a model's shapes can be checked before it is loaded.
    """

    __slots__ = ("_fill", "_is_initialized", "_std", "is_table")

    def __init__(self, *shape: int, fill: float = 0.0, std: float = 0.0, table: bool = False) -> None:
        super().__init__(fill)
        set_array(self, np.broadcast_to(array_of(self), shape))
        self._fill, self._std, self._is_initialized = fill, std, False
        self.is_table = table

    def initialize(self, random: "np.random.Generator") -> None:
        values = random.random(self.shape, np.float32)
        values -= 0.5
        values *= self._std * math.sqrt(12)  # Uniform noise over a range of 1 has the variance 1/12.
        # The first time, the array holds `fill`, or else the starting values that a constructor has assigned.
        values += self._fill if self._is_initialized else array_of(self)
        set_array(self, values)
        self._is_initialized = True


class Module:
    """A part of a model. Its attributes may be parameters, other modules, and lists, tuples or dicts of them."""

    def parameters(self) -> dict[str, Parameter]:
        """Return the parameters by dotted name, in the order of their making. A shared one has only its first name."""
        names: dict[Parameter, str] = {}
        for name, member in walk(self):
            if isinstance(member, Parameter):
                names.setdefault(member, name)
        return {name: parameter for parameter, name in names.items()}

    def initialize(self, seed: int) -> None:
        """Give every parameter its starting values."""
        random = np.random.default_rng(seed)
        for parameter in self.parameters().values():
            parameter.initialize(random)

    def quantize(self) -> None:
        """From now on, multiply by 8-bit copies of the weights wherever no gradient is taken."""
        for parameter in self.parameters().values():
            quantize(parameter)

    def drop_packed(self) -> None:
        """Free the copies of the weights that decoding has packed. They are made again when they are needed."""
        for parameter in self.parameters().values():
            set_array(parameter, array_of(parameter))

    def move_to(self, kernels: KernelSet) -> None:
        """Move every parameter to the device of these kernels."""
        for parameter in self.parameters().values():
            set_array(parameter, kernels.asarray(array_of(parameter)))


def walk(value: object, name: str = "", owners: tuple[object, ...] = ()) -> Iterator[tuple[str, Module | Parameter]]:
    """Yield each module and parameter within `value`, with its dotted name. A shared one comes under every name."""
    if any(value is owner for owner in owners):  # A layer may refer back to the model that holds it.
        return
    if isinstance(value, Module | Parameter):
        yield name, value
    elif isinstance(value, Variable):
        raise InputError(f"The model's {name} is a Variable, which would not be trained or saved. Use nn.Parameter.")
    for key, child in children(value):
        yield from walk(child, f"{name}.{key}" if name else str(key), (*owners, value))


def children(value: object) -> Iterator[tuple[object, object]]:
    """Yield the key and the value of each thing that a module, a dict, a list or a tuple holds."""
    if isinstance(value, Module):
        yield from vars(value).items()
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from enumerate(value)
