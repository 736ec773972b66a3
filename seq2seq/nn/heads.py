"""Output heads, which turn the decoder's states into logits over the vocabulary, and into the loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.cross_entropy import cross_entropy
from seq2seq.autodiff.layers import interleave
from seq2seq.autodiff.loss import token_losses
from seq2seq.autodiff.tensor import kernels_of, wrap
from seq2seq.data.batch import Candidates
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.module import Module

_ARRAYS_OF_LOGITS = 12  # A copy head keeps about so many arrays of [tokens, vocab] for the backward pass.


class DecoderOutput(NamedTuple):
    """The result of one pass over whole targets. Its fields are the arguments of a call of the head."""

    hidden: Tensor  # [target tokens, dim]
    offsets: Offsets
    memory: Any  # what the head's `start` has returned


class OutputHead(Module, ABC):
    """The base of a head. A subclass gives the logits, from which the loss, the scores and the search all follow."""

    def start(self, source: EncodedSource) -> Any:
        """Return what the head needs of a batch of sources. Each call for that batch gets it as `memory`."""
        return source

    @abstractmethod
    def __call__(self, hidden: Tensor, offsets: Offsets, memory: Any) -> Tensor:
        """Return logits or log-probabilities of [rows, vocab]. `offsets` groups the rows by source sentence."""

    def loss(self, passes: Sequence[DecoderOutput], targets: Ids, smoothing: float, r_drop: float) -> Tensor:
        """Return the cross-entropy, summed over the tokens of one pass, or over those of R-Drop's two passes."""
        logits = interleave([self(*one) for one in passes])
        return cross_entropy(logits, np.repeat(targets, len(passes)), smoothing=smoothing, r_drop=r_drop)

    def token_log_probs(self, output: DecoderOutput, targets: Ids) -> Array:
        """Return the log-probability of each target token, on the host."""
        log_probs: Array = autodiff.log_softmax(self(*output)).numpy()[np.arange(len(targets)), targets]
        return log_probs

    def logit_rows_in_training(self, target_tokens: int) -> int:
        """Estimate how many rows of the vocabulary's width `loss` holds at once."""
        return _ARRAYS_OF_LOGITS * target_tokens


class SoftmaxHead(OutputHead):
    """The usual head: hidden @ weight.T + bias. Its loss is one fused op, which holds only a block of the logits."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias

    def among(self, candidates: Candidates) -> "SoftmaxHead":
        """Return the head of a sampled softmax (Jean et al., 2015), whose classes are these tokens alone.

        A token that is drawn with the chance p stands for 1 / p like it, so its logit is raised by -log p.
        """
        bias = wrap(kernels_of(self.weight).asarray(candidates.bias))
        if self.bias is not None:
            bias += autodiff.embedding(self.bias.reshape(-1, 1), candidates.ids).reshape(-1)
        return SoftmaxHead(autodiff.embedding(self.weight, candidates.ids), bias)

    def __call__(self, hidden: Tensor, offsets: Offsets | None = None, memory: Any = None) -> Tensor:
        return autodiff.linear(hidden, self.weight, self.bias)

    def loss(self, passes: Sequence[DecoderOutput], targets: Ids, smoothing: float, r_drop: float) -> Tensor:
        hidden, targets = interleave([one.hidden for one in passes]), np.repeat(targets, len(passes))
        return autodiff.linear_cross_entropy(
            hidden, self.weight, targets, bias=self.bias, smoothing=smoothing, consistency=r_drop
        )

    def token_log_probs(self, output: DecoderOutput, targets: Ids) -> Array:
        return -token_losses(output.hidden, self.weight, self.bias, targets)

    def logit_rows_in_training(self, target_tokens: int) -> int:
        return min(target_tokens, kernels_of(self.weight).logit_rows)
