"""A Marian model, such as one of OPUS-MT (Tiedemann and Thottingal, 2020), as one of our translation models."""

import logging

import numpy as np

from seq2seq import models
from seq2seq.config.architecture import Architecture
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError
from seq2seq.inference.folder import Bundle, TextProfile
from seq2seq.interop.pretrained import Pretrained, fill
from seq2seq.kernels import Array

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


def convert(source: Pretrained, target_lang: str | None) -> Bundle:
    config, tokenizers = source.config, _tokenizers(source, target_lang)
    source.require(decoder_ffn_dim=config["encoder_ffn_dim"], decoder_attention_heads=config["encoder_attention_heads"])
    theirs = {name.removeprefix("model."): array for name, array in source.weights().items()}
    # Weights that are tied are saved under just one of their names.
    target_table = _first(
        theirs, "decoder.embed_tokens.weight", "shared.weight", "lm_head.weight", "encoder.embed_tokens.weight"
    )
    source_table = _first(theirs, "encoder.embed_tokens.weight", "shared.weight", "decoder.embed_tokens.weight")
    output = theirs.get("lm_head.weight", target_table)
    shape = Architecture(
        encoder_layers=config["encoder_layers"],
        decoder_layers=config["decoder_layers"],
        dim=config["d_model"],
        ffn_dim=config["encoder_ffn_dim"],
        heads=config["encoder_attention_heads"],
        vocab_size=tokenizers.target.size,
        source_vocab_size=None if np.array_equal(source_table, target_table) else tokenizers.source.size,
        start_token=config.get("decoder_start_token_id", tokenizers.target.start),
        norm="layer",
        pre_norm=False,
        bias=True,
        activation=source.activation("gelu"),
        scale_embeddings=config.get("scale_embedding", False),
        tied_output=np.array_equal(output, target_table),
        output_bias=True,
    )
    bias = theirs.get("final_logits_bias", np.zeros(len(output))).reshape(-1)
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
                    ours[f"{layer}.{name}.{own}"] = np.concatenate([theirs[f"{layer}.{one}.{kind}"] for one in others])
    network = models.build(shape)
    fill(network, ours)
    return Bundle(network, tokenizers, _TEXT)


def _tokenizers(source: Pretrained, target_lang: str | None) -> Tokenizers:
    pieces = _vocabulary(source, "vocab.json")
    target_pieces = _vocabulary(source, "target_vocab.json") if source.find("target_vocab.json") else pieces
    reading = MarianTokenizer(source.read("source.spm"), pieces)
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
    return Tokenizers(reading, MarianTokenizer(source.read("target.spm"), target_pieces))


def _vocabulary(source: Pretrained, name: str) -> list[str]:
    ids = source.json(name)
    if sorted(ids.values()) != list(range(len(ids))):
        raise ValueError(f"{name} does not number its tokens from 0 with no gaps")
    return sorted(ids, key=ids.__getitem__)


def _first(arrays: dict[str, Array], *names: str) -> Array:
    return arrays[next((name for name in names if name in arrays), names[0])]
