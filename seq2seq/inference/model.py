"""`load` and `Model`, the public way to use a trained model. The commands call them too."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from seq2seq.arguments import as_path, as_texts, is_iterable
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.inference import scoring
from seq2seq.inference.generation import continue_text
from seq2seq.inference.keywords import (
    Columns,
    DecodingKeywords,
    Keywords,
    TranslateKeywords,
    check_keywords,
    decoding_options,
)
from seq2seq.inference.loading import check_precision, int8_copy, read_ensemble
from seq2seq.inference.results import Result, TranslatedDocument
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Workers, workers_for
from seq2seq.nn.network import Regularization
from seq2seq.search.sampling import SamplingOptions
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import write_model
from seq2seq.storage.protected_files import belongs_to_run

if TYPE_CHECKING:
    from seq2seq.inference.evaluators import ModelEvaluator
    from seq2seq.optim.sharded import ShardedUpdate

PathLike = str | os.PathLike[str]

_SHARD_TOKENS = 2048  # `learn` takes a long list in shards of this size, which costs time but no more memory.


class _DefaultBeam(int):
    """The default that the released signature of `translate` shows. Its type tells it from a 5 that was passed."""


class _DefaultPenalty(float):
    """The same for the length penalty."""


_DEFAULT_BEAM, _DEFAULT_PENALTY = _DefaultBeam(5), _DefaultPenalty(1.0)


class Model:
    """A trained model or an ensemble, as `load` returns it.

    Several threads may translate and score with it at once, but not while it learns. The `options` of its methods are
    the decoding options of `s2s test`, with underscores for dashes; docs/python.md lists them.
    """

    def __init__(self, loaded: LoadedModel, workers: Workers, device: str = "cpu") -> None:
        self._loaded, self._workers, self._device = loaded, workers, device
        self._int8_copy: LoadedModel | None = None  # made when a call first asks for it
        self._translators: dict[str, Translator] = {}  # by precision
        self._update: ShardedUpdate | None = None

    def translate(
        self,
        sources: Iterable[str],
        beam: int | None = _DEFAULT_BEAM,
        *,
        length_penalty: float | None = _DEFAULT_PENALTY,
        max_length: int | None = None,
        batch_tokens: int | None = None,
        no_repeat_ngram: int | None = None,
        split_sentences: bool = False,
        **options: Unpack[TranslateKeywords],
    ) -> list[str]:
        """Return one translation for each source, in order. `search` returns confidence and warnings too."""
        results = self.search(
            sources,
            beam=None if beam is _DEFAULT_BEAM else beam,
            length_penalty=None if length_penalty is _DEFAULT_PENALTY else length_penalty,
            max_length=max_length,
            batch_tokens=batch_tokens,
            no_repeat_ngram=no_repeat_ngram,
            split_sentences=split_sentences,
            **options,
        )
        return [result.text for result in results]

    def search(self, sources: Iterable[str], **options: Unpack[DecodingKeywords]) -> list[Result]:
        """Return a `Result` for each source, in order: its translation, n-best list, confidence, warnings and more."""
        (results,) = self.search_stream([sources], **options)
        return results

    def search_stream(
        self, batches: Iterable[Iterable[str]], **options: Unpack[DecodingKeywords]
    ) -> Iterator[list[Result]]:
        """Yield the results of each list of sources before the next list is read, for input that keeps coming.

        The options are checked at once, and a glossary or a memory is read only once.
        """
        if isinstance(batches, str) or not is_iterable(batches):
            raise ArgumentTypeError("Give an iterable of lists of strings.")
        translator = self._translator(options).for_language(options.get("target_lang"))
        return translator.stream(map(as_texts, batches), decoding_options(options, translator.loaded.text))

    def translate_document(
        self, path: PathLike, *, redraft: bool = False, **options: Unpack[DecodingKeywords]
    ) -> TranslatedDocument:
        """Return subtitles or a web page translated, or a PO or XLIFF file with its untranslated entries filled in.

        With `redraft`, a catalogue's entries that are marked for review are drafted again.
        """
        from seq2seq.inference.documents import translate_document

        content = translate_document(as_path(path), self._translator(options), options, redraft)
        return TranslatedDocument(content=content)

    def evaluate(
        self,
        sources: Iterable[str],
        references: Iterable[str] | Iterable[Sequence[str]] | None = None,
        *,
        bleu_tokenizer: str | None = None,
        items: bool = False,
        robustness: bool = False,
        **options: Unpack[DecodingKeywords],
    ) -> dict[str, Any]:
        """Translate the sources and score the result. Return a dict with the keys of `s2s valid --json`.

        `items=True` adds the key `items`, which has a dict for each source with the keys of `s2s valid --format jsonl`.
        `robustness=True` adds the key `robustness`, with the shares that `s2s valid --robustness` reports.
        A language model takes no references, and is scored by its loss on the texts in `sources`.
        """
        return self._evaluator(options, bleu_tokenizer, items, robustness).on_texts(as_texts(sources), references)

    def evaluate_corpus(
        self,
        path: PathLike | None = None,
        *targets: PathLike,
        config: PathLike | Mapping[str, Any] | None = None,
        columns: Columns | None = None,
        bleu_tokenizer: str | None = None,
        items: bool = False,
        robustness: bool = False,
        check_files: Callable[[list[Path]], None] | None = None,
        **options: Unpack[DecodingKeywords],
    ) -> dict[str, Any]:
        """Do what `evaluate` does, on a file or folder of any format. This is the work of `s2s valid`.

        With `targets`, `path` has a source on each line, and each target file has one version of the references. With
        no path, the test set is the `data.valid` of `config`. `check_files` is given the test set's files before they
        are read, which lets a caller refuse to write over one of them.
        """
        from seq2seq.config.loading import read_config
        from seq2seq.inference.evaluation_files import EvaluationFiles

        evaluator = self._evaluator(options, bleu_tokenizer, items, robustness)
        if path is None and targets:
            raise ArgumentTypeError("Give the path of the sources before those of the targets.")
        paths = [] if path is None else [path, *targets]
        settings = None if config is None else read_config(config)
        files = EvaluationFiles(paths, {**options, "columns": columns}, self._loaded.text, settings)
        return evaluator.on_files(files, check_files)

    def score(self, sources: Iterable[str], targets: Iterable[str], *, target_lang: str | None = None) -> list[float]:
        """Return the log-probability of each target given its source, summed over its tokens and EOS."""
        return scoring.log_probs(self._loaded, self._workers, self._encode(sources, targets, target_lang))

    def score_corpus(
        self,
        path: PathLike,
        target: PathLike | None = None,
        *,
        columns: Columns | None = None,
        source_lang: str | None = None,
        target_lang: str | None = None,
        encoding: str | Sequence[str] | None = None,
    ) -> Iterator[float]:
        """Yield the `score` of each pair in a file or folder, or in two parallel files. They may be of any size."""
        from seq2seq.inference.evaluation_files import EvaluationFiles

        self._loaded.check_translates()
        reading = {"columns": columns, "source_lang": source_lang, "target_lang": target_lang, "encoding": encoding}
        files = EvaluationFiles([path] if target is None else [path, target], reading, self._loaded.text)
        ((language, (corpus,)),) = files.by_language().items()
        return scoring.score_corpus(self._loaded.for_language(language), self._workers, corpus)

    def sample(
        self,
        prompt: str = "",
        length: int = 200,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> str:
        """Return the prompt and a language model's continuation of `length` tokens, as `s2s sample` prints them."""
        return "".join(self.sample_stream(prompt, length, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed))

    def sample_stream(
        self,
        prompt: str = "",
        length: int = 200,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> Iterator[str]:
        """Yield the text of `sample` bit by bit, as the model writes it."""
        options = SamplingOptions(temperature, top_k, top_p, seed)
        return continue_text(self._loaded, prompt, length, options, self._workers)

    def learn(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        learning_rate: float = 3e-4,
        target_lang: str | None = None,
    ) -> float:
        """Make one Adam update on these pairs. Return their loss before it, in nats per target token."""
        from seq2seq.optim.rules import AdamRule, Hyperparameters
        from seq2seq.optim.sharded import ShardedUpdate, useful_workers

        pairs = self._encode(sources, targets, target_lang)
        if not pairs or not (isinstance(learning_rate, numbers.Real) and 0 <= learning_rate < 1):
            raise InputError("learn needs at least one pair, and a learning rate of at least 0 and below 1.")
        self._check_can_learn()
        network, batch = self._loaded.network, scoring.as_batch(pairs)
        if self._update is None:
            rule = AdamRule(list(network.parameters().values()), Hyperparameters(clip_norm=1.0, betas=(0.9, 0.98)))
            self._update = ShardedUpdate(rule, self._workers)
        tokens = len(batch.target.ids)
        workers = useful_workers(tokens, self._workers.count)
        shards = batch.split(workers * (tokens // (_SHARD_TOKENS * workers) + 1))
        loss = self._update.compute(lambda shard: network.loss(shard, Regularization()), shards, workers)
        if not math.isfinite(loss):
            raise FloatingPointError("the loss is not finite")
        self._update.apply(1 / tokens, float(learning_rate))
        self._int8_copy = None  # It has the old weights.
        self._translators.pop("int8", None)
        if self._loaded.shortlist:  # It was fitted to the old weights, and lacks the new pairs' words.
            self._loaded, self._translators = replace(self._loaded, shortlist=None), {}
        return loss / tokens

    def save(self, path: PathLike) -> None:
        """Write a model folder: a new one, or over one with the same architecture and tokenizers."""
        folder = as_path(path)
        if self._loaded.other_members:
            raise InputError("An ensemble cannot be saved as one folder. Load and save each of its models by itself.")
        if belongs_to_run(folder):
            raise InputError(f"{folder} belongs to a training run, which relies on it. Save to another folder.")
        write_model(folder, self._loaded)

    def _in_precision(self, options: Keywords) -> LoadedModel:
        """Check the names and types of the options, and return the model in the precision that they ask for."""
        check_keywords(options)
        loaded_as = "int8" if self._loaded.is_quantized else "float32"
        precision = options.get("precision") or loaded_as
        check_precision(precision, self._device)
        if precision == loaded_as:
            return self._loaded
        if precision == "float32":
            raise InputError("The model was loaded with precision int8. Load it as float32 to use both precisions.")
        if self._int8_copy is None:
            self._int8_copy = int8_copy(self._loaded)
        return self._int8_copy

    def _translator(self, options: Keywords) -> Translator:
        loaded = self._in_precision(options)
        precision = "int8" if loaded.is_quantized else "float32"
        if precision not in self._translators:
            self._translators[precision] = Translator(loaded, self._workers)
        return self._translators[precision]

    def _evaluator(
        self, options: Keywords, bleu_tokenizer: str | None, items: bool, robustness: bool
    ) -> ModelEvaluator:
        from seq2seq.inference.evaluators import evaluator_for  # Translating should not wait for sacreBLEU.

        return evaluator_for(self._in_precision(options), self._workers, options, bleu_tokenizer, items, robustness)

    def _check_can_learn(self) -> None:
        if self._loaded.other_members:
            raise InputError("An ensemble cannot learn. Load each of its models by itself.")
        if self._loaded.device_replicas:
            raise InputError("A model that was loaded on several devices cannot learn. Load it on one.")
        if self._loaded.is_quantized:
            raise InputError("A model that was loaded with precision int8 cannot learn. Load it as float32.")

    def _encode(
        self, sources: Iterable[str], targets: Iterable[str], language: str | None
    ) -> list[scoring.EncodedPair]:
        self._loaded.check_translates()
        check_keywords({"target_lang": language})
        sources, targets = as_texts(sources), as_texts(targets)
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources)} sources, but {len(targets)} targets.")
        pairs = scoring.encode_pairs(self._loaded.for_language(language), sources, targets)
        return [scoring.require_scorable(pair, f"Pair {number}") for number, pair in enumerate(pairs, 1)]


def load(
    path: PathLike | Sequence[PathLike], *, threads: int | None = None, precision: str = "float32", device: str = "cpu"
) -> Model:
    """Open a run folder, its model folder or a checkpoint. A list of them is an ensemble.

    By default the model computes on all the cores that the process may use.
    """
    paths = path if isinstance(path, list | tuple) else [path]
    if not paths:
        raise InputError("An ensemble needs at least one model, but the list is empty.")
    if threads is not None and not (isinstance(threads, numbers.Integral) and threads >= 1):
        raise InputError(f"threads must be a whole number of at least 1, not {threads!r}.")
    if not isinstance(device, str):
        raise ArgumentTypeError(f'device must be a name such as "cpu" or "cuda:0", not {device!r}.')
    loaded = read_ensemble([as_path(one) for one in paths], precision, device)
    return Model(loaded, workers_for(device, threads), device)


# The rest of the toolkit reaches a model's parts through these functions, which keeps them out of the public class.


def loaded_of(model: Model) -> LoadedModel:
    return model._loaded


def translator_of(model: Model, keywords: Keywords) -> Translator:
    return model._translator(keywords)
