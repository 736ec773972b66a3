"""The output layer and its loss as one op, so that the logits of a whole batch are never in memory at once."""

from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.checks import as_ids, check_tensors, kernels_for
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import needs_gradient, record, recording
from seq2seq.autodiff.tensor import Tensor
from seq2seq.kernels import Array, Ids, KernelSet
from seq2seq.kernels.reference.composite import row_blocks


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
    k, classes = _checked(x, weight, bias, targets, consistency)
    losses = k.empty(x.shape[:1])
    # The gradients are computed now, while each block of logits exists. The backward pass only scales them.
    dinputs, dweights, dbiases = (
        k.empty(one.shape) if one is not None and needs_gradient(one) else None for one in (x, weight, bias)
    )
    if recording():
        layer = x._data, weight._data, None if bias is None else bias._data
        settings = smoothing, consistency, k.logit_rows
        k.output_layer_gradients(*layer, classes, *settings, losses, dinputs, dweights, dbiases)
    else:
        _fill_losses(x, weight, bias, classes, smoothing, consistency, losses)

    def backward(grad: Array, dx: Gradient | None, dweight: Gradient | None, dbias: Gradient | None) -> None:
        scale = k.scalar(grad)
        if dx and dinputs is not None:
            dx.take(dinputs, scale)
        if dweight and dweights is not None:
            dweight.take(dweights, scale)
        if dbias and dbiases is not None:
            dbias.take(dbiases, scale)

    return record("linear_cross_entropy", k.total(losses), (x, weight, bias), backward)


def token_losses(x: Tensor, weight: Tensor, bias: Tensor | None, targets: ArrayLike) -> Array:
    """Return each row's term of `linear_cross_entropy` as a NumPy array. No gradient is recorded."""
    k, classes = _checked(x, weight, bias, targets, 0.0)
    losses = k.empty(x.shape[:1])
    _fill_losses(x, weight, bias, classes, 0.0, 0.0, losses)
    return k.to_host(losses)


def _checked(
    x: Tensor, weight: Tensor, bias: Tensor | None, targets: ArrayLike, r_drop: float
) -> tuple[KernelSet, Ids]:
    check_tensors("linear_cross_entropy", x, weight)
    k = kernels_for("linear_cross_entropy", x, weight=(weight, (None, *x.shape[-1:])), bias=(bias, weight.shape[:1]))
    classes = as_ids("linear_cross_entropy", targets, len(weight))
    if len(classes) != len(x) or (r_drop and len(x) % 2):
        raise ValueError(f"linear_cross_entropy has {len(x)} rows and {len(classes)} targets, which do not pair up.")
    return k, classes


def _fill_losses(
    x: Tensor, weight: Tensor, bias: Tensor | None, classes: Ids, smoothing: float, r_drop: float, losses: Array
) -> None:
    """Compute the losses alone. The weight is then packed, and may be quantised."""
    k = kernels.of(x._data)
    inputs, transposed = weight._left_factor(x._data, training=False), weight._transposed(training=False)
    blocks = row_blocks(len(x), k.logit_rows)
    space = k.empty((blocks[0].stop, len(weight)))
    for rows in blocks:
        logits = space[: rows.stop - rows.start]
        k.matmul(inputs[rows], transposed, logits, False, None if bias is None else bias._data)
        if r_drop:
            k.paired_cross_entropy(logits, classes[rows], smoothing, r_drop, losses[rows])
        else:
            k.cross_entropy(logits, classes[rows], smoothing, False, losses[rows])
