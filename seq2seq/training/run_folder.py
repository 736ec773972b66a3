"""A run's output folder: the paths in it, the lock on it, and its log file."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from seq2seq import files
from seq2seq.errors import InputError

_LOG_TITLE = b"s2s training log\n"
# Any of these files shows that a folder is a run, even if its log has been emptied, if it has the given JSON key.
_EVIDENCE = {
    files.RUN_RECORD: b'"starts"',
    "data/manifest.json": b'"made_from"',
    f"checkpoints/step-*/{files.CHECKPOINT_STATE}": b'"optimizer_steps"',
    "checkpoints/step-*/config.json": b'"tokenizers"',
}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.log = path / files.RUN_LOG
        self.metrics = path / "metrics.jsonl"
        self.record = path / files.RUN_RECORD
        self.model = path / "model"  # the best model so far
        self.backup = path / "best.safetensors"  # a copy of its weights
        self.checkpoints = path / "checkpoints"
        self.data = path / "data"  # the corpus as token ids
        self.pairs = path / "pairs"  # the pairs that a program gave in memory
        self.samples = path / "samples"
        self.tensorboard = path / "tensorboard"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder and lock out other trainings. The system releases the lock if this process is killed."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            self._require_empty_or_run()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            self._start_log()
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
        """Remove the temporary files that a killed process left behind."""
        folders = (self.path, self.data, self.pairs, self.model, self.samples, self.checkpoints)
        for folder in (*folders, *self.checkpoints.glob("step-*")):
            files.remove_unfinished(folder)

    def _require_empty_or_run(self) -> None:
        """Refuse a folder with a user's files, since training overwrites and deletes files in it."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"output: {self.path} is a file. Name a new or empty folder.")
        if not files.is_empty(self.path) and not self._was_written_by_training():
            name = min(path.name for path in self.path.iterdir() if not path.name.startswith("."))
            raise InputError(
                f"output: {self.path} holds other files ({name}), and is no s2s run. Name a new or empty folder."
            )

    def _start_log(self) -> None:
        """Give a missing or empty log its title line, which marks the folder as a run."""
        if not self.log.exists():
            files.write_bytes(self.log, _LOG_TITLE)
        elif not self.log.stat().st_size:
            # The file is not replaced, since the shell may have it open as this process's output.
            with self.log.open("ab") as file:
                file.write(_LOG_TITLE)

    def _was_written_by_training(self) -> bool:
        """Look for proof in the content of the files. `files.is_run` goes by their names, which others use too."""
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
    """Return the first 16 MB of a file, or nothing if there is no such file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(2**24)


class _LogFile(logging.FileHandler):
    """Ignores write errors. The next checkpoint reports a full disk once, instead of a traceback for each line."""

    def handleError(self, record: logging.LogRecord) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()
