"""Training a large weight through a few numbers: a low-rank update of a matrix, or some rows of a table.

The update is merged into the weight after every step. So the forward pass costs nothing extra, and the model is an
ordinary one at any moment. The optimizer sees only an adapter's `steps`, which are zero before each update.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from seq2seq.autodiff import Variable
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tensor import array_of, array_to_update, kernels_of, set_array
from seq2seq.kernels import Array, Ids

_ALPHA = 4  # A low-rank update is scaled by this over its rank, so that one learning rate suits every rank.
_ROW_SCALE = 8  # A new row has much to learn from few examples, so its steps are large beside the table's spread.


class Adapter(ABC):
    """`steps` are the variables that the optimizer updates in place of `weight`, by name."""

    steps: dict[str, Variable]

    def __init__(self, weight: Variable, scale: float) -> None:
        """Steps are multiplied by `scale` and by the weight's root mean square, which in T5 ranges from 0.04 to 25."""
        self.weight, self._kernels = weight, kernels_of(weight)
        values = array_of(weight).reshape(-1)
        (squared_norm,) = self._kernels.to_floats(self._kernels.squared_norm(values))
        self._scale = np.array([scale * (math.sqrt(squared_norm / len(values)) or 0.01)], np.float32)

    @property
    def scale(self) -> float:
        return float(self._scale[0])

    def state(self) -> dict[str, Array]:
        """Return views of what a checkpoint needs besides the weight."""
        return {"scale": self._scale}

    @abstractmethod
    def gradient(self, buffers: Sequence[Array]) -> "AdaptedGradient":
        """Return what stands for the weight's gradient in a backward pass, and adds that of each step to its buffer."""

    @abstractmethod
    def merge(self) -> None:
        """Move the weight by the steps, and set them to zero again."""


class AdaptedGradient(Gradient, ABC):
    """It overrides the ways of adding that it can shorten. Any other op adds to a whole gradient, as usual."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(array_of(adapter.weight), None)

    def finish(self) -> None:
        """Call this after the backward pass."""
        if self.value is not None:
            self._add_whole(self.release())

    @abstractmethod
    def _add_whole(self, gradient: Array) -> None: ...


class LowRank(Adapter):
    """LoRA (Hu et al., 2022): weight = its first value + up.T @ down, for up [rank, outputs] and down [rank, inputs].

    The backward pass never forms the weight's own gradient, which spares a third of a training step's arithmetic.
    """

    def __init__(self, weight: Variable, rank: int, random: np.random.Generator) -> None:
        outputs, inputs = weight.shape
        super().__init__(weight, _ALPHA / rank * math.sqrt(inputs))
        # One product of these two gives the change of up.T @ down, which is up_step.T @ new_down + up.T @ down_step.
        self._left = self._kernels.asarray(np.zeros((2 * rank, outputs), np.float32))
        down = random.standard_normal((rank, inputs), np.float32) * inputs**-0.5
        self._right = self._kernels.asarray(np.concatenate([down, np.zeros_like(down)]))
        self.up, self.down = self._left[rank:], self._right[:rank]
        self.steps = {"up": _variable_of(self._left[:rank]), "down": _variable_of(self._right[rank:])}

    def state(self) -> dict[str, Array]:
        return super().state() | {"up": self.up, "down": self.down}

    def gradient(self, buffers: Sequence[Array]) -> AdaptedGradient:
        return _LowRankGradient(self, *buffers)

    def merge(self) -> None:
        up_step, down_step = array_of(self.steps["up"]), array_of(self.steps["down"])
        up_step *= self.scale
        self.down += down_step
        self._kernels.matmul(self._left.T, self._right, array_to_update(self.weight).reshape(self.weight.shape), True)
        self.up += up_step
        up_step.fill(0)
        down_step.fill(0)


class _LowRankGradient(AdaptedGradient):
    def __init__(self, adapter: LowRank, dup: Array, ddown: Array) -> None:
        super().__init__(adapter)
        self._adapter, self._dup, self._ddown = adapter, dup, ddown

    def add_product(self, a: Array, b: Array) -> None:
        """In a linear layer, a is the outputs' gradient, [outputs, tokens], and b is the inputs, [tokens, inputs]."""
        k, adapter = self._kernels, self._adapter
        projected = k.empty((len(b), len(adapter.down)))
        k.matmul(b, adapter.down.T, projected)
        projected *= adapter.scale
        k.matmul(projected.T, a.T, self._dup, True)
        k.matmul(a.T, adapter.up.T, projected)
        k.matmul(projected.T, b, self._ddown, True)

    def _add_whole(self, gradient: Array) -> None:
        self._kernels.matmul(self._adapter.down * self._adapter.scale, gradient.T, self._dup, True)
        self._kernels.matmul(self._adapter.up, gradient, self._ddown, True)


class LastRows(Adapter):
    """Trains the rows of a table from `first` on, which are those of the tokens that a vocabulary has gained.

    The `frozen` ones among them, counted from `first`, stay as they are.
    """

    def __init__(self, weight: Variable, first: int, frozen: Sequence[int] = ()) -> None:
        super().__init__(weight, _ROW_SCALE)
        self.first, self._frozen = first, frozen
        rows = np.zeros((len(weight) - first, *weight.shape[1:]), np.float32)
        self.steps = {"rows": _variable_of(self._kernels.asarray(rows))}

    def gradient(self, buffers: Sequence[Array]) -> AdaptedGradient:
        return _LastRowsGradient(self, *buffers)

    def merge(self) -> None:
        for row in self._frozen:
            array_of(self.steps["rows"])[row : row + 1].fill(0)
        step = array_of(self.steps["rows"]).reshape(-1)
        self._kernels.add_scaled(step, self.scale, array_to_update(self.weight)[-len(step) :])
        step.fill(0)


class _LastRowsGradient(AdaptedGradient):
    def __init__(self, adapter: LastRows, drows: Array) -> None:
        super().__init__(adapter)
        self._adapter, self._drows = adapter, drows

    def add_rows(self, rows: Array, ids: Ids, scale: float) -> None:
        k, first = self._kernels, self._adapter.first
        if len(trained := np.flatnonzero(ids >= first).astype(np.int32)):
            own = k.empty((len(trained), *rows.shape[1:]))
            k.gather_rows(rows, trained, 1.0, None, own)
            k.scatter_rows(own, ids[trained] - first, scale * self._adapter.scale, self._drows)

    def _add_whole(self, gradient: Array) -> None:
        own = gradient[self._adapter.first :]
        self._kernels.add_scaled(own.reshape(-1), self._adapter.scale, self._drows.reshape(-1))


def _variable_of(array: Array) -> Variable:
    """Return a variable whose value is this very array."""
    variable = Variable(0.0)
    set_array(variable, array)
    return variable
