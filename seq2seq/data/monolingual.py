"""Monolingual text, for language models. It is read in short passages, so its lines may be of any length."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from seq2seq.caching import cached_property
from seq2seq.config.settings import DataSettings, ReadingSettings
from seq2seq.data.corpus import Corpus
from seq2seq.data.lines import text_blocks, without_cr_ends
from seq2seq.data.readers.folder import walk
from seq2seq.data.unpacking import open_bytes
from seq2seq.text.normalization import normalize_monolingual

PASSAGE = 1000  # the most characters in a passage
# No subword spans the point where a word ends and a space begins, so passages can be tokenised one by one.
# A passage ends before its last line end if it has one, and else before its last space.
_CUTS = [re.compile(r".*\S(?=\n)", re.DOTALL), re.compile(r".*\S(?=\s)", re.DOTALL)]


class MonolingualCorpus(Corpus):
    """A text file, or all the files in a folder."""

    @cached_property
    def files(self) -> list[Path]:
        (path,) = self.paths
        if not path.is_dir():
            return [path]
        others = self._excluded - {path.resolve()}
        return [file for file in walk(path) if not any(file.resolve().is_relative_to(other) for other in others)]

    def read_as_before(self, digest: str) -> None:
        """Do nothing, since every release reads monolingual text in the same way."""


def passages_of(corpus: Corpus, lowercase: bool) -> Iterator[str]:
    """Yield passages that together make up the normalised text. A file that lacks a final line end gets one."""
    for path in corpus.files:
        rest = ""
        for text in _blocks(path, corpus.settings.encoding_of(path), lowercase):
            rest, start = rest + text, 0
            while len(rest) - start > PASSAGE:
                found = filter(None, (cut.match(rest, start, start + PASSAGE + 1) for cut in _CUTS))
                stop = next((match.end() for match in found), start + PASSAGE)
                yield rest[start:stop]
                start = stop
            rest = rest[start:]
        if rest:
            yield rest if rest.endswith("\n") else rest + "\n"


def _blocks(path: Path, encoding: str, lowercase: bool) -> Iterator[str]:
    """Yield the file's normalised text, a block at a time."""
    held = ""
    with open_bytes(path) as stream:
        for block in without_cr_ends(text_blocks(stream, str(path), encoding), str(path)):
            text = held + block
            stop = _safe_cut(text)
            yield normalize_monolingual(text[:stop], lowercase)
            held = text[stop:]
    yield normalize_monolingual(held, lowercase)


def open_monolingual(settings: DataSettings) -> tuple[list[Corpus], list[Corpus], ReadingSettings]:
    """Return the training corpora, the validation corpora and the reading settings, as `open_corpora` does."""
    valid: list[Corpus] = [MonolingualCorpus(where, settings) for where in settings.valid or ()]
    excluded = [path for corpus in valid for path in corpus.paths]
    return [MonolingualCorpus(where, settings, excluded) for where in settings.train], valid, settings


def _safe_cut(text: str) -> int:
    """Return a place near the end of the text where the two halves can be normalised separately.

    It separates no CR from its LF, and no accent or jamo from its letter. If possible, it is between two words.
    """
    late = max(len(text) - PASSAGE, 0)
    if space := max(text.rfind(" ", late), text.rfind("\n", late)) + 1:
        return space
    for place in range(len(text) - 1, late, -1):
        if unicodedata.category(text[place])[0] != "M" and not "\u1160" <= text[place] <= "\u11ff":
            return place
    return late
