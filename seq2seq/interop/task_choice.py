"""Telling a pretrained model what to do: the languages that it is to translate between, or T5's task prefix."""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

from seq2seq.config.protections import WITHOUT_TRAINING, Protection
from seq2seq.data import languages
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.errors import InputError
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

log = logging.getLogger(__name__)

_TRANSLATION = re.compile(r"translate (.+) to (.+):")
_MAX_PREFIX_TOKENS = 100


class TaskChoice(NamedTuple):
    source_lang: str | None = None
    target_lang: str | None = None
    prefix: str | None = None  # It wins over the one that the languages give. An empty one means none.


def with_task(loaded: LoadedModel, asked: TaskChoice, name: str) -> LoadedModel:
    """Return the model as one that does this task without being told. It shares the weights."""
    source = loaded.tokenizers.source
    if isinstance(source, T5Tokenizer):
        return _with_prefix(loaded, source, asked, name)
    if asked.prefix:
        raise InputError(f"{name} takes no task prefix, which is for T5 models. Leave it out.")
    _warn_of_other_languages(loaded, asked, name)
    if isinstance(source, MarianTokenizer) and source.tags and not (asked.target_lang or source.default_tag):
        log.warning(
            "Begin each source with a language's tag, as in %s; or start again with --target-lang. The tags are: %s.",
            *(source.tags[0], ", ".join(tag[2:-2] for tag in source.tags)),
        )
    if isinstance(source, MarianTokenizer) and source.tags and asked.target_lang:
        tags = [tag for tag in source.tags if tag[2:-2] == asked.target_lang.strip("<>")]
        tags = tags or [tag for tag in source.tags if _is_same(tag[2:-2], asked.target_lang.strip("<>"))]
        if tags and source.default_tag not in tags:
            return replace(loaded, tokenizers=Tokenizers(source.changed(default_tag=tags[0]), loaded.tokenizers.target))
        if not tags:
            log.warning("%s has no tag for the target language %s, and has to learn it.", name, asked.target_lang)
    return loaded


def _with_prefix(loaded: LoadedModel, source: T5Tokenizer, asked: TaskChoice, name: str) -> LoadedModel:
    source_lang = asked.source_lang or loaded.text.source_lang
    target_lang = asked.target_lang or loaded.text.target_lang
    prefix = source.prefix if asked.prefix is None else normalize(asked.prefix)
    # A model that has been given another task, such as summaries, keeps it whatever languages a file names.
    if asked.prefix is None and target_lang and (not prefix or _TRANSLATION.fullmatch(prefix)):
        names = [languages.english_name(tag) for tag in (source_lang or "en", target_lang)]
        if names[0] != names[1]:
            prefix = "translate {} to {}:".format(*names)
    if prefix == source.prefix:
        return loaded
    changed = source.changed(prefix=prefix)
    if changed.prefix_length > _MAX_PREFIX_TOKENS:
        raise InputError(f"The task prefix has {changed.prefix_length} tokens, past the limit of {_MAX_PREFIX_TOKENS}.")
    if changed.unknown in changed.encode([""])[0]:
        raise InputError(f"The task prefix {prefix!r} has a character that {name} has no token for. Reword it.")

    facts: dict[str, object] = {}
    if found := _TRANSLATION.fullmatch(prefix):
        tags = [languages.language(one) if languages.is_language(one) else one for one in found.groups()]
        facts = {"source_lang": asked.source_lang or tags[0], "target_lang": asked.target_lang or tags[1]}
        if loaded.text.protections is None:  # They also stand in for the characters that T5 has no token for.
            facts["protections"] = tuple(one for one in Protection if one in WITHOUT_TRAINING)
        if prefix not in source.known_prefixes:
            _warn_of_unknown_direction(source, name, *found.groups())
    log.info("Each source gets %s.", f"the task prefix {prefix!r}" if prefix else "no task prefix")
    tokenizers, text = Tokenizers(changed, loaded.tokenizers.target), loaded.text.model_copy(update=facts)
    return replace(loaded, tokenizers=tokenizers, text=text)


def _warn_of_unknown_direction(source: T5Tokenizer, name: str, source_name: str, target_name: str) -> None:
    known = [" to ".join(found.groups()) for found in map(_TRANSLATION.fullmatch, source.known_prefixes) if found]
    log.warning(
        "%s is not known to translate %s to %s%s. Expect poor results without a long fine-tuning; a model of these "
        "languages, such as one of OPUS-MT, would be a better start.",
        *(name, source_name, target_name, f", but only {', '.join(known)}" if known else ""),
    )


def _warn_of_other_languages(loaded: LoadedModel, asked: TaskChoice, name: str) -> None:
    text = loaded.text
    for side, own, wanted in (
        ("from", text.source_lang, asked.source_lang),
        ("into", text.target_lang, asked.target_lang),
    ):
        if own and wanted and not _is_same(own, wanted):
            log.warning("%s translates %s %s, and not %s. It has to learn that language.", name, side, own, wanted)


def _is_same(tag: str, other: str) -> bool:
    return languages.language(tag) == languages.language(other)
