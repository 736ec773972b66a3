"""The shape of a network, as a model folder stores it."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Width = Annotated[int, Field(ge=1, le=2**20)]
Depth = Annotated[int, Field(ge=1, le=1000)]
VocabSize = Annotated[int, Field(ge=1, le=2**24)]


Encoder = Literal["transformer", "bilstm"]
Decoder = Literal["transformer", "lstm", "gru", "rnn"]
Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Positions = Literal["sinusoidal", "learned", "rotary"]


class ModelConfig(BaseModel):
    """docs/formats.md describes the fields. A new one needs a default that means what older models meant."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    encoder: Encoder | None = "transformer"  # None: a language model
    decoder: Decoder = "transformer"
    encoder_layers: Annotated[int, Field(ge=0, le=1000)]
    decoder_layers: Depth
    dim: Width
    ffn_dim: Width
    heads: Width
    vocab_size: VocabSize
    source_vocab_size: VocabSize | None = None  # None: both sides share one vocabulary and one embedding
    start_token: int = Field(ge=0)  # the decoder's first input
    context: Width | None = None  # of a language model
    norm: Literal["rms", "layer"] = "rms"
    pre_norm: bool = True
    bias: bool = False
    activation: Activation = "relu"
    positions: Positions = "sinusoidal"
    layer_norm: bool = False  # inside LSTM cells
    coverage: bool = False
    embedding_dim: Width | None = None  # None: dim
    source_embedding_dim: Width | None = None
    scale_embeddings: bool = True
    tied_output: bool = True
    output_bias: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_shape(self.encoder, self.decoder, self.dim, self.heads, self.positions, prefix="")
        if self.start_token >= self.vocab_size:
            raise ValueError("start_token is outside the vocabulary")
        if (self.encoder is None) == (self.context is None) or (self.encoder is None) == (self.encoder_layers > 0):
            raise ValueError("there must be either an encoder with layers, or a context")
        if self.tied_output and self.embedding_dim not in (None, self.dim):
            raise ValueError("an embedding that is the output layer too must have the width dim")
        return self

    @property
    def task(self) -> Literal["translation", "lm"]:
        return "lm" if self.encoder is None else "translation"

    def describe(self) -> str:
        sides: list[tuple[str, int]] = [(self.encoder, self.encoder_layers)] if self.encoder else []
        sides.append((self.decoder, self.decoder_layers))
        kinds = " to ".join(dict.fromkeys(_NAMES[kind] for kind, _ in sides))
        text = f"{kinds}{'' if self.encoder else ' language model'} of {'+'.join(str(n) for _, n in sides)} layer"
        text += "s" * (sum(n for _, n in sides) > 1)
        details = f", ffn {self.ffn_dim}, {self.heads} heads" if "transformer" in (self.encoder, self.decoder) else ""
        return f"{text}, dim {self.dim}{details}{f', context {self.context}' if self.context else ''}"


_NAMES = {"transformer": "Transformer", "bilstm": "BiLSTM", "lstm": "LSTM", "gru": "GRU", "rnn": "RNN"}


def check_shape(encoder: str | None, decoder: str, dim: int, heads: int, positions: str, prefix: str) -> None:
    """Raise ValueError unless these go together. `prefix` comes before each name in the message."""
    if "transformer" in (encoder, decoder):
        if dim % heads:
            raise ValueError(f"{prefix}dim ({dim}) must be divisible by {prefix}heads ({heads})")
        if positions == "rotary" and dim // heads % 2:
            raise ValueError(f"{prefix}dim / {prefix}heads must be even, since {prefix}positions is rotary")
    if encoder == "bilstm" and dim % 2:
        raise ValueError(f"{prefix}dim ({dim}) must be even, since each direction of a bilstm has half of it")
    if encoder and decoder in ("gru", "rnn"):
        raise ValueError(
            f"{prefix}decoder is {decoder}, which is for language models. Translation has transformer and lstm"
        )
    if encoder and positions == "learned":
        raise ValueError(f"{prefix}positions is learned, which is for language models")
