"""Translation: learning to write a target from a source, on pairs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seq2seq import machine
from seq2seq.config import choices, sizing
from seq2seq.config.loading import Tree, flatten, unflatten
from seq2seq.config.model import ModelConfig
from seq2seq.config.settings import DataSettings, Settings
from seq2seq.data.audit import Audit, audit
from seq2seq.data.corpus import open_corpora
from seq2seq.data.multilingual import by_language, tag_corpora
from seq2seq.data.prepare import read_held_out
from seq2seq.data.prepared import TokenizerOrigin
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.evaluation.metrics import Scores
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.tasks.base import VALIDATION_BATCH_TOKENS, Corpora, Task, TrainingData
from seq2seq.tasks.translation_data import TranslationData, read_valid
from seq2seq.tasks.translation_evaluator import TranslationEvaluator, as_flags


class TranslationTask(Task):
    name = "translation"
    model_noun = "translation model"
    score_names = tuple(name for name in Scores._fields if name != "languages")

    def defaults(self, given: Mapping[str, Any], parent: ModelConfig | None) -> Tree:
        automatic: Tree = {"data.protections": "auto", "data.augment": {}}
        vectors = given.get("model.vectors", {})
        if vectors.get("source") or vectors.get("target"):  # Pretrained vectors are for whole words.
            automatic["data.tokenizer"] = {"source": {"type": "word"}, "target": {"type": "word"}}
        return automatic

    def check_settings(self, settings: Settings) -> None:
        """Every setting goes with translation."""

    def open_corpora(self, data: DataSettings) -> Corpora:
        corpora = Corpora(*open_corpora(data))
        tag_corpora(corpora.train, corpora.valid)
        return corpora

    def prepare(
        self, settings: Settings, corpora: Corpora, folder: Path, origin: TokenizerOrigin, threads: int
    ) -> TrainingData:
        return TranslationData(settings.data, corpora, folder, origin, threads)

    def validate_again(
        self, loaded: LoadedModel, workers: Workers, settings: Settings, corpora: Corpora, folder: Path
    ) -> Scores | None:
        data = settings.data
        names = tag_corpora(corpora.train, corpora.valid, loaded.text.target_langs)
        valid = by_language(read_held_out(folder), names) if data.valid is None else read_valid(corpora, data)
        if not valid:
            return None
        return TranslationEvaluator(valid, data.max_length, loaded, workers).score(VALIDATION_BATCH_TOKENS)

    def audit(self, asked: Settings) -> Audit:
        # The tokenizer decides which pairs are too long, so it is chosen as `s2s train` would choose it.
        given = flatten(asked, given_only=True)
        in_force = choices.defaults(given, self) | given
        operations = (
            None if "data.tokenizer" in in_force else sizing.nominal_operations(asked.train, _expected_power(asked))
        )
        return audit(unflatten(in_force).data.with_corpora_of(asked.data), operations)

    def text_fields(self, loaded: LoadedModel) -> dict[str, Any]:
        fields = loaded.text.model_dump(
            mode="json", exclude_none=True, exclude={"has_lexicon", "target_langs", "original_tokens"}
        )
        if isinstance(source := loaded.tokenizers.source, T5Tokenizer):
            fields["task prefix"] = source.prefix or "none"
        if loaded.text.original_tokens:
            fields["added target tokens"] = loaded.tokenizers.target.size - loaded.text.original_tokens[1]
        if loaded.text.target_langs:
            fields["target_langs"] = ", ".join(loaded.text.target_langs)
        if loaded.shortlist:
            common, listed = len(loaded.shortlist.common), len(loaded.shortlist.targets) / loaded.tokenizers.source.size
            fields["shortlist"] = f"{common} common tokens, and {listed:.1f} more for the average source token"
        for tuned in loaded.search_defaults:
            fields["search" + (f" into {tuned.target_lang}" if tuned.target_lang else "")] = as_flags(tuned)
        return fields


def _expected_power(settings: Settings) -> int:
    """Return how many threads a run with these settings would count on. No device is opened."""
    if settings.device == "cpu":
        return settings.threads or machine.usable_cores()
    return sizing.power(settings.device.count(",") + 1, settings.device)
