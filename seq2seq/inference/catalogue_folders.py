"""Filling in all catalogues of a folder, such as a product's `locale`."""

import logging
from collections.abc import Iterator
from pathlib import Path

from seq2seq.data import languages
from seq2seq.data.readers.folder import walk
from seq2seq.documents.base import Catalogue
from seq2seq.documents.formats import catalogue_kind
from seq2seq.documents.recognition import suffix_of
from seq2seq.errors import InputError
from seq2seq.inference.filling import Filled, Filler
from seq2seq.inference.reporting import first_few

log = logging.getLogger(__name__)

_FILES_NAMED = 3


def fill_folder(folder: Path, filler: Filler, knows_language: bool) -> Iterator[tuple[Path, Filled]]:
    """Yield each catalogue that the model can translate, filled in. All are read first, so a bad one stops the job.

    `knows_language` says whether the model or the user has named the target language.
    """
    catalogues: dict[Path, Catalogue] = {}
    others = []
    for path in walk(folder):
        if (kind := catalogue_kind(path)) and suffix_of(path) != ".pot":
            try:
                catalogues[path] = filler.open(path, kind)
            except languages.MissingLanguageError:
                others.append(str(path))
    if others or any(one.direction[1] for one in catalogues.values()):
        for path in [path for path, one in catalogues.items() if not one.direction[1]]:
            log.warning("%s names no target language, so it is taken for a template and left alone.", path)
            del catalogues[path]
    named = first_few(others, _FILES_NAMED)
    if not catalogues:
        those = f" in the model's languages. These are in others: {named}" if others else ""
        raise InputError(f"{folder} holds no PO or XLIFF file{those}.")
    targets = {languages.language(tag) for one in catalogues.values() if (tag := one.direction[1])}
    if len(targets) > 1 and not knows_language:
        raise InputError(
            f"{folder} has catalogues in {languages.listed(targets)}, and the model does not name its language. "
            "Give that with --target-lang."
        )
    if others:
        log.info("Left alone for their other languages: %s.", named)
    for path, catalogue in catalogues.items():
        log.info("Filling %s.", path)
        yield path, filler.fill(catalogue)
