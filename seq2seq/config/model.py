"""The fields that describe a model, declared once for the config file and the model folder alike."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from seq2seq import plugins
from seq2seq.config.section import Section
from seq2seq.config.units import Count, Whole

Width = Annotated[Count, Field(le=2**20)]
Depth = Annotated[Count, Field(le=1000)]
VocabSize = Annotated[int, Field(ge=1, le=2**24)]

Encoder = Literal["transformer", "bilstm"]
Decoder = Literal["transformer", "lstm", "gru", "rnn"]
Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Positions = Literal["sinusoidal", "learned", "rotary", "relative"]
NormKind = Literal["rms", "layer"]

_STACK_NAMES = {"transformer": "Transformer", "bilstm": "BiLSTM", "lstm": "LSTM", "gru": "GRU", "rnn": "RNN"}


def _checked_type_name(name: str) -> str:
    # As a `pattern` of the field, this would take pydantic 40 ms to compile at every start.
    if not re.fullmatch(plugins.TYPE_NAME, name):
        raise ValueError("must be up to 100 letters, digits, dots, - and _")
    return name


class ModelFields(Section):
    """The fields that a user sets under `model`, and that a model folder stores. docs/configuration.md describes them.

    The default sizes are those of the smallest model that training chooses by itself.
    """

    type: Annotated[str, AfterValidator(_checked_type_name)] | None = None  # None is the built-in model.
    encoder: Encoder | None = "transformer"
    decoder: Decoder = "transformer"
    encoder_layers: Annotated[Whole, Field(le=1000)] = 3
    decoder_layers: Depth = 2
    dim: Width = 128
    ffn_dim: Width = 256
    heads: Width = 4
    head_dim: Width | None = None  # None means dim / heads.
    activation: Activation = "relu"
    positions: Positions = "rotary"
    norm: NormKind = "rms"
    pre_norm: bool = True
    bias: bool = False
    layer_norm: bool = True  # This one is inside LSTM cells, and has nothing to do with `norm`.
    coverage: bool = True
    embedding_dim: Width | None = None  # None means dim.
    source_embedding_dim: Width | None = None
    members: Annotated[Count, Field(le=64)] = 1  # So many networks of this design form an ensemble.


class ModelConfig(ModelFields):
    """All that it takes to build a network. A model type adds fields, or changes defaults, in a subclass.

    The fields below come from the tokenizers, the task or an imported model, and are not settings. A language model
    has a context, and has no encoder.
    """

    vocab_size: VocabSize
    source_vocab_size: VocabSize | None = None  # None means that both sides share one vocabulary and one embedding.
    start_token: int = Field(ge=0)  # the decoder's first input
    context: Width | None = None
    scale_embeddings: bool = True
    tied_output: bool = True
    output_bias: bool = False
    # T5 needs the rest. It does not divide attention scores by √head_dim, and may divide the decoder's output by √dim.
    scale_attention: bool = True
    scale_output: bool = False
    gated: bool = False  # whether the feed-forward layers are gated linear units (Shazeer, 2020)
    position_buckets: int = Field(default=32, ge=4, le=2**10)  # These two are for relative positions.
    max_distance: int = Field(default=128, le=2**14)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_stacks(self, self.encoder, prefix="")
        if self.start_token >= self.vocab_size:
            raise ValueError("start_token is outside the vocabulary")
        if self.max_distance <= self.position_buckets // 2:
            raise ValueError("max_distance must be more than half of position_buckets")
        has_encoder = self.encoder is not None
        if has_encoder == (self.context is not None) or has_encoder != (self.encoder_layers > 0):
            raise ValueError("there must be either an encoder with layers, or a context")
        if self.type and not has_encoder:
            raise ValueError("a registered type must have an encoder")
        if self.members > 1 and not has_encoder:
            raise ValueError("an ensemble must have an encoder")
        if self.tied_output and self.embedding_dim not in (None, self.dim):
            raise ValueError("an embedding that is the output layer too must have the width dim")
        return self

    @property
    def task(self) -> Literal["translation", "lm"]:
        return "lm" if self.encoder is None else "translation"

    def embeds_positions(self, stack: Literal["encoder", "decoder"]) -> bool:
        """Tell whether positions are added to this stack's embeddings. The other kinds are a part of attention."""
        return getattr(self, stack) == "transformer" and self.positions in ("sinusoidal", "learned")

    def describe(self) -> str:
        """Return a description such as "Transformer of 3+2 layers, dim 128, ffn 256, 4 heads"."""
        stacks = [self.encoder, self.decoder] if self.encoder else [self.decoder]
        depths = [self.encoder_layers, self.decoder_layers] if self.encoder else [self.decoder_layers]
        kind = " to ".join(dict.fromkeys(_STACK_NAMES[stack] for stack in stacks))
        if not self.encoder:
            kind += " language model"
        parts = [
            f"{kind} of {'+'.join(map(str, depths))} {'layers' if sum(depths) > 1 else 'layer'}",
            f"dim {self.dim}",
        ]
        if "transformer" in stacks:
            parts += [f"ffn {self.ffn_dim}", f"{self.heads} heads"]
        if self.context:
            parts.append(f"context {self.context}")
        one = (f"{self.type}, with the settings of a " if self.type else "") + ", ".join(parts)
        return f"{one}, as an ensemble of {self.members}" if self.members > 1 else one


def config_class(name: str | None) -> type[ModelConfig]:
    """Return the class of a model type's config, or raise UnknownModelTypeError if its plugin is not loaded."""
    return plugins.model_type(name).Config if name else ModelConfig


def own_fields(name: str | None) -> dict[str, Any]:
    """Return pydantic's declaration of each field that a model type adds to ModelConfig."""
    declared = config_class(name).model_fields
    return {field: info for field, info in declared.items() if field not in ModelConfig.model_fields}


def check_stacks(model: ModelFields, encoder: str | None, prefix: str) -> None:
    """Raise ValueError unless the model's fields suit its decoder and this encoder. `prefix` comes before each key."""
    if "transformer" in (encoder, model.decoder):
        if not model.head_dim and model.dim % model.heads:
            raise ValueError(f"{prefix}dim ({model.dim}) must be divisible by {prefix}heads ({model.heads})")
        if model.positions == "rotary" and (model.head_dim or model.dim // model.heads) % 2:
            width = f"{prefix}head_dim" if model.head_dim else f"{prefix}dim / {prefix}heads"
            raise ValueError(f"{width} must be even, since {prefix}positions is rotary")
    if encoder == "bilstm" and model.dim % 2:
        raise ValueError(f"{prefix}dim ({model.dim}) must be even, since each direction of a bilstm has half of it")
    if encoder and model.decoder in ("gru", "rnn"):
        raise ValueError(
            f"{prefix}decoder is {model.decoder}, which is for language models. Translation has transformer and lstm"
        )
    if encoder and model.positions == "learned":
        raise ValueError(f"{prefix}positions is learned, which is for language models")
