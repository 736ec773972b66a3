"""Muon (Jordan et al., 2024): a matrix moves along its momentum, with all singular values brought near one."""

import math
from collections.abc import Iterable

from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_to_update
from seq2seq.kernels import Array, KernelSet
from seq2seq.optim.arguments import as_variables
from seq2seq.optim.optimizers import Adam, Piece

_TINY = 1e-30  # so that zeros stay zeros
_MOMENTUM = 0.85
_STEP_SIZE = 0.25  # the root mean square of an orthogonal step, near that of Adam's, so that one rate serves both
# Odd quintics, each the closest to 1 on the range that the one before leaves. Together they take singular values from
# [0.01, 1] to [0.72, 1.28], which trains as well as five steps do.
_POLYNOMIALS = [(8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357)]


class Muon(Adam):
    """Muon for the matrices, but for `embeddings`, whose rows have little to do with each other; Adam for the rest."""

    def __init__(
        self,
        variables: Iterable[Variable],
        learning_rate: float = 1e-2,
        *,
        embeddings: Iterable[Variable] = (),
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        super().__init__(
            variables,
            learning_rate,
            betas=betas,
            epsilon=epsilon,
            weight_decay=weight_decay,
            clip_norm=clip_norm,
            clip_value=clip_value,
        )
        matrices = {variable for variable in self._variables if len(variable.shape) == 2}
        self._whole = matrices - set(as_variables("embeddings", embeddings))

    def _update(self, piece: Piece, gradient: Array, scale: float) -> None:
        if piece.variable not in self._whole:
            return super()._update(piece, gradient, scale)
        k, shape, momentum = self._kernels, piece.variable.shape, self._state["mean"][piece.flat]
        self._clip(gradient, scale)
        momentum *= _MOMENTUM
        momentum += gradient
        k.add_scaled(momentum, _MOMENTUM, gradient)  # Nesterov's look ahead
        weights = array_to_update(piece.variable)
        weights *= self._keep(piece.variable)
        size = self.learning_rate * _STEP_SIZE * math.sqrt(max(shape))
        return add_orthogonalized(k, gradient.reshape(shape), -size, weights.reshape(shape))


def add_orthogonalized(k: KernelSet, x: Array, scale: float, total: Array) -> None:
    """total += scale * U V.T, roughly, where x = U S V.T. x is overwritten.

    Each Newton-Schulz step multiplies x by a polynomial in its Gram matrix. The steps are composed on that small
    square alone, and x itself is multiplied once.
    """
    size, tall = min(x.shape), x.shape[0] > x.shape[1]

    def product(a: Array, b: Array) -> Array:
        out = k.empty((size, size))
        k.matmul(a, b, out)
        return out

    x *= (k.squared_norm(x.reshape(-1)) + _TINY) ** -0.5
    gram = product(x.T, x) if tall else product(x, x.T)
    bound = (k.squared_norm(gram.reshape(-1)) + _TINY) ** 0.5  # on the largest eigenvalue
    gram *= 1 / bound
    composed = gram  # until the first step replaces it
    for step, (linear, cubic, quintic) in enumerate(_POLYNOMIALS):
        factor = product(gram, gram)
        factor *= quintic
        k.add_scaled(gram.reshape(-1), cubic, factor.reshape(-1))
        factor.reshape(-1)[:: size + 1] += linear
        composed = product(factor, composed) if step else factor
        if step + 1 < len(_POLYNOMIALS):
            gram = product(product(factor, gram), factor)
    composed *= scale * bound**-0.5
    k.matmul(*((x, composed) if tall else (composed, x)), total, True)
