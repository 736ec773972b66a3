"""How a list of variables is laid out, end to end, in flat buffers such as the gradient and Adam's moments."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import kernels_of
from seq2seq.kernels import Array


class Chunk(NamedTuple):
    """Consecutive elements of one variable. Threads share an update by taking a chunk at a time."""

    variable: Variable
    in_variable: slice  # where the elements are in the flattened variable
    in_buffer: slice  # where they are in a flat buffer


class FlatLayout:
    """Gives each variable its own range in a flat buffer. All of them have one type and are on one device."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = list(variables)
        self.kernels = kernels_of(variables[0])
        offsets = [0, *itertools.accumulate(math.prod(variable.shape) for variable in variables)]
        self._ranges = list(itertools.pairwise(offsets))
        self.size = offsets[-1]

    def zeros(self, count: int = 1) -> Array:
        """Allocate a flat buffer, or several end to end."""
        # np.zeros would not claim its pages yet, so a later look at the free memory would count them as free.
        return self.kernels.asarray(np.full(count * self.size, 0, self.kernels.dtype))

    def views(self, buffer: Array) -> list[Array]:
        """Return each variable's part of a flat buffer, in the variable's shape and without a copy."""
        return [
            buffer[start:stop].reshape(variable.shape)
            for variable, (start, stop) in zip(self.variables, self._ranges, strict=True)
        ]

    def chunks(self, max_size: int, undivided: Collection[Variable] = ()) -> list[Chunk]:
        """Cut the variables into chunks of at most `max_size` elements. Each one in `undivided` is a single chunk."""
        chunks = []
        for variable, (offset, end) in zip(self.variables, self._ranges, strict=True):
            size = end - offset
            chunk_size = max(size if variable in undivided else max_size, 1)
            for start in range(0, size, chunk_size):
                stop = min(start + chunk_size, size)
                chunks.append(Chunk(variable, slice(start, stop), slice(offset + start, offset + stop)))
        return chunks
