"""Translating running text: subtitles, a web page, or what a server is sent. Each passage becomes one `Line`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seq2seq.documents.formats import open_prose
from seq2seq.documents.passages import Passage, Translation
from seq2seq.documents.recognition import InputKind
from seq2seq.errors import InputError
from seq2seq.inference.keywords import Keywords, decoding_options, reading_settings
from seq2seq.inference.lines import Line
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.reporting import CheckCount, log_entry_warnings
from seq2seq.inference.translator import Translator
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.placeholders import Placeholders, Syntax


def translate_file(path: Path, kind: InputKind, translator: Translator, keywords: Keywords) -> bytes:
    """Return the whole content of a file of subtitles or HTML, translated."""
    if keywords.get("sample"):
        raise InputError("--sample does not apply to a document, whose markup needs beam search.")
    translator = translator.for_language(keywords.get("target_lang"))
    profile = translator.loaded.text
    options = replace(decoding_options(keywords, profile), split_sentences=True)
    language = profile.target_lang or keywords.get("target_lang")
    prose, encoding = open_prose(path, kind, reading_settings(keywords, profile), language)
    lines = translate_passages(prose.passages, translator, options)
    _log_outcome(prose.passages, lines, options)
    text = prose.translated([translation_of(line) for line in lines])
    if kind is InputKind.HTML:
        return text.encode(encoding, "xmlcharrefreplace")
    return text.encode()  # Subtitles declare no encoding, so they are written in UTF-8, as plain lines are.


def translate_passages(passages: Sequence[Passage], translator: Translator, options: DecodingOptions) -> list[Line]:
    """Return a finished line for each passage. One with tags inside has an alignment, if the model can give one."""
    lines = [_line(passage, options) for passage in passages]
    translator.run(lines, options)
    tagged = (line for line, passage in zip(lines, passages, strict=True) if passage.has_inner_tags)
    if unaligned := [line for line in tagged if line.alignment is None]:
        with suppress(InputError):  # A model with no attention has its tags placed by their position alone.
            translator.align(unaligned)
    return lines


def translation_of(line: Line, rank: int = 0) -> Translation | None:
    """Return the line's best candidate, or a later one. Only the best is aligned."""
    if WarningCode.UNTRANSLATED in line.warnings:
        return None
    if rank and len(line.nbest) > 1:
        return Translation(line.nbest[min(rank, len(line.nbest) - 1)].text)
    return Translation(line.translation, line.alignment or ())


def _line(passage: Passage, options: DecodingOptions) -> Line:
    placeholders = options.placeholders
    if passage.codes:
        codes = Syntax(codes="|".join(map(re.escape, passage.codes)))
        placeholders = (placeholders or Placeholders(usual=False)).with_syntax(codes)
    scan = placeholders.scan(passage.text) if placeholders else None
    return Line(passage.text, passage.line, scan, use_memory=not passage.codes)  # A match might lack the codes.


def _log_outcome(passages: Sequence[Passage], lines: Sequence[Line], options: DecodingOptions) -> None:
    line_numbers, to_check = defaultdict[WarningCode, list[int]](list), CheckCount("passages", options.min_confidence)
    for passage, line in zip(passages, lines, strict=True):
        to_check.add(bool(line.warnings), line.confidence)
        for code in line.warnings:
            line_numbers[code].append(passage.line)
    log_entry_warnings(line_numbers, len(lines), "passages")
    to_check.log()
