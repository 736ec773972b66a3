"""Translation memories in TMX."""

from collections.abc import Iterator

from seq2seq.data import languages
from seq2seq.data.readers import xml
from seq2seq.data.readers.base import UNTRANSLATED, Document, Entry, NotACorpusError
from seq2seq.data.readers.xml import Code, Element


def read_tmx(document: Document) -> Iterator[Entry]:
    source, target = _find_languages(document)
    document.take_languages(source, target)
    for unit in xml.elements(document, "tmx", "tu"):
        segments = _segments(unit)
        if source in segments and target in segments:
            yield unit.sourceline, *xml.with_placeholders(document, segments[source], segments[target], _content), None
        else:
            yield unit.sourceline, "", "", UNTRANSLATED


def _find_languages(document: Document) -> tuple[str, str]:
    """A first pass, since a language may first appear in the last unit. It ends once both exact tags are seen."""
    source, target = document.settings.source_lang, document.settings.target_lang
    exact = {languages.canonical(tag or "") for tag in (source, target)}
    tags: set[str] = set()
    declared = ""
    for element in xml.elements(document, "tmx", "header", "tu"):
        if xml.name(element) == "header":
            declared = languages.canonical(element.get("srclang", ""))
        tags.update(_segments(element))
        if exact <= tags:
            break
    if not tags:
        raise NotACorpusError(f"{document.path} has no translation units.")
    if not source and declared in tags and not (target and languages.find(target, tags, document.path) == declared):
        source = declared
    return languages.choose(tags, source, target, document.path)


def _segments(unit: Element) -> dict[str, Element]:
    segments: dict[str, Element] = {}
    for variant in unit.iterchildren("{*}tuv"):
        tag, segment = variant.get(xml.XML_LANG) or variant.get("lang"), xml.child(variant, "seg")
        if tag and segment is not None:
            segments.setdefault(languages.canonical(tag), segment)
    return segments


def _content(segment: Element, opened: dict[str, Code] | None = None) -> Iterator[str | Code]:
    """Across languages a code is known by its `x`, or else by what it holds; `i` ties an ept to its bpt."""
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
