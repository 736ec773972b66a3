"""What every search asks of a model, and what it returns."""

from typing import NamedTuple, Protocol

from seq2seq.kernels import Array, Ids


class Decoding(Protocol):
    """A model that is decoding a batch. It starts with one empty hypothesis for each sentence."""

    def step(self, tokens: Ids | None) -> Array:
        """Append a token to each hypothesis, and return the logits of the next one: [hypotheses, vocab].

        `tokens` is None at the first step.
        """

    def select(self, hypotheses: Ids) -> None:
        """Keep only these hypotheses, in this order. An index may be repeated.

        The hypotheses of one sentence stay next to each other, and the sentences stay in their order.
        """


class Hypothesis(NamedTuple):
    """A finished output."""

    score: float  # log_prob / length ** length_penalty, where the length includes EOS
    log_prob: float  # summed over the tokens and EOS
    tokens: list[int]  # without EOS
    capped: bool  # whether the length limit ended it, and not the model
