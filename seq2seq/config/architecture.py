"""The shape of a network, as a model folder stores it."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Width = Annotated[int, Field(ge=1, le=2**20)]
Depth = Annotated[int, Field(ge=1, le=1000)]
VocabSize = Annotated[int, Field(ge=1, le=2**24)]


class Architecture(BaseModel):
    """The defaults are those of the models that we train. CTranslate2 can express every value of every field."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    encoder: Literal["transformer"] = "transformer"
    decoder: Literal["transformer"] = "transformer"
    encoder_layers: Depth
    decoder_layers: Depth
    dim: Width
    ffn_dim: Width
    heads: Width
    vocab_size: VocabSize
    source_vocab_size: VocabSize | None = None  # None: both sides share one vocabulary and one embedding
    start_token: int = Field(ge=0)  # the decoder's first input
    norm: Literal["rms", "layer"] = "rms"
    pre_norm: bool = True
    bias: bool = False
    activation: Literal["relu", "gelu_tanh", "silu"] = "relu"
    positions: Literal["sinusoidal"] = "sinusoidal"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) is not divisible by heads ({self.heads})")
        if self.start_token >= self.vocab_size:
            raise ValueError("start_token is outside the vocabulary")
        return self
