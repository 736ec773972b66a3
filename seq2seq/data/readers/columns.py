"""Choose the source and target columns of a table, or keys of a record, by their names."""

import re
from collections.abc import Sequence

from seq2seq.data import languages
from seq2seq.data.readers import contents
from seq2seq.data.readers.base import Document
from seq2seq.errors import InputError

_ROLE_WORDS = {
    "source": "source src input original from msgid word spelling grapheme graphemes lemma question prompt quelle "
    "quelltext ausgangstext",
    "target": "target tgt trg output translation translated to msgstr pronunciation phoneme phonemes ipa "
    "transliteration form answer response completion reference ziel zieltext übersetzung traduction traducción",
    "aside": "id ids idx key index nr num number row line # comment comments note notes context domain status date "
    "unnamed score attribution license licence author category features url kommentar notiz file filename path "
    "location identifier",
}
_ROLES = {word: role for role, words in _ROLE_WORDS.items() for word in words.split()}
_FILLERS = {"text", "texts", "sentence", "sentences", "segment", "phrase", "string", "term", "in"}
_NOT_LANGUAGES = {*_ROLES, *_FILLERS}
# Under these names, a value such as V.PST.3 is a bundle of features, and no key.
_GLOSS_NAMES = {"gloss", "glosses", "tag", "tags", "feats", "msd", "morphology"}
_LONGEST_NAME = 200  # characters


def how_to_choose(document: Document) -> str:
    """Return the sentence that ends a message about unclear columns."""
    return f"Name the two to read with {document.columns_hint()}, as numbers from 1 or names."


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def role(name: str) -> str | None:
    """Return "source" or "target" if the name says so, or "aside" for a column such as an id or a comment."""
    words = _words(name) if len(name) <= _LONGEST_NAME else []
    if {"lang", "language", "locale"} & set(words):
        return "aside"  # it holds tags, not text
    if words in (["text"], ["sentence"]):
        return "source"
    roles = {_ROLES[word] for word in words if word in _ROLES}
    if not all(word in _ROLES or word in _FILLERS or word.isdigit() or languages.is_language(word) for word in words):
        return "aside" if words[-1] == "id" and "_" in name else None
    return next((role for role in ("aside", "target", "source") if role in roles), None)


def qualified_role(name: str) -> str | None:
    """Return the role of a name that has a remark after it, such as `Target (reviewed)` or `Source - final`."""
    return role(re.split(r"[(\[]| [-–] ", name[:_LONGEST_NAME], maxsplit=1)[0])


def language(name: str, asked: Sequence[str | None] = ()) -> str | None:
    """Return the language tag in a name such as `de`, `pt_BR`, `German`, `text_en` or `Source (en-US)`."""
    if not name or len(name) > _LONGEST_NAME:
        return None
    if role(name) == "aside" and not (name.strip().casefold() == "id" and "id" in asked):
        return None
    bare = re.sub(r"[^\W_]+", lambda word: "" if word[0].casefold() in _NOT_LANGUAGES else word[0], name)
    for tag in (name.strip(), bare.strip(" _-.:()[]")):
        if languages.is_language(tag) or any(languages.language(tag) == languages.language(a) for a in asked if a):
            return tag
    return None


def is_usual(name: str, document: Document) -> bool:
    """Tell whether the name gives its column a role or a language."""
    return bool(role(name) or language(name, (document.settings.source_lang, document.settings.target_lang)))


def asked_for(document: Document) -> list[int | str]:
    """Return the columns that the user named. In a table to translate, the source stands in for the target."""
    asked = document.settings.all_columns
    return [asked[0], asked[0], *asked[2:]] if asked and document.sources_only else asked


def by_name(names: Sequence[str], wanted: str) -> int | None:
    """Return the place of this name. An exact match wins over one that differs in case or surrounding spaces."""
    if wanted in names:
        return names.index(wanted)
    folded = [name.strip().casefold() for name in names]
    return folded.index(wanted.casefold()) if wanted.casefold() in folded else None


def pick(names: Sequence[str], document: Document, ordered: bool) -> tuple[int | None, int | None]:
    """Return the places of the source and the target, or None for one that the names do not decide.

    In an `ordered` table of two languages, the first is the source unless the user has asked otherwise.
    """
    settings = document.settings
    asked = settings.source_lang, settings.target_lang
    tags = {tag: place for place, name in reversed(list(enumerate(names))) if (tag := language(name, asked))}
    if len(tags) > 2 and tags.get("No") == 0 and not any(asked):
        del tags["No"]  # a number, and not Norwegian
    sources, targets = ([place for place, name in enumerate(names) if role(name) == r] for r in ("source", "target"))
    if len(sources) == len(targets) == 1 and not (any(asked) and len(tags) > 1):
        for name in names:
            if not role(name) and (side := qualified_role(name)) in ("source", "target"):
                problem = f"the column '{name[:60]}' is not read, though it may be the {side}."
                document.warn(f"{problem} {how_to_choose(document)}")
        return sources[0], targets[0]
    if len(tags) > 1:
        if ordered and len(tags) == 2 and not any(asked):
            asked = min(tags, key=tags.__getitem__), None
        source, target = languages.choose(tags, *asked, document.path)
        return tags[source], tags[target]
    for places, side in ((sources, "source"), (targets, "target")):
        if not places:
            places += [place for place, name in enumerate(names) if not role(name) and qualified_role(name) == side]
    if len(targets) > 1 or len(sources) > 1:
        listing = ", ".join(names)[:300]
        raise InputError(f"{document.path} has several sources or targets: {listing}. {how_to_choose(document)}")
    for places, wanted in zip((sources, targets), asked, strict=True):
        places += [
            place for tag, place in tags.items() if wanted and languages.language(tag) == languages.language(wanted)
        ]
    return next(iter(sources), None), next(iter(targets), None)


def holds_features(name: str, values: Sequence[str]) -> bool:
    name, kind = name.strip().casefold(), contents.kind(values)
    are_glosses = name in _GLOSS_NAMES and kind == contents.KEYS and 2 * sum("." in one for one in values) > len(values)
    return name == "features" or kind == contents.FEATURES or are_glosses


def warn_of_features(document: Document, unused: str, choice: str) -> None:
    document.warn(
        f"{unused} seems to hold features, and is not read. "
        f"To join them to the source, give {document.columns_hint(choice)}."
    )


def direction(source: str, target: str, document: Document) -> tuple[str | None, str | None]:
    """Return the languages of the two columns that are read, if both names give one."""
    asked = document.settings.source_lang, document.settings.target_lang
    tags = language(source, asked), language(target, asked)
    return tags if all(tags) else (None, None)
