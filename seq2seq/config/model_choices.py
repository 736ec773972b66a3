"""From a run's settings to the config of a new model."""

from seq2seq.config.model import ModelConfig
from seq2seq.config.settings import Settings
from seq2seq.config.sizing import SIZES

SHAPE = ("encoder", "decoder", *SIZES, "activation", "positions", "layer_norm", "coverage")


PRESETS = {
    "auto": {},  # see sizing.py
    "tiny": {"encoder_layers": 4, "decoder_layers": 4, "dim": 128, "ffn_dim": 256, "heads": 4},
    "small": {"encoder_layers": 3, "decoder_layers": 3, "dim": 256, "ffn_dim": 1024, "heads": 4},
    "base": {"encoder_layers": 6, "decoder_layers": 6, "dim": 512, "ffn_dim": 2048, "heads": 8},
}


def model_config_for(
    settings: Settings, vocab_size: int, source_vocab_size: int | None, start_token: int
) -> ModelConfig:
    """Of a new model. With no `source_vocab_size` there is one vocabulary, and if possible one embedding."""
    model, vectors = settings.model, settings.model.vectors
    width, source_width = (
        model.embedding_dim or model.dim,
        model.source_embedding_dim or model.embedding_dim or model.dim,
    )
    shape = {name: getattr(model, name) for name in SHAPE}
    if settings.task == "lm":
        shape |= {"encoder": None, "encoder_layers": 0, "context": model.context}
    elif source_vocab_size or source_width != width or vectors.source != vectors.target:
        shape["source_vocab_size"] = source_vocab_size or vocab_size
        shape["source_embedding_dim"] = None if source_width == model.dim else source_width
    return ModelConfig(
        **shape,
        vocab_size=vocab_size,
        start_token=start_token,
        embedding_dim=None if width == model.dim else width,
        tied_output=width == model.dim and not (vectors.target and vectors.freeze),
    )
