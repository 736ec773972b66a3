"""The model that a run starts from: a parent, or a new one, perhaps with pretrained word vectors."""

import logging
from pathlib import Path

import numpy as np

from seq2seq import models
from seq2seq.config.model_choices import model_config_for
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.vectors import Vectors, read_vectors
from seq2seq.errors import InputError
from seq2seq.nn.network import Network
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.training.plan import Plan
from seq2seq.training.tasks import Task

log = logging.getLogger(__name__)

_EMBEDDINGS = {"source": "source_embedding", "target": "embedding"}


def initial_model(plan: Plan, task: Task) -> LoadedModel:
    tokenizers = task.tokenizers
    if plan.parent:
        return LoadedModel(_grown(plan.parent, tokenizers, plan.settings.seed), tokenizers, task.profile())
    paths = {side: getattr(plan.settings.model.vectors, side) for side in _EMBEDDINGS}
    vectors = {side: _read(plan, side, path, getattr(tokenizers, side)) for side, path in paths.items() if path}
    source_size = None if tokenizers.source is tokenizers.target else tokenizers.source.size
    network = models.build(model_config_for(plan.settings, tokenizers.target.size, source_size, task.start_token))
    network.initialize(plan.settings.seed)
    for side, (ids, rows) in vectors.items():
        getattr(network, _EMBEDDINGS[side]).weight._data[ids] = rows
    return LoadedModel(network, tokenizers, task.profile())


def _grown(parent: LoadedModel, tokenizers: Tokenizers, seed: int) -> Network:
    """The parent's network, with a row for each new token: near the mean of the others, so it disturbs little."""
    shape, old = parent.network.config, parent.network.parameters()
    if (tokenizers.source.size, tokenizers.target.size) == (
        parent.tokenizers.source.size,
        parent.tokenizers.target.size,
    ):
        return parent.network
    sizes = {"vocab_size": tokenizers.target.size}
    if shape.source_vocab_size or tokenizers.source.tokens() != tokenizers.target.tokens():
        sizes["source_vocab_size"] = tokenizers.source.size
    network, random = models.build(shape.model_copy(update=sizes)), np.random.default_rng(seed)
    for name, parameter in network.parameters().items():
        rows = old.get(name, parent.network.embedding.weight).numpy()
        noise = random.standard_normal((len(parameter) - len(rows), *rows.shape[1:]))
        parameter.assign(np.concatenate([rows, rows.mean(0) + 0.3 * rows.std(0) * noise]))
    for side, tokenizer in tokenizers.sides().items():
        new = tokenizer.tokens()[parent.tokenizers.sides()[side].size :]
        log.info("The %s vocabulary gains %d tokens: %.200r", side, len(new), " ".join(new))
    return network


def _read(plan: Plan, side: str, path: str, tokenizer: Tokenizer) -> Vectors:
    """The width of the file becomes that of the side's embedding."""
    words, key = tokenizer.words(), f"model.{_EMBEDDINGS[side]}_dim"
    vectors = read_vectors(Path(path).expanduser(), words)
    width = vectors.rows.shape[1]
    if plan.given.get(key, width) != width:
        raise InputError(
            f"{key} is {plan.given[key]}, but the vectors in {path} have {width} numbers. Remove the setting."
        )
    if side == "target" and not plan.settings.model.source_embedding_dim:  # which would otherwise follow the target's
        plan.choose({"model.source_embedding_dim": plan.settings.model.embedding_dim or plan.settings.model.dim})
    plan.choose({key: width})
    found, total = len(vectors.ids), sum(map(bool, words))
    log.info(
        "Vectors: %s covers %s of the %s %s words (%.1f%%), with %d numbers each.%s",
        *(path, f"{found:,}", f"{total:,}", side, 100 * found / total, width),
        " They are frozen." * plan.settings.model.vectors.freeze,
    )
    return vectors
