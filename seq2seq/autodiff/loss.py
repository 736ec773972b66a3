"""The output layer and its loss in one op, so that the logits of a whole batch never exist at once."""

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
    """The cross-entropy of softmax(x @ weight.T + bias) against each row's target class, summed over the rows.

    `smoothing` is the share of each target's probability that is spread evenly over all classes. With `consistency`,
    rows come in pairs, and the divergence (KL) of each from the other is added at that weight (R-Drop).
    """
    check_tensors("linear_cross_entropy", weight)
    k = kernels_for("linear_cross_entropy", x)
    inputs, losses, operands = x._data, k.empty(x.shape[:1]), (x, weight, bias)
    blocks = _blocks(x, weight, bias, targets, losses, smoothing, consistency, gradient=recording())
    # The gradients are found now, while each block of logits is at hand, and only scaled in the backward pass.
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

    return record("linear_cross_entropy", k.total(losses), operands, backward)


def token_losses(x: Tensor, weight: Tensor, bias: Tensor | None, targets: ArrayLike) -> Array:
    """The terms of `linear_cross_entropy`, one for each row, on the host and with no gradient."""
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
    consistency: float,
    gradient: bool,
) -> Iterator[tuple[slice, Array]]:
    """Fill in `losses` block by block, yielding each block's rows and, if `gradient`, its logits' gradient."""
    k = kernels_for("linear_cross_entropy", x, weight=(weight, (None, *x.shape[-1:])), bias=(bias, weight.shape[:1]))
    classes = as_ids("linear_cross_entropy", targets, len(weight))
    if len(classes) != len(x) or (consistency and len(x) % 2):
        raise ValueError(f"linear_cross_entropy has {len(x)} rows and {len(classes)} targets, which do not pair up.")
    transposed = weight._transposed(training=gradient)
    blocks = -(-len(x) // k.logit_rows)
    height = 2 * -(-len(x) // max(2 * blocks, 1))  # all alike: a last one of a few rows would cost as much traffic
    space = k.empty((height, len(weight)))
    for start in range(0, len(x), max(height, 1)):
        rows = slice(start, start + height)
        logits = space[: len(classes[rows])]
        k.matmul(x._data[rows], transposed, logits, False, None if bias is None else bias._data)
        if consistency:
            k.paired_cross_entropy(logits, classes[rows], smoothing, consistency, losses[rows])
        else:
            k.cross_entropy(logits, classes[rows], smoothing, gradient, losses[rows])
        yield rows, logits
