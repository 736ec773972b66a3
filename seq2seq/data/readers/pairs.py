"""Read pairs that a program gives in memory, or that a run has saved for resuming."""

from collections.abc import Iterator

from seq2seq.config.pairs import Pairs
from seq2seq.data.lines import too_long
from seq2seq.data.readers.base import Document, Entry
from seq2seq.data.readers.missing import MissingValues


def read_pairs(document: Document, pairs: Pairs) -> Iterator[Entry]:
    """Yield the entries that a JSON Lines file of these pairs would give."""
    missing = MissingValues(document, (), has_null=True)
    has_warned = bool(document.settings.columns)
    for place, (source, target) in enumerate(pairs, 0 if document.in_memory else 1):
        if too_long(source + target):
            raise document.error(place, "the pair is longer than the limit of 1 MB. Put one sentence in each.")
        if not has_warned and "\t" in source:
            has_warned = True
            document.warn('a tab in a source is read as a space. If features follow it, set data.columns to "1+3,2".')
        yield missing.entry(place, source, target)
