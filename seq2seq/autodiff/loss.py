"""The output layer and its loss in one op, so that the logits of a whole batch never exist at once."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.checks import as_ids, kernels_for
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import record, recording
from seq2seq.autodiff.tensor import Tensor
from seq2seq.kernels import Array

LOGIT_ROWS = 256  # enough for the products to run at full speed


def linear_cross_entropy(x: Tensor, weight: Tensor, targets: ArrayLike, *, smoothing: float = 0.0) -> Tensor:
    """The cross-entropy of softmax(x @ weight.T) against each row's target class, summed over the rows.

    `smoothing` is the share of each target's probability that is spread evenly over all classes.
    """
    if not recording():
        return Tensor(token_losses(x, weight, targets, smoothing).sum(dtype=np.float64), x.dtype)
    k = kernels_for("linear_cross_entropy", x)
    inputs, losses = x._data, k.empty(x.shape[:1])
    # The gradients are found now, while each block of logits is at hand, and only scaled in the backward pass.
    dinputs, dweights = k.empty(x.shape), Gradient(weight._data, None)
    for rows, dlogits in _blocks(x, weight, targets, smoothing, losses, gradient=True):
        k.matmul(dlogits, weight._data, dinputs[rows])
        dweights.add_product(dlogits.T, inputs[rows])

    def backward(grad: Array, dx: Gradient | None, dweight: Gradient | None) -> None:
        if dx:
            dx.take(dinputs, float(grad))
        if dweight:
            dweight.take(dweights.buffer(), float(grad))

    return record("linear_cross_entropy", np.array(losses.sum(dtype=np.float64), x.dtype), (x, weight), backward)


def token_losses(x: Tensor, weight: Tensor, targets: ArrayLike, smoothing: float = 0.0) -> Array:
    """The terms of `linear_cross_entropy`, one for each row, with no gradient."""
    losses = kernels.of(x._data).empty(x.shape[:1])
    for _ in _blocks(x, weight, targets, smoothing, losses, gradient=False):
        pass
    return losses


def _blocks(
    x: Tensor, weight: Tensor, targets: ArrayLike, smoothing: float, losses: Array, gradient: bool
) -> Iterator[tuple[slice, Array]]:
    """Fill in `losses` block by block, yielding each block's rows and, if `gradient`, its logits' gradient."""
    k = kernels_for("linear_cross_entropy", x, weight=(weight, (None, *x.shape[-1:])))
    classes = as_ids("linear_cross_entropy", targets, len(weight))
    if len(classes) != len(x):
        raise ValueError(f"linear_cross_entropy has {len(x)} rows but {len(classes)} targets.")
    transposed = weight._transposed(training=gradient)
    blocks = -(-len(x) // LOGIT_ROWS)
    height = -(-len(x) // max(blocks, 1))  # even blocks: a last one of a few rows would cost as much memory traffic
    space = k.empty((height, len(weight)))
    for start in range(0, len(x), max(height, 1)):
        rows = slice(start, start + height)
        logits = space[: len(classes[rows])]
        k.matmul(x._data[rows], transposed, logits)
        k.cross_entropy(logits, classes[rows], smoothing, gradient, losses[rows])
        yield rows, logits
