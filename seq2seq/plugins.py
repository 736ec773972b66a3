"""Loading users' code, and the table of the model types that it has registered.

Code is loaded only from a file that the user names, or from the entry points of installed packages. A model folder or
a config can name a type, but never a file to run.
"""

import functools
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from seq2seq.errors import InputError, UnknownModelTypeError

ENTRY_POINT_GROUP = "seq2seq.plugins"
TYPE_NAME = r"[\w.-]{1,100}"

_model_types: dict[str, Any] = {}  # The values are subclasses of nn.EncoderDecoder, which lies above this module.
_origins: dict[str, str] = {}  # the class and the file that registered each type
_loaded_files: set[Path] = set()


def add_model_type(name: str, model: type) -> None:
    """Register a class. The same class may come again: from a notebook's cell that is run twice, or a file's copy."""
    file = getattr(sys.modules.get(model.__module__), "__file__", None)
    origin = f"{model.__qualname__} in {Path(file).name}" if file else model.__qualname__
    if name in _model_types and _origins[name] != origin:
        raise InputError(f"The model type {name} is already registered, by {_origins[name]}. Choose another name.")
    _model_types[name], _origins[name] = model, origin


def has_model_type(name: str) -> bool:
    if name not in _model_types:
        _load_entry_points()
    return name in _model_types


def model_type(name: str) -> Any:
    """Return the class that is registered under this name, or raise UnknownModelTypeError."""
    if not has_model_type(name):
        known = f" The registered types are: {', '.join(_model_types)}." if _model_types else ""
        failures = "".join(f" {failure}" for failure in _load_entry_points())
        raise UnknownModelTypeError(
            f"The model type '{name}' needs a plugin that is not loaded. Give --plugin with the file that registers "
            f"'{name}', or in Python, import that file first.{known}{failures}"
        )
    return _model_types[name]


def load_file(path: str | os.PathLike[str]) -> None:
    """Run a Python file as a module, unless it has been run already."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"The plugin {path} is not a file. Give the Python file that registers the model.")
    file = file.resolve()
    if file in _loaded_files:
        return
    # Ranks send models to each other as pickles, which find a class by its module. So the name must not depend on
    # the file's folder, which may differ between their hosts.
    name = f"s2s_plugin_{len(_loaded_files)}"
    spec = importlib.util.spec_from_file_location(name, file, loader=SourceFileLoader(name, str(file)))
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # The plugin may import the files beside it.
    with _reporting(str(path), file):
        spec.loader.exec_module(module)
    _loaded_files.add(file)


@functools.cache
def _load_entry_points() -> list[InputError]:
    """Import the installed plugins, and return the errors of those that fail, which must not block the others.

    This waits until a type is looked for, so that no other command is slowed.
    """
    from importlib.metadata import entry_points

    failures = []
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            with _reporting(f"{entry_point.name} ({entry_point.value})"):
                entry_point.load()
        except InputError as error:
            failures.append(error)
    return failures


@contextmanager
def _reporting(plugin: str, file: Path | None = None) -> Iterator[None]:
    """Turn an error in a plugin's import into one message that names the plugin and its line."""
    try:
        yield
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == file]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"The plugin {plugin} failed to load{where}: {type(error).__name__}: {error}") from error
