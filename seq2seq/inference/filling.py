"""Translating the entries that a catalogue lacks."""

import logging
import re
from collections.abc import Iterator, Sequence

from seq2seq.data.editing.base import Catalogue, Edit, Gap
from seq2seq.inference.guided import TERM_MISSING, UNKEPT, GuidedTranslator
from seq2seq.inference.translator import SearchOptions, Translation

log = logging.getLogger(__name__)


def fill(catalogue: Catalogue, translator: GuidedTranslator, options: SearchOptions) -> bytes:
    """The whole file. An entry gets all of its missing forms, or none."""
    edits: list[Edit] = []
    asked: dict[int, list[list[str]]] = {}
    for number, gap in enumerate(catalogue.gaps):
        recalled = list(_recall(gap, translator))
        if len(recalled) == len(gap.sources) and (found := catalogue.edits(number, recalled)):
            edits += found
        else:
            # Odd places hold what stays as it is: the breaks, and the space at either end.
            pattern = rf"(\A\s+|\s+\Z|{catalogue.breaks})"
            asked[number] = [re.split(pattern, _as_tags(source, gap)) for source in gap.sources]

    texts = list(dict.fromkeys(text for forms in asked.values() for parts in forms for text in parts[::2]))
    translated = dict(zip(texts, translator.translate(texts, options), strict=True))
    unkept, unwritable, lacking = [], [], []
    for number, forms in asked.items():
        gap, shortfalls = catalogue.gaps[number], {translated[text].shortfall for parts in forms for text in parts[::2]}
        if UNKEPT in shortfalls:
            unkept.append(gap.line)
        elif found := catalogue.edits(number, [_join(parts, translated) for parts in forms]):
            edits += found
            lacking += [gap.line] * (TERM_MISSING in shortfalls)
        else:
            unwritable.append(gap.line)

    total = len(catalogue.gaps)
    log.info(
        "Filled %d of %d untranslated entries, %d of them from the memory. They are marked for review.",
        *(total - len(unkept) - len(unwritable), total, total - len(asked)),
    )
    cannot_hold = "stay untranslated, since the file's encoding or markup cannot hold their translations"
    for lines, what in ((unkept, UNKEPT), (unwritable, cannot_hold), (lacking, TERM_MISSING)):
        if lines:
            log.warning(
                "%d entries %s: at line %s%s.",
                len(lines),
                what,
                ", ".join(map(str, lines[:10])),
                ", ..." * (len(lines) > 10),
            )
    return catalogue.edited(edits)


def _recall(gap: Gap, translator: GuidedTranslator) -> Iterator[str]:
    """Plural forms that share a source take the memory's translations of it in turn, as a catalogue lists them."""
    for form, source in enumerate(gap.sources):
        if known := translator.recall(source):
            text = known[min(gap.sources[:form].count(source), len(known) - 1)]
            yield source[: len(source) - len(source.lstrip())] + text + source[len(source.rstrip()) :]


def _as_tags(source: str, gap: Gap) -> str:
    """Tags keep their order in a translation, as inline elements must if they are to nest."""
    return re.sub(r"{(\d+)}", lambda code: f"<s2s:{code[1]}/>" if code[0] in gap.codes else code[0], source)


def _join(parts: Sequence[str], translated: dict[str, Translation]) -> str:
    text = "".join(part if place % 2 else translated[part].text for place, part in enumerate(parts))
    return re.sub(r"<s2s:(\d+)/>", r"{\1}", text)
