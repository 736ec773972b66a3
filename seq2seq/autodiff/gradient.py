"""The sum in which the backward pass collects the gradient of one tensor."""

from seq2seq import kernels
from seq2seq.kernels import Array, Ids, Packed


class Gradient:
    """A running sum with the shape of `like`. It owns its array, so that ops can add to it in place."""

    __slots__ = ("_kernels", "_shape", "recording", "value")

    def __init__(self, like: Array, recording: object, value: Array | None = None) -> None:
        self._kernels, self._shape = kernels.of(like), like.shape
        self.recording = recording  # This token identifies the tape. A reference to the tape would make a cycle.
        self.value = value  # It is None until something is added.

    def buffer(self) -> Array:
        """Return the sum so far, for a kernel to add to."""
        if self.value is None:
            self.value = self._kernels.zeros(self._shape)
        return self.value

    def release(self) -> Array:
        """Return the finished sum, and stop holding it."""
        total, self.value = self.buffer(), None
        return total

    def add(self, array: Array) -> None:
        """Add an array without changing or keeping it.

        A smaller array is broadcast. A larger one is summed over the axes along which the forward pass broadcast.
        """
        while array.ndim > len(self._shape):
            array = array.sum(0)
        stretched = tuple(axis for axis in range(-array.ndim, 0) if self._shape[axis] == 1 != array.shape[axis])
        self.buffer()[...] += array.sum(stretched, keepdims=True) if stretched else array

    def take(self, array: Array, scale: float = 1.0) -> None:
        """Add scale * array, where the array is contiguous, has this shape, and is not used by anything else.

        If it is the first term and needs no scaling, the array itself becomes the sum, which saves a copy.
        """
        # A scale that is on a device is not compared, since that would fetch it.
        if self.value is None and isinstance(scale, float) and scale == 1:
            self.value = array
        else:
            self._kernels.add_scaled(array.reshape(-1), scale, self.buffer().reshape(-1))

    def add_product(self, a: Array, b: Array | Packed) -> None:
        """Add a @ b, without a temporary array."""
        accumulate = self.value is not None
        if self.value is None:
            self.value = self._kernels.empty(self._shape)
        self._kernels.matmul(a, b, self.value, accumulate)

    def add_rows(self, rows: Array, ids: Ids, scale: float) -> None:
        """Add scale * rows[i] to the row ids[i], for each i."""
        self._kernels.scatter_rows(rows, ids, scale, self.buffer())
