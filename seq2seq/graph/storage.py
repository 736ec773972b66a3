"""Graph files: which format a name stands for, and what all formats' errors have in common."""

import importlib
from pathlib import Path
from types import ModuleType

from seq2seq import files
from seq2seq.data.unpacking import MAX_WHOLE_BYTES, open_bytes
from seq2seq.errors import InputError, needs_extra
from seq2seq.graph.node import Contents, MalformedError

# The module that reads and writes each. They are imported when used, as protobuf is an extra.
FORMATS = {".graphml": "graphml", ".json": "document", ".pb": "graphdef", ".pbtxt": "graphdef"}

_ONLY_GRAPHDEF = "Only a plain GraphDef can be read: write one with tf.io.write_graph."
SAVED_MODEL = f"This is a TensorFlow SavedModel. {_ONLY_GRAPHDEF}"
META_GRAPH = f"This is a TensorFlow MetaGraph, as in a .meta file. {_ONLY_GRAPHDEF}"


def is_graph(path: Path) -> bool:
    """Whether `read` is what should open, or refuse, this path."""
    return _is_saved_model(path) or (not path.is_dir() and path.suffix.lower() in (*FORMATS, ".meta"))


def read(path: Path) -> Contents:
    if _is_saved_model(path) or path.suffix.lower() == ".meta":
        raise InputError(f"{path}: {SAVED_MODEL if _is_saved_model(path) else META_GRAPH}")
    module = _format(path)
    if path.is_file():
        _check_size(path, path.stat().st_size)
    with open_bytes(path) as stream:
        content = stream.read(MAX_WHOLE_BYTES + 1)
    _check_size(path, len(content))
    try:
        if not content:
            raise InputError("The file is empty.")
        contents: Contents = module.decode(content, path.suffix.lower())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is not a graph that s2s can read: it is nested too deeply.") from None
    except MalformedError as error:
        raise InputError(f"{path} is not a graph that s2s can read: {str(error).rstrip('.')[:300]}.") from None
    return contents


def write(path: Path, contents: Contents) -> None:
    content = _format(path).encode(contents, path.suffix.lower())
    _check_size(path, len(content))  # or it could not be loaded again
    files.write_output(path, content)


def _format(path: Path) -> ModuleType:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path} is not named as a graph file, which ends in one of {', '.join(FORMATS)}.")
    with needs_extra("graphdef", "A GraphDef"):
        return importlib.import_module(f"seq2seq.graph.{FORMATS[path.suffix.lower()]}")


def _is_saved_model(path: Path) -> bool:
    return any(path.name == name or (path / name).exists() for name in ("saved_model.pb", "saved_model.pbtxt"))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_WHOLE_BYTES:
        raise InputError(f"{path}: the graph is larger than the limit of {MAX_WHOLE_BYTES // 10**6} MB for a file.")
