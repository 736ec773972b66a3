"""The `model` section of a config."""

from typing import Annotated, Literal

from pydantic import Field

from seq2seq.config.model import Activation, Decoder, Encoder, Positions
from seq2seq.config.section import Section
from seq2seq.config.units import (
    Count,
    PathName,
    Share,
)


class VectorSettings(Section):
    """Files of pretrained word vectors."""

    source: PathName | None = None
    target: PathName | None = None
    freeze: bool = False


class ModelSettings(Section):
    preset: Literal["auto", "tiny", "small", "base"] = "auto"
    encoder: Encoder = "transformer"
    decoder: Decoder = "transformer"
    encoder_layers: Annotated[Count, Field(le=1000)] = 3
    decoder_layers: Annotated[Count, Field(le=1000)] = 2
    dim: Annotated[Count, Field(le=2**20)] = 128
    ffn_dim: Annotated[Count, Field(le=2**20)] = 256
    heads: Count = 4
    activation: Activation = "relu"
    positions: Positions = "sinusoidal"
    layer_norm: bool = False
    coverage: bool = False
    embedding_dim: Annotated[Count, Field(le=2**20)] | None = None
    source_embedding_dim: Annotated[Count, Field(le=2**20)] | None = None
    vectors: VectorSettings = VectorSettings()
    context: Annotated[Count, Field(le=2**14)] = 128
    dropout: Share = 0.1
    input_dropout: Share | None = None
