"""`load` and `Model`, the public way to use a trained model. The commands call them too."""

from __future__ import annotations

import functools
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Sequence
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
    with_languages,
)
from seq2seq.inference.loading import check_precision, int8_copy, read_ensemble
from seq2seq.inference.results import Result
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Workers, workers_for
from seq2seq.nn.network import Regularization
from seq2seq.search.sampling import SamplingOptions
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import write_model
from seq2seq.storage.protected_files import belongs_to_run

if TYPE_CHECKING:
    from seq2seq.data.corpus import Corpus, Pair
    from seq2seq.optim.sharded import ShardedUpdate

PathLike = str | os.PathLike[str]

_SHARD_TOKENS = 2048  # `learn` takes a long list in shards of this size, which costs time but no more memory.


class Model:
    """A trained model or an ensemble, as `load` returns it.

    Several threads may translate and score with it at once, but not while it learns. The `options` of its methods are
    the decoding options of `s2s test`, with underscores for dashes; docs/python.md lists them.
    """

    def __init__(self, loaded: LoadedModel, workers: Workers, device: str = "cpu") -> None:
        self._loaded, self._workers, self._device = loaded, workers, device
        self._translators: dict[str, Translator] = {}  # by precision
        self._update: ShardedUpdate | None = None

    def translate(
        self,
        sources: Iterable[str],
        beam: int = 5,
        *,
        length_penalty: float = 1.0,
        max_length: int | None = None,
        batch_tokens: int | None = None,
        no_repeat_ngram: int | None = None,
        split_sentences: bool = False,
        **options: Unpack[TranslateKeywords],
    ) -> list[str]:
        """Return one translation for each source, in order. `search` returns scores and warnings too."""
        results = self.search(
            sources,
            beam=beam,
            length_penalty=length_penalty,
            max_length=max_length,
            batch_tokens=batch_tokens,
            no_repeat_ngram=no_repeat_ngram,
            split_sentences=split_sentences,
            **options,
        )
        return [result.text for result in results]

    def search(self, sources: Iterable[str], **options: Unpack[DecodingKeywords]) -> list[Result]:
        """Return a `Result` for each source, in order: its translation, score, n-best list, alignment and warnings."""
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
        translator = self._translator(options)
        return translator.stream(map(as_texts, batches), decoding_options(options, self._loaded.text))

    def translate_document(self, path: PathLike, **options: Unpack[DecodingKeywords]) -> bytes:
        """Return the content of a PO or XLIFF file, with its untranslated entries filled in and marked for review."""
        from seq2seq.inference.filling import fill_file

        return fill_file(as_path(path), self._translator(options), options)

    def evaluate(
        self,
        sources: Iterable[str],
        references: Iterable[str] | Iterable[Sequence[str]] | None = None,
        *,
        bleu_tokenizer: str | None = None,
        items: bool = False,
        **options: Unpack[DecodingKeywords],
    ) -> dict[str, Any]:
        """Translate the sources and score the result. Return a dict with the keys of `s2s valid --json`.

        `items=True` adds the key `items`, which has a dict for each source with the keys of `s2s valid --format jsonl`.
        A language model takes no references, and is scored by its loss on the texts in `sources`.
        """
        from seq2seq.inference.evaluation import TestSet

        sources = as_texts(sources)
        if references is None:
            return self._evaluate_texts(sources, {**options, "items": items} if items else options)
        test_set = TestSet.from_texts(self._translator(options).loaded, sources, references, bleu_tokenizer)
        return test_set.report(self.translate(sources, **options), self._workers).as_dict(items)

    def evaluate_corpus(
        self,
        path: PathLike,
        *targets: PathLike,
        columns: Columns | None = None,
        bleu_tokenizer: str | None = None,
        items: bool = False,
        **options: Unpack[DecodingKeywords],
    ) -> dict[str, Any]:
        """Do what `evaluate` does, on the pairs in a file or folder of any format, as `s2s valid --data` does.

        With `targets`, `path` has a source on each line, and each target file has one version of the references.
        """
        from seq2seq.inference.evaluation import EvaluationRequest, evaluate_translation
        from seq2seq.inference.test_files import TestFiles

        check_keywords(options)
        self._loaded.translation_model()  # This refuses a language model.
        files = TestFiles.from_arguments(path, targets, {**options, "columns": columns}, self._loaded.text)
        request = EvaluationRequest(files, functools.partial(translate_corpus, self, keywords=options), bleu_tokenizer)
        return evaluate_translation(self._loaded, self._workers, request).as_dict(items)

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """Return the log-probability of each target given its source, summed over its tokens and EOS."""
        return scoring.log_probs(self._loaded, self._workers, self._encode(sources, targets))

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
        from seq2seq.inference.test_files import TestFiles

        self._loaded.translation_model()  # This refuses a language model.
        reading = {"columns": columns, "source_lang": source_lang, "target_lang": target_lang, "encoding": encoding}
        files = TestFiles.from_arguments(path, [] if target is None else [target], reading, self._loaded.text)
        return scoring.score_corpus(self._loaded, self._workers, files.corpora[0])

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

    def learn(self, sources: Iterable[str], targets: Iterable[str], *, learning_rate: float = 3e-4) -> float:
        """Make one Adam update on these pairs. Return their loss before it, in nats per target token."""
        from seq2seq.optim.rules import AdamRule, Hyperparameters
        from seq2seq.optim.sharded import ShardedUpdate, useful_workers

        pairs = self._encode(sources, targets)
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
        self._translators.pop("int8", None)  # It has a copy of the old weights.
        return loss / tokens

    def save(self, path: PathLike) -> None:
        """Write a model folder: a new one, or over one with the same architecture and tokenizers."""
        folder = as_path(path)
        if self._loaded.other_members:
            raise InputError("An ensemble cannot be saved as one folder. Load and save each of its models by itself.")
        if belongs_to_run(folder):
            raise InputError(f"{folder} belongs to a training run, which relies on it. Save to another folder.")
        write_model(folder, self._loaded)

    def _translator(self, options: Keywords) -> Translator:
        """Check the names and types of the options, and return the translator for their precision."""
        check_keywords(options)
        loaded_as = "int8" if self._loaded.is_quantized else "float32"
        precision = options.get("precision") or loaded_as
        check_precision(precision, self._device)
        if precision == "float32" and loaded_as == "int8":
            raise InputError("The model was loaded with precision int8. Load it as float32 to use both precisions.")
        if precision not in self._translators:
            loaded = self._loaded if precision == loaded_as else int8_copy(self._loaded)
            self._translators[precision] = Translator(loaded, self._workers)
        return self._translators[precision]

    def _evaluate_texts(self, texts: Sequence[str], options: Keywords) -> dict[str, Any]:
        from seq2seq.inference.perplexity import TestText
        from seq2seq.text.normalization import normalize_monolingual

        try:
            self._loaded.language_model()
        except InputError as error:
            raise InputError(f"evaluate needs references, unless it scores a language model. {error}") from None
        if options:
            raise InputError(f"A language model is scored without decoding. Leave out {', '.join(options)}.")
        if not any(map(str.strip, texts)):
            raise InputError("There is no text to score.")
        whole = "".join(text if text.endswith("\n") else text + "\n" for text in texts)  # as the lines of a file
        return (
            TestText(self._loaded, [normalize_monolingual(whole, self._loaded.text.lowercase)])
            .evaluate(self._workers)
            ._asdict()
        )

    def _check_can_learn(self) -> None:
        if self._loaded.other_members:
            raise InputError("An ensemble cannot learn. Load each of its models by itself.")
        if self._loaded.device_replicas:
            raise InputError("A model that was loaded on several devices cannot learn. Load it on one.")
        if self._loaded.is_quantized:
            raise InputError("A model that was loaded with precision int8 cannot learn. Load it as float32.")

    def _encode(self, sources: Iterable[str], targets: Iterable[str]) -> list[scoring.EncodedPair]:
        self._loaded.translation_model()  # This refuses a language model.
        sources, targets = as_texts(sources), as_texts(targets)
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources)} sources, but {len(targets)} targets.")
        pairs = scoring.encode_pairs(self._loaded, sources, targets)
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


def workers_of(model: Model) -> Workers:
    return model._workers


def translate_corpus(model: Model, corpora: Sequence[Corpus], pairs: Sequence[Pair], keywords: Keywords) -> list[str]:
    """Translate the sources of the pairs, which were read from these corpora, exactly as `s2s test` would."""
    from seq2seq.documents.formats import has_catalogues
    from seq2seq.inference.corpus_translation import translate_entries

    if keywords.get("glossary") or keywords.get("memory"):
        keywords = with_languages(keywords, corpora[0].direction())
    if any(map(has_catalogues, corpora)):
        return translate_entries(model._translator(keywords), corpora, pairs, keywords)
    return model.translate([pair.source for pair in pairs], **keywords)
