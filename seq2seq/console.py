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


@contextmanager
def showing_log() -> Iterator[None]:
    """Print the log, unless the application has set up logging of its own."""
    handler, level = _Console(), LOGGER.level
    if not LOGGER.hasHandlers():
        LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
