"""Read termbases in TBX 2 (<martif>) and TBX 3 (<tbx>)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from seq2seq.data import languages
from seq2seq.data.lines import too_long
from seq2seq.data.readers import multilingual, xml
from seq2seq.data.readers.base import UNTRANSLATED, Document, Entry, NotACorpusError
from seq2seq.data.readers.xml import Element

# Each tuple has the name in TBX 2, and then in TBX 3.
ROOTS = ("martif", "tbx")
_CONCEPTS = ("termEntry", "conceptEntry")
_LANGUAGE_SECTIONS = ("{*}langSet", "{*}langSec")

_STATUS_CATEGORIES = ("administrativeStatus", "normativeAuthorization", "usageStatus", "termStatus")
_UNWANTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read_tbx(document: Document) -> Iterator[Entry]:
    """Pair each source term of a concept with each of its target terms that may be used, the preferred one first."""
    root = xml.root_name(document)
    if root not in ROOTS:
        raise NotACorpusError(f"{document.path} is not TBX: its root is neither <martif> nor <tbx>.")
    source_tags, target_tags = _find_languages(document, root)
    for concept in xml.elements(document, root, *_CONCEPTS):
        terms = _terms(concept)
        sources, targets = (
            [t for tag in terms if tag in tags for t in terms[tag]] for tags in (source_tags, target_tags)
        )
        if max(len(sources), len(targets)) > multilingual.MAX_VARIANTS:
            raise multilingual.too_many_variants(document, concept.sourceline)
        targets = [term for term in targets if not _status(term).startswith(_UNWANTED)]
        targets.sort(key=lambda term: not _status(term).startswith("preferred"))
        pairs = list(product(_texts(document, sources), _texts(document, targets)))
        for source, target in pairs:
            yield concept.sourceline, source, target, None
        if not pairs:
            yield concept.sourceline, "", "", UNTRANSLATED


def _find_languages(document: Document, root: str) -> tuple[set[str], set[str]]:
    """Return the source and target tags. This takes a first pass, since a language may appear only at the end."""
    exact = multilingual.asked_tags(document)
    tags: set[str] = set()
    declared = ""
    for concept in xml.elements(document, root, *_CONCEPTS):
        declared = concept.getroottree().getroot().get(xml.XML_LANG, "")
        tags.update(_terms(concept))
        if exact <= tags:
            break
    if not tags:
        raise NotACorpusError(f"{document.path} has no terms.")
    # The root may say `en` where the terms say `en-US`.
    similar = [tag for tag in tags if languages.language(tag) == languages.language(declared)]
    return multilingual.take_languages(document, tags, similar[0] if len(similar) == 1 else declared)


def _terms(concept: Element) -> dict[str, list[Element]]:
    terms = defaultdict(list)
    for section in concept.iterchildren(*_LANGUAGE_SECTIONS):
        if tag := section.get(xml.XML_LANG) or section.get("lang"):
            terms[languages.canonical(tag)].extend(section.iter("{*}term"))
    return terms


def _status(term: Element) -> str:
    """Return the term's status in lower case. A category is the type of a <termNote>, or an element of its own."""
    for note in term.getparent().iter("{*}*"):
        if note.get("type") in _STATUS_CATEGORIES or xml.name(note) in _STATUS_CATEGORIES:
            return re.sub("[^a-z]", "", (note.text or "").lower())
    return ""


def _texts(document: Document, terms: list[Element]) -> list[str]:
    texts = ["".join(term.itertext()).strip() for term in terms]
    if any(map(too_long, texts)):
        raise document.error(terms[0].sourceline, "a term is longer than the limit of 1 MB.")
    return list(dict.fromkeys(filter(None, texts)))
