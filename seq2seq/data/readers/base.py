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
MISSING = "missing"  # a cell stands for a missing value, as NA does; that side of the entry is then empty


@dataclass
class Document:
    """One file, as it is being read."""

    path: Path
    settings: ReadingSettings
    log: Callable[[str], None]
    direction: tuple[str | None, str | None] = (None, None)  # the languages being read, where the file names them
    log_warning: Callable[[str], None] | None = None  # without it, warnings go to `log`
    in_folder: bool = False  # whether it was found in a folder, and not named by the user
    sources_only: bool = False  # whether it is a table to translate, which needs no targets and must lose no row
    takes_first_columns: bool = False  # of a table whose columns are unclear, instead of asking for --columns

    @property
    def encoding(self) -> str:
        """The one that the settings give for this file. It holds unless the file declares its own."""
        return self.settings.encoding_of(self.path)

    def note(self, message: str) -> None:
        """Tell the user what has been assumed."""
        self.log(f"{self.path}: {message}")

    def warn(self, message: str) -> None:
        """Tell the user that what has been assumed may well be wrong."""
        (self.log_warning or self.log)(f"{self.path}: {message}")

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def take_languages(self, source: str | None, target: str | None) -> None:
        self.direction = source, target
        if not self.in_folder:  # one line names the languages of a whole folder
            self.note(f"reading {describe_direction(source, target, self.settings)}.")


def describe_direction(source: str | None, target: str | None, settings: ReadingSettings) -> str:
    """Return words such as "en to de". A language that the file does not name is the one that was asked for."""
    tags = source or settings.source_lang, target or settings.target_lang
    return " to ".join(tag or "an unnamed language" for tag in tags)


class NotACorpusError(InputError):
    """The file holds no pairs at all. In a folder, such as a README, it is passed over."""


class UnclearColumnsError(InputError):
    """A table names no languages, and --columns has to say which two of its columns hold the pairs."""


Reader = Callable[[Document], Iterator[Entry]]
