"""Which weights a run with `train.lora_rank` trains: the matrices by low-rank updates, and the rows of new tokens."""

import math
from collections.abc import Mapping

import numpy as np

from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.errors import InputError
from seq2seq.nn.module import Parameter
from seq2seq.nn.network import token_tables
from seq2seq.optim.adapters import Adapter, LastRows, LowRank
from seq2seq.storage.loaded_model import LoadedModel


def adapters_for(loaded: LoadedModel, unfrozen: Mapping[str, Parameter], rank: int, seed: int) -> dict[str, Adapter]:
    """Return an adapter for each weight that is trained, by its name. Gains, biases and old rows stay as they are."""
    first_new_row, random = _first_new_rows(loaded), np.random.default_rng(seed)
    adapters: dict[str, Adapter] = {}
    for name, weight in unfrozen.items():
        if len(weight.shape) == 2 and not weight.is_table:
            adapters[name] = LowRank(weight, min(rank, *weight.shape), random)
        elif first_new_row.get(weight, math.inf) < len(weight):
            adapters[name] = LastRows(weight, first_new_row[weight], _started_well(loaded, first_new_row[weight]))
    if not any(isinstance(adapter, LowRank) for adapter in adapters.values()):
        raise InputError("train.freeze leaves no matrix for a low-rank update. Set train.lora_rank to 0.")
    return adapters


def summary(adapters: Mapping[str, Adapter]) -> str:
    """Return a sentence for the log that says what is trained."""
    matrices = sum(isinstance(adapter, LowRank) for adapter in adapters.values())
    rows = max((len(one.steps["rows"]) for one in adapters.values() if isinstance(one, LastRows)), default=0)
    numbers = sum(math.prod(step.shape) for adapter in adapters.values() for step in adapter.steps.values())
    new_tokens = f", and the embeddings of {rows:,} new tokens" if rows else ""
    return f"Trained: {numbers:,} numbers, which are low-rank updates of {matrices} matrices{new_tokens}."


def _first_new_rows(loaded: LoadedModel) -> dict[Parameter, int]:
    """Return the id of the first added token, for each table that has a row for each token."""
    if not loaded.text.original_tokens:
        return {}
    sizes = dict(zip(("source", "target"), loaded.text.original_tokens, strict=True))
    return {table: sizes[side] for table, side in token_tables(loaded.network).items()}


def _started_well(loaded: LoadedModel, first: int) -> list[int]:
    """Return which of T5's new tokens are capitals such as Ä. Training would turn them all into the commonest."""
    target = loaded.tokenizers.target
    if not isinstance(target, T5Tokenizer):
        return []
    return [index for index, token in enumerate(target.tokens()[first:]) if target.small_forms(token)]
