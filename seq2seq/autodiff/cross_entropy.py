"""The cross-entropy of logits that are already computed. For a plain output layer, `linear_cross_entropy` is faster."""

from numpy.typing import ArrayLike

from seq2seq.autodiff.checks import as_ids, kernels_for
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import record
from seq2seq.autodiff.tensor import Tensor, array_of
from seq2seq.kernels import Array


def cross_entropy(logits: Tensor, targets: ArrayLike, *, smoothing: float = 0.0, r_drop: float = 0.0) -> Tensor:
    """Return the cross-entropy of softmax(logits) against each row's target class, summed over the rows.

    With `r_drop`, the rows come in pairs, and the KL divergence of each from the other is added at that weight.
    """
    k = kernels_for("cross_entropy", logits)
    classes = as_ids("cross_entropy", targets, logits.shape[1])
    losses, dlogits = k.empty(logits.shape[:1]), k.empty(logits.shape)
    k.copy(array_of(logits), dlogits)  # The kernels replace the logits by their gradient.
    if r_drop:
        k.paired_cross_entropy(dlogits, classes, smoothing, r_drop, losses)
    else:
        k.cross_entropy(dlogits, classes, smoothing, True, losses)

    def backward(grad: Array, gradient: Gradient) -> None:
        gradient.take(dlogits, k.scalar(grad))

    return record("cross_entropy", k.total(losses), (logits,), backward)
