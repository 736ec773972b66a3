"""The contract between a model and the trainer: embeddings, an output head, a loss, and estimates of memory."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import observing
from seq2seq.autodiff.tensor import kernels_of
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.kernels import Array, KernelSet
from seq2seq.nn.heads import DecoderOutput, OutputHead, SoftmaxHead
from seq2seq.nn.layers import Dropout, Embedding, lookup_table
from seq2seq.nn.module import Module, Parameter


class Regularization(NamedTuple):
    """How one training step is regularised. The defaults switch everything off, as scoring and decoding need."""

    dropout: float = 0.0
    label_smoothing: float = 0.0
    seed: str = ""  # The seed names the run and the step, and decides the dropout masks.
    input_dropout: float | None = None  # This rate is for the embeddings. If it is None, they get `dropout`.
    r_drop: float = 0.0  # the weight of R-Drop's KL term (Liang et al., 2021)

    def dropout_for(self, side: str, sequences: PackedSequences) -> Dropout:
        return Dropout(rate=self.dropout, seed=self.seed_for(side), first_row=sequences.first_row)

    def passes(self) -> list["Regularization"]:
        """Return that of each forward pass. R-Drop has a second one, with other dropout masks."""
        return [self, self._replace(seed=f"{self.seed}/again")] if self.r_drop else [self]

    def seed_for(self, side: str) -> str:
        return f"{self.seed}/{side}"


class Network(Module, ABC):
    """The base of all models. A subclass writes `teacher_force`, and the loss and the scores follow from it."""

    Config: ClassVar[type[ModelConfig]] = ModelConfig

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.embedding = Embedding(
            config.vocab_size,
            config.dim,
            width=config.embedding_dim,
            scaled=config.scale_embeddings,
            learned_positions=config.context if config.positions == "learned" else None,
        )
        # The head's weights are attributes of the network too, since model folders store them under these names.
        self.output = self.embedding.weight if config.tied_output else lookup_table(config.vocab_size, config.dim)
        self.output_bias = Parameter(config.vocab_size) if config.output_bias else None
        self.head: OutputHead = SoftmaxHead(self.output, self.output_bias)

    @abstractmethod
    def teacher_force(self, batch: Batch, regularization: Regularization) -> DecoderOutput:
        """Run the model up to its head, with the true tokens before each target token as the decoder's input."""

    def loss(self, batch: Batch, regularization: Regularization) -> Tensor:
        """Return the loss, summed over the target tokens. With R-Drop it is the mean over two passes."""
        passes = [self.teacher_force(batch, one) for one in regularization.passes()]
        head, targets = self.head, batch.target.ids
        if batch.candidates and type(head) is SoftmaxHead:
            head, targets = head.among(batch.candidates), batch.candidates.index_of(targets)
        total = head.loss(passes, targets, regularization.label_smoothing, regularization.r_drop)
        return total / 2 if regularization.r_drop else total

    def independent_parts(self) -> Sequence["Network"]:
        """Return the networks within this one that share no weights, which for all but an ensemble is itself."""
        return [self]

    def loss_of_part(self, index: int, batch: Batch, regularization: Regularization) -> Tensor:
        """Return the term of `loss` that comes from one of the `independent_parts`. Threads may compute them apart."""
        return self.loss(batch, regularization)

    def logits(self, batch: Batch) -> Tensor:
        """Return the logits for each target token, given the true tokens before it: [target tokens, vocab]."""
        return self.head(*self.teacher_force(batch, Regularization()))

    def token_log_probs(self, batch: Batch) -> Array:
        """Return the log-probability of each target token, given the true tokens before it."""
        return self.head.token_log_probs(self.teacher_force(batch, Regularization()), batch.target.ids)

    def embeddings(self) -> dict[str, Embedding]:
        """Return the embedding of each side that the model reads."""
        return {"target": self.embedding}

    @property
    def kernels(self) -> KernelSet:
        """The kernels of the device that the model is on."""
        return kernels_of(self.independent_parts()[0].output)

    def operations(self) -> Counter[str]:
        """Count how often each op runs in the loss of one token, with no dropout."""
        sentence = PackedSequences.of([[0]])
        counts: Counter[str] = Counter()
        with observing(lambda op, inputs, outputs: counts.update([op])):
            self.loss(Batch(sentence, sentence), Regularization())
        return counts

    def training_bytes(self, source_tokens: int, target_tokens: int) -> int:
        """Estimate the most memory that `loss` and its backward pass hold at once, apart from the gradient's buffer."""
        config = self.config
        # The head holds logits, the gradient of its weights, and a packed copy of them.
        head = config.vocab_size * (self.head.logit_rows_in_training(target_tokens) + 2 * config.dim)
        # Each token also has the ends of its stack, and the gradients within the layer that the backward pass is at.
        transient = 6 * config.dim + config.ffn_dim
        return 4 * (self.activation_floats(source_tokens, target_tokens, transient) + head)

    @abstractmethod
    def activation_floats(self, source_tokens: int, target_tokens: int, transient: int) -> int:
        """Count the floats that the stacks keep for the backward pass, plus `transient` for each token of a stack."""

    def decoding_floats_per_token(self) -> int:
        """Estimate the floats that a greedy search holds for each source token of its batch."""
        config = self.config
        logits = config.vocab_size // 2  # There is one row for each sentence, and a sentence has two tokens at least.
        cache = 20 * config.decoder_layers * config.dim  # An output may be a few times as long, and the cache doubles.
        return logits + cache + config.ffn_dim


def token_tables(network: Network) -> dict[Parameter, str]:
    """Return each weight that has a row for each token, with its side. One that both sides share is the target's."""
    sides: dict[Parameter, str] = {}
    for part in network.independent_parts():
        sides |= {embedding.weight: side for side, embedding in part.embeddings().items()}
        sides[part.output] = "target"
    return sides
