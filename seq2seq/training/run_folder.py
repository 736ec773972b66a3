"""The folder that a run owns."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from seq2seq import files
from seq2seq.errors import InputError

_LOG_TITLE = b"s2s training log\n"
# The files that show a folder to be a run even if its log has been emptied, each with a key that its JSON has.
_EVIDENCE = {
    files.RUN_RECORD: b'"starts"',
    "data/manifest.json": b'"made_from"',
    f"checkpoints/step-*/{files.CHECKPOINT_STATE}": b'"optimizer_steps"',
    "checkpoints/step-*/config.json": b'"tokenizers"',
}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config, self.log, self.metrics = path / "config.yaml", path / files.RUN_LOG, path / "metrics.jsonl"
        self.model, self.checkpoints, self.data = path / "model", path / "checkpoints", path / "data"
        self.tensorboard, self.samples, self.record = path / "tensorboard", path / "samples", path / files.RUN_RECORD
        self.backup = path / "best.safetensors"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other trainings. The system lets go of the lock if this process is killed."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"output: {self.path} is a file. Name a new or empty folder.")
            if not files.is_empty(self.path) and not self._is_ours():
                name = min(path.name for path in self.path.iterdir() if path.name[0] != ".")
                raise InputError(
                    f"output: {self.path} holds other files ({name}), and is no s2s run. Name a new or empty folder."
                )
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            if not self.log.exists():
                files.write_bytes(self.log, _LOG_TITLE)
            elif not self.log.stat().st_size:
                with self.log.open("ab") as file:  # The shell may have it open too, as this process's output.
                    file.write(_LOG_TITLE)
        except filelock.Timeout:
            raise InputError(f"Another training is running in {self.path}. Stop it, or name another output.") from None
        except OSError as error:
            lock.release()
            raise InputError(f"output: cannot write to {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def logging(self, logger: logging.Logger) -> Iterator[None]:
        """Copy what this thread logs to train.log. Other threads may be training other runs."""
        try:
            handler = _LogFile(self.log, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise InputError(f"output: cannot write to {self.log}: {error.strerror}.") from None
        thread = threading.get_ident()
        handler.addFilter(lambda record: threading.get_ident() == thread)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            handler.close()

    def tidy(self) -> None:
        """Clear away what a killed process was writing."""
        for folder in (
            self.path,
            self.data,
            self.model,
            self.samples,
            self.checkpoints,
            *self.checkpoints.glob("step-*"),
        ):
            files.remove_unfinished(folder)

    def _is_ours(self) -> bool:
        if _beginning(self.log).startswith(_LOG_TITLE):
            return True
        return any(key in _beginning(path) for pattern, key in _EVIDENCE.items() for path in self.path.glob(pattern))


def name_for_damaged(path: Path, folder: Path | None = None) -> Path:
    """Return an unused name to keep a damaged file or folder under, in `folder` or else beside it."""
    aside, number = (folder or path.parent) / f"damaged-{path.name}", 1
    while aside.exists() or aside.is_symlink():
        number += 1
        aside = aside.with_name(f"damaged-{number}-{path.name}")
    return aside


def _beginning(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(2**24)


class _LogFile(logging.FileHandler):
    """A full disk is reported once, by the checkpoint that fails, and not with a traceback for each line."""

    def handleError(self, record: logging.LogRecord) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()
