"""What the fused ops check before they compute, so that every kernel set refuses the same calls in the same words."""

import numpy as np
from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.tensor import Tensor
from seq2seq.caching import cached_property
from seq2seq.kernels import Ids, KernelSet


def kernels_for(op: str, x: Tensor, **others: tuple[Tensor | None, tuple[int | None, ...]]) -> KernelSet:
    """The kernels for the matrix `x`. Each other tensor must have its type and the shape given; None is any size."""
    if not isinstance(x, Tensor):
        raise _not_a_tensor(op, x)
    if x._data.ndim != 2:
        raise ValueError(f"{op} takes a matrix of [rows, width], not shape {x.shape}.")
    dtype = x._data.dtype
    for name, (tensor, wanted) in others.items():
        if tensor is None:
            continue
        if not isinstance(tensor, Tensor):
            raise _not_a_tensor(op, tensor)
        data = tensor._data
        if data.dtype is not dtype and data.dtype != dtype:
            raise TypeError(f"{op}: {name} is {data.dtype}, but the input is {x.dtype}.")
        if data.shape != wanted and (
            data.ndim != len(wanted) or any(want not in (None, n) for n, want in zip(data.shape, wanted, strict=True))
        ):
            raise ValueError(f"{op}: {name} has shape {data.shape}, but {str(wanted).replace('None', 'n')} is needed.")
    return kernels.of(x._data)


def check_tensors(op: str, *operands: Tensor) -> None:
    """Refuse what is not a Tensor, for an op that needs the shapes of these operands to call `kernels_for`."""
    for operand in operands:
        if not isinstance(operand, Tensor):
            raise _not_a_tensor(op, operand)


def _not_a_tensor(op: str, given: object) -> TypeError:
    return TypeError(f"{op} takes Tensors, not {type(given).__name__}.")


def as_ids(op: str, values: ArrayLike, limit: int) -> Ids:
    """A vector of indices below `limit`."""
    ids = np.asarray(values)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"{op} takes a vector of whole numbers, not {ids.dtype} of shape {ids.shape}.")
    if ids.size and not 0 <= ids.min() <= ids.max() < limit:
        raise IndexError(f"{op}: indices run from {ids.min()} to {ids.max()}, outside 0 to {limit - 1}.")
    return ids.astype(np.int32)  # a copy, since the caller may reuse its array before the backward pass


class Offsets:
    """Where each sentence's rows begin, and the last one's end. Checked once, however many layers use it."""

    def __init__(self, bounds: ArrayLike) -> None:
        self.bounds = as_ids("offsets", bounds, 2**31)
        self.lengths = self.bounds[1:] - self.bounds[:-1]
        if not self.bounds.size or self.bounds[0] or (self.lengths < 0).any():
            raise ValueError("Offsets must start at 0 and never fall.")

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def positions(self) -> Ids:
        """Of each row in its own sentence."""
        return np.arange(self.bounds[-1], dtype=np.int32) - np.repeat(self.bounds[:-1], self.lengths)

    @staticmethod
    def of(offsets: "Offsets | ArrayLike", rows: int) -> "Offsets":
        if not isinstance(offsets, Offsets):
            offsets = Offsets(offsets)
        if offsets.bounds[-1] != rows:
            raise ValueError(f"The offsets end at {offsets.bounds[-1]}, but there are {rows} rows.")
        return offsets
