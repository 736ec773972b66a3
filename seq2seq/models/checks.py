"""Checks that a user's model keeps the contract of docs/custom-models.md, which name a mistake before training."""

import logging

import numpy as np

from seq2seq import autodiff
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.errors import InputError
from seq2seq.nn import Embedding, EncoderDecoder, ModelConfig, Module, OutputHead, Parameter

log = logging.getLogger(__name__)

# The constructor of EncoderDecoder sets these attributes, and the toolkit relies on their types.
_ATTRIBUTES = {
    "encoder": Module,
    "decoder": Module,
    "head": OutputHead,
    "config": ModelConfig,
    "embedding": Embedding,
    "source_embedding": Embedding,
    "output": Parameter,
}
_TOLERANCE = 1e-3  # in nats; rounding alone gives about a hundredth of this


def check_attributes(model: EncoderDecoder, name: str) -> None:
    """Raise InputError if the constructor has left out a part, or has given a part the name of something else."""
    for attribute, kind in _ATTRIBUTES.items():
        if not hasattr(model, attribute):
            raise InputError(f"The model type {name} has no {attribute}. Call super().__init__(config) first.")
        if not isinstance(value := getattr(model, attribute), kind):
            raise InputError(
                f"In the model type {name}, self.{attribute} must be an nn.{kind.__name__}, and not a "
                f"{type(value).__name__}. Derive its class from that one, or give this part another name."
            )
    for attribute in vars(model):
        if hasattr(EncoderDecoder, attribute):
            raise InputError(f"In the model type {name}, self.{attribute} hides a method of the base class. Rename it.")


def check_decoding(model: EncoderDecoder, name: str) -> None:
    """Decode a few made-up pairs both at once and step by step, and warn if the two ways disagree.

    A decoder that looks ahead, or whose state does not follow the beam, trains to a fine loss and translates badly.
    """
    config, random = model.config, np.random.default_rng(0)
    sources = [random.integers(config.source_vocab_size or config.vocab_size, size=n).tolist() for n in (3, 5)]
    # Both sentences start with one hypothesis. Then the first gets a second one, and at last those two change places.
    selections = np.array([0, 0, 1], np.int32), np.array([1, 0, 2], np.int32)
    targets = np.array([[3, 6, 9], [4, 7, 9], [5, 8, 9]], np.int32) % config.vocab_size
    batch = Batch(PackedSequences.of([sources[0], sources[0], sources[1]]), PackedSequences.of(targets.tolist()))

    logits = model.logits(batch)
    if logits.shape != (targets.size, config.vocab_size):
        raise InputError(
            f"The head of the model type {name} must return [rows, vocab_size], which is "
            f"{[targets.size, config.vocab_size]} here, but returns {list(logits.shape)}."
        )
    at_once = autodiff.log_softmax(logits).numpy().reshape(*targets.shape, -1)  # [targets, positions, vocab]

    decoding = model.start(PackedSequences.of(sources))
    rows = np.array([0, 2]), np.array([0, 1, 2]), np.array([1, 0, 2])  # the target of each hypothesis, at each step
    for position, targets_now in enumerate(rows):
        if position:
            decoding.select(selections[position - 1])
        stepped = autodiff.log_softmax(decoding.step(targets[targets_now, position - 1] if position else None)).numpy()
        if not np.allclose(stepped, at_once[targets_now, position], rtol=_TOLERANCE, atol=_TOLERANCE):
            log.warning(
                "The model type %s gives other scores step by step than for whole targets, from token %d on. It will "
                "translate worse than its loss suggests. Check that the decoder's __call__ lets no token see a later "
                "one, that step sees only its own hypothesis's past, and that select reorders all of the state.",
                name,
                position + 1,
            )
            return
