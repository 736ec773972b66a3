"""The networks. Each is written once, for training and decoding alike."""

from seq2seq.config.model import ModelConfig
from seq2seq.models.language_model import LanguageModel
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.network import Network


def build(shape: ModelConfig) -> Network:
    """Its weights have yet to be initialised or loaded."""
    return LanguageModel(shape) if shape.encoder is None else EncoderDecoder(shape)
