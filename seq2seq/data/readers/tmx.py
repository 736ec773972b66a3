"""Read translation memories in TMX."""

from collections.abc import Iterator

from seq2seq.data import languages
from seq2seq.data.readers import multilingual, xml
from seq2seq.data.readers.base import UNTRANSLATED, Document, Entry, NotACorpusError
from seq2seq.data.readers.xml import Code, Element


def read_tmx(document: Document) -> Iterator[Entry]:
    sources, targets = _find_languages(document)
    for unit in xml.elements(document, "tmx", "tu"):
        segments = _segments(unit)
        firsts, seconds = ([segments[tag] for tag in segments if tag in tags] for tags in (sources, targets))
        if max(len(firsts), len(seconds)) > multilingual.MAX_VARIANTS:
            raise multilingual.too_many_variants(document, unit.sourceline)
        pairs = [xml.with_placeholders(document, first, second, _content) for first in firsts for second in seconds]
        for source, target in dict.fromkeys(pairs):  # en-GB and en-US often have the same text
            yield unit.sourceline, source, target, None
        if not pairs:
            yield unit.sourceline, "", "", UNTRANSLATED


def _find_languages(document: Document) -> tuple[set[str], set[str]]:
    """Return the source and target tags. This takes a first pass, since a language may appear only at the end."""
    exact = multilingual.asked_tags(document)
    tags: set[str] = set()
    declared = ""
    for element in xml.elements(document, "tmx", "header", "tu"):
        if xml.name(element) == "header":
            declared = element.get("srclang", "")
        tags.update(_segments(element))
        if exact <= tags:
            break
    if not tags:
        raise NotACorpusError(f"{document.path} has no translation units.")
    return multilingual.take_languages(document, tags, declared)


def _segments(unit: Element) -> dict[str, Element]:
    segments: dict[str, Element] = {}
    for variant in unit.iterchildren("{*}tuv"):
        tag, segment = variant.get(xml.XML_LANG) or variant.get("lang"), xml.child(variant, "seg")
        if tag and segment is not None:
            segments.setdefault(languages.canonical(tag), segment)
    return segments


def _content(segment: Element, opened: dict[str, Code] | None = None) -> Iterator[str | Code]:
    """Yield the segment's text and its inline codes.

    The same code in two languages is recognised by its `x` attribute, or else by its content. The `i` attribute ties
    a closing <ept> to its <bpt>.
    """
    opened = {} if opened is None else opened
    yield segment.text or ""
    for element in segment:
        kind = xml.name(element)
        code: Code = (kind, element.get("x") or "".join(element.itertext()))
        if kind == "hi":
            yield from _content(element, opened)
        elif kind == "ept":
            yield "end", opened.get(element.get("i"), code)
        else:
            if kind == "bpt":
                opened[element.get("i")] = code
            yield code
        yield element.tail or ""
