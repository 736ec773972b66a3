"""Checks that a user's model keeps the contract of docs/custom-models.md, which name a mistake before training."""

import logging
from collections.abc import Container, Sequence

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import observing
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.errors import InputError
from seq2seq.kernels import Array, Ids
from seq2seq.nn import Embedding, EncoderDecoder, ModelConfig, Module, OutputHead, Parameter
from seq2seq.nn.module import children, walk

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
_METHODS = {"encoder": ("__call__",), "decoder": ("start", "__call__", "step")}

# The trial has two sources and three targets. The first two targets are hypotheses of the first source.
_SOURCES = ([5, 3, 8], [4, 9, 6, 3, 7])
_TARGETS = ([3, 6, 9], [4, 7, 9], [5, 8, 9])
_TOLERANCE = 1e-3  # in nats, which is far more than rounding gives


def check_attributes(model: EncoderDecoder, name: str) -> None:
    """Raise InputError if the constructor has left out a part, or has built one that the toolkit cannot use."""
    for attribute, kind in _ATTRIBUTES.items():
        if not hasattr(model, attribute):
            raise InputError(f"The model type {name} has no {attribute}. Call super().__init__(config) first.")
        if not isinstance(value := getattr(model, attribute), kind):
            raise InputError(
                f"In the model type {name}, self.{attribute} must be an nn.{kind.__name__}, and not a "
                f"{type(value).__name__}. Derive its class from that one, or give this part another name."
            )
        for method in _METHODS.get(attribute, ()):
            if not hasattr(value, method):
                raise InputError(f"The {attribute} of the model type {name} needs a method {method}.")
    for attribute in vars(model):
        if hasattr(EncoderDecoder, attribute):
            raise InputError(f"In the model type {name}, self.{attribute} hides a method of the base class. Rename it.")
    found = {id(member): member for _, member in walk(model)}
    for member in found.values():
        for _, child in children(member):
            _check_holder(child, found, name)


def _check_holder(value: object, found: Container[int], name: str) -> None:
    """Refuse an object that is no module, if it holds a layer or a weight whose `id` is not among those `found`."""
    if isinstance(value, dict | list | tuple):
        for _, child in children(value):
            _check_holder(child, found, name)
    elif any(
        isinstance(member, Module | Parameter) and id(member) not in found
        for member in getattr(value, "__dict__", {}).values()
    ):
        raise InputError(
            f"In the model type {name}, the class {type(value).__name__} holds weights, which would not be trained or "
            "saved. Derive it from nn.Module."
        )


def check_computation(model: EncoderDecoder, name: str) -> None:
    """Run an initialised model on a few made-up pairs, and warn of the mistakes that training would not show."""
    config = model.config
    sources = [[id % (config.source_vocab_size or config.vocab_size) for id in ids] for ids in _SOURCES]
    targets = np.array(_TARGETS, np.int32) % config.vocab_size
    batch = Batch(PackedSequences.of([sources[0], *sources]), PackedSequences.of(targets.tolist()))

    logits, used = _logits_and_their_inputs(model, batch)
    if logits.shape != (targets.size, config.vocab_size):
        raise InputError(
            f"The head of the model type {name} must return [rows, vocab_size], which is "
            f"{[targets.size, config.vocab_size]} here, but returns {list(logits.shape)}."
        )
    if unused := [key for key, parameter in model.parameters().items() if id(parameter) not in used]:
        log.warning(
            "In the model type %s, %d of the weights get no gradient, such as %s. Check that the part is assigned to "
            "self.encoder, self.decoder or self.head, that it is called, and that no result goes through NumPy.",
            name,
            len(unused),
            unused[-1],
        )
    at_once = autodiff.log_softmax(logits).numpy().reshape(*targets.shape, -1)
    if not _steps_agree(model, sources, targets, at_once):
        log.warning(
            "The model type %s gives other scores step by step than for whole targets, so it will translate worse than "
            "its loss suggests. Check that no token sees another sentence or a later target token, that step updates "
            "the state and keeps the hypotheses apart, and that select reorders all of the state.",
            name,
        )


def _logits_and_their_inputs(model: EncoderDecoder, batch: Batch) -> tuple[Tensor, set[int]]:
    """Return the logits, and the `id` of each tensor that they were computed from."""
    ops: list[tuple[Sequence[Tensor | None], Sequence[Tensor]]] = []
    with observing(lambda op, inputs, outputs: ops.append((inputs, outputs))):
        logits = model.logits(batch)
    used = {id(logits)}
    for inputs, outputs in reversed(ops):
        if any(id(output) in used for output in outputs):
            used.update(map(id, inputs))
    return logits, used


def _steps_agree(model: EncoderDecoder, sources: list[list[int]], targets: Ids, at_once: Array) -> bool:
    """Tell whether a search gets the log-probabilities `at_once`, which are [targets, positions, vocab].

    Each sentence starts with one hypothesis. Then the first gets a second one, and at last those two change places.
    """
    decoding, followed = model.start(PackedSequences.of(sources)), ([0, 2], [0, 1, 2], [1, 0, 2])
    for position, selection in enumerate((None, [0, 0, 1], [1, 0, 2])):
        rows, tokens = followed[position], None
        if selection:
            decoding.select(np.array(selection, np.int32))
            tokens = targets[rows, position - 1]
        stepped = autodiff.log_softmax(decoding.step(tokens)).numpy()
        if not np.allclose(stepped, at_once[rows, position], rtol=0, atol=_TOLERANCE):
            return False
    return True
