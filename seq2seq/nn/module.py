"""A part of a model. Its weights are attributes, found by walking it."""

import math
from collections.abc import Iterator

import numpy as np

from seq2seq.autodiff import Variable
from seq2seq.kernels import KernelSet


class Parameter(Variable):
    """A float32 weight that knows how to start: as `fill`, plus uniform noise of this standard deviation.

    It takes no memory until it is initialised or assigned, so a model's shapes can be checked before it is loaded.
    """

    __slots__ = ("_deviation",)

    def __init__(self, *shape: int, fill: float = 0.0, deviation: float = 0.0) -> None:
        super().__init__(fill)
        self._data = np.broadcast_to(self._data, shape)
        self._deviation = deviation

    def initialize(self, random: np.random.Generator) -> None:
        values = random.random(self.shape, np.float32)
        values -= 0.5
        values *= self._deviation * math.sqrt(12)
        values += self._data
        self._data = values


class Module:
    def parameters(self) -> dict[str, Parameter]:
        """By dotted name, in the order they were made. One that is shared appears once, under its first name."""
        names: dict[Parameter, str] = {}
        for name, parameter in _walk("", self):
            names.setdefault(parameter, name)
        return {name: parameter for parameter, name in names.items()}

    def quantize(self) -> None:
        """From now on, multiply by 8-bit copies of the weights wherever no gradient is taken."""
        for parameter in self.parameters().values():
            parameter._int8, parameter._packed = True, None

    def move_to(self, kernels: KernelSet) -> None:
        for parameter in self.parameters().values():
            parameter._data, parameter._packed = kernels.asarray(parameter._data), None

    def initialize(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        for parameter in self.parameters().values():
            parameter.initialize(random)


def _walk(path: str, value: object) -> Iterator[tuple[str, Parameter]]:
    if isinstance(value, Parameter):
        yield path, value
    elif isinstance(value, Module | list):
        for name, child in enumerate(value) if isinstance(value, list) else vars(value).items():
            yield from _walk(f"{path}.{name}" if path else str(name), child)
