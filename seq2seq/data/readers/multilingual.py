"""Helpers for TMX and TBX, where an entry has text in any number of languages and two of them are read."""

from collections.abc import Collection

from seq2seq.data import languages
from seq2seq.data.readers.base import Document
from seq2seq.errors import InputError

MAX_VARIANTS = 100  # the most texts on one side of an entry, since each is paired with each on the other side


def asked_tags(document: Document) -> set[str]:
    """Return the language tags that the user asked for. A search for languages can stop once it has seen both."""
    return {languages.canonical(tag or "") for tag in (document.settings.source_lang, document.settings.target_lang)}


def take_languages(document: Document, tags: Collection[str], declared: str) -> tuple[set[str], set[str]]:
    """Choose the sources' tags and the targets'. `declared` is the language that the file calls its source."""
    source, target = document.settings.source_lang, document.settings.target_lang
    declared = languages.canonical(declared)
    if not source and declared in tags and not (target and declared in languages.find_all(target, tags, document.path)):
        source = declared
    sources, targets = languages.choose_all(tags, source, target, document.path)
    document.take_languages(sources[0] if len(sources) == 1 else source, targets[0] if len(targets) == 1 else target)
    return set(sources), set(targets)


def too_many_variants(document: Document, line: int) -> InputError:
    return document.error(line, f"the entry has more than the limit of {MAX_VARIANTS} texts in one language.")
