"""Where the backward pass sums the gradient of one tensor."""

from seq2seq import kernels
from seq2seq.kernels import Array, Packed


class Gradient:
    """A running sum that owns its array, so that ops can add to it in place."""

    __slots__ = ("_kernels", "_shape", "recording", "value")

    def __init__(self, like: Array, recording: object, value: Array | None = None) -> None:
        self._kernels, self._shape = kernels.of(like), like.shape
        self.recording = recording  # stands for the tape, to which a real reference would make a cycle
        self.value = value  # None until something is added

    def buffer(self) -> Array:
        """The sum so far, for a kernel to add to."""
        if self.value is None:
            self.value = self._kernels.zeros(self._shape)
        return self.value

    def release(self) -> Array:
        """The finished sum, which is no longer kept here."""
        total, self.value = self.buffer(), None
        return total

    def add(self, array: Array) -> None:
        """Add an array that may be shared, and that may be broadcast to this shape or from it."""
        while array.ndim > len(self._shape):
            array = array.sum(0)
        stretched = tuple(axis for axis in range(-array.ndim, 0) if self._shape[axis] == 1 != array.shape[axis])
        self.buffer()[...] += array.sum(stretched, keepdims=True) if stretched else array

    def take(self, array: Array, scale: float = 1.0) -> None:
        """Add a contiguous array of this shape that nothing else will use; the first one is kept, not copied."""
        if self.value is None and isinstance(scale, float) and scale == 1:
            self.value = array
        else:
            self._kernels.add_scaled(array.reshape(-1), scale, self.buffer().reshape(-1))

    def add_product(self, a: Array, b: Array | Packed) -> None:
        accumulate = self.value is not None
        if self.value is None:
            self.value = self._kernels.empty(self._shape)
        self._kernels.matmul(a, b, self.value, accumulate)
