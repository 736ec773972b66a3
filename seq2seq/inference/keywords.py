"""The keyword arguments of `Model.search` and its relatives: their types, their checks, and the options they give.

Each keyword is an option of `s2s test`, with underscores for its dashes. Errors name the option as the command has it.
"""

import difflib
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from seq2seq.arguments import as_path, as_texts
from seq2seq.config.settings import ReadingSettings
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.inference.glossary import Glossary
from seq2seq.inference.memory import Memory
from seq2seq.inference.options import TUNED, DecodingOptions
from seq2seq.search.sampling import SamplingOptions
from seq2seq.storage.loaded_model import TextProfile
from seq2seq.text.normalization import normalize

if TYPE_CHECKING:
    from seq2seq.text.placeholders import Placeholders

# A glossary or a memory: the path of a file, or a mapping from each source to one translation or to several.
Lookup = str | os.PathLike[str] | Mapping[str, str | Sequence[str]]
Columns = str | Sequence[int | str]


class TranslateKeywords(TypedDict, total=False):
    """The options that `Model.translate` takes beyond those in its signature."""

    nbest: int
    min_length_ratio: float | None
    alignment: bool
    raw: bool
    guard: bool
    min_confidence: float | None
    precision: Literal["float32", "int8"] | None
    sample: bool
    temperature: float
    top_k: int | None
    top_p: float
    seed: int | None
    placeholders: bool | None
    protect: str | Sequence[str] | None
    glossary: Lookup | None
    memory: Lookup | None
    glossary_columns: Columns | None
    memory_columns: Columns | None
    source_lang: str | None
    target_lang: str | None
    encoding: str | Sequence[str] | None


class DecodingKeywords(TranslateKeywords, total=False):
    """All decoding options. None stands for an option's default."""

    beam: int | None
    length_penalty: float | None
    max_length: int | None
    batch_tokens: int | None
    no_repeat_ngram: int | None
    split_sentences: bool


Keywords = Mapping[str, Any]

NAMES = tuple(DecodingKeywords.__annotations__)
_SEARCH = ("beam", "nbest", "max_length", "batch_tokens", "split_sentences", *TUNED)
_SAMPLING = ("temperature", "top_k", "top_p", "seed")

# The types of the keywords that nothing else checks, and how an error describes them. Each may be None too.
_FLAG = (bool, "True or False")
_LOOKUP = (str | os.PathLike | Mapping, 'the path of a file, or a mapping such as {"dog": "Hund"}')
_LANGUAGE = (str, 'a language tag such as "de"')
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("alignment", "raw", "guard", "sample", "placeholders"), _FLAG),
    **dict.fromkeys(("glossary", "memory"), _LOOKUP),
    **dict.fromkeys(("source_lang", "target_lang"), _LANGUAGE),
    **dict.fromkeys(("glossary_columns", "memory_columns"), (str | Sequence, 'two columns, such as "1,3"')),
    "protect": (str | Sequence, "a regular expression as a string, or a list of them"),
    "encoding": (str | Sequence, 'a name such as "latin-1"'),
}


def check_keywords(keywords: Keywords) -> None:
    """Refuse an unknown name or a wrong type. `decoding_options` checks the values."""
    for name, value in keywords.items():
        if name not in NAMES:
            raise ArgumentTypeError(f"There is no decoding option {name!r}. {_advice_for(name)}")
        if name == "split_sentences" and value is not None and not _is_truth_value(value):
            raise ArgumentTypeError(f"split_sentences must be True or False, not {value!r:.60}.")
        if name in _TYPES and value is not None:
            expected, description = _TYPES[name]
            if not isinstance(value, expected):
                raise ArgumentTypeError(f"{name} must be {description}, not {type(value).__name__}.")


def decoding_options(keywords: Keywords, profile: TextProfile, for_catalogue: bool = False) -> DecodingOptions:
    """Check the values of the keywords, and read the glossary and the memory for a model with this profile."""
    if for_catalogue and keywords.get("sample"):
        raise InputError("--sample does not apply to a catalogue, whose placeholders need beam search.")
    options = DecodingOptions(
        **{name: keywords[name] for name in _SEARCH if keywords.get(name) is not None},
        alignment=bool(keywords.get("alignment")),
        raw=bool(keywords.get("raw")),
        guard=bool(keywords.get("guard")),
        min_confidence=keywords.get("min_confidence"),
        sampling=_sampling(keywords),
        placeholders=_placeholders(keywords, for_catalogue),
    )
    # The files come last, so that a wrong number is reported before a large memory is read.
    return replace(options, glossary=_glossary(keywords, profile), memory=_memory(keywords, profile))


