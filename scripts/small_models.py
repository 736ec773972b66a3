"""Writes a small GPT-2, Marian or T5 model with random weights in Hugging Face's form. It needs no extra.

python scripts/small_models.py gpt2 FOLDER
"""

import io
import json
import string
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import sentencepiece

DIM, FFN_DIM = 8, 32

Shapes = dict[str, tuple[int, ...]]


def write_gpt2(folder: Path) -> None:
    """The tokenizer has the older form of two files. It knows the printable ASCII characters, and the word "the"."""
    merges = ["t h", "th e", "Ġ the"]  # GPT-2 spells a space as Ġ
    tokens = [*map(chr, range(33, 127)), "Ġ", *(merge.replace(" ", "") for merge in merges), "<|endoftext|>"]
    shapes: Shapes = {"wte.weight": (len(tokens), DIM), "wpe.weight": (64, DIM)}
    linears = {
        "attn.c_attn": (DIM, 3 * DIM),
        "attn.c_proj": (DIM, DIM),
        "mlp.c_fc": (DIM, FFN_DIM),
        "mlp.c_proj": (FFN_DIM, DIM),
    }
    for name, shape in linears.items():
        shapes |= {f"h.0.{name}.weight": shape, f"h.0.{name}.bias": shape[1:]}
    for name in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        shapes |= {f"{name}.weight": (DIM,), f"{name}.bias": (DIM,)}
    _write(folder, {"model_type": "gpt2", "n_embd": DIM, "n_layer": 1, "n_head": 2, "n_positions": 64}, tokens, shapes)
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]), "utf-8")


def write_marian(folder: Path) -> None:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["one two three", "eins zwei drei"]),
        model_writer=model,
        model_type="char",
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    tokens = [*(pieces.id_to_piece(id) for id in range(len(pieces))), "<pad>"]
    config: dict[str, object] = {"model_type": "marian", "d_model": DIM}
    shapes: Shapes = {"shared.weight": (len(tokens), DIM)}
    for stack, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        config |= {f"{stack}_layers": 1, f"{stack}_ffn_dim": FFN_DIM, f"{stack}_attention_heads": 2}
        layers: Shapes = {"fc1": (FFN_DIM, DIM), "fc2": (DIM, FFN_DIM), "final_layer_norm": (DIM,)}
        for attention in attentions:
            layers |= {f"{attention}.{part}_proj": (DIM, DIM) for part in ("q", "k", "v", "out")}
            layers[f"{attention}_layer_norm"] = (DIM,)
        for name, shape in layers.items():
            shapes |= {f"{stack}.layers.0.{name}.weight": shape, f"{stack}.layers.0.{name}.bias": shape[:1]}
    _write(folder, config, tokens, shapes)
    for side in ("source", "target"):
        (folder / f"{side}.spm").write_bytes(model.getvalue())


def write_t5(folder: Path, longer_tokens: tuple[str, ...] = ()) -> None:
    model, prefix = io.BytesIO(), "translate English to German: "
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([prefix + string.ascii_letters + string.digits + "äöü"]),
        model_writer=model,
        model_type="char",
        user_defined_symbols=list(longer_tokens),
        normalization_rule_name="identity",  # The table for NFKC would be a hundred times the rest.
        character_coverage=1.0,
        minloglevel=2,
    )
    size = len(sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()))
    config: dict[str, object] = {"model_type": "t5", "vocab_size": size, "num_layers": 1, "num_heads": 2}
    config |= {"d_model": DIM, "d_kv": DIM // 2, "d_ff": FFN_DIM, "task_specific_params": {"de": {"prefix": prefix}}}
    shapes: Shapes = {"shared.weight": (size, DIM)}
    for stack, attentions in (("encoder", ["SelfAttention"]), ("decoder", ["SelfAttention", "EncDecAttention"])):
        sublayers: list[Shapes] = [{f"{name}.{part}": (DIM, DIM) for part in "qkvo"} for name in attentions]
        sublayers[0]["SelfAttention.relative_attention_bias"] = (32, 2)
        sublayers.append({"DenseReluDense.wi": (FFN_DIM, DIM), "DenseReluDense.wo": (DIM, FFN_DIM)})
        shapes[f"{stack}.final_layer_norm.weight"] = (DIM,)
        for index, parts in enumerate(sublayers):
            for name, shape in (parts | {"layer_norm": (DIM,)}).items():
                shapes[f"{stack}.block.0.layer.{index}.{name}.weight"] = shape
    _write(folder, config, [], shapes)
    (folder / "spiece.model").write_bytes(model.getvalue())


def _write(folder: Path, config: dict[str, object], tokens: list[str], shapes: Shapes) -> None:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    if tokens:
        (folder / "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


if __name__ == "__main__":
    {"gpt2": write_gpt2, "marian": write_marian, "t5": write_t5}[sys.argv[1]](Path(sys.argv[2]))
