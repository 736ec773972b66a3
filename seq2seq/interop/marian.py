"""Import a Marian model, such as one of OPUS-MT (Tiedemann and Thottingal, 2020), as one of our translation models."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from seq2seq import models
from seq2seq.data import languages
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.interop.pretrained import Pretrained
from seq2seq.interop.weights import Weights, fill
from seq2seq.kernels import Array
from seq2seq.storage.loaded_model import LoadedModel, TextProfile

# Each part of one of our layers, and the parts of theirs whose weights are concatenated to make it.
_SHARED = {
    "self_attention.query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.output": ["self_attn.out_proj"],
    "self_attention_residual.norm": ["self_attn_layer_norm"],
    "feed_forward.up": ["fc1"],
    "feed_forward.down": ["fc2"],
    "feed_forward_residual.norm": ["final_layer_norm"],
}
_CROSS = {
    "cross_attention.query": ["encoder_attn.q_proj"],
    "cross_attention.key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "cross_attention.output": ["encoder_attn.out_proj"],
    "cross_attention_residual.norm": ["encoder_attn_layer_norm"],
}
# These models were trained on single sentences. Their files do not say how long those were, so this is a guess.
_TEXT = TextProfile(longest_source=160, length_ratio=3.0)


class _Settings(BaseModel):
    """The settings that we read from config.json."""

    encoder_layers: int
    decoder_layers: int
    d_model: int
    encoder_ffn_dim: int
    encoder_attention_heads: int
    decoder_start_token_id: int | None = None
    activation_function: str = "gelu"
    scale_embedding: bool = False


def convert(source: Pretrained) -> LoadedModel:
    """Return the model in our form."""
    settings, described = source.settings(_Settings), _tokenizer_config(source)
    tokenizers = _tokenizers(source, described)
    source.require(decoder_ffn_dim=settings.encoder_ffn_dim, decoder_attention_heads=settings.encoder_attention_heads)
    theirs = Weights(source, prefix="model.")
    target_table = theirs.get(
        "decoder.embed_tokens.weight", "shared.weight", "lm_head.weight", "encoder.embed_tokens.weight"
    )
    source_table = theirs.get("encoder.embed_tokens.weight", "shared.weight", "decoder.embed_tokens.weight")
    output = theirs.get("lm_head.weight") if "lm_head.weight" in theirs else target_table
    start = settings.decoder_start_token_id
    config = source.model_config(
        encoder="transformer",
        decoder="transformer",
        encoder_layers=settings.encoder_layers,
        decoder_layers=settings.decoder_layers,
        dim=settings.d_model,
        ffn_dim=settings.encoder_ffn_dim,
        heads=settings.encoder_attention_heads,
        vocab_size=tokenizers.target.size,
        source_vocab_size=None if np.array_equal(source_table, target_table) else tokenizers.source.size,
        start_token=tokenizers.target.start if start is None else start,
        norm="layer",
        pre_norm=False,
        bias=True,
        activation=source.activation(settings.activation_function),
        positions="sinusoidal",
        scale_embeddings=settings.scale_embedding,
        tied_output=np.array_equal(output, target_table),
        output_bias=True,
        layer_norm=False,
        coverage=False,
    )
    bias = theirs.get("final_logits_bias").reshape(-1) if "final_logits_bias" in theirs else np.zeros(len(output))
    ours = {
        "embedding.weight": target_table,
        "source_embedding.weight": source_table,
        "output": output,
        "output_bias": bias,
    }
    for number in range(config.encoder_layers):
        ours |= _layer_weights(theirs, f"encoder.layers.{number}", _SHARED)
    for number in range(config.decoder_layers):
        ours |= _layer_weights(theirs, f"decoder.layers.{number}", _SHARED | _CROSS)
    network = models.build(config)
    fill(network, ours, source)
    # A model of several languages names them as "ROMANCE" or "en+el+es", which is no one language.
    named = {key: tag for key in ("source_lang", "target_lang") if isinstance(tag := described.get(key), str)}
    text = _TEXT.model_copy(update={key: tag for key, tag in named.items() if languages.is_language(tag)})
    return LoadedModel(network, tokenizers, text)


def check_target_language(loaded: LoadedModel, target_lang: str | None, name: str) -> None:
    """Refuse a language that the model neither has a tag for nor names as its own."""
    tags = loaded.tokenizers.source.tags
    names = [tag[2:-2] for tag in tags]
    if target_lang is not None:
        known = map(languages.language, names or filter(None, [loaded.text.target_lang]))
        if languages.language(target_lang.strip("<>")) not in known:
            choices = f"Its tags are: {', '.join(names)}." if names else "It has no tags, so leave that out."
            raise InputError(f"--target-lang {target_lang} is not a language tag of {name}. {choices}")


def _layer_weights(theirs: Weights, layer: str, parts: dict[str, list[str]]) -> dict[str, Array]:
    """Return the weights of one layer under our names."""
    ours = {}
    for part, their_parts in parts.items():
        weight = "gain" if part.endswith("norm") else "weight"
        ours[f"{layer}.{part}.{weight}"] = theirs.concatenate([f"{layer}.{name}.weight" for name in their_parts])
        ours[f"{layer}.{part}.bias"] = theirs.concatenate([f"{layer}.{name}.bias" for name in their_parts])
    return ours


def _tokenizer_config(source: Pretrained) -> dict[str, Any]:
    name = "tokenizer_config.json"
    return source.json(name, dict[str, Any]) if source.find(name) else {}


def _tokenizers(source: Pretrained, described: dict[str, Any]) -> Tokenizers:
    # The hub's cache may hold only some of a model's files, so a missing target_vocab.json does not settle it.
    is_separate = source.find("target_vocab.json") or described.get("separate_vocabs")
    return Tokenizers(
        _tokenizer(source, "source.spm", "vocab.json"),
        _tokenizer(source, "target.spm", "target_vocab.json" if is_separate else "vocab.json"),
    )


def _tokenizer(source: Pretrained, model_file: str, vocabulary_file: str) -> MarianTokenizer:
    ids, model = source.json(vocabulary_file, dict[str, int]), source.read(model_file)
    if sorted(ids.values()) != list(range(len(ids))):
        raise source.error(f"{vocabulary_file} does not number its tokens from 0 with no gaps")
    try:
        return MarianTokenizer(model, sorted(ids, key=ids.__getitem__))
    except MalformedFileError as error:
        raise source.error(f"{model_file} with {vocabulary_file}: {error}") from None
