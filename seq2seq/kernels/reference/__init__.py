"""The kernels in plain NumPy. They define each kernel, and serve as its fallback and as the oracle of its tests.

Each family has a module here, and a file of the same name in `native/`. All kernels follow these conventions:

- A kernel writes its results into arrays that the caller made.
- A matrix is [rows, width], and each row is contiguous. Indices are int32.
- A batch has no padding: sentence s is the rows `offsets[s] : offsets[s + 1]`.
- In a backward kernel, `grad` is the gradient of the output, and `dx` is the gradient of the input `x`.
"""

from seq2seq.kernels.reference.arrays import Array, Ids, Packed
from seq2seq.kernels.reference.attention import AttentionKernels
from seq2seq.kernels.reference.composite import CompositeKernels
from seq2seq.kernels.reference.norm import NormKernels
from seq2seq.kernels.reference.recurrent import RecurrentKernels

__all__ = ["Array", "Ids", "KernelSet", "Packed"]


class KernelSet(AttentionKernels, RecurrentKernels, CompositeKernels, NormKernels):
    """All the reference kernels, for one floating-point type. A faster set overrides those that it can improve on."""
