"""The language pairs that are served, and which of them a request asks for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seq2seq.config.settings import CorpusSettings
from seq2seq.data import languages
from seq2seq.data.corpus import Corpus
from seq2seq.data.readers.directions import Direction
from seq2seq.errors import InputError
from seq2seq.inference.keywords import Keywords, decoding_options, reading_settings
from seq2seq.inference.model import Model, translator_of
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.serving.errors import RequestError

UNNAMED = "und"  # the tag for an undetermined language
_DETECTED_CHARACTERS = 1000


@dataclass(frozen=True, eq=False)
class Pair:
    """One direction of one model. A side with no language has the code `und`, or as a target its model's name."""

    source: str
    target: str
    names_target: bool
    translator: Translator
    options: DecodingOptions
    directions: Sequence[Direction]  # A correction is stored with the first of these, and counts with any.

    def familiarity(self, text: str) -> float:
        """Return the share of the text's words, and to a small part of its letters, that the model has seen."""
        lexicon, words = self.translator.lexicon, re.findall(r"[^\W\d_]+", text[:_DETECTED_CHARACTERS])
        if not words:
            return 0.0
        letters = "".join(words)
        known_letters = sum(not lexicon.is_rare(letter) for letter in letters) / len(letters)
        return 0.8 * sum(map(lexicon.knows, words)) / len(words) + 0.2 * known_letters


class Pairs:
    def __init__(self, models: Mapping[str, Model], keywords: Keywords) -> None:
        """`models` are by their paths. The languages among the decoding options serve a model that has none."""
        sides = [
            one for path, model in models.items() for one in _sides(path, translator_of(model, keywords), keywords)
        ]
        is_single = len({(source, target) for _, source, target, _ in sides}) == 1
        self.all: list[Pair] = []
        paths: dict[tuple[str, str], str] = {}
        for path, source, target, translator in sides:
            own = {**keywords, "source_lang": source, "target_lang": target}
            options = decoding_options(own if is_single else _with_own_lookups(own, translator), translator.loaded.text)
            codes = _code(source) if source else UNNAMED, _code(target) if target else _name_of(path)
            if codes in paths:
                raise InputError(f"{paths[codes]} and {path} both translate {' to '.join(codes)}. Serve one of them.")
            paths[codes] = path
            directions = [(codes[0] if source else None, codes[1] if target or not is_single else None)]
            if is_single:  # The user may have named its languages only later.
                directions += [(None, codes[1]), (None, None)]
            self.all.append(Pair(*codes, target is not None, translator, options, directions))

    def find(self, source: str | None, target: str | None, text: str) -> Pair:
        """Return the pair for a request. With the source `auto`, its text decides."""
        if len(self.all) == 1 and not self.all[0].names_target:
            into = self.all  # Clients insist on languages, so any will do.
        elif target is None:
            raise RequestError("The parameter target is missing.")
        else:
            into = _closest(target, self.all, "target")
        unnamed = [pair for pair in into if pair.source == UNNAMED]
        if source is None and into and not unnamed:
            raise RequestError("The parameter source is missing.")
        found = into if source == "auto" else _closest(source or "", into, "source") or unnamed
        if not found:
            served = ", ".join(f"{pair.source} to {pair.target}" for pair in self.all)
            raise RequestError(f"These languages are not supported. This server translates {served}.")
        return max(found, key=lambda pair: pair.familiarity(text)) if len(found) > 1 else found[0]

    def detect(self, text: str) -> list[dict[str, Any]]:
        """Return each source language with its confidence from 0 to 100, the likeliest first."""
        best: dict[str, float] = {}
        for pair in self.all:
            best[pair.source] = max(best.get(pair.source, 0.0), pair.familiarity(text))
        ranked = sorted(best, key=lambda code: -best[code])
        return [{"confidence": round(100 * best[code], 1), "language": code} for code in ranked]

    def languages(self) -> list[dict[str, Any]]:
        """List the languages that are only targets too, since Weblate looks for both sides here."""
        codes = dict.fromkeys([*(pair.source for pair in self.all), *(pair.target for pair in self.all)])
        return [
            {"code": code, "name": _name(code), "targets": [pair.target for pair in self.all if pair.source == code]}
            for code in codes
        ]


def _sides(
    path: str, translator: Translator, keywords: Keywords
) -> Iterator[tuple[str, str | None, str | None, Translator]]:
    profile, asked = translator.loaded.text, keywords.get("target_lang")
    source = profile.source_lang or keywords.get("source_lang")
    if not profile.target_langs:
        yield path, source, profile.target_lang or asked, translator
        return
    for language in [asked] if asked else profile.target_langs:
        own = translator.for_language(language)
        yield path, source, own.loaded.text.target_lang, own


def _with_own_lookups(keywords: Keywords, translator: Translator) -> Keywords:
    """Leave out a glossary or a memory that lacks this pair's languages. One that names none cannot serve several."""
    own = dict(keywords)
    for name in ("glossary", "memory"):
        if not keywords.get(name):
            continue
        settings = reading_settings(keywords, translator.loaded.text, keywords.get(f"{name}_columns"))
        try:
            direction = Corpus(CorpusSettings(path=str(keywords[name])), settings).direction()
        except languages.MissingLanguageError:
            own[name] = None
            continue
        if not any(direction):
            raise InputError(
                f"--{name} {keywords[name]} does not name its languages, and several pairs are served. Give a TMX "
                "file, or a table with a language at the head of each column."
            )
    return own


def _closest(asked: str, pairs: Sequence[Pair], side: str) -> list[Pair]:
    """Return the pairs with this very language on that side. Otherwise de serves for de-AT, and pt-BR for pt."""
    name = languages.model_name(asked)
    names = {pair: languages.model_name(getattr(pair, side)) for pair in pairs}
    if exact := [pair for pair in pairs if names[pair] == name]:
        return exact
    bare = languages.language(name)
    return [pair for pair in pairs if languages.language(names[pair]) == bare and bare in (name, names[pair])]


def _code(tag: str) -> str:
    """Return the code as LibreTranslate spells it, such as de, pt-BR or zh-Hans."""
    language, *rest = languages.model_name(tag).split("-")
    if not languages.is_language(language):
        return languages.model_name(tag)
    return "-".join([language, *(part.upper() if len(part) == 2 else part.title() for part in rest)])


def _name(code: str) -> str:
    if code == UNNAMED:
        return "Text"
    name, qualifier = languages.english_name(code), code.partition("-")[2]
    return f"{name} ({qualifier})" if qualifier and name != code else name


def _name_of(path: str) -> str:
    folder = Path(path).resolve()
    return folder.parent.name if folder.name == "model" else folder.name