def with_languages(keywords: Keywords, direction: tuple[str | None, str | None]) -> Keywords:
    """Fill in the languages that the input names, so that the glossary and the memory are read in its direction."""
    source, target = direction
    return {
        **keywords,
        "source_lang": keywords.get("source_lang") or source,
        "target_lang": keywords.get("target_lang") or target,
    }


def reading_settings(keywords: Keywords, profile: TextProfile, columns: Columns | None = None) -> ReadingSettings:
    """Return how to read an input, a glossary or a memory. Its languages are the model's unless others are given."""
    languages = {name: keywords.get(name) or getattr(profile, name) for name in ("source_lang", "target_lang")}
    if not (keywords.get("encoding") or columns):  # Validating costs start-up time, and there is nothing to check.
        return ReadingSettings.model_construct(None, **languages)
    from seq2seq.config.loading import check

    return check(
        ReadingSettings, {"encoding": keywords.get("encoding") or "utf-8", "columns": columns, **languages}, "--"
    )


def _is_truth_value(value: object) -> bool:
    """Accept 0, 1 and NumPy's booleans too, which programs written for release 0.1.0 may pass."""
    return isinstance(value, numbers.Integral | np.bool_) and int(value) in (0, 1)


def _advice_for(unknown: str) -> str:
    if unknown in ("threads", "device"):
        return "Give it to seq2seq.load."
    if close := difflib.get_close_matches(unknown, NAMES, 1):
        return f"Did you mean {close[0]!r}?"
    return f"The options are {', '.join(sorted(NAMES))}."


def _sampling(keywords: Keywords) -> SamplingOptions | None:
    given = {name: keywords[name] for name in _SAMPLING if keywords.get(name) is not None}
    sampling = SamplingOptions(**given)
    if keywords.get("sample"):
        if keywords.get("beam") is not None:
            raise InputError("--beam has no effect with --sample. For several samples of each line, give --nbest.")
        return sampling
    for name, value in given.items():
        if value != getattr(SamplingOptions(), name):
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} has no effect on beam search. Add --sample, or leave it out.")
    return None


def _placeholders(keywords: Keywords, for_catalogue: bool) -> "Placeholders | None":
    """Return what to protect. Even with `placeholders=False`, a catalogue keeps its own codes and directives."""
    asked, patterns = keywords.get("placeholders"), keywords.get("protect") or ()
    if isinstance(patterns, str):
        patterns = [patterns]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise ArgumentTypeError(f"protect must be {_TYPES['protect'][1]}.")
    if patterns and asked is False:
        raise InputError("--protect cannot go with --no-placeholders. Give one of them.")
    if not (asked or patterns or for_catalogue):
        return None
    from seq2seq.text.placeholders import Placeholders  # Its patterns take time to compile.

    return Placeholders(patterns, usual=asked is not False)


def _glossary(keywords: Keywords, profile: TextProfile) -> Glossary | None:
    given = keywords.get("glossary")
    if not given:
        return None
    if isinstance(given, Mapping):
        lowercase = profile.lowercase
        pairs = ((normalize(term, lowercase), normalize(text, lowercase)) for term, text in _pairs(given, "glossary"))
        return Glossary(pair for pair in pairs if all(pair))
    from seq2seq.inference.lookup_files import read_glossary

    settings = reading_settings(keywords, profile, keywords.get("glossary_columns"))
    return read_glossary(as_path(given), settings, profile.lowercase)


def _memory(keywords: Keywords, profile: TextProfile) -> Memory | None:
    given = keywords.get("memory")
    if not given:
        return None
    if isinstance(given, Mapping):
        memory = Memory()
        for source, translation in _pairs(given, "memory"):
            memory.add(source, translation)
        return memory
    from seq2seq.inference.lookup_files import read_memory

    return read_memory(as_path(given), reading_settings(keywords, profile, keywords.get("memory_columns")))


def _pairs(mapping: Mapping[Any, Any], name: str) -> Iterator[tuple[str, str]]:
    """Yield each source of a glossary or a memory with each of its translations."""
    for source, value in mapping.items():
        try:
            source, *translations = as_texts([source, *(value if isinstance(value, list | tuple) else [value])])
        except InputError:
            problem = f"{name} must map each text to a translation or a list of them, all as valid strings"
            raise ArgumentTypeError(f"{problem}, but it maps {source!r:.60} to {value!r:.60}.") from None
        for translation in translations:
            yield source, translation
