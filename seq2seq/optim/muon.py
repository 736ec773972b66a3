"""Muon (Jordan et al., 2024): each matrix moves along its momentum, with all singular values brought close to one."""

import math
from collections.abc import Iterable, Sequence

from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_to_update
from seq2seq.kernels import Array
from seq2seq.optim.flat_layout import Chunk
from seq2seq.optim.rules import AdamRule, Hyperparameters

_MOMENTUM = 0.85
# The root mean square of a step, at a learning rate of 1. It is close to Adam's, so one learning rate serves both.
_STEP_RMS = 0.25


class MuonRule(AdamRule):
    """Muon updates the matrices. Adam updates the vectors, and the `embeddings`, whose rows are nearly unrelated.

    A matrix keeps its momentum in Adam's `mean`.
    """

    name = "Muon"

    def __init__(
        self, variables: Sequence[Variable], hyperparameters: Hyperparameters, embeddings: Iterable[Variable] = ()
    ) -> None:
        super().__init__(variables, hyperparameters)
        matrices = {variable for variable in variables if len(variable.shape) == 2} - set(embeddings)
        means = zip(variables, self.layout.views(self._mean), strict=True)
        # The elements of an orthogonal matrix have a root mean square of 1 / sqrt(its longer side).
        self._matrices = {one: (mean, _STEP_RMS * math.sqrt(max(one.shape))) for one, mean in means if one in matrices}

    def chunks(self, max_size: int) -> list[Chunk]:
        """The largest matrices come first, so that the threads end together."""
        chunks = self.layout.chunks(max_size, undivided=self._matrices)
        return sorted(chunks, key=lambda chunk: -math.prod(chunk.variable.shape) * (chunk.variable in self._matrices))

    def update(self, chunk: Chunk, gradient: Array, scale: float, learning_rate: float) -> None:
        if chunk.variable not in self._matrices:
            return super().update(chunk, gradient, scale, learning_rate)
        momentum, size = self._matrices[chunk.variable]
        weights, gradient = array_to_update(chunk.variable).reshape(momentum.shape), gradient.reshape(momentum.shape)
        settings = scale, self._clip_value, _MOMENTUM, learning_rate * size
        decay_factor = self._decay_factor(chunk.variable, learning_rate)
        return self.layout.kernels.muon(weights, gradient, momentum, *settings, decay_factor)
