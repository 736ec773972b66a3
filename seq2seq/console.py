"""The toolkit's log on standard error."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

LOGGER = logging.getLogger("seq2seq")


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        with suppress(OSError):  # A terminal that has gone is no reason to lose a run.
            # tqdm keeps a progress bar below the lines. It is slow to import, and without it there is no bar.
            if tqdm := getattr(sys.modules.get("tqdm"), "tqdm", None):
                tqdm.write(text, sys.stderr)
            elif sys.stderr:
                sys.stderr.write(text + "\n")


class _Application(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.root.handle(record)


class _SharedSetup:
    """The logger belongs to the process, so the first of several threads sets it up, and the last puts it back."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(_set_up())
            self._users += 1

    def __exit__(self, *details: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_SETUP = _SharedSetup()


def showing_log() -> AbstractContextManager[None]:
    """Print the log; or, if the application has set up logging, pass on as much as that asks for.

    Either way the logger lets all progress through, since train.log is to have it.
    """
    return _SETUP


@contextmanager
def _set_up() -> Iterator[None]:
    level, propagate = LOGGER.level, LOGGER.propagate
    handler = _Application(LOGGER.getEffectiveLevel()) if LOGGER.hasHandlers() else _Console()
    if propagate:
        LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        LOGGER.propagate = propagate


@contextmanager
def silenced() -> Iterator[None]:
    level = LOGGER.level
    LOGGER.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        LOGGER.setLevel(level)
