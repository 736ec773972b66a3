"""Kernels that are made of other kernels. Natively each is a single call, which spares the interpreter's lock."""

import math
from collections.abc import Sequence

import numpy as np

from seq2seq.kernels.reference.arrays import Array, Ids
from seq2seq.kernels.reference.elementwise import ElementwiseKernels
from seq2seq.kernels.reference.matmul import MatmulKernels
from seq2seq.kernels.reference.softmax import SoftmaxKernels

TINY = 1e-30  # added to a norm, so that a matrix of zeros is not divided by zero
# The coefficients of s, s³ and s⁵ in three Newton-Schulz steps. Each polynomial is the closest to 1 on the range that
# the one before leaves. Together they take singular values from [0.01, 1] to [0.72, 1.28], which trains as well as the
# usual five steps do.
POLYNOMIALS = [(8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357)]


class CompositeKernels(SoftmaxKernels, MatmulKernels, ElementwiseKernels):
    def output_layer_gradients(
        self,
        x: Array,
        weight: Array,
        bias: Array | None,
        targets: Ids,
        smoothing: float,
        r_drop: float,
        most_rows: int,
        losses: Array,
        dx: Array | None,
        dweight: Array | None,
        dbias: Array | None,
    ) -> None:
        """Write the cross-entropy of x @ weight.T + bias for each row, and overwrite the gradients that are given.

        Only the logits of a block of `most_rows` exist at a time. With `r_drop`, it is `paired_cross_entropy`.
        """
        blocks = row_blocks(len(x), most_rows)
        space = self.empty((blocks[0].stop, len(weight)))
        if dbias is not None:
            dbias.fill(0)
        for rows in blocks:
            logits = space[: rows.stop - rows.start]
            self.matmul(x[rows], weight.T, logits, False, bias)
            if r_drop:
                self.paired_cross_entropy(logits, targets[rows], smoothing, r_drop, losses[rows])
            else:
                self.cross_entropy(logits, targets[rows], smoothing, True, losses[rows])
            if dx is not None:
                self.matmul(logits, weight, dx[rows])
            if dweight is not None:
                self.matmul(logits.T, x[rows], dweight, rows.start > 0)
            if dbias is not None:
                self.add_column_sums(logits, dbias)

    def muon(
        self,
        weights: Array,
        gradient: Array,
        momentum: Array,
        scale: float,
        limit: float,
        beta: float,
        step_size: float,
        decay_factor: float,
    ) -> None:
        """Update a matrix by Muon. Its gradient is `gradient * scale`, clipped to +-limit. This overwrites `gradient`.

        The step is approximately `step_size * U @ V.T`, where U @ S @ V.T is the gradient with Nesterov momentum. Each
        Newton-Schulz step multiplies that matrix by a polynomial in its Gram matrix. This one is square, with the
        shorter side, so the steps are composed on it and the matrix itself is multiplied only once.
        """
        x, size, is_tall = gradient, min(gradient.shape), gradient.shape[0] > gradient.shape[1]
        x *= scale
        if limit < math.inf:
            x[:] = np.clip(x, -limit, limit)
        momentum *= beta
        momentum += x
        self.add_scaled(momentum.reshape(-1), beta, x.reshape(-1))
        weights *= decay_factor

        def product(a: Array, b: Array) -> Array:
            out = self.empty((size, size))
            self.matmul(a, b, out)
            return out

        x *= (self.squared_norm(x.reshape(-1)) + TINY) ** -0.5
        gram = product(x.T, x) if is_tall else product(x, x.T)
        eigenvalue_bound = (self.squared_norm(gram.reshape(-1)) + TINY) ** 0.5  # the Frobenius norm
        gram *= 1 / eigenvalue_bound

        composed = gram  # the product of the steps' factors; the first step replaces this value
        for step, (linear, cubic, quintic) in enumerate(POLYNOMIALS):
            # factor = linear * I + cubic * gram + quintic * gram²
            factor = product(gram, gram)
            factor *= quintic
            self.add_scaled(gram.reshape(-1), cubic, factor.reshape(-1))
            factor.reshape(-1)[:: size + 1] += linear
            composed = factor if step == 0 else product(factor, composed)
            if step + 1 < len(POLYNOMIALS):
                gram = product(product(factor, gram), factor)

        composed *= -step_size * eigenvalue_bound**-0.5
        left, right = (x, composed) if is_tall else (composed, x)
        self.matmul(left, right, weights, True)


def row_blocks(rows: int, most: int) -> Sequence[slice]:
    """Cut the rows into the fewest blocks of at most `most` rows, all about equally high. There is always one.

    Each block reads the whole weight, so a last block of a few rows would cost as much memory traffic as a full one.
    The height is even, so that no pair of R-Drop is split.
    """
    height = max(2 * math.ceil(rows / (2 * max(math.ceil(rows / most), 1))), 1)
    return [slice(start, min(start + height, rows)) for start in range(0, max(rows, 1), height)]
