"""The public face of a trained model."""

import functools
import math
import os
from collections.abc import Iterable
from pathlib import Path

from seq2seq.errors import InputError
from seq2seq.files import CHECKPOINT_STATE, RUN_LOG
from seq2seq.inference import scoring
from seq2seq.inference.folder import Bundle, read_ensemble, write_model
from seq2seq.inference.translator import SearchOptions, Translator
from seq2seq.inference.writing import continue_text
from seq2seq.kernels import Workers, workers_for
from seq2seq.models.network import Regularization
from seq2seq.optim import Adam
from seq2seq.optim.sharded import ShardedUpdate, useful_workers
from seq2seq.search.sampling import SamplingOptions


class Model:
    """Made by `load`. Several threads may translate and score at once, but not while one learns."""

    def __init__(self, bundle: Bundle, workers: Workers) -> None:
        self._bundle, self._workers = bundle, workers
        self._update: ShardedUpdate | None = None

    @functools.cached_property
    def _translator(self) -> Translator:
        return Translator(self._bundle, self._workers)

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
        (translations,) = self._translator.stream([_texts(sources)], options)
        return [translation.text for translation in translations]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The log-probability of each target given its source, summed over its tokens and the end mark."""
        return scoring.log_probs(self._bundle, self._workers, self._encode(sources, targets))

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
        return "".join(continue_text(self._bundle, prompt, length, SamplingOptions(temperature, top_k, top_p, seed)))

    def learn(self, sources: Iterable[str], targets: Iterable[str], *, learning_rate: float = 3e-4) -> float:
        """One Adam update on these pairs. Returns their loss before it, in nats per target token."""
        pairs = self._encode(sources, targets)
        if not pairs or not 0 <= learning_rate < 1:
            raise InputError("learn needs at least one pair, and a learning rate of at least 0 and below 1.")
        network, batch = self._bundle.network, scoring.as_batch(pairs)
        if self._bundle.copies:
            raise InputError("A model that was loaded on several devices cannot learn. Load it on one.")
        if network.output._int8:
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
        folder = Path(path).expanduser()
        if (folder / CHECKPOINT_STATE).exists() or (folder.name == "model" and (folder.parent / RUN_LOG).exists()):
            raise InputError(f"{folder} belongs to a training run, which relies on it. Save to another folder.")
        write_model(folder, self._bundle)

    def _encode(self, sources: Iterable[str], targets: Iterable[str]) -> list[scoring.EncodedPair]:
        self._bundle.translation_model()  # which refuses a language model
        sources, targets = _texts(sources), _texts(targets)
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources)} sources, but {len(targets)} targets.")
        pairs = scoring.encode_pairs(self._bundle, sources, targets)
        return [scoring.require_scorable(pair, f"Pair {number}") for number, pair in enumerate(pairs, 1)]


def load(
    path: str | os.PathLike[str], *, threads: int | None = None, precision: str = "float32", device: str = "cpu"
) -> Model:
    """Open a run folder, its model folder or a checkpoint. By default it computes on all the cores it may use."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    return Model(read_ensemble([path], precision, device), workers_for(device, threads))


def _texts(texts: Iterable[str]) -> list[str]:
    listed = None if isinstance(texts, str) else list(texts)
    if listed is None or not all(isinstance(text, str) for text in listed):
        raise TypeError("Give a list of strings, one for each sentence.")
    for number, text in enumerate(listed, 1):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"Sentence {number} is not valid Unicode: it holds half of a surrogate pair.") from None
    return listed
