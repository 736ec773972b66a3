"""The arithmetic of SGD and Adam, with gradient clipping and weight decay.

An update rule works on a flat gradient, one chunk at a time, so that threads can share an update. The trainer uses the
rules through `ShardedUpdate`, and a user's program through the public classes in `optimizers`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_to_update
from seq2seq.kernels import Array
from seq2seq.optim.flat_layout import Chunk, FlatLayout


class Hyperparameters(NamedTuple):
    """What stays fixed from step to step. The learning rate does not, so it is an argument of each update."""

    weight_decay: float = 0.0
    clip_norm: float | None = None  # the largest norm of the whole gradient
    clip_value: float | None = None  # the largest absolute value of one of its elements
    betas: tuple[float, float] = (0.9, 0.999)  # SGD ignores these two
    epsilon: float = 1e-8
    own_decays: Mapping[Variable, float] = {}  # These take the place of `weight_decay`.


class UpdateRule(ABC):
    """One step is a call of `begin_step`, and then a call of `update` for each of the `chunks`, in any order."""

    name: ClassVar[str]

    def __init__(self, variables: Sequence[Variable], hyperparameters: Hyperparameters) -> None:
        self.layout = FlatLayout(variables)
        self.steps = 0
        self._hyperparameters = hyperparameters
        self._clip_value = hyperparameters.clip_value or math.inf

    def state(self) -> dict[str, list[Array]]:
        """Return views of what is carried from step to step: `state()["mean"][i]` belongs to the i-th variable."""
        return {}

    def chunks(self, max_size: int) -> list[Chunk]:
        """Divide the work of a step into chunks, of at most `max_size` elements where the rule allows that."""
        return self.layout.chunks(max_size)

    def begin_step(self, gradient_norm: float) -> float:
        """Count a step, and return the factor by which `clip_norm` shrinks its gradient."""
        if not math.isfinite(gradient_norm):
            raise FloatingPointError("the gradient is not finite")
        self.steps += 1
        clip_norm = self._hyperparameters.clip_norm
        return clip_norm / gradient_norm if clip_norm and gradient_norm > clip_norm else 1.0

    @abstractmethod
    def update(self, chunk: Chunk, gradient: Array, scale: float, learning_rate: float) -> None:
        """Update one chunk, whose gradient is `gradient * scale`. This may overwrite `gradient`."""

    def _decay_factor(self, variable: Variable, learning_rate: float) -> float:
        """Return what decoupled weight decay multiplies the variable by. Vectors (gains and biases) do not decay."""
        decay = self._hyperparameters.own_decays.get(variable, self._hyperparameters.weight_decay)
        return 1 - learning_rate * decay if decay and len(variable.shape) > 1 else 1.0

    def _scale_and_clip(self, gradient: Array, scale: float) -> None:
        gradient *= scale
        if self._clip_value < math.inf:
            gradient[:] = np.clip(gradient, -self._clip_value, self._clip_value)


class SGDRule(UpdateRule):
    """weights -= learning_rate * gradient"""

    name = "SGD"

    def update(self, chunk: Chunk, gradient: Array, scale: float, learning_rate: float) -> None:
        weights = array_to_update(chunk.variable)[chunk.in_variable]
        weights *= self._decay_factor(chunk.variable, learning_rate)
        self._scale_and_clip(gradient, scale)
        self.layout.kernels.add_scaled(gradient, -learning_rate, weights)


class AdamRule(UpdateRule):
    """weights -= learning_rate * mean / (sqrt(variance) + epsilon)

    `mean` and `variance` are bias-corrected moving averages of the gradient and of its square.
    """

    name = "Adam"

    def __init__(self, variables: Sequence[Variable], hyperparameters: Hyperparameters) -> None:
        super().__init__(variables, hyperparameters)
        self._mean = self.layout.zeros()
        self._variance = self.layout.zeros()

    def state(self) -> dict[str, list[Array]]:
        return {"mean": self.layout.views(self._mean), "variance": self.layout.views(self._variance)}

    def update(self, chunk: Chunk, gradient: Array, scale: float, learning_rate: float) -> None:
        beta1, beta2 = self._hyperparameters.betas
        # Both bias corrections are folded into the step size and epsilon, which spares the kernel two divisions.
        variance_correction = math.sqrt(1 - beta2**self.steps)
        step_size = learning_rate * variance_correction / (1 - beta1**self.steps)
        self.layout.kernels.adam(
            array_to_update(chunk.variable)[chunk.in_variable],
            gradient,
            self._mean[chunk.in_buffer],
            self._variance[chunk.in_buffer],
            scale,
            self._clip_value,
            step_size,
            beta1,
            beta2,
            self._hyperparameters.epsilon * variance_correction,
            self._decay_factor(chunk.variable, learning_rate),
        )
