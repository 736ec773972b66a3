"""The layers and base classes that a model is written with. docs/custom-models.md shows how to use them.

Only the members that this page of the manual describes are public. The others serve the trainer and the search.
"""

from seq2seq.autodiff.checks import Offsets
from seq2seq.config.model import ModelConfig
from seq2seq.nn.attention import CrossAttention, SelfAttention
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.heads import OutputHead
from seq2seq.nn.layers import Dropout, Embedding, FeedForward, Linear, Norm
from seq2seq.nn.module import Module, Parameter

__all__ = [
    "CrossAttention",
    "Dropout",
    "Embedding",
    "EncodedSource",
    "EncoderDecoder",
    "FeedForward",
    "Linear",
    "ModelConfig",
    "Module",
    "Norm",
    "Offsets",
    "OutputHead",
    "Parameter",
    "SelfAttention",
]
