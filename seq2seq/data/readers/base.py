"""What every reader takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.errors import InputError

# A pair as the file has it: its line, source and target; and, if the file itself says that it is no translation, why.
# A plain tuple, since there are millions.
Entry = tuple[int, str, str, str | None]

UNTRANSLATED, FUZZY = "untranslated", "fuzzy"


@dataclass
class Document:
    """One file, as it is being read."""

    path: Path
    settings: ReadingSettings
    log: Callable[[str], None]
    direction: tuple[str | None, str | None] = (None, None)  # the languages being read, where the file names them

    def note(self, message: str) -> None:
        """Tell the user what has been assumed."""
        self.log(f"{self.path}: {message}")

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def take_languages(self, source: str | None, target: str | None) -> None:
        self.direction = source, target
        self.note(f"reading {source or 'an unnamed language'} to {target or 'an unnamed language'}.")


class NotACorpusError(InputError):
    """The file holds no pairs at all. In a folder, such as a README, it is passed over."""


Reader = Callable[[Document], Iterator[Entry]]
