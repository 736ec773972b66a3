"""What `Model.evaluate` and `Model.evaluate_corpus` do for each task. `evaluator_for` is where one is chosen."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from seq2seq.config.protections import Protection
from seq2seq.errors import InputError
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.corpus_translation import translate_corpus, translate_texts
from seq2seq.inference.evaluation import TestSet
from seq2seq.inference.evaluation_files import EvaluationFiles, read_test_text
from seq2seq.inference.keywords import Keywords, decoding_options
from seq2seq.inference.perplexity import TestText
from seq2seq.inference.robustness import measure_robustness
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize_monolingual

log = logging.getLogger(__name__)

ReferenceTexts = Iterable[str] | Iterable[Sequence[str]]
FileCheck = Callable[[list[Path]], None]

_NOT_OF_DECODING = ("precision", "source_lang", "target_lang", "encoding")  # the keywords that any model may be given


@dataclass(frozen=True)
class ModelEvaluator(ABC):
    """Scores a model with the options of one call. Its methods return the keys of `s2s valid --json`."""

    loaded: LoadedModel
    workers: Workers
    keywords: Keywords
    bleu_tokenizer: str | None
    with_items: bool
    with_robustness: bool

    @abstractmethod
    def on_texts(self, sources: Sequence[str], references: ReferenceTexts | None) -> dict[str, Any]:
        """Score the model on texts in memory."""

    @abstractmethod
    def on_files(self, files: EvaluationFiles, check_files: FileCheck | None) -> dict[str, Any]:
        """Score the model on files. `check_files` is given their paths before they are read."""


class _Outputs(NamedTuple):
    """The translations of a test set into one language."""

    translator: Translator
    test_set: TestSet
    hypotheses: Sequence[str]


class _TranslationEvaluator(ModelEvaluator):
    def on_texts(self, sources: Sequence[str], references: ReferenceTexts | None) -> dict[str, Any]:
        if references is None:
            raise InputError("This is a translation model, so evaluate needs references for the sources.")
        translator = Translator(self.loaded.for_language(self.keywords.get("target_lang")), self.workers)
        test_set = TestSet.from_texts(translator.loaded, sources, references, self.bleu_tokenizer)
        return self._scores({None: _Outputs(translator, test_set, translate_texts(translator, sources, self.keywords))})

    def on_files(self, files: EvaluationFiles, check_files: FileCheck | None) -> dict[str, Any]:
        if check_files:
            check_files([file for corpus in files.corpora for file in corpus.files])
        by_language, outputs = files.by_language(), {}
        if self.with_robustness and len(by_language) > 1:
            raise InputError("--robustness measures one language at a time. Choose it with --target-lang.")
        for language, corpora in by_language.items():
            pairs, references = files.read_pairs(corpora)
            translator = Translator(self.loaded.for_language(language), self.workers)
            test_set = TestSet(translator.loaded, [pair.source for pair in pairs], references, self.bleu_tokenizer)
            keywords = {**self.keywords, "target_lang": language} if language else self.keywords
            outputs[language] = _Outputs(translator, test_set, translate_corpus(translator, corpora, pairs, keywords))
        return self._scores(outputs)

    def _scores(self, outputs: Mapping[str | None, _Outputs]) -> dict[str, Any]:
        by_language = {name: one.test_set.evaluate(one.hypotheses, self.workers) for name, one in outputs.items()}
        scores = Scores.mean(by_language).as_dict()
        if self.with_items:
            items = (item for one in outputs.values() for item in one.test_set.item_results(one.hypotheses))
            scores["items"] = [item._asdict() for item in items]
        if self.with_robustness:
            ((translator, test_set, _),) = outputs.values()
            options = decoding_options(self.keywords, translator.loaded.text)
            if off := [name for name in Protection if name not in translator.protections(options)]:
                log.info("These protections are off, so some shares may be low by design: %s.", ", ".join(off))
            scores["robustness"] = measure_robustness(
                lambda lines: [result.text for result in translator.translate(lines, options)],
                test_set.sources,
                test_set.references,
                test_set.bleu_tokenizer,
            )
        return scores


class _LanguageModelEvaluator(ModelEvaluator):
    def on_texts(self, sources: Sequence[str], references: ReferenceTexts | None) -> dict[str, Any]:
        if references is not None:
            self.loaded.check_translates()
        self._check_options()
        if not any(map(str.strip, sources)):
            raise InputError("There is no text to score.")
        whole = "".join(text if text.endswith("\n") else text + "\n" for text in sources)  # as the lines of a file
        return self._scores([normalize_monolingual(whole, self.loaded.text.lowercase)])

    def on_files(self, files: EvaluationFiles, check_files: FileCheck | None) -> dict[str, Any]:
        self._check_options()
        corpora = files.text_corpora()
        if check_files:
            check_files([file for corpus in corpora for file in corpus.files])
        return self._scores(read_test_text(corpora, files.lowercase))

    def _check_options(self) -> None:
        """Refuse a request for translations. Decoding options only earn a warning, since `s2s valid` accepts them."""
        if self.with_items or self.with_robustness:
            self.loaded.check_translates()
        unused = [name for name, value in self.keywords.items() if value is not None and name not in _NOT_OF_DECODING]
        if unused:
            log.warning("A language model is scored without decoding, so it ignores %s.", ", ".join(unused))

    def _scores(self, passages: Sequence[str]) -> dict[str, Any]:
        return TestText(self.loaded, passages).evaluate(self.workers)._asdict()


_EVALUATORS: dict[str, type[ModelEvaluator]] = {"translation": _TranslationEvaluator, "lm": _LanguageModelEvaluator}


def evaluator_for(
    loaded: LoadedModel, workers: Workers, keywords: Keywords, bleu_tokenizer: str | None, items: bool, robustness: bool
) -> ModelEvaluator:
    """Return the evaluator for the task that the model's folder names."""
    return _EVALUATORS[loaded.network.config.task](loaded, workers, keywords, bleu_tokenizer, items, robustness)
