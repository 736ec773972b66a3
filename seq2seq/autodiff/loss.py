"""The output layer and its loss as one op, so that the logits of a whole batch are never in memory at once."""

import math
from collections.abc import Iterator

from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.checks import as_ids, check_tensors, kernels_for
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import needs_gradient, record, recording
from seq2seq.autodiff.tensor import Tensor
from seq2seq.kernels import Array


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    targets: ArrayLike,
    *,
    bias: Tensor | None = None,
    smoothing: float = 0.0,
    consistency: float = 0.0,
) -> Tensor:
    """Return the cross-entropy of softmax(x @ weight.T + bias) against each row's target class, summed over the rows.

    `smoothing` is the share of each target's probability that is spread evenly over all classes. `consistency` is the
    weight of R-Drop: the rows then come in pairs with distributions p and q, and each pair adds consistency * (KL(p, q)
    + KL(q, p)).
    """
    check_tensors("linear_cross_entropy", weight)
    k = kernels_for("linear_cross_entropy", x)
    inputs, losses = x._data, k.empty(x.shape[:1])
    blocks = _blocks(x, weight, bias, targets, losses, smoothing, consistency, gradient=recording())
    # The gradients are computed now, while each block of logits exists. The backward pass only scales them.
    dinputs = k.empty(x.shape) if needs_gradient(x) else None
    dweights = Gradient(weight._data, None) if needs_gradient(weight) else None
    dbiases = k.zeros(weight.shape[:1]) if needs_gradient(bias) else None
    for rows, dlogits in blocks:
        if dinputs is not None:
            k.matmul(dlogits, weight._data, dinputs[rows])
        if dweights is not None:
            dweights.add_product(dlogits.T, inputs[rows])
        if dbiases is not None:
            k.add_column_sums(dlogits, dbiases)

    def backward(grad: Array, dx: Gradient | None, dweight: Gradient | None, dbias: Gradient | None) -> None:
        scale = k.scalar(grad)
        if dx and dinputs is not None:
            dx.take(dinputs, scale)
        if dweight and dweights is not None:
            dweight.take(dweights.buffer(), scale)
        if dbias and dbiases is not None:
            dbias.take(dbiases, scale)

    return record("linear_cross_entropy", k.total(losses), (x, weight, bias), backward)


def token_losses(x: Tensor, weight: Tensor, bias: Tensor | None, targets: ArrayLike) -> Array:
    """Return each row's term of `linear_cross_entropy` as a NumPy array. No gradient is recorded."""
    losses = kernels.of(x._data).empty(x.shape[:1])
    for _ in _blocks(x, weight, bias, targets, losses, 0.0, 0.0, gradient=False):
        pass
    return kernels.to_host(losses)


def _blocks(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: ArrayLike,
    losses: Array,
    smoothing: float,
    r_drop: float,
    gradient: bool,
) -> Iterator[tuple[slice, Array]]:
    """Fill in `losses` for one block of rows after another.

    Yield each block's rows and, if `gradient`, the gradient of its logits. The next block overwrites that array.
    """
    k = kernels_for("linear_cross_entropy", x, weight=(weight, (None, *x.shape[-1:])), bias=(bias, weight.shape[:1]))
    classes = as_ids("linear_cross_entropy", targets, len(weight))
    if len(classes) != len(x) or (r_drop and len(x) % 2):
        raise ValueError(f"linear_cross_entropy has {len(x)} rows and {len(classes)} targets, which do not pair up.")
    inputs, transposed = weight._left_factor(x._data, training=gradient), weight._transposed(training=gradient)
    height = _block_height(len(x), k.logit_rows)
    space = k.empty((height, len(weight)))
    for start in range(0, len(x), max(height, 1)):
        rows = slice(start, start + height)
        logits = space[: len(classes[rows])]
        k.matmul(inputs[rows], transposed, logits, False, None if bias is None else bias._data)
        if r_drop:
            k.paired_cross_entropy(logits, classes[rows], smoothing, r_drop, losses[rows])
        else:
            k.cross_entropy(logits, classes[rows], smoothing, gradient, losses[rows])
        yield rows, logits


def _block_height(rows: int, most: int) -> int:
    """Return the height that cuts the rows into the fewest blocks of at most `most` rows, all about equally high.

    Each block reads the whole weight, so a last block of a few rows would cost as much memory traffic as a full one.
    The height is even, so that no pair of R-Drop is split.
    """
    blocks = max(math.ceil(rows / most), 1)
    return 2 * math.ceil(rows / (2 * blocks))
