"""What a kernel set says about itself, and how it makes and moves arrays."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Ids = NDArray[np.int32]
Packed = Any  # a matrix in the form that suits the products of the kernel set that packed it


class ArrayKernels:
    name = "reference"
    uses_blas = True  # Products go through NumPy's BLAS, whose own threads have to be limited.
    on_host = True  # The arrays are NumPy's, and several threads share the work. One thread drives a device instead.
    logit_rows = 256  # The loss takes this many rows at a time, enough for the products to run at full speed.
    # An optimizer updates this many elements at a time: few enough to share out evenly and stay in the cache, and many
    # enough to hide the cost of Python.
    update_piece = 1 << 17
    replays = False  # whether the set can replay recorded programs
    least_positions = 0  # A table of positions gets at least so many rows, for a program that will be replayed.

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self.dtype = np.dtype(dtype)

    @property
    def kind(self) -> str:
        """The set's name without a device number, such as "avx2" or "cuda"."""
        return self.name.partition(":")[0]

    def empty(self, shape: tuple[int, ...]) -> Array:
        """Return an uninitialised array."""
        return np.empty(shape, self.dtype)

    def zeros(self, shape: tuple[int, ...]) -> Array:
        array = self.empty(shape)
        array.fill(0)
        return array

    def updating_together(self) -> AbstractContextManager[None]:
        """Inside this `with` block, the set may put off this thread's calls of `adam` and `muon` until its end."""
        return nullcontext()

    def growing_matrix(self) -> "GrowingMatrix":
        return GrowingMatrix(self)

    def asarray(self, array: Any) -> Array:
        """Return the values as a contiguous array of this set, wherever they are. Copy them only if necessary."""
        if not isinstance(array, np.ndarray | np.generic) and hasattr(array, "kernels"):  # it is on a device
            array = array.kernels.to_host(array)
        return np.asarray(array, self.dtype, "C")

    def to_host(self, array: Array) -> Array:
        """Return one of this set's arrays as a NumPy array."""
        return array

    def scalar(self, array: Array) -> Any:
        """Return the array's only element, to compute with. It is a float, or on a device an array that stays there."""
        return float(array.item())

    def to_floats(self, *scalars: Any) -> list[float]:
        """Convert results of `scalar` to floats. A device sends them all in one transfer."""
        return list(scalars)

    def free_memory(self) -> int | None:
        """Return the free bytes of the device's own memory, or None if the arrays are in the host's memory."""
        return None


class GrowingMatrix:
    """A matrix that starts with no rows."""

    def __init__(self, kernels: Any) -> None:
        self._kernels = kernels
        self._space: Array | None = None  # [capacity, width]
        self._used = 0

    def append(self, rows: Array) -> Array:
        """Add these rows, and return the whole matrix."""
        k, width = self._kernels, rows.shape[1]
        start, stop = self._used, self._used + len(rows)
        if self._space is None or stop > len(self._space):
            # Make room for 32 steps like this one, up to 64 MB, and at least double the space.
            grown: Array = k.empty((max(2 * stop, min(32 * len(rows), 2**24 // width)), width))
            if self._space is not None:
                k.copy(self._space[:start], grown[:start])
            self._space = grown
        k.copy(rows, self._space[start:stop])
        self._used = stop
        return self._space[:stop]
