"""Translating the entries of a catalogue: those that it lacks, to fill it in, or all of them, to score a model."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seq2seq.data.corpus import Corpus, Pair
from seq2seq.documents.base import Catalogue, Edit, Source
from seq2seq.documents.formats import catalogues_in
from seq2seq.inference.guided import IN_PARTS, TERM_MISSING, UNKEPT, GuidedTranslator
from seq2seq.inference.translator import SearchOptions
from seq2seq.text.normalization import normalize
from seq2seq.text.placeholders import Placeholders, Syntax

log = logging.getLogger(__name__)

_UNWRITABLE = "stay untranslated, since the file's encoding or markup cannot hold their translations"
_FULL_LINE = 40  # characters. Nobody wraps text more narrowly, so shorter lines are items of a list
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")


class Draft(NamedTuple):
    text: str
    recalled: bool  # whether it is the memory's
    shortfalls: set[str]  # what it lacks; with UNKEPT, its text must not be used


def fill(catalogue: Catalogue, translator: GuidedTranslator, options: SearchOptions) -> bytes:
    """Return the whole file, with the entries filled in that can be."""
    edits: list[Edit] = []
    filled, recalled, waiting = [], 0, list(range(len(catalogue.gaps)))
    lines: dict[str, list[int]] = defaultdict(list)  # by shortfall
    # The file may be unable to hold a translation from the memory, and the model then gets its turn.
    for use_memory in (True, False) if translator.guidance.memory else (False,):
        sources = [source for number in waiting for source in catalogue.gaps[number].sources]
        drafts, asked, waiting = iter(translate_sources(sources, translator, options, use_memory)), waiting, []
        for number in asked:
            gap = catalogue.gaps[number]
            forms = [next(drafts) for _ in gap.sources]
            shortfalls = set().union(*(form.shortfalls for form in forms))
            if UNKEPT in shortfalls:
                shortfalls = {UNKEPT}
            elif (found := catalogue.edits(number, [form.text for form in forms])) is not None:
                edits += found
                filled.append(number)
                recalled += all(form.recalled for form in forms)
            elif use_memory:
                waiting.append(number)
                continue
            else:
                shortfalls = {_UNWRITABLE}
            for shortfall in shortfalls:
                lines[shortfall].append(gap.line)

    total = len(catalogue.gaps)
    log.info(
        "Filled %d of %d untranslated entries, %d of them from the memory. They are marked for review.",
        *(len(filled), total, recalled),
    )
    for shortfall in (UNKEPT, _UNWRITABLE, IN_PARTS, TERM_MISSING):
        if places := sorted(lines[shortfall]):
            listed = ", ".join(map(str, [*places[:10], "..."] if len(places) > 10 else places))
            log.warning("%d of %d entries %s: at line %s.", len(places), total, shortfall, listed)
    translator.warn_of_unused_guidance()
    return catalogue.edited([*edits, *catalogue.header_edits(filled, edits)])


def translate_pairs(
    pairs: Sequence[Pair], corpora: Sequence[Corpus], translator: GuidedTranslator, options: SearchOptions, lower: bool
) -> list[str]:
    """Translate the sources of a test set as filling in its catalogues would, and normalise the results."""
    in_catalogues = {
        (path, line, normalize(source.text, lower)): source
        for corpus in corpora
        for path, catalogue in catalogues_in(corpus)
        for line, source in catalogue.sources()
    }
    sources = [in_catalogues.get((file, line, text), Source(text)) for text, _, file, line in pairs]
    drafts = translate_sources(sources, translator, options)
    for shortfall, count in Counter(shortfall for draft in drafts for shortfall in draft.shortfalls).items():
        log.warning("%d of %d entries %s.", count, len(drafts), shortfall)
    translator.warn_of_unused_guidance()
    return [
        normalize(source.text if UNKEPT in draft.shortfalls else draft.text, lower)
        for source, draft in zip(sources, drafts, strict=True)
    ]


def translate_sources(
    sources: Sequence[Source], translator: GuidedTranslator, options: SearchOptions, use_memory: bool = True
) -> list[Draft]:
    """Translate each source with its placeholders, its line breaks and the space at its ends kept."""
    usual = translator.guidance.placeholders or Placeholders(usual=False)
    protections = {syntax: usual.with_syntax(syntax) for syntax in {source.syntax for source in sources}}
    drafts: dict[int, Draft] = {}
    splits: dict[int, list[str]] = {}
    for i, source in enumerate(sources):
        if use_memory and (known := _recall(source, translator, protections[source.syntax])):
            drafts[i] = Draft(known, True, set())
        else:
            splits[i] = split(source, protections[source.syntax])

    asked: list[tuple[str, Syntax]] = list(
        dict.fromkeys((text, sources[i].syntax) for i, parts in splits.items() for text in parts[::2])
    )
    found = translator.translate_each(
        [text for text, _ in asked], [protections[syntax] for _, syntax in asked], options, use_memory
    )
    translated = dict(zip(asked, found, strict=True))
    for i, parts in splits.items():
        text, syntax = sources[i].text, sources[i].syntax
        translations = [translated[part, syntax] for part in parts[::2]]
        parts[::2] = [translation.text for translation in translations]
        shortfalls = {translation.shortfall for translation in translations if translation.shortfall}
        if not protections[syntax].agree(text, "".join(parts)):
            shortfalls.add(UNKEPT)
        drafts[i] = Draft("".join(parts), False, shortfalls)
    return [drafts[i] for i in range(len(sources))]


def split(source: Source, placeholders: Placeholders) -> list[str]:
    """Return the texts to translate at the even places, and at the odd ones what stays as it is between them."""
    text, parts, done = source.text, [], 0
    inside = bytearray(len(text) + 1)  # 1 where a cut would fall within a placeholder
    for start, stop, _ in placeholders.spans(text):
        inside[start + 1 : stop] = b"\1" * (stop - start - 1)
    for start, stop in sorted(_cuts(source)):
        if start >= done and not inside[start] and not inside[stop]:
            parts += [text[done:start], text[start:stop]]
            done = stop
    return [*parts, text[done:]]


def _cuts(source: Source) -> Iterator[tuple[int, int]]:
    text = source.text
    for space in re.finditer(r"\s+", text):
        start, stop = space.span()
        breaks = len(_LINE_BREAK.findall(space[0]))
        if start == 0 or stop == len(text) or breaks > 1:
            yield start, stop
        elif breaks:
            # A break only wraps a sentence if that has not ended, the line is full, and the next begins in lower case.
            is_full = start >= _FULL_LINE and "\n" not in text[start - _FULL_LINE : start]
            wraps = is_full and text[stop].islower() and text[start - 1] not in ".!?:"
            if not wraps:
                yield start, stop
    if source.separators:
        yield from (separator.span() for separator in re.finditer(source.separators, text))


def _recall(source: Source, translator: GuidedTranslator, placeholders: Placeholders) -> str | None:
    """Return the memory's translation of the same PO entry, or else of the same text."""
    text = source.text
    known = translator.guidance.entries.get(source.key) if source.key else None
    if known and (
        placeholders.agree(text, known)
        or (source.plural and placeholders.agree(source.plural, known, source.omissions))
    ):
        # gettext insists that both begin, and both end, with a line break or without one.
        if known.startswith("\n") == text.startswith("\n") and known.endswith("\n") == text.endswith("\n"):
            return known
    elif not (known := translator.recall(text, placeholders)):
        return None
    elif "\n" in text.strip():
        known = translator.guidance.layouts.get(known, known)
    return text[: len(text) - len(text.lstrip())] + known.strip() + text[len(text.rstrip()) :]
