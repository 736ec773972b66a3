"""Import a model of the T5 family (Raffel et al., 2020): the original, version 1.1, or Flan (Chung et al., 2022)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel

from seq2seq import models
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.errors import MalformedFileError
from seq2seq.interop.pretrained import Pretrained
from seq2seq.interop.weights import Weights, fill
from seq2seq.kernels import Array
from seq2seq.storage.loaded_model import LoadedModel, TextProfile

_TEXT = TextProfile(longest_source=512, length_ratio=3.0)  # The family was trained on inputs of up to 512 tokens.


class _Settings(BaseModel):
    """The settings that we read from config.json, with the defaults of `transformers`."""

    vocab_size: int
    d_model: int
    d_kv: int
    d_ff: int
    num_layers: int
    num_decoder_layers: int | None = None
    num_heads: int
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    feed_forward_proj: str = "relu"
    decoder_start_token_id: int | None = None
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool | None = None  # Before version 5 of `transformers`, tying the output implied this.
    task_specific_params: dict[str, dict[str, Any]] | None = None


def convert(source: Pretrained) -> LoadedModel:
    """Return the model in our form, with no task prefix."""
    settings = source.settings(_Settings)
    source.require(layer_norm_epsilon=1e-6)
    theirs = Weights(source, prefix="")
    table = theirs.get("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
    output = theirs.get("lm_head.weight") if "lm_head.weight" in theirs or not settings.tie_word_embeddings else table
    tokenizers = _tokenizers(source, settings, len(table))
    # The name "gated-gelu" has always meant GELU's tanh form.
    activation = settings.feed_forward_proj.replace("gated-gelu", "gelu_new").removeprefix("gated-")
    start, is_scaled = settings.decoder_start_token_id, settings.scale_decoder_outputs
    config = source.model_config(
        encoder_layers=settings.num_layers,
        decoder_layers=settings.num_decoder_layers or settings.num_layers,
        dim=settings.d_model,
        ffn_dim=settings.d_ff,
        heads=settings.num_heads,
        head_dim=settings.d_kv,
        vocab_size=settings.vocab_size,
        start_token=tokenizers.target.start if start is None else start,
        norm="rms",
        pre_norm=True,
        bias=False,
        activation=source.activation(activation),
        gated=settings.feed_forward_proj.startswith("gated-"),
        positions="relative",
        position_buckets=settings.relative_attention_num_buckets,
        max_distance=settings.relative_attention_max_distance,
        scale_embeddings=False,
        scale_attention=False,
        scale_output=settings.tie_word_embeddings if is_scaled is None else is_scaled,
        tied_output=output is table or np.array_equal(output, table),
        layer_norm=False,
        coverage=False,
    )
    ours = {"embedding.weight": table, "output": output}
    for stack, layers in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
        ours |= dict(_stack_weights(theirs, stack, layers, config.gated))
    network = models.build(config)
    fill(network, ours, source)
    return LoadedModel(network, tokenizers, _TEXT)


def _stack_weights(theirs: Weights, stack: str, layers: int, gated: bool) -> Iterator[tuple[str, Array]]:
    """Yield the weights of the encoder or the decoder, under our names."""
    # Each sublayer of a block, with the weights of theirs that are concatenated to make each of ours.
    sublayers = [("self_attention", "SelfAttention", {"query_key_value": ["q", "k", "v"], "output": ["o"]})]
    if stack == "decoder":
        sublayers.append(
            ("cross_attention", "EncDecAttention", {"query": ["q"], "key_value": ["k", "v"], "output": ["o"]})
        )
    inputs = {"gate": ["wi_0"], "up": ["wi_1"]} if gated else {"up": ["wi"]}
    sublayers.append(("feed_forward", "DenseReluDense", inputs | {"down": ["wo"]}))

    yield f"{stack}.norm.gain", theirs.get(f"{stack}.final_layer_norm.weight")
    yield (
        f"{stack}.positions.weight",
        theirs.get(f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"),
    )
    for number in range(layers):
        for index, (our_name, their_name, parts) in enumerate(sublayers):
            ours, block = f"{stack}.layers.{number}.{our_name}", f"{stack}.block.{number}.layer.{index}"
            yield f"{ours}_residual.norm.gain", theirs.get(f"{block}.layer_norm.weight")
            for part, names in parts.items():
                yield f"{ours}.{part}.weight", theirs.concatenate([f"{block}.{their_name}.{n}.weight" for n in names])


def _tokenizers(source: Pretrained, settings: _Settings, rows: int) -> Tokenizers:
    if source.find("spiece.model") is None and source.find("tokenizer.json"):
        raise source.error(
            "it has no spiece.model, which `transformers` 5 does not save. Copy that file into its folder from the "
            "model that it was fine-tuned from"
        )
    try:
        target = T5Tokenizer.for_embedding(source.read("spiece.model"), rows)
    except MalformedFileError as error:
        raise source.error(f"spiece.model: {error}") from None
    if target.size != settings.vocab_size:
        raise source.error(f"its vocab_size is {settings.vocab_size}, but it has {target.size} tokens")
    prefixes = (task.get("prefix") for task in (settings.task_specific_params or {}).values())
    return Tokenizers(target.changed(known_prefixes=[one.strip() for one in prefixes if isinstance(one, str)]), target)
