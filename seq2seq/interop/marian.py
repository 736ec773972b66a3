"""A Marian model, such as one of OPUS-MT (Tiedemann and Thottingal, 2020), as one of our translation models."""

import logging
from typing import Any

import numpy as np
from pydantic import BaseModel

from seq2seq import models
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.interop.pretrained import Pretrained
from seq2seq.interop.weights import Weights, fill
from seq2seq.storage.loaded_model import LoadedModel, TextProfile

log = logging.getLogger(__name__)

# Each of our layers, and those of theirs that are stacked to make it.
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
# They were trained on sentences, of lengths that the files do not tell.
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


def convert(source: Pretrained, target_lang: str | None) -> LoadedModel:
    config, tokenizers = source.settings(_Settings), _tokenizers(source, target_lang)
    source.require(decoder_ffn_dim=config.encoder_ffn_dim, decoder_attention_heads=config.encoder_attention_heads)
    theirs = Weights(source, prefix="model.")
    target_table = theirs.get(
        "decoder.embed_tokens.weight", "shared.weight", "lm_head.weight", "encoder.embed_tokens.weight"
    )
    source_table = theirs.get("encoder.embed_tokens.weight", "shared.weight", "decoder.embed_tokens.weight")
    output = theirs.get("lm_head.weight") if "lm_head.weight" in theirs else target_table
    start = config.decoder_start_token_id
    shape = source.model_config(
        encoder="transformer",
        decoder="transformer",
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        dim=config.d_model,
        ffn_dim=config.encoder_ffn_dim,
        heads=config.encoder_attention_heads,
        vocab_size=tokenizers.target.size,
        source_vocab_size=None if np.array_equal(source_table, target_table) else tokenizers.source.size,
        start_token=tokenizers.target.start if start is None else start,
        norm="layer",
        pre_norm=False,
        bias=True,
        activation=source.activation(config.activation_function),
        positions="sinusoidal",
        scale_embeddings=config.scale_embedding,
        tied_output=np.array_equal(output, target_table),
        output_bias=True,
    )
    bias = theirs.get("final_logits_bias").reshape(-1) if "final_logits_bias" in theirs else np.zeros(len(output))
    ours = {
        "embedding.weight": target_table,
        "source_embedding.weight": source_table,
        "output": output,
        "output_bias": bias,
    }
    for stack, depth, parts in (
        ("encoder", shape.encoder_layers, _SHARED),
        ("decoder", shape.decoder_layers, _SHARED | _CROSS),
    ):
        for layer in (f"{stack}.layers.{number}" for number in range(depth)):
            for name, others in parts.items():
                for kind, own in (("weight", "gain" if name.endswith("norm") else "weight"), ("bias", "bias")):
                    ours[f"{layer}.{name}.{own}"] = theirs.concatenate([f"{layer}.{one}.{kind}" for one in others])
    network = models.build(shape)
    fill(network, ours, source)
    return LoadedModel(network, tokenizers, _TEXT)


def _tokenizers(source: Pretrained, target_lang: str | None) -> Tokenizers:
    reading = _tokenizer(source, "source.spm", "vocab.json")
    writing = _tokenizer(source, "target.spm", "target_vocab.json" if _has_target_vocabulary(source) else "vocab.json")
    languages = [tag[2:-2] for tag in reading.tags]
    if target_lang is not None:
        if target_lang.strip("<>") not in languages:
            choices = f"Its tags are: {', '.join(languages)}." if languages else "It has no tags, so leave that out."
            raise InputError(f"--target-lang {target_lang} is not a language tag of {source.name}. {choices}")
        reading.default_tag = f">>{target_lang.strip('<>')}<<"
    elif languages:
        log.warning(
            "Begin each source with a language's tag, as in %s; or import again with --target-lang. The tags are: %s.",
            *(reading.tags[0], ", ".join(languages)),
        )
    return Tokenizers(reading, writing)


def _has_target_vocabulary(source: Pretrained) -> bool:
    """The hub's cache may hold only some of a model's files, so the file's absence does not settle it."""
    if source.find("target_vocab.json"):
        return True
    name = "tokenizer_config.json"
    return source.find(name) is not None and bool(source.json(name, dict[str, Any]).get("separate_vocabs"))


def _tokenizer(source: Pretrained, model_file: str, vocabulary_file: str) -> MarianTokenizer:
    ids, model = source.json(vocabulary_file, dict[str, int]), source.read(model_file)
    if sorted(ids.values()) != list(range(len(ids))):
        raise source.error(f"{vocabulary_file} does not number its tokens from 0 with no gaps")
    try:
        return MarianTokenizer(model, sorted(ids, key=ids.__getitem__))
    except MalformedFileError as error:
        raise source.error(f"{model_file} with {vocabulary_file}: {error}") from None
