"""Translating the entries that a catalogue lacks."""

import itertools
import logging
import re
from collections.abc import Iterator, Mapping

from seq2seq.data.editing.base import Catalogue, Edit, Gap
from seq2seq.data.placeholders import Placeholders
from seq2seq.inference.guided import TERM_MISSING, UNKEPT, GuidedTranslator
from seq2seq.inference.translator import SearchOptions, Translation

log = logging.getLogger(__name__)

KEPT = r"<s2s:\d+/>"  # what a gap keeps verbatim travels as a tag, since tags keep their order


def fill(catalogue: Catalogue, translator: GuidedTranslator, options: SearchOptions) -> bytes:
    """The whole file. An entry gets all of its missing forms, or none. The translator has to protect `KEPT`."""
    placeholders = translator.guidance.placeholders
    assert placeholders
    edits: list[Edit] = []
    asked: dict[int, list[_Message]] = {}
    for number, gap in enumerate(catalogue.gaps):
        recalled = list(_recall(gap, translator))
        if len(recalled) == len(gap.sources) and (found := catalogue.edits(number, recalled)):
            edits += found
        else:
            asked[number] = [_Message(source, gap.verbatim, catalogue.breaks, placeholders) for source in gap.sources]

    texts = list(dict.fromkeys(text for forms in asked.values() for form in forms for text in form.texts))
    translated = dict(zip(texts, translator.translate(texts, options), strict=True))
    unkept, unwritable, lacking = [], [], []
    for number, forms in asked.items():
        gap, shortfalls = catalogue.gaps[number], {translated[text].shortfall for form in forms for text in form.texts}
        results = [form.join(translated) for form in forms]
        if UNKEPT in shortfalls or not all(map(placeholders.agree, gap.sources, results)):
            unkept.append(gap.line)
        elif found := catalogue.edits(number, results):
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
                "%d of %d entries %s: at line %s%s.",
                len(lines),
                total,
                what,
                ", ".join(map(str, lines[:10])),
                ", ..." * (len(lines) > 10),
            )
    return catalogue.edited(edits)


def _recall(gap: Gap, translator: GuidedTranslator) -> Iterator[str]:
    for form, source in enumerate(gap.sources):
        if gap.keys and gap.keys[form] in translator.guidance.entries:
            yield translator.guidance.entries[gap.keys[form]]
        elif known := translator.recall(source):
            yield source[: len(source) - len(source.lstrip())] + known[0] + source[len(source.rstrip()) :]


class _Message:
    """A source, cut into `texts` to translate, and what stays as it is: the breaks, and the space at either end."""

    def __init__(self, source: str, verbatim: str, breaks: str, placeholders: Placeholders) -> None:
        spans = placeholders.spans(source)
        cuts = [cut.span() for cut in re.finditer(rf"\A\s+|\s+\Z|{breaks}", source)]
        bounds = [0, *(at for cut in cuts if not any(a < cut[0] < b for a, b in spans) for at in cut), len(source)]
        parts = [source[start:stop] for start, stop in itertools.pairwise(bounds)]
        self._between, self._kept = [*parts[1::2], ""], list[str]()
        self.texts = [re.sub(f"{KEPT}|{verbatim}".rstrip("|"), self._keep, text) for text in parts[::2]]

    def _keep(self, found: re.Match[str]) -> str:
        self._kept.append(found[0])
        return f"<s2s:{len(self._kept) - 1}/>"

    def join(self, translated: Mapping[str, Translation]) -> str:
        whole = "".join(translated[text].text + after for text, after in zip(self.texts, self._between, strict=True))
        return re.sub(KEPT, lambda tag: self._kept[int(tag[0][5:-2])], whole)
