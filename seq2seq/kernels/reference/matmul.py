"""The matrix product, in float32, bfloat16 or 8 bits."""

from typing import NamedTuple

import numpy as np

from seq2seq.kernels.reference.arrays import Array, ArrayKernels, Ids, Packed


class _Quantized(NamedTuple):
    values: Array


class MatmulKernels(ArrayKernels):
    def allow_bfloat16(self, allowed: bool) -> None:
        """Allow or forbid this thread's products to round their factors to bfloat16. A set may ignore this."""

    def bfloat16_is_faster(self) -> bool:
        """Return whether products run faster here with `allow_bfloat16`."""
        return False

    def pack(self, b: Array, int8: bool = False) -> Packed:
        """Prepare a matrix to be the right factor of several products.

        With `int8`, each column is rounded to at most 255 levels around zero, and `matmul` rounds each row of the left
        factor to 128 levels between its least and its greatest value.
        """
        return _Quantized(_rounded(b, 0, _top_sizes(b))) if int8 else b

    def matmul(
        self,
        a: Array,
        b: Array | Packed,
        out: Array,
        accumulate: bool = False,
        bias: Array | None = None,
        relu: bool = False,
    ) -> None:
        """Compute out = a @ b, where either factor may be a transposed view.

        Then add the old `out` if `accumulate`, add `bias` to each row, and apply a ReLU if `relu`.
        """
        if isinstance(b, _Quantized):
            a, b = _rounded(a, a.min(1, keepdims=True), a.max(1, keepdims=True)), b.values
        if accumulate:
            out += np.matmul(a, b, out=self.empty(out.shape))
        else:
            np.matmul(a, b, out=out)
        if bias is not None:
            out += bias
        if relu:
            np.maximum(out, 0, out=out)

    def matmul_listed(self, a: Array, offsets: Ids, table: Array, bias: Array | None, lists: Ids, out: Array) -> None:
        """Multiply each sentence's rows of `a` by the rows of `table` that its row of `lists` names, and add the bias.

        `lists` is [sentences, longest list], and is padded with -1, for which the result is -inf.
        """
        ids = np.repeat(lists, np.diff(offsets), axis=0)
        products = np.einsum("rd,rld->rl", a, table[ids]) + (0 if bias is None else bias[ids])
        out[:] = np.where(ids < 0, -np.inf, products)


def _top_sizes(b: Array) -> Array:
    """Return for each column the size that becomes level 127.

    The native kernels add the products of eight weights in 16 bits, so those may have only 254 levels of each sign.
    """
    runs = np.pad(b, ((0, -len(b) % 16), (0, 0))).reshape(-1, 4, 2, 2, b.shape[1])  # [run, group, pair, weight, column]
    of_one_sign = np.maximum(np.maximum(runs, 0).sum((1, 3)), np.maximum(-runs, 0).sum((1, 3)))
    top: Array = np.maximum(abs(b).max(0), of_one_sign.max((0, 1)) * 127 / 254)
    return top


def _rounded(x: Array, low: Array | int, high: Array) -> Array:
    """Round x to the grid on which `high` is 127 steps above `low`."""
    step = np.maximum(high - low, 1e-30) / 127
    rounded: Array = low + np.floor((x - low) / step + 0.5) * step
    return rounded
