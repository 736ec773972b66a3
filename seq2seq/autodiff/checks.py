"""The checks that the fused ops make first, so that every kernel set refuses the same calls with the same message."""

import numpy as np
from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.tensor import Tensor
from seq2seq.caching import cached_property
from seq2seq.data.batch import positions_in
from seq2seq.kernels import Ids, KernelSet


def kernels_for(op: str, x: Tensor, **others: tuple[Tensor | None, tuple[int | None, ...]]) -> KernelSet:
    """Check an op's operands, and return the kernel set that computes on them.

    `x` must be a matrix. Each other operand is given as name=(tensor, shape), and must have that shape and the dtype of
    `x`. None in a shape stands for any size, and a tensor that is None is not checked.
    """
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
    """Refuse operands that are not Tensors. An op calls this if it needs their shapes for its call of `kernels_for`."""
    for operand in operands:
        if not isinstance(operand, Tensor):
            raise _not_a_tensor(op, operand)


def _not_a_tensor(op: str, given: object) -> TypeError:
    return TypeError(f"{op} takes Tensors, not {type(given).__name__}.")


def as_ids(op: str, values: ArrayLike, limit: int) -> Ids:
    """Check that the values are a vector of indices below `limit`, and return a copy as int32."""
    ids = np.asarray(values)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"{op} takes a vector of whole numbers, not {ids.dtype} of shape {ids.shape}.")
    if ids.size and not 0 <= ids.min() <= ids.max() < limit:
        raise IndexError(f"{op}: indices run from {ids.min()} to {ids.max()}, outside 0 to {limit - 1}.")
    return ids.astype(np.int32)  # It is a copy, since the caller may reuse its array before the backward pass.


class Offsets:
    """The boundaries of the sentences in a batch without padding: sentence s is the rows bounds[s] : bounds[s + 1].

    They are checked once, however many layers use them.
    """

    def __init__(self, bounds: ArrayLike) -> None:
        self.bounds = as_ids("offsets", bounds, 2**31)
        self.lengths = self.bounds[1:] - self.bounds[:-1]
        if not self.bounds.size or self.bounds[0] or (self.lengths < 0).any():
            raise ValueError("Offsets must start at 0 and never fall.")

    @cached_property
    def longest(self) -> int:
        """The length of the longest sentence."""
        return int(self.lengths.max())

    @cached_property
    def positions(self) -> Ids:
        """The position of each row in its own sentence."""
        return positions_in(self.bounds)

    @staticmethod
    def of(offsets: "Offsets | ArrayLike", rows: int) -> "Offsets":
        """Convert to `Offsets` if necessary, and check that they cover exactly `rows` rows."""
        if not isinstance(offsets, Offsets):
            offsets = Offsets(offsets)
        if offsets.bounds[-1] != rows:
            raise ValueError(f"The offsets end at {offsets.bounds[-1]}, but there are {rows} rows.")
        return offsets
