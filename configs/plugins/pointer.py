"""A pointer-generator (See et al., 2017): at each step, it generates a token or copies one from the source.

    P(token) = p_generate * P_vocabulary(token) + (1 - p_generate) * (the attention on that token in the source)

This suits tasks in which most of the output is already in the input, such as inflection. It is also the worked example
of docs/custom-models.md, and uses only public names.

    s2s train --config configs/pointer.yaml --plugin configs/plugins/pointer.py --data forms.tsv
"""

from typing import Any

import numpy as np

import seq2seq
from seq2seq import autodiff, nn
from seq2seq.autodiff import Tensor

# A probability can underflow to zero in float32, and its logarithm would then not be finite.
LEAST_PROBABILITY = 1e-12


class PointerConfig(nn.ModelConfig):
    """A field of this class is set as `model.copy_heads` in a config, and is stored in the model folder."""

    copy_heads: int = 1


class CopyHead(nn.OutputHead):
    """An output head that mixes the distribution of another head with attention over the source's tokens.

    In training, the rows of a batch are all the tokens of its targets. In a search, they are the newest token of each
    hypothesis. Either way `offsets` says which rows belong to which source sentence, so the same code serves both.
    """

    def __init__(self, generator: nn.OutputHead, config: PointerConfig) -> None:
        self.generator = generator
        self.attention = nn.CrossAttention(config.dim, config.copy_heads)
        self.gate = nn.Linear(2 * config.dim, 1)
        self.vocab_size = config.vocab_size

    def start(self, source: nn.EncodedSource) -> Any:
        """Do the work that depends only on the source. A search does it once, and not at every step."""
        return self.generator.start(source), self.attention.start(source), source.padded_ids

    def __call__(self, hidden: Tensor, offsets: nn.Offsets, memory: Any) -> Tensor:
        """Return the log-probabilities of the next token, as [rows, vocab]."""
        generator_memory, attention_memory, source_ids = memory

        # The context is [rows, dim], and the weights are [rows, heads, longest source].
        context, weights = self.attention.with_weights(hidden, offsets, attention_memory)

        # Each source position gives its attention to the token that stands there. A position past the end of a
        # sentence has no attention, so its id does not matter.
        ids = np.repeat(source_ids, offsets.lengths, axis=0)  # [rows, longest source]
        copied = autodiff.scatter_add(weights.mean(axis=1), ids, self.vocab_size)  # [rows, vocab]

        generated = autodiff.softmax(self.generator(hidden, offsets, generator_memory))  # [rows, vocab]

        p_generate = autodiff.sigmoid(self.gate(autodiff.concatenate([hidden, context], axis=1)))  # [rows, 1]
        return autodiff.log(p_generate * generated + (1 - p_generate) * copied + LEAST_PROBABILITY)


@seq2seq.register_model("pointer")
class PointerGenerator(nn.EncoderDecoder):
    """The encoder and the decoder that the config asks for, with a copy head around the usual softmax."""

    Config = PointerConfig

    def __init__(self, config: PointerConfig) -> None:
        super().__init__(config)
        if config.source_vocab_size is not None:
            raise seq2seq.InputError(
                "A pointer-generator copies token ids, so both sides need one vocabulary and one embedding. "
                "Set data.tokenizer to a single type, such as char or bpe."
            )
        self.head = CopyHead(self.head, config)
