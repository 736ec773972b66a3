"""Checks of the arguments that a user gives to an optimizer."""

from collections.abc import Iterable
from typing import Any

from seq2seq.arguments import is_iterable
from seq2seq.autodiff import Variable
from seq2seq.errors import ArgumentTypeError, InputError


def check_number(name: str, value: Any, below: float | None = None) -> None:
    """Refuse what is not a number of at least 0, and under `below` if that is given."""
    if isinstance(value, str) or not hasattr(value, "__float__") or getattr(value, "size", 1) != 1:
        raise ArgumentTypeError(f"{name} must be a number, not {value!r:.80}.")
    if not value >= 0 or (below is not None and value >= below):
        raise InputError(f"{name} must be at least 0{'' if below is None else f' and below {below}'}, not {value}.")


def as_variables(name: str, variables: Iterable[Variable]) -> list[Variable]:
    if not is_iterable(variables):
        raise ArgumentTypeError(f"{name} must be a list of Variables, not {type(variables).__name__}.")
    listed = list(variables)
    for variable in listed:
        if not isinstance(variable, Variable):
            raise ArgumentTypeError(f"{name} must be a list of Variables, but it holds a {type(variable).__name__}.")
    return listed
