"""Finding and reading the files of a test set."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from seq2seq.arguments import as_path
from seq2seq.caching import cached_property
from seq2seq.config.loading import check
from seq2seq.config.settings import CorpusSettings, DataSettings, ReadingSettings
from seq2seq.data.corpus import Corpus, Pair, Skips
from seq2seq.data.monolingual import MonolingualCorpus, passages_of
from seq2seq.errors import InputError
from seq2seq.storage.loaded_model import TextProfile

log = logging.getLogger(__name__)

_READING_KEYS = set(ReadingSettings.model_fields)


class EvaluationFiles:
    """The files of a test set. The model's task decides whether they hold pairs or running text.

    `paths` is one file or folder, or a file of sources followed by a file for each version of the references. If it is
    empty, the validation data of `config` is used. Languages, columns and encoding come from `flags`, or else from that
    config, or else from `text`, which is what the model remembers of its training data.
    """

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        flags: Mapping[str, Any],
        text: TextProfile,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self._places: Sequence[CorpusSettings] = [check(CorpusSettings, where, "--") for where in _as_corpora(paths)]
        self._several_references = len(self._places) > 1
        self.lowercase, self._text, self._asked_language = text.lowercase, text, flags.get("target_lang")
        reading = text.model_dump(include=_READING_KEYS)
        if not paths and config:
            data = check(DataSettings, {"train": "unused", **config.get("data", {})}, "data.")
            self._places = data.valid or []
            reading |= data.model_dump(include=_READING_KEYS, exclude_unset=True)
        reading |= {key: flags[key] for key in _READING_KEYS if flags.get(key)}
        self.reading = check(ReadingSettings, reading, "--")

    @cached_property
    def corpora(self) -> list[Corpus]:
        """The files, opened as pairs."""
        if not self._places:
            raise InputError("Give the pairs to score: --source with --target, or --data.")
        return [Corpus(where, self.reading) for where in self._places]

    def by_language(self) -> dict[str | None, list[Corpus]]:
        """Return the corpora by a multilingual model's target languages, or else all of them under None.

        If a language was asked for, the corpora that a config gives for others are left out.
        """
        if not self._text.target_langs:
            return {None: self.corpora}
        groups: dict[str | None, list[Corpus]] = {}
        for corpus in self.corpora:
            language = self._text.for_language(corpus.settings.target_lang or corpus.direction()[1]).target_lang
            groups.setdefault(language, []).append(corpus)
        if not self._asked_language:
            return groups
        if (asked := self._text.for_language(self._asked_language).target_lang) not in groups:
            raise InputError(f"data.valid has no corpus with the target_lang {asked}.")
        return {asked: groups[asked]}

    def read_pairs(self, corpora: Sequence[Corpus] | None = None) -> tuple[list[Pair], list[list[str]]]:
        """Return the pairs of these corpora, or else of all, and each version of their references.

        Several `--target` files are versions of the same references. The corpora of a config follow one another.
        """
        corpora = corpora or self.corpora
        groups = [[corpus] for corpus in corpora] if self._several_references else [corpora]
        versions = [_pairs_to_score(group, self.lowercase) for group in groups]
        return versions[0], [[pair.target for pair in pairs] for pairs in versions]

    def text_corpora(self) -> list[Corpus]:
        """Return the files, opened as running text."""
        if not (self._places and self._places[0].path):
            raise InputError("This is a language model. Give the text to score with --data.")
        return [MonolingualCorpus(where, self.reading) for where in self._places]


def read_test_pairs(corpora: Sequence[Corpus], lowercase: bool) -> tuple[list[str], list[str]]:
    """Return the sources and the references of these corpora, one after another."""
    pairs = _pairs_to_score(corpora, lowercase)
    return [pair.source for pair in pairs], [pair.target for pair in pairs]


def read_test_text(corpora: Sequence[Corpus], lowercase: bool) -> list[str]:
    """Return the running text of these corpora, as passages."""
    passages = [passage for corpus in corpora for passage in passages_of(corpus, lowercase)]
    if not any(map(str.strip, passages)):
        raise InputError(f"{', '.join(corpus.name for corpus in corpora)}: there is no text to score.")
    return passages


def _as_corpora(paths: Sequence[str | os.PathLike[str]]) -> list[dict[str, str]]:
    """Return the corpora as a config would name them."""
    for path in paths:
        as_path(path)  # which refuses anything else
    names = [os.fspath(path) for path in paths]
    if len(names) == 1:
        return [{"path": names[0]}]
    return [{"source": names[0], "target": target} for target in names[1:]]


def _pairs_to_score(corpora: Sequence[Corpus], lowercase: bool) -> list[Pair]:
    """Return every pair. One with an empty side gets a warning but is kept, since sacreBLEU would keep it too."""
    skips = Skips()
    pairs = [pair for corpus in corpora for pair in corpus.pairs(skips, lowercase)]
    for reason, count in skips.counts.items():
        log.info("%d entries are %s, and are not scored (%s).", count, reason, skips.where(reason))
    for pair in pairs:
        if not pair.source or not pair.target:
            skips.add("empty", pair.file, pair.line)
    if skips.counts["empty"] == len(pairs):
        raise InputError(f"{', '.join(corpus.name for corpus in corpora)}: there is no pair with both sides to score.")
    if count := skips.counts["empty"]:
        log.warning("%d of the pairs to score have an empty side (%s). They are kept.", count, skips.where("empty"))
    return pairs
