"""The model that a new run starts from: its parent, or a new one, perhaps with pretrained word vectors."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from seq2seq import models
from seq2seq.autodiff.tensor import array_of, array_to_update, set_array
from seq2seq.config.model_choices import model_config_for
from seq2seq.config.model_settings import VectorSettings
from seq2seq.config.settings import Settings
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.data.vectors import Vectors, read_vectors
from seq2seq.errors import InputError
from seq2seq.kernels import Array
from seq2seq.nn.network import Network
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.tasks.base import TrainingData
from seq2seq.training.lexical_start import start_from_translations

log = logging.getLogger(__name__)

_HINT_WEIGHT = 0.6
_NEW_ROW_SPREAD = 0.3  # as a share of the standard deviation of the parent's rows


def read_word_vectors(settings: VectorSettings, tokenizers: Tokenizers) -> dict[str, Vectors]:
    """Return the pretrained vectors of each side that has a file of them."""
    by_side = {}
    for side, path, tokenizer in (
        ("source", settings.source, tokenizers.source),
        ("target", settings.target, tokenizers.target),
    ):
        if not path:
            continue
        words = tokenizer.words()
        by_side[side] = vectors = read_vectors(Path(path).expanduser(), words)
        found, total = len(vectors.ids), sum(map(bool, words))
        coverage = f"{found:,} of the {total:,} {side} words ({found / total:.1%})"
        frozen = " They are frozen." if settings.freeze else ""
        log.info("Vectors: %s covers %s, with %d numbers each.%s", path, coverage, vectors.rows.shape[1], frozen)
    return by_side


def new_model(settings: Settings, data: TrainingData, vectors: Mapping[str, Vectors]) -> LoadedModel:
    """Return a model with random weights, but for the rows of the words that have pretrained vectors."""
    tokenizers = data.tokenizers
    source_size = None if tokenizers.source is tokenizers.target else tokenizers.source.size
    config = model_config_for(settings, tokenizers.target.size, source_size, data.start_token)
    network = models.build_new(config, settings.seed)
    if settings.train.lexical_start:
        start_from_translations(network, data, settings)
    for side, (ids, rows) in vectors.items():
        weight = network.embeddings()[side].weight
        array_to_update(weight).reshape(weight.shape)[ids] = rows
    return data.model_of(network, None)


def model_from_parent(parent: LoadedModel, data: TrainingData, seed: int) -> LoadedModel:
    """Return the parent's model, with room for the tokens that train.extend_vocabulary has added."""
    network, old, new = parent.network, parent.tokenizers, data.tokenizers
    original = parent.text.original_tokens
    if (new.source.size, new.target.size) != (old.source.size, old.target.size):
        network = _with_larger_vocabulary(network, new, seed)
        original = original or (old.source.size, old.target.size)
        for side, tokenizer in new.sides().items():
            added = tokenizer.tokens()[old.sides()[side].size :]
            log.info("The %s vocabulary gains %d tokens: %.200r", side, len(added), " ".join(added))
    loaded = data.model_of(network, parent)
    return replace(loaded, text=loaded.text.model_copy(update={"original_tokens": original}))


def _with_larger_vocabulary(parent: Network, tokenizers: Tokenizers, seed: int) -> Network:
    """Return a network in which every weight that has a row for each token has rows for the new ones.

    It shares its arrays with the parent, since a large model has no memory to spare for a copy.
    """
    config = parent.config.model_copy(update={"vocab_size": tokenizers.target.size})
    if config.source_vocab_size or tokenizers.source.tokens() != tokenizers.target.tokens():
        config = config.model_copy(update={"source_vocab_size": tokenizers.source.size})
    network, random = models.build(config), np.random.default_rng(seed)
    old_parameters = parent.parameters()
    for name, parameter in network.parameters().items():
        # If the parent had one embedding for both sides, a new source embedding starts as a copy of it.
        old = old_parameters.get(name, old_parameters.get(name.replace("source_embedding", "embedding")))
        if old is None or old.shape[1:] != parameter.shape[1:]:
            raise InputError(
                f"train.extend_vocabulary cannot extend this model, since {name} does not grow by a row for each new "
                "token. Remove the setting, or train a new model."
            )
        values = array_of(old) if name in old_parameters else old.numpy()
        if old.shape != parameter.shape:
            # A new row starts near the mean of the others, so that it disturbs the model little.
            noise = random.standard_normal((len(parameter) - len(values), *values.shape[1:]))
            new_rows = values.mean(0) + _NEW_ROW_SPREAD * values.std(0) * noise
            tokenizer = tokenizers.source if "source_embedding" in name else tokenizers.target
            if isinstance(tokenizer, T5Tokenizer):
                _start_capitals(new_rows, values, tokenizer)
            values = np.concatenate([values, new_rows], dtype=np.float32)
            if name in old_parameters:
                set_array(old, values[: len(old)])
        set_array(parameter, values)
    return network


def _start_capitals(new_rows: Array, rows: Array, tokenizer: T5Tokenizer) -> None:
    """Start the rows of new capitals such as Ä from that of UNK, which T5 has learnt to read and write for them.

    What tells their small letters apart is added, and then the model writes Ärzte and Öl even before it is trained.
    """
    hints = {}
    for index, token in enumerate(tokenizer.tokens()[len(rows) :]):
        if forms := tokenizer.small_forms(token):
            letter, words = forms
            hints[index] = (rows[letter] + rows[[letter, *words]].mean(0)) / 2
    for index, hint in hints.items():
        new_rows[index] = rows[tokenizer.unknown] + _HINT_WEIGHT * (hint - np.mean([*hints.values()], 0))
