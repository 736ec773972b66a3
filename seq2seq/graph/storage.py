"""Reading and writing graph files, in the format that a file's suffix names."""

from pathlib import Path
from types import ModuleType

from seq2seq import files
from seq2seq.data.unpacking import MAX_WHOLE_BYTES, open_bytes
from seq2seq.errors import InputError, MalformedFileError, needs_extra
from seq2seq.graph import graphml, json_format
from seq2seq.graph.contents import Contents, check_contents
from seq2seq.graph.errors import META_GRAPH, SAVED_MODEL

SUFFIXES = (".graphml", ".json", ".pb", ".pbtxt")


def is_graph(path: Path) -> bool:
    """Return whether the path looks like a graph, so that `read` should open it or explain why it cannot."""
    return _is_saved_model(path) or (not path.is_dir() and path.suffix.lower() in (*SUFFIXES, ".meta"))


def read(path: Path) -> Contents:
    """Read a graph file and check it. Any fault of the file raises an InputError that names it."""
    if _is_saved_model(path):
        raise InputError(f"{path}: {SAVED_MODEL}")
    if path.suffix.lower() == ".meta":
        raise InputError(f"{path}: {META_GRAPH}")
    codec = _codec(path)
    if path.is_file():
        _check_size(path, path.stat().st_size)
    with open_bytes(path) as stream:
        content = stream.read(MAX_WHOLE_BYTES + 1)
    _check_size(path, len(content))
    try:
        if not content:
            raise InputError("The file is empty.")
        contents: Contents = codec.decode(content, path.suffix.lower())
        check_contents(contents)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is not a graph that s2s can read: it is nested too deeply.") from None
    except MalformedFileError as error:
        raise InputError(f"{path} is not a graph that s2s can read: {str(error).rstrip('.')[:300]}.") from None
    return contents


def write(path: Path, contents: Contents) -> None:
    content = _codec(path).encode(contents, path.suffix.lower())
    _check_size(path, len(content))  # A larger file could not be loaded again.
    files.write_output(path, content)


def _codec(path: Path) -> ModuleType:
    """Return the module whose `encode` and `decode` handle this file's format."""
    match path.suffix.lower():
        case ".json":
            return json_format
        case ".graphml":
            return graphml
        case ".pb" | ".pbtxt":
            with needs_extra("graphdef", "A GraphDef"):
                from seq2seq.graph import graphdef
            return graphdef
    raise InputError(f"{path} is not named as a graph file, which ends in one of {', '.join(SUFFIXES)}.")


def _is_saved_model(path: Path) -> bool:
    return any(path.name == name or (path / name).exists() for name in ("saved_model.pb", "saved_model.pbtxt"))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_WHOLE_BYTES:
        raise InputError(f"{path}: the graph is larger than the limit of {MAX_WHOLE_BYTES // 10**6} MB for a file.")
