"""Muon (Jordan et al., 2024): each matrix moves along its momentum, with all singular values brought close to one."""

import math
from collections.abc import Iterable, Sequence

from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_to_update
from seq2seq.kernels import Array, KernelSet
from seq2seq.optim.flat_layout import Chunk
from seq2seq.optim.rules import AdamRule, Hyperparameters

_TINY = 1e-30  # added to a norm, so that a matrix of zeros is not divided by zero
_MOMENTUM = 0.85
# The root mean square of a step, at a learning rate of 1. It is close to Adam's, so one learning rate serves both.
_STEP_RMS = 0.25
# The coefficients of s, s³ and s⁵ in three Newton-Schulz steps. Each polynomial is the closest to 1 on the range that
# the one before leaves. Together they take singular values from [0.01, 1] to [0.72, 1.28], which trains as well as the
# usual five steps do.
_POLYNOMIALS = [(8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357)]


class MuonRule(AdamRule):
    """Muon updates the matrices. Adam updates the vectors, and the `embeddings`, whose rows are nearly unrelated.

    A matrix keeps its momentum in Adam's `mean`.
    """

    name = "Muon"

    def __init__(
        self, variables: Sequence[Variable], hyperparameters: Hyperparameters, embeddings: Iterable[Variable] = ()
    ) -> None:
        super().__init__(variables, hyperparameters)
        self._matrices = {variable for variable in variables if len(variable.shape) == 2} - set(embeddings)

    def chunks(self, max_size: int) -> list[Chunk]:
        return self.layout.chunks(max_size, undivided=self._matrices)

    def update(self, chunk: Chunk, gradient: Array, scale: float, learning_rate: float) -> None:
        if chunk.variable in self._matrices:
            self._update_matrix(chunk, gradient, scale, learning_rate)
        else:
            super().update(chunk, gradient, scale, learning_rate)

    def _update_matrix(self, chunk: Chunk, gradient: Array, scale: float, learning_rate: float) -> None:
        kernels, shape = self.layout.kernels, chunk.variable.shape
        self._scale_and_clip(gradient, scale)
        momentum = self._mean[chunk.in_buffer]
        momentum *= _MOMENTUM
        momentum += gradient
        kernels.add_scaled(momentum, _MOMENTUM, gradient)  # Nesterov momentum: the direction is g + 0.85 m

        weights = array_to_update(chunk.variable)
        weights *= self._decay_factor(chunk.variable, learning_rate)
        # The elements of an orthogonal matrix have a root mean square of 1 / sqrt(its longer side).
        step_size = learning_rate * _STEP_RMS * math.sqrt(max(shape))
        add_orthogonalized(kernels, gradient.reshape(shape), -step_size, weights.reshape(shape))


def add_orthogonalized(kernels: KernelSet, x: Array, scale: float, total: Array) -> None:
    """Add approximately `scale * U @ V.T` to `total`, where x = U @ S @ V.T. This overwrites x.

    Each Newton-Schulz step multiplies x by a polynomial in its Gram matrix. That matrix is square, with the shorter
    side of x, so the steps are composed on it and x itself is multiplied only once.
    """
    size, is_tall = min(x.shape), x.shape[0] > x.shape[1]

    def product(a: Array, b: Array) -> Array:
        out = kernels.empty((size, size))
        kernels.matmul(a, b, out)
        return out

    x *= (kernels.squared_norm(x.reshape(-1)) + _TINY) ** -0.5
    gram = product(x.T, x) if is_tall else product(x, x.T)
    eigenvalue_bound = (kernels.squared_norm(gram.reshape(-1)) + _TINY) ** 0.5  # the Frobenius norm
    gram *= 1 / eigenvalue_bound

    composed = gram  # the product of the steps' factors; the first step replaces this value
    for step, (linear, cubic, quintic) in enumerate(_POLYNOMIALS):
        # factor = linear * I + cubic * gram + quintic * gram²
        factor = product(gram, gram)
        factor *= quintic
        kernels.add_scaled(gram.reshape(-1), cubic, factor.reshape(-1))
        factor.reshape(-1)[:: size + 1] += linear
        composed = factor if step == 0 else product(factor, composed)
        if step + 1 < len(_POLYNOMIALS):
            gram = product(product(factor, gram), factor)

    composed *= scale * eigenvalue_bound**-0.5
    left, right = (x, composed) if is_tall else (composed, x)
    kernels.matmul(left, right, total, True)
