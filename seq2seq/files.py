"""Writing files so that a crash cannot leave them half done, and other small jobs with files."""

import hashlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seq2seq.errors import InputError, MalformedFileError

# These files mark a folder as a run or a checkpoint. The packages below training must know them, to leave them alone.
RUN_LOG, RUN_RECORD, CHECKPOINT_STATE = "train.log", "run.json", "state.json"

_UNFINISHED = ".s2s-unfinished-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a new folder. On success it is flushed to disk and renamed to `path`."""
    spare = _spare_name(path)
    try:
        yield spare
        for written in (*spare.iterdir(), spare) if spare.is_dir() else (spare,):
            flush(written)
        spare.replace(path)
        flush(path.parent)
    finally:
        _delete(spare)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Do as `replacing` does for a command's --output, which must be absent or an empty folder."""
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"--output {path} is already there. Name a new or empty folder.")
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        (probe := _spare_name(path)).touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"Cannot write --output {path}: {error.strerror}.") from None
    with replacing(path) as spare:
        yield spare
        if path.exists():
            path.rmdir()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as spare:
        spare.write_bytes(content)


def write_output(path: Path, content: bytes) -> None:
    """Write to a path that a user has named, and report a wrong path as their input."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, content)
    except (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def remove_folder(path: Path) -> None:
    """Rename the folder and then delete it, so that a crash leaves it either whole or gone."""
    _delete(path.rename(_spare_name(path)))


def remove_unfinished(folder: Path) -> None:
    """Clear away what a killed process was writing."""
    for path in list(folder.glob(f"{_UNFINISHED}*")):
        _delete(path)


def is_run(folder: Path) -> bool:
    """Tell whether a training run has claimed the folder. A user may have deleted its log."""
    return (folder / RUN_LOG).exists() or ((folder / RUN_RECORD).exists() and (folder / "checkpoints").exists())


def is_empty(folder: Path) -> bool:
    """Tell whether the folder is absent, or holds only what file systems and file managers put there themselves."""
    return not folder.exists() or all(path.name[0] == "." or path.name == "lost+found" for path in folder.iterdir())


def flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum(path: Path) -> int:
    """Return the file's CRC-32, which is quick to compute and is enough to detect damage."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return crc


def parse_json(content: bytes) -> Any:
    """Parse a file that we saved. Raises MalformedFileError if it is not JSON."""
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise MalformedFileError("it is nested too deeply" if isinstance(error, RecursionError) else error) from None


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _spare_name(path: Path) -> Path:
    return path.with_name(f"{_UNFINISHED}{secrets.token_hex(4)}")


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
