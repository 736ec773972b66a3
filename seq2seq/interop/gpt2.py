"""GPT-2 (Radford et al., 2019) as one of our language models."""

import numpy as np

from seq2seq import models
from seq2seq.config.architecture import Architecture
from seq2seq.data.tokenizers.huggingface import END_OF_TEXT, HuggingFaceTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import needs_extra
from seq2seq.inference.folder import Bundle, TextProfile
from seq2seq.interop.pretrained import Pretrained, fill

_LINEARS = {
    "self_attention.query_key_value": "attn.c_attn",
    "self_attention.output": "attn.c_proj",
    "feed_forward.up": "mlp.c_fc",
    "feed_forward.down": "mlp.c_proj",
}
_NORMS = {"self_attention_residual.norm": "ln_1", "feed_forward_residual.norm": "ln_2"}


def convert(source: Pretrained) -> Bundle:
    source.require(
        layer_norm_epsilon=1e-5,
        scale_attn_weights=True,
        scale_attn_by_inverse_layer_idx=False,
        add_cross_attention=False,
    )
    config, tokenizer = source.config, HuggingFaceTokenizer(_tokenizer_file(source))
    theirs = {name.removeprefix("transformer."): array for name, array in source.weights().items()}
    # Some pad their vocabulary with rows that stand for no token.
    table, output = theirs["wte.weight"][: tokenizer.size], theirs.get("lm_head.weight", theirs["wte.weight"])
    dim, layers = config.get("n_embd", 768), config.get("n_layer", 12)
    shape = Architecture(
        encoder=None,
        encoder_layers=0,
        decoder_layers=layers,
        dim=dim,
        ffn_dim=config.get("n_inner") or 4 * dim,
        heads=config.get("n_head", 12),
        vocab_size=tokenizer.size,
        start_token=tokenizer.end,
        context=config.get("n_positions", 1024),
        norm="layer",
        bias=True,
        activation=source.activation("gelu_new"),
        positions="learned",
        scale_embeddings=False,
        tied_output=np.array_equal(table, output[: tokenizer.size]),
    )
    ours = {"embedding.weight": table, "embedding.positions": theirs["wpe.weight"], "output": output[: tokenizer.size]}
    norms = {"decoder.norm": "ln_f"}
    for layer in range(layers):
        norms |= {f"decoder.layers.{layer}.{name}": f"h.{layer}.{other}" for name, other in _NORMS.items()}
        for name, other in _LINEARS.items():
            ours[f"decoder.layers.{layer}.{name}.weight"] = theirs[f"h.{layer}.{other}.weight"].T
            ours[f"decoder.layers.{layer}.{name}.bias"] = theirs[f"h.{layer}.{other}.bias"]
    for name, other in norms.items():
        ours[f"{name}.gain"], ours[f"{name}.bias"] = theirs[f"{other}.weight"], theirs[f"{other}.bias"]
    network = models.build(shape)
    fill(network, ours)
    return Bundle(network, Tokenizers(tokenizer, tokenizer), TextProfile())


def _tokenizer_file(source: Pretrained) -> bytes:
    """Older models have only the vocabulary and the merges."""
    if source.find("tokenizer.json") or not (source.find("vocab.json") and source.find("merges.txt")):
        return source.read("tokenizer.json")
    with needs_extra("hub", "GPT-2's tokenizer"):
        from tokenizers import ByteLevelBPETokenizer
    merges = [
        line.split(" ") for line in source.read("merges.txt").decode().splitlines() if not line.startswith("#version")
    ]
    try:
        tokenizer = ByteLevelBPETokenizer(source.json("vocab.json"), [(a, b) for a, b in filter(any, merges)])
    except Exception:  # the library raises nothing more specific
        raise ValueError("vocab.json and merges.txt do not make a tokenizer") from None
    tokenizer.add_special_tokens([END_OF_TEXT])
    return str(tokenizer.to_str()).encode()
