"""The test sets that `valid`, `compare` and `score` read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from s2s_cli.options import READING, Options, corpus_paths
from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.data.corpus import Corpus, Pair
    from seq2seq.kernels import Workers
    from seq2seq.storage.loaded_model import LoadedModel


def open_corpora(options: Options, loaded: LoadedModel, settings: Options | None = None) -> list[Corpus]:
    """Those that the options name; or with none, the validation data in these settings."""
    from seq2seq.config.loading import check
    from seq2seq.config.settings import CorpusSettings, DataSettings, ReadingSettings
    from seq2seq.data.corpus import Corpus
    from seq2seq.data.monolingual import MonolingualCorpus

    paths = corpus_paths(options["source"], options["target"], options["data"])
    corpora = [check(CorpusSettings, where, "--") for where in paths]
    reading = loaded.text.model_dump(include=set(READING))
    if not paths and settings:
        data = check(DataSettings, {"train": "unused", **settings.get("data", {})}, "data.")
        corpora, reading = data.valid or [], reading | data.model_dump(include=set(READING), exclude_unset=True)
    prose = loaded.network.config.encoder is None
    if prose and not (corpora and corpora[0].path):
        raise InputError("This is a language model. Give the text to score with --data.")
    if not corpora:
        raise InputError("Give the pairs to score: --source with --target, or --data.")
    checked = check(ReadingSettings, reading | {key: options[key] for key in READING if options[key]}, "--")
    return [(MonolingualCorpus if prose else Corpus)(where, checked) for where in corpora]


def read_test_set(options: Options, corpora: list[Corpus], lowercase: bool) -> tuple[list[Pair], list[list[str]]]:
    """Return the pairs, and each version of their references.

    Several targets are several references; the corpora of a config follow one another.
    """
    from seq2seq.inference.test_files import _pairs_to_score as pairs_to_score

    groups = [[one] for one in corpora] if options["target"] else [corpora]
    versions = [pairs_to_score(group, lowercase) for group in groups]
    return versions[0], [[pair.target for pair in pairs] for pairs in versions]


def translate_test_set(
    options: Options,
    loaded: LoadedModel,
    workers: Workers,
    corpora: list[Corpus],
    pairs: list[Pair],
    search: Options,
) -> list[str]:
    """Translate as `s2s test` would, which for a catalogue means with its placeholders and line breaks kept."""
    from seq2seq.inference.corpus_translation import translate_corpus
    from seq2seq.inference.model import Model

    return translate_corpus(Model(loaded, workers), corpora, pairs, search)
