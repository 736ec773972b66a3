"""What every reader takes (a `Document`) and yields (an `Entry` for each pair)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from seq2seq.config.settings import ReadingSettings
from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.data.readers.po_parser import Message

# (line, source, target, reason to skip). The text is as the file has it, and the reason is None unless the file itself
# marks the pair as no translation. It is a plain tuple for speed, since a corpus has millions.
Entry = tuple[int, str, str, str | None]

UNTRANSLATED, FUZZY = "untranslated", "fuzzy"
MISSING = "missing"  # a cell stands for a missing value, as NA does; that side of the entry is then empty

COLUMNS_OPTION = "--columns"


@dataclass
class Document:
    """One file that is being read: how to read it, where to send messages, and what the reader has found out."""

    path: Path
    settings: ReadingSettings
    log: Callable[[str], None]
    log_warning: Callable[[str], None] | None = None  # without it, warnings go to `log`
    in_folder: bool = False  # the file was found in a folder, and not named by the user
    in_memory: bool = False  # it is a list of pairs: `path` is only its name, and an entry's line is its index
    sources_only: bool = False  # it is a table to translate, which needs no targets and must lose no row
    takes_first_columns: bool = False  # if a table's columns are unclear, read the first two instead of refusing it
    columns_option: str = COLUMNS_OPTION  # the option that messages recommend for choosing columns

    # The reader sets these.
    direction: tuple[str | None, str | None] = (None, None)  # the languages being read, if the file names them
    messages: Sequence[Message] = ()  # those of a gettext catalogue, unless it is read in reverse

    @property
    def encoding(self) -> str:
        """The encoding that the settings give for this file. It applies unless the file declares its own."""
        return self.settings.encoding_of(self.path)

    def note(self, message: str) -> None:
        """Tell the user what has been assumed."""
        self.log(f"{self.path}: {message}")

    def warn(self, message: str) -> None:
        """Tell the user that what has been assumed may well be wrong."""
        (self.log_warning or self.log)(f"{self.path}: {message}")

    def columns_hint(self, value: str = "") -> str:
        """Return how a message names the option for columns, such as "--columns 1,2 (data.columns)"."""
        option = f"{self.columns_option} {value}".rstrip()
        return f"{option} (data.columns)" if self.columns_option == COLUMNS_OPTION else option

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, {'index' if self.in_memory else 'line'} {line}: {problem}")

    def take_languages(self, source: str | None, target: str | None) -> None:
        """Record the languages that the file is read in, and tell the user."""
        self.direction = source, target
        if not self.in_folder:  # a single message names the languages of a whole folder
            self.note(f"reading {describe_direction(source, target, self.settings)}.")


def describe_direction(source: str | None, target: str | None, settings: ReadingSettings) -> str:
    """Return words such as "en to de". A language that the file does not name is the one that was asked for."""
    tags = source or settings.source_lang, target or settings.target_lang
    return " to ".join(tag or "an unnamed language" for tag in tags)


class NotACorpusError(InputError):
    """The file holds no pairs at all. Such a file in a folder (a README, say) is passed over."""


class UnclearColumnsError(InputError):
    """A table names no languages, and --columns has to say which two of its columns hold the pairs."""


Reader = Callable[[Document], Iterator[Entry]]
