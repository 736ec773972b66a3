"""The toolkit's log on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LOGGER = logging.getLogger("seq2seq")


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # which keeps a progress bar below the lines

        with suppress(OSError):  # a terminal that has gone is no reason to lose a run
            tqdm.write(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), sys.stderr)


class _Application(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.root.handle(record)


@contextmanager
def showing_log() -> Iterator[None]:
    """Print the log; or, if the application has set up logging, pass on as much as that asks for.

    Either way the logger lets all progress through, since train.log is to have it.
    """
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
