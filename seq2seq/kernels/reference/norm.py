"""LayerNorm, and RMSNorm, which is the same without subtracting the mean."""

import numpy as np

from seq2seq.kernels.reference.arrays import Array


class NormKernels:
    def norm(self, x: Array, gain: Array, bias: Array | None, center: bool, epsilon: float, out: Array) -> None:
        """Apply LayerNorm to each row if `center`, and otherwise RMSNorm."""
        unit, _ = standardize(x, center, epsilon)
        out[:] = unit * gain + (0 if bias is None else bias)

    def norm_backward(
        self, x: Array, gain: Array, center: bool, epsilon: float, grad: Array, dx: Array, dgain: Array
    ) -> None:
        """Add the gradients to `dx` and `dgain`."""
        unit, deviation = standardize(x, center, epsilon)
        dgain += (grad * unit).sum(0)
        dunit = grad * gain
        shift = dunit.mean(1, keepdims=True) if center else 0
        dx += (dunit - shift - unit * (dunit * unit).mean(1, keepdims=True)) / deviation


def standardize(x: Array, center: bool, epsilon: float) -> tuple[Array, Array]:
    """Return the normalised rows, and the deviation by which each was divided."""
    if center:
        x = x - x.mean(1, keepdims=True)
    deviation = np.sqrt((x * x).mean(1, keepdims=True) + epsilon)
    return x / deviation, deviation
