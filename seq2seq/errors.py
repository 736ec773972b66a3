"""The errors that are reported without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

# The modules that we import from the extras, and the package that brings each.
_OPTIONAL_PACKAGES = {
    "aiohttp": "aiohttp",
    "ctranslate2": "ctranslate2",
    "google": "protobuf",
    "google.protobuf": "protobuf",
    "huggingface_hub": "huggingface_hub",
    "matplotlib": "matplotlib",
    "mpi4py": "mpi4py",
    "tokenizers": "tokenizers",
    "torch": "torch",
}


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the file, line or key, and the remedy."""


class ArgumentTypeError(InputError, TypeError):
    """An argument of a public function has the wrong type. A program may catch it as either of its bases."""


class NewerFormatError(InputError):
    """A saved file is sound, but this installation cannot read it. It must never be treated as damaged."""


class UnknownModelTypeError(NewerFormatError):
    """A config or a saved model names a type that no loaded plugin has registered."""


class MalformedFileError(ValueError):
    """A saved file has failed one of our checks. Whoever opened it catches this, and says which file it is."""


class TrainingError(RuntimeError):
    """A run cannot go on, though its input was sound. The message says what is safe and what to try."""


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Wrap the import of an optional package, to say whether it is missing or is installed but cannot be imported."""
    try:
        yield
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name in _OPTIONAL_PACKAGES:
            remedy = f'In a clone of s2s, run: pip install ".[{extra}]"'
            raise InputError(f"{what} needs the package {_OPTIONAL_PACKAGES[error.name]}. {remedy}") from None
        raise TrainingError(
            f"{what} needs a package of the extra '{extra}', which is installed but fails to import: {error}"
        ) from error


@contextmanager
def memory_errors() -> Iterator[None]:
    """Turn PyTorch's OutOfMemoryError into a MemoryError. It is recognised by its name, to avoid importing PyTorch."""
    try:
        yield
    except RuntimeError as error:
        if type(error).__name__ == "OutOfMemoryError":
            raise MemoryError(str(error)) from None
        raise
