"""The errors that are reported without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the file, line or key, and the remedy."""


class TrainingError(RuntimeError):
    """A run cannot go on, though its input was sound. The message says what is safe and what to try."""


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Around the import of an optional package."""
    try:
        yield
    except ImportError as error:
        remedy = f'In a clone of s2s, run: pip install ".[{extra}]"'
        raise InputError(f"{what} needs the package {(error.name or extra).partition('.')[0]}. {remedy}") from None


@contextmanager
def memory_errors() -> Iterator[None]:
    """Turns a GPU's into a MemoryError. It is known by its name, so that PyTorch need not be imported."""
    try:
        yield
    except RuntimeError as error:
        if type(error).__name__ == "OutOfMemoryError":
            raise MemoryError(str(error)) from None
        raise
