"""Reading a glossary or a translation memory. Either may be any file or folder that training takes."""

import logging
from pathlib import Path

from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data.corpus import Corpus, Skips
from seq2seq.data.readers.base import FUZZY, UNTRANSLATED, Document
from seq2seq.errors import InputError
from seq2seq.inference.glossary import Glossary
from seq2seq.inference.memory import Memory

log = logging.getLogger(__name__)


def read_glossary(path: Path, settings: ReadingSettings, lowercase: bool) -> Glossary:
    corpus = _open(path, settings, "--glossary")
    pairs = [(pair.source, pair.target) for pair in corpus.pairs(Skips(), lowercase) if pair.source and pair.target]
    if not pairs:
        raise _no_pairs(corpus, "--glossary")
    return Glossary(pairs)


def read_memory(path: Path, settings: ReadingSettings) -> Memory:
    """Read each file once, so that it may be a pipe."""
    corpus, memory = _open(path, settings, "--memory"), Memory()
    awaits_review = False
    for document, entries in corpus.documents():
        for _, source, target, reason_to_skip in entries:
            if not reason_to_skip:
                memory.add(source, target)
            awaits_review |= reason_to_skip in (FUZZY, UNTRANSLATED)
        _add_gettext_messages(memory, document)
    if not memory and awaits_review:  # A new language's catalogues are like that until their first review.
        log.warning("--memory %s has no finished translation yet. Drafts and fuzzy entries do not count.", corpus.name)
    elif not memory:
        raise _no_pairs(corpus, "--memory")
    return memory


def _add_gettext_messages(memory: Memory, document: Document) -> None:
    for message in document.messages:
        for number, form in message.forms.items():
            if form.text and "fuzzy" not in message.flags:
                memory.add_by_key((message.context, message.msgid, number), form.text)


def _open(path: Path, settings: ReadingSettings, flag: str) -> Corpus:
    corpus = Corpus(CorpusSettings(path=str(path)), settings)
    corpus.takes_first_columns = True  # A third column of notes is usual here.
    corpus.columns_option = f"{flag}-columns"
    return corpus


def _no_pairs(corpus: Corpus, flag: str) -> InputError:
    return InputError(f"{flag} {corpus.name} holds no pair of a source and its translation.")
