"""The work of /translate: from a request's texts, through the corrections and the batcher, to its answer."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seq2seq.documents.html import HtmlPage
from seq2seq.documents.passages import MAX_PASSAGE_CHARACTERS, Passage, Prose
from seq2seq.documents.plain import PlainText
from seq2seq.inference.lines import Line
from seq2seq.inference.prose import translation_of
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.serving.batcher import Batcher, Search
from seq2seq.serving.corrections import Corrections

Answer = dict[str, Any]  # for one text, with the keys of the response
T = TypeVar("T")


async def translate(
    texts: Sequence[str], is_html: bool, search: Search, batcher: Batcher, corrections: Corrections | None
) -> list[Answer]:
    """A correction may be of a whole text, or of one of its passages. In HTML it is always taken for text."""

    def corrected(text: str, exactly: bool = False) -> str | None:
        return corrections.find(search.pair.directions, text, exactly) if corrections else None

    def parse() -> list[Prose | str]:
        language = search.pair.target if search.pair.names_target else None
        return [
            HtmlPage(text, language) if is_html else corrected(text, exactly=True) or PlainText(text) for text in texts
        ]

    is_large = sum(map(len, texts)) > MAX_PASSAGE_CHARACTERS
    documents = await _off_the_loop(parse, is_large)
    passages = [passage for one in documents if isinstance(one, Prose) for passage in one.passages]
    lines = {one: _answered(one, text) for one in passages if not one.codes and (text := corrected(one.text))}
    others = [passage for passage in passages if passage not in lines]
    lines |= zip(others, await batcher.translate(search, others), strict=True)

    def answers() -> list[Answer]:
        return [
            _answer(one, [lines[passage] for passage in one.passages], search)
            if isinstance(one, Prose)
            else _as_is(one)
            for one in documents
        ]

    return await _off_the_loop(answers, is_large)


async def _off_the_loop(work: Callable[[], T], is_large: bool) -> T:
    """Only large work is worth the time that it takes to wake a thread."""
    return await asyncio.to_thread(work) if is_large else work()


def _answered(passage: Passage, correction: str) -> Line:
    line = Line(passage.text)
    line.answer(correction)
    return line


def _as_is(correction: str) -> Answer:
    return {"translatedText": correction, "confidence": 1.0, "warnings": [], "alternatives": [], "alignment": []}


def _answer(document: Prose, lines: Sequence[Line], search: Search) -> Answer:
    texts = (document.translated([translation_of(line, rank) for line in lines]) for rank in range(search.nbest))
    best, *others = dict.fromkeys(texts)
    return {
        "translatedText": best,
        "confidence": min((line.confidence for line in lines), default=1.0),
        "warnings": [code.value for code in WarningCode if any(code in line.warnings for line in lines)],
        "alternatives": others,
        "alignment": _alignment(lines) if search.alignment else [],
    }


def _alignment(lines: Sequence[Line]) -> list[tuple[int, int]]:
    """Return the links of all passages, with the words counted through the whole text."""
    links, source_words, target_words = [], 0, 0
    for line in lines:
        links += [(source_words + source, target_words + target) for source, target in line.alignment or ()]
        source_words += len(line.source.split())
        target_words += len(line.translation.split())
    return links
