"""Update rules, and the clipping that comes before them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_of, array_to_update, kernels_of
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.kernels import Array
from seq2seq.optim.arguments import as_variables, check_number


class Piece(NamedTuple):
    """A run of one variable's elements: the unit in which threads share an update."""

    variable: Variable
    inside: slice  # of the flattened variable
    flat: slice  # of the flat buffers that hold the gradient and the optimizer's state


class Optimizer(ABC):
    """Weight decay is decoupled from the gradient, and spares vectors (gains and biases)."""

    def __init__(
        self,
        variables: Iterable[Variable],
        learning_rate: float,
        *,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        self._variables = as_variables("variables", variables)
        if not self._variables:
            raise ArgumentTypeError("An optimizer takes one or more Variables.")
        if len({variable.dtype for variable in self._variables}) > 1:
            raise ArgumentTypeError("An optimizer's variables must all be float32 or all float64.")
        check_number("learning_rate", learning_rate)
        check_number("weight_decay", weight_decay)
        check_number("clip_norm", 0 if clip_norm is None else clip_norm)
        check_number("clip_value", 0 if clip_value is None else clip_value)
        self.learning_rate = learning_rate
        self._weight_decay, self._clip_norm, self._clip_value = weight_decay, clip_norm, clip_value or math.inf
        self._kernels = kernels_of(self._variables[0])
        self._starts = np.cumsum([0, *(array_of(variable).size for variable in self._variables)]).tolist()
        self._steps = 0
        self._whole: set[Variable] = set()  # those that cannot be updated in pieces
        self._state: dict[str, Array] = {}  # flat buffers

    def step(self, gradients: Sequence[ArrayLike]) -> None:
        """Update the variables in place. A gradient that is not finite raises FloatingPointError and changes none."""
        try:
            arrays = [np.asarray(gradient, self._kernels.dtype) for gradient in gradients]
        except (TypeError, ValueError) as error:
            raise ArgumentTypeError(f"gradients must be a list of arrays of numbers: {error}") from error
        if [array.shape for array in arrays] != [variable.shape for variable in self._variables]:
            raise InputError("Each variable needs one gradient, of its own shape.")
        gradient = np.concatenate([array.reshape(-1) for array in arrays])
        scale = self._begin_step(math.sqrt(self._kernels.squared_norm(gradient)))
        for piece in self._pieces(len(gradient)):
            self._update(piece, gradient[piece.flat], scale)

    def _flat_zeros(self) -> Array:
        return self._kernels.asarray(np.full(self._starts[-1], 0, self._kernels.dtype))  # np.zeros claims no pages yet

    def _views(self, flat: Array) -> dict[Variable, Array]:
        parts = np.split(flat, self._starts[1:-1])
        return {variable: part.reshape(variable.shape) for variable, part in zip(self._variables, parts, strict=True)}

    def _pieces(self, largest: int) -> list[Piece]:
        pieces = []
        for variable, offset in zip(self._variables, self._starts, strict=False):
            length = max(array_of(variable).size if variable in self._whole else largest, 1)
            for start in range(0, array_of(variable).size, length):
                stop = min(start + length, array_of(variable).size)
                pieces.append(Piece(variable, slice(start, stop), slice(offset + start, offset + stop)))
        return pieces

    def _begin_step(self, gradient_norm: float) -> float:
        """Count a step, and return the factor by which clipping shrinks its gradient."""
        if not math.isfinite(gradient_norm):
            raise FloatingPointError("the gradient is not finite")
        self._steps += 1
        return self._clip_norm / gradient_norm if self._clip_norm and gradient_norm > self._clip_norm else 1.0

    def _keep(self, variable: Variable) -> float:
        return 1 - self.learning_rate * self._weight_decay if len(variable.shape) > 1 else 1.0

    def _clip(self, gradient: Array, scale: float) -> None:
        gradient *= scale
        if self._clip_value < math.inf:
            gradient[:] = np.clip(gradient, -self._clip_value, self._clip_value)

    @abstractmethod
    def _update(self, piece: Piece, gradient: Array, scale: float) -> None:
        """Update one piece by `gradient * scale`. The gradient may be overwritten."""


class SGD(Optimizer):
    """Plain gradient descent."""

    def _update(self, piece: Piece, gradient: Array, scale: float) -> None:
        weights = array_to_update(piece.variable)[piece.inside]
        weights *= self._keep(piece.variable)
        self._clip(gradient, scale)
        self._kernels.add_scaled(gradient, -self.learning_rate, weights)


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015); with weight decay, AdamW (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        variables: Iterable[Variable],
        learning_rate: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        super().__init__(
            variables, learning_rate, weight_decay=weight_decay, clip_norm=clip_norm, clip_value=clip_value
        )
        if not isinstance(betas, Sized) or len(betas) != 2:
            raise ArgumentTypeError(f"betas must be two numbers, not {betas!r:.80}.")
        for beta in betas:
            check_number("Each of betas", beta, below=1)
        check_number("epsilon", epsilon)
        if not epsilon:
            raise InputError("epsilon must be above 0.")
        self._betas, self._epsilon = betas, epsilon
        self._state = {"mean": self._flat_zeros(), "variance": self._flat_zeros()}

    def _update(self, piece: Piece, gradient: Array, scale: float) -> None:
        beta1, beta2 = self._betas
        correction = math.sqrt(1 - beta2**self._steps)
        self._kernels.adam(
            array_to_update(piece.variable)[piece.inside],
            gradient,
            self._state["mean"][piece.flat],
            self._state["variance"][piece.flat],
            scale,
            self._clip_value,
            self.learning_rate * correction / (1 - beta1**self._steps),
            beta1,
            beta2,
            self._epsilon * correction,
            self._keep(piece.variable),
        )
