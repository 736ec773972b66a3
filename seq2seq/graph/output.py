"""A node's result, with the operators that add nodes to its graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seq2seq.graph.graph import Graph


def _operators(op: str) -> tuple[Callable[[Output, Any], Output], Callable[[Output, Any], Output]]:
    return (lambda self, other: self.graph.op(op, self, other)), (lambda self, other: self.graph.op(op, other, self))


@dataclass(frozen=True)
class Output:
    """It has no value until the graph is run. Wherever a graph takes one, its `name` will do too."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that `array * output` comes to __rmul__

    __add__, __radd__ = _operators("Add")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __truediv__, __rtruediv__ = _operators("RealDiv")
    __pow__, __rpow__ = _operators("Pow")
    __matmul__, __rmatmul__ = _operators("MatMul")

    def __neg__(self) -> Output:
        return self.graph.op("Neg", self)

    def __abs__(self) -> Output:
        return self.graph.op("Abs", self)

    def __bool__(self) -> bool:
        raise TypeError(f"'{self.name}' is neither true nor false until the graph is run.")

    def sum(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Output:
        return self.graph.op("Sum", self, self._axes(axis), keep_dims=keepdims)

    def mean(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Output:
        return self.graph.op("Mean", self, self._axes(axis), keep_dims=keepdims)

    def named(self, name: str) -> Output:
        """The same result under a name of your choice, by which to find it once the graph is saved and loaded."""
        return self.graph.op("Identity", self, name=name)

    def _axes(self, axis: int | Sequence[int] | None) -> int | Sequence[int] | Output:
        return self.graph.op("Range", 0, self.graph.op("Rank", self), 1) if axis is None else axis
