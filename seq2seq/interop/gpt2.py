"""Import GPT-2 (Radford et al., 2019) as one of our language models."""

import json

import numpy as np
from pydantic import BaseModel

from seq2seq import models
from seq2seq.data.tokenizers.huggingface import END_OF_TEXT, HuggingFaceTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import MalformedFileError
from seq2seq.interop.pretrained import Pretrained
from seq2seq.interop.weights import Weights, fill
from seq2seq.storage.loaded_model import LoadedModel, TextProfile

# Our names of a layer's parts, and theirs.
_LINEARS = {
    "self_attention.query_key_value": "attn.c_attn",
    "self_attention.output": "attn.c_proj",
    "feed_forward.up": "mlp.c_fc",
    "feed_forward.down": "mlp.c_proj",
}
_NORMS = {"self_attention_residual.norm": "ln_1", "feed_forward_residual.norm": "ln_2"}


class _Settings(BaseModel):
    """The settings that we read from config.json, with the defaults of `transformers`."""

    n_embd: int = 768
    n_layer: int = 12
    n_inner: int | None = None
    n_head: int = 12
    n_positions: int = 1024
    activation_function: str = "gelu_new"


def convert(source: Pretrained) -> LoadedModel:
    """Return the model in our form, or raise InputError if its files are malformed or use what we cannot build."""
    source.require(
        layer_norm_epsilon=1e-5,
        scale_attn_weights=True,
        scale_attn_by_inverse_layer_idx=False,
        add_cross_attention=False,
    )
    settings, tokenizer = source.settings(_Settings), _tokenizer(source)
    theirs = Weights(source, prefix="transformer.")
    # Some models pad their embedding with rows that stand for no token.
    table = theirs.get("wte.weight")[: tokenizer.size]
    output = theirs.get("lm_head.weight", "wte.weight")[: tokenizer.size]
    config = source.model_config(
        encoder=None,
        decoder="transformer",
        encoder_layers=0,
        decoder_layers=settings.n_layer,
        dim=settings.n_embd,
        ffn_dim=settings.n_inner or 4 * settings.n_embd,
        heads=settings.n_head,
        vocab_size=tokenizer.size,
        start_token=tokenizer.end,
        context=settings.n_positions,
        norm="layer",
        pre_norm=True,
        bias=True,
        activation=source.activation(settings.activation_function),
        positions="learned",
        scale_embeddings=False,
        tied_output=np.array_equal(table, output),
        output_bias=False,
        layer_norm=False,
        coverage=False,
    )
    ours = {"embedding.weight": table, "embedding.positions": theirs.get("wpe.weight"), "output": output}
    norms = {"decoder.norm": "ln_f"}
    for layer in range(settings.n_layer):
        norms |= {f"decoder.layers.{layer}.{name}": f"h.{layer}.{other}" for name, other in _NORMS.items()}
        for name, other in _LINEARS.items():
            ours[f"decoder.layers.{layer}.{name}.weight"] = theirs.get(f"h.{layer}.{other}.weight").T
            ours[f"decoder.layers.{layer}.{name}.bias"] = theirs.get(f"h.{layer}.{other}.bias")
    for name, other in norms.items():
        ours[f"{name}.gain"], ours[f"{name}.bias"] = theirs.get(f"{other}.weight"), theirs.get(f"{other}.bias")
    network = models.build(config)
    fill(network, ours, source)
    return LoadedModel(network, Tokenizers(tokenizer, tokenizer), TextProfile())


def _tokenizer(source: Pretrained) -> HuggingFaceTokenizer:
    """Load tokenizer.json. Older models lack it, and have only the vocabulary and the merges."""
    if source.find("tokenizer.json") or not (source.find("vocab.json") and source.find("merges.txt")):
        origin, content = "tokenizer.json", source.read("tokenizer.json")
    else:
        origin, content = "vocab.json with merges.txt", _tokenizer_json(source)
    try:
        return HuggingFaceTokenizer(content)
    except MalformedFileError as error:
        raise source.error(f"{origin}: {error}") from None


def _tokenizer_json(source: Pretrained) -> bytes:
    """Return GPT-2's tokenizer.json for these two files, in the form that every version of `tokenizers` reads."""
    vocabulary = source.json("vocab.json", dict[str, int])
    try:
        lines = source.read("merges.txt").decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise source.error("merges.txt is not UTF-8 text") from None
    merges = [line for line in lines if line and not line.startswith("#version")]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    end = {"id": vocabulary.get(END_OF_TEXT, len(vocabulary)), "content": END_OF_TEXT, "special": True}
    end |= dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    content = {
        "version": "1.0",
        "added_tokens": [end],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    }
    return json.dumps(content, ensure_ascii=False).encode()
