"""The public optimizers. They check a user's arguments, and leave the arithmetic to an update rule."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff import Variable
from seq2seq.errors import InputError
from seq2seq.kernels import Array
from seq2seq.optim import arguments
from seq2seq.optim.muon import MuonRule
from seq2seq.optim.rules import AdamRule, SGDRule, UpdateRule


class Optimizer:
    """Updates variables in place. Set `learning_rate` to change it between steps.

    `clip_norm` limits the norm of all gradients together, and `clip_value` then limits each element. Weight decay is
    decoupled from the gradient, and leaves out vectors (gains and biases).
    """

    def __init__(self, update_rule: UpdateRule, learning_rate: float) -> None:
        arguments.check_number("learning_rate", learning_rate)
        self.learning_rate = learning_rate
        self._update_rule = update_rule

    def step(self, gradients: Sequence[ArrayLike]) -> None:
        """Update each variable by its gradient. If any is not finite, raise FloatingPointError and change nothing."""
        rule, layout = self._update_rule, self._update_rule.layout
        gradient = arguments.as_flat_gradient(gradients, layout.variables)
        learning_rate = float(self.learning_rate)
        scale = rule.begin_step(math.sqrt(layout.kernels.squared_norm(gradient)))
        for chunk in rule.chunks(layout.size):
            rule.update(chunk, gradient[chunk.in_buffer], scale, learning_rate)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of all that changes between steps, apart from the variables themselves.

        The keys are `optimizer` (its name), `steps` and `learning_rate`. Adam and Muon add the arrays `0.mean`,
        `0.variance`, `1.mean` and so on, numbered by variable. `numpy.savez(path, **state)` can store the result.
        """
        rule = self._update_rule
        arrays = {key: np.array(kernels.to_host(view)) for key, view in _numbered_state(rule).items()}
        return {"optimizer": rule.name, "steps": rule.steps, "learning_rate": float(self.learning_rate), **arrays}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from the `state_dict()` of an optimizer of this kind, whose variables had the same shapes.

        A state that does not fit raises InputError and changes nothing.
        """
        rule, views = self._update_rule, _numbered_state(self._update_rule)
        arguments.check_state_keys(state_dict, rule.name, views.keys())
        steps = arguments.as_count("state_dict['steps']", state_dict["steps"])
        learning_rate = state_dict["learning_rate"]
        arguments.check_number("state_dict['learning_rate']", learning_rate)
        arrays = {}
        for key, view in views.items():
            arrays[key] = arguments.as_finite_array(f"state_dict['{key}']", state_dict[key], like=view)
            if key.endswith(".variance") and (arrays[key] < 0).any():
                raise InputError(f"state_dict['{key}'] has a negative value, which no variance can have.")

        rule.steps, self.learning_rate = steps, float(learning_rate)
        for key, view in views.items():
            kernels.copy_into(view, arrays[key])


class SGD(Optimizer):
    """Plain gradient descent."""

    def __init__(
        self,
        variables: Iterable[Variable],
        learning_rate: float,
        *,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        trainable = arguments.as_trainable(variables)
        hyperparameters = arguments.as_hyperparameters(weight_decay, clip_norm, clip_value)
        super().__init__(SGDRule(trainable, hyperparameters), learning_rate)


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015). With weight decay, it is AdamW (Loshchilov and Hutter, 2019)."""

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
        trainable = arguments.as_trainable(variables)
        hyperparameters = arguments.as_hyperparameters(weight_decay, clip_norm, clip_value, betas, epsilon)
        super().__init__(AdamRule(trainable, hyperparameters), learning_rate)


class Muon(Adam):
    """Muon (Jordan et al., 2024), which orthogonalises the step of each matrix. Adam updates the other variables.

    List embedding tables in `embeddings`, so that Adam updates them too: their rows are nearly unrelated.
    """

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
        trainable = arguments.as_trainable(variables)
        hyperparameters = arguments.as_hyperparameters(weight_decay, clip_norm, clip_value, betas, epsilon)
        rule = MuonRule(trainable, hyperparameters, arguments.as_variables("embeddings", embeddings))
        Optimizer.__init__(self, rule, learning_rate)  # Adam's constructor would make a second rule


def _numbered_state(rule: UpdateRule) -> dict[str, Array]:
    """Return views of the rule's state, under keys such as `0.mean`."""
    return {f"{index}.{kind}": view for kind, views in rule.state().items() for index, view in enumerate(views)}
