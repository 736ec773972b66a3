"""The public face of a trained model."""

import functools
import math
import numbers
import os
from collections.abc import Iterable

from seq2seq.arguments import as_path, as_texts
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.inference import scoring
from seq2seq.inference.generation import continue_text
from seq2seq.inference.loading import read_ensemble
from seq2seq.inference.translator import SearchOptions, Translator
from seq2seq.kernels import Workers, workers_for
from seq2seq.nn.network import Regularization
from seq2seq.optim import Adam
from seq2seq.optim.sharded import ShardedUpdate, useful_workers
from seq2seq.search.sampling import SamplingOptions
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import write_model
from seq2seq.storage.protected_files import belongs_to_run


class Model:
    """Made by `load`. Several threads may translate and score at once, but not while one learns."""

    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self._loaded, self._workers = loaded, workers
        self._update: ShardedUpdate | None = None
        self._translator = functools.cache(lambda: Translator(loaded, workers))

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
    ) -> list[str]:
        """One translation for each source, in order. The options are those of `s2s test`."""
        options = SearchOptions(beam, length_penalty, 1, max_length, batch_tokens, no_repeat_ngram, split_sentences)
        (translations,) = self._translator().stream([as_texts(sources)], options)
        return [translation.text for translation in translations]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The log-probability of each target given its source, summed over its tokens and the end mark."""
        return scoring.log_probs(self._loaded, self._workers, self._encode(sources, targets))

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
        """The prompt, and a language model's continuation of `length` tokens. The options are those of `s2s sample`."""
        options = SamplingOptions(temperature, top_k, top_p, seed)
        return "".join(continue_text(self._loaded, prompt, length, options, self._workers))

    def learn(self, sources: Iterable[str], targets: Iterable[str], *, learning_rate: float = 3e-4) -> float:
        """One Adam update on these pairs. Returns their loss before it, in nats per target token."""
        pairs = self._encode(sources, targets)
        if not pairs or not (isinstance(learning_rate, numbers.Real) and 0 <= learning_rate < 1):
            raise InputError("learn needs at least one pair, and a learning rate of at least 0 and below 1.")
        network, batch = self._loaded.network, scoring.as_batch(pairs)
        if self._loaded.device_replicas:
            raise InputError("A model that was loaded on several devices cannot learn. Load it on one.")
        if self._loaded.is_quantized:
            raise InputError("A model that was loaded with precision int8 cannot learn. Load it as float32.")
        if self._update is None:
            optimizer = Adam(network.parameters().values(), betas=(0.9, 0.98), clip_norm=1.0)
            self._update = ShardedUpdate(optimizer, self._workers)
        self._update.optimizer.learning_rate = learning_rate
        tokens = len(batch.target.ids)
        workers = useful_workers(tokens, self._workers.count)
        shards = batch.split(workers * (tokens // (2048 * workers) + 1))  # a long list takes time, but no more memory
        loss = self._update.compute(lambda shard: network.loss(shard, Regularization()), shards, workers)
        if not math.isfinite(loss):
            raise FloatingPointError("the loss is not finite")
        self._update.apply(1 / tokens)
        return loss / tokens

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model folder: a new one, or over one with the same architecture and tokenizers."""
        folder = as_path(path)
        if belongs_to_run(folder):
            raise InputError(f"{folder} belongs to a training run, which relies on it. Save to another folder.")
        write_model(folder, self._loaded)

    def _encode(self, sources: Iterable[str], targets: Iterable[str]) -> list[scoring.EncodedPair]:
        self._loaded.translation_model()  # which refuses a language model
        sources, targets = as_texts(sources), as_texts(targets)
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources)} sources, but {len(targets)} targets.")
        pairs = scoring.encode_pairs(self._loaded, sources, targets)
        return [scoring.require_scorable(pair, f"Pair {number}") for number, pair in enumerate(pairs, 1)]


def load(
    path: str | os.PathLike[str], *, threads: int | None = None, precision: str = "float32", device: str = "cpu"
) -> Model:
    """Open a run folder, its model folder or a checkpoint. By default it computes on all the cores it may use."""
    if threads is not None and not (isinstance(threads, numbers.Integral) and threads >= 1):
        raise InputError(f"threads must be a whole number of at least 1, not {threads!r}.")
    if not isinstance(device, str):
        raise ArgumentTypeError(f'device must be a name such as "cpu" or "cuda:0", not {device!r}.')
    return Model(read_ensemble([as_path(path)], precision, device), workers_for(device, threads))
