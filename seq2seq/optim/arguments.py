"""Checks of the arguments that a user gives to an optimizer."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seq2seq.arguments import is_iterable
from seq2seq.autodiff import Variable
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.kernels import Array
from seq2seq.optim.rules import Hyperparameters

_DEFAULTS = Hyperparameters()
_MAX_COUNT = 2**62  # a larger integer may not convert to a float


def check_number(name: str, value: Any, below: float | None = None) -> None:
    """Require a number that is at least 0, and less than `below` if that is given."""
    is_text = isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.kind in "SU")
    if is_text or not hasattr(value, "__float__") or getattr(value, "size", 1) != 1:
        raise ArgumentTypeError(f"{name} must be a number, not {value!r:.80}.")
    if not value >= 0 or (below is not None and value >= below):
        upper_limit = "" if below is None else f" and below {below}"
        raise InputError(f"{name} must be at least 0{upper_limit}, not {value}.")


def as_count(name: str, value: Any) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r:.80}.") from None
    check_number(name, count, below=_MAX_COUNT)
    return count


def as_variables(name: str, variables: Iterable[Variable]) -> list[Variable]:
    if not is_iterable(variables):
        raise ArgumentTypeError(f"{name} must be a list of Variables, not {type(variables).__name__}.")
    listed = list(variables)
    for variable in listed:
        if not isinstance(variable, Variable):
            raise ArgumentTypeError(f"{name} must be a list of Variables, but it holds a {type(variable).__name__}.")
    return listed


def as_trainable(variables: Iterable[Variable]) -> list[Variable]:
    """Return the variables as a list, if one optimizer can update them all."""
    listed = as_variables("variables", variables)
    if not listed:
        raise ArgumentTypeError("An optimizer takes one or more Variables.")
    if len({variable.dtype for variable in listed}) > 1:
        raise ArgumentTypeError("An optimizer's variables must all be float32 or all float64.")
    return listed


def as_hyperparameters(
    weight_decay: float,
    clip_norm: float | None,
    clip_value: float | None,
    betas: tuple[float, float] = _DEFAULTS.betas,
    epsilon: float = _DEFAULTS.epsilon,
) -> Hyperparameters:
    check_number("weight_decay", weight_decay)
    if clip_norm is not None:
        check_number("clip_norm", clip_norm)
    if clip_value is not None:
        check_number("clip_value", clip_value)
    if not isinstance(betas, Sized) or len(betas) != 2:
        raise ArgumentTypeError(f"betas must be two numbers, not {betas!r:.80}.")
    for beta in betas:
        check_number("Each of betas", beta, below=1)
    check_number("epsilon", epsilon)
    if not epsilon:
        raise InputError("epsilon must be above 0.")
    return Hyperparameters(weight_decay, clip_norm, clip_value, betas, epsilon)


def as_flat_gradient(gradients: Sequence[ArrayLike], variables: Sequence[Variable]) -> Array:
    """Return the gradients, one for each variable, joined into one new flat array."""
    try:
        arrays = [np.asarray(gradient, variables[0].dtype) for gradient in gradients]
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"gradients must be a list of arrays of numbers: {error}") from error
    if [array.shape for array in arrays] != [variable.shape for variable in variables]:
        raise InputError("Each variable needs one gradient, of its own shape.")
    return np.concatenate([array.reshape(-1) for array in arrays])


def check_state_keys(state_dict: object, optimizer: str, array_keys: Collection[str]) -> None:
    """Require the state of the optimizer with this name, with exactly these arrays."""
    if not isinstance(state_dict, Mapping):
        raise ArgumentTypeError(f"state_dict must be what state_dict() returned, not {type(state_dict).__name__}.")
    if (saved_by := str(state_dict.get("optimizer", optimizer))) != optimizer:
        raise InputError(f"state_dict is the state of {saved_by:.80}, so {optimizer} cannot continue from it.")
    remedy = f"Give what state_dict() returned for {optimizer}, with the same number of variables."
    expected = {"optimizer", "steps", "learning_rate", *array_keys}
    if missing := expected - set(state_dict):
        raise InputError(f"state_dict lacks the key '{min(missing)}'. {remedy}")
    if unexpected := set(state_dict) - expected:
        raise InputError(f"state_dict has the unexpected key {min(map(repr, unexpected)):.80}. {remedy}")


def as_finite_array(name: str, value: Any, like: Array) -> Array:
    """Return the value as a NumPy array with the type of `like`, if it has the same shape and is finite."""
    try:
        with np.errstate(over="ignore"):  # a value that is too large becomes infinite, and is refused below
            array = np.asarray(value, like.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentTypeError(f"{name} must be an array of numbers: {error}") from error
    if array.shape != like.shape:
        raise InputError(
            f"{name} has shape {array.shape}, but its variable has shape {like.shape}. "
            "List the variables in the same order as when the state was saved."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} has a value that is not finite.")
    return array
