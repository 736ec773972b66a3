"""The corrections that users send: a file that only grows, and the newest of each source in memory."""

import logging
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from seq2seq import files
from seq2seq.config.settings import ReadingSettings
from seq2seq.data.readers import corrections
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.corrections import Correction
from seq2seq.data.readers.directions import Direction
from seq2seq.errors import InputError
from seq2seq.storage.protected_files import check_output
from seq2seq.text.normalization import normalize

log = logging.getLogger(__name__)


class Corrections:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._exact: dict[tuple[Direction, str], str] = {}
        self._by_normalized: dict[tuple[Direction, str], str] = {}
        check_output(path)
        if path.exists() and not (path.is_file() and _is_ours(path)):
            raise InputError(f"--corrections {path} holds something other than corrections. Name a new file.")
        try:
            self._file = path.open("ab+", buffering=0)
            self._file.seek(0)
            content = self._file.readall()
            if content and not content.endswith(b"\n"):
                self._mend_last_line(content)
            files.flush(path.resolve().parent)
        except OSError as error:
            raise InputError(f"Cannot write --corrections {path}: {error.strerror}.") from None
        for _, correction in corrections.records(Document(path, ReadingSettings(), log.warning)):
            self._remember(correction)
        log.info("%s has %d corrections.", path, len(self._exact))

    def add(self, correction: Correction) -> None:
        """Return only when the correction is on the disk. If that fails, raise OSError and leave the file as it was."""
        with self._lock:
            size, line = self._file.seek(0, os.SEEK_END), correction.to_line()
            try:
                while line:
                    line = line[self._file.write(line) :]
                os.fsync(self._file.fileno())
            except OSError:
                with suppress(OSError):
                    self._file.truncate(size)
                raise
            self._remember(correction)

    def find(self, directions: Iterable[Direction], source: str, exactly: bool) -> str | None:
        """Return the newest correction of this text. Unless `exactly`, its spacing may differ."""
        known, key = (self._exact, source) if exactly else (self._by_normalized, normalize(source))
        return next((known[direction, key] for direction in directions if (direction, key) in known), None)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _remember(self, correction: Correction) -> None:
        direction = correction.source_lang, correction.target_lang
        self._exact[direction, correction.source] = correction.target
        if "\n" not in correction.source.strip():
            self._by_normalized[direction, normalize(correction.source)] = correction.target

    def _mend_last_line(self, content: bytes) -> None:
        """An editor may have left the last line without its end, or a power cut may have left half of it."""
        start = content.rfind(b"\n") + 1
        if corrections.parse(content[start:].decode("utf-8-sig", "replace")):
            self._file.write(b"\n")
        else:
            log.warning("The last correction was cut off as it was written, and is removed.")
            self._file.truncate(start)


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(len(corrections.FIRST_KEY) + 3).removeprefix(b"\xef\xbb\xbf")
    return start.startswith(corrections.FIRST_KEY) or corrections.FIRST_KEY.startswith(start)
