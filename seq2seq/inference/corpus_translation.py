"""Translating a test set exactly as `s2s test` would, so that its scores are those that a user gets."""

from collections import defaultdict
from collections.abc import Sequence

from seq2seq.data.corpus import Corpus, Origin, Pair
from seq2seq.documents.base import Source
from seq2seq.documents.formats import catalogues_in, has_catalogues
from seq2seq.inference.entries import translate_sources
from seq2seq.inference.keywords import Keywords, decoding_options, with_languages
from seq2seq.inference.reporting import log_entry_warnings, warn_if_read_backwards
from seq2seq.inference.translator import Translator
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.normalization import normalize


def translate_texts(translator: Translator, sources: Sequence[str], keywords: Keywords) -> list[str]:
    """Return the best translation of each source, and log how many had each warning."""
    (results,) = translator.stream([sources], decoding_options(keywords, translator.loaded.text))
    return [result.text for result in results]


def translate_corpus(
    translator: Translator, corpora: Sequence[Corpus], pairs: Sequence[Pair], keywords: Keywords
) -> list[str]:
    """Translate the sources of pairs that were read from these corpora. A catalogue's are translated as its entries."""
    if keywords.get("glossary") or keywords.get("memory") or translator.loaded.text.target_langs:
        keywords = with_languages(keywords, corpora[0].direction())
    translator = translator.for_language(keywords.get("target_lang"))
    if any(map(has_catalogues, corpora)):
        return _translate_entries(translator, corpora, pairs, keywords)
    return translate_texts(translator, [pair.source for pair in pairs], keywords)


def _translate_entries(
    translator: Translator, corpora: Sequence[Corpus], pairs: Sequence[Pair], keywords: Keywords
) -> list[str]:
    """Return a translation for each pair. Its placeholders and line breaks are kept while it is translated."""
    lowercase = translator.loaded.text.lowercase
    options = decoding_options(keywords, translator.loaded.text, for_catalogue=True)
    # A pair has only normalised text, so its source is looked up in the catalogue that it came from.
    in_catalogues: dict[tuple[Origin, int, str], Source] = {
        (path, line, normalize(source.text, lowercase)): source
        for corpus in corpora
        for path, catalogue in catalogues_in(corpus)
        for line, source in catalogue.sources()
    }
    sources = [in_catalogues.get((pair.file, pair.line, pair.source), Source(pair.source)) for pair in pairs]
    drafts = translate_sources(sources, translator, options)

    translations = []
    line_numbers: dict[WarningCode, list[int]] = defaultdict(list)
    for pair, source, draft in zip(pairs, sources, drafts, strict=True):
        text = source.text if WarningCode.UNTRANSLATED in draft.warnings else draft.text
        translations.append(normalize(text, lowercase))
        for code in draft.warnings:
            line_numbers[code].append(pair.line)
    log_entry_warnings(line_numbers, len(drafts))
    warn_if_read_backwards([line for draft in drafts for line in draft.lines], options)
    return translations
