"""Starting weights from which a new model translates word by word at once, and need not find that out by descent."""

import numpy as np

from seq2seq.autodiff.tensor import array_to_update
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError
from seq2seq.kernels import Array
from seq2seq.nn.attention import CrossAttention
from seq2seq.nn.module import Parameter, walk
from seq2seq.nn.network import Network
from seq2seq.tasks.base import TrainingData

_OWN_WEIGHT = 0.5  # of a token's own vector, beside those of its translations, whose scores sum to about 1
_ROUNDS = 2  # After the second, tokens that share a translation are near each other too.
_KEPT_NOISE = 0.3  # of the values' projection


def start_from_translations(network: Network, data: TrainingData, settings: Settings) -> None:
    """Move each token's embedding towards those of its translations, and let cross-attention pass embeddings on.

    The output layer is the embedding too, so a decoder that attends to a token then favours its translations.
    """
    if network.config.source_vocab_size or not network.config.tied_output:
        raise InputError("train.lexical_start needs one embedding for the source, the target and the output layer.")
    sources, targets, scores = data.translations(settings)
    for member in network.independent_parts():
        rows = _values(member.embedding.weight)
        for _ in range(_ROUNDS):
            mixed = _OWN_WEIGHT * rows
            np.add.at(mixed, sources, rows[targets] * scores[:, None])
            np.add.at(mixed, targets, rows[sources] * scores[:, None])
            rows[:] = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
    for _, module in walk(network):
        if isinstance(module, CrossAttention):
            output, (_, values) = _values(module.output.weight), np.split(_values(module.key_value.weight), 2)
            output += np.eye(*output.shape)
            values[:] = _KEPT_NOISE * values + np.eye(*values.shape)


def _values(parameter: Parameter) -> Array:
    return array_to_update(parameter).reshape(parameter.shape)
