"""`s2s export --format ctranslate2`: a Transformer as a folder that CTranslate2 runs."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from seq2seq import files
from seq2seq.autodiff import Tensor
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.errors import InputError, TrainingError, needs_extra
from seq2seq.interop import ctranslate2_example
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.layers import Embedding, FeedForward, Linear, Norm, Sinusoids
from seq2seq.storage.loaded_model import LoadedModel

log = logging.getLogger(__name__)

_POSITIONS = 4096  # CTranslate2 takes sinusoids as a table, and so cannot go past its end
_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "silu": "SWISH"}
_TOLERANCE = 0.01  # nats a token


def export(loaded: LoadedModel, output: Path) -> None:
    shape = loaded.network.config
    if shape.decoder != "transformer" or shape.encoder == "bilstm":
        raise InputError(f"CTranslate2 runs Transformers, and has no recurrent layers. This is a {shape.describe()}.")
    with needs_extra("ctranslate2", "Exporting to CTranslate2"):
        import ctranslate2
    with files.new_folder(output) as folder:
        folder.mkdir()
        spec = _model_spec(ctranslate2.specs, loaded)
        spec.validate()
        spec.optimize()  # stores tied weights once
        spec.save(str(folder))
        for name, content in ctranslate2_example.files(loaded).items():
            (folder / name).write_bytes(content)
        difference = _largest_difference(ctranslate2, folder, loaded)
        if not difference < _TOLERANCE:
            raise TrainingError(
                f"CTranslate2 {ctranslate2.__version__} computes other results from this model (by up to "
                f"{difference:.2g} nats a token), so the export is not kept. Try another version of it."
            )
    log.info(
        "Exported to %s, and checked: log-probabilities agree within %.0e. See example.py there.", output, difference
    )


def _model_spec(specs: Any, loaded: LoadedModel) -> Any:
    network: Any = loaded.network
    shape, (source, target) = network.config, _names(loaded)
    options = {
        "pre_norm": shape.pre_norm,
        "activation": specs.Activation[_ACTIVATIONS[shape.activation]],
        "rms_norm": shape.norm == "rms",
        **({"rotary_dim": 0, "rotary_interleave": False} if shape.positions == "rotary" else {}),
    }
    translates = isinstance(network, EncoderDecoder)
    decoder = specs.TransformerDecoderSpec(
        shape.decoder_layers, shape.heads, with_encoder_attention=translates, **options
    )
    _stack(decoder, decoder.embeddings, network.decoder, network.embedding, loaded)
    _weights(decoder.projection, network.output, network.output_bias)
    if translates:
        encoder = specs.TransformerEncoderSpec(shape.encoder_layers, shape.heads, **options)
        _stack(encoder, encoder.embeddings[0], network.encoder, network.source_embedding, loaded)
        spec = specs.TransformerSpec(encoder, decoder)
        spec.register_source_vocabulary(source)
        spec.register_target_vocabulary(target)
        spec.config.add_source_eos, spec.config.decoder_start_token = True, target[shape.start_token]
    else:
        spec = specs.TransformerDecoderModelSpec(decoder)
        spec.register_vocabulary(target)
    marks = loaded.tokenizers.target
    spec.config.bos_token, spec.config.eos_token = target[marks.start], target[marks.end]
    spec.config.unk_token = target[marks.unknown if marks.unknown >= 0 else marks.end]
    spec.config.layer_norm_epsilon = 1e-6 if shape.norm == "rms" else 1e-5
    return spec


def _names(loaded: LoadedModel) -> tuple[list[str], list[str]]:
    """CTranslate2 knows tokens by their text, and the marks by one text for both sides, which no word may have."""
    sides = loaded.tokenizers.source, loaded.tokenizers.target
    source, target = (list(side.tokens()) for side in sides)
    for mark in ("unknown", "start", "end"):
        if min(ids := [getattr(side, mark) for side in sides]) >= 0:
            name, source[ids[0]], target[ids[1]] = target[ids[1]], "", ""
            source[ids[0]] = target[ids[1]] = f"{name} mark" if name in source or name in target else name
    return source, target


def _stack(spec: Any, embedding_spec: Any, stack: Any, embedding: Embedding, loaded: LoadedModel) -> None:
    shape = loaded.network.config
    table = embedding.weight.numpy()
    if embedding.projection:  # folded into the table, which CTranslate2 scales by the root of its new width
        table = table @ embedding.projection.weight.numpy().T * np.float32(table.shape[1] / shape.dim) ** 0.5
    embedding_spec.weight, spec.scale_embeddings = table, shape.scale_embeddings
    if embedding.positions is not None:
        spec.position_encodings.encodings = embedding.positions.numpy()
    elif shape.positions == "sinusoidal":
        sinusoids = Sinusoids(shape.dim).reaching(np.array([_POSITIONS], np.int32), embedding.weight)
        spec.position_encodings.encodings = sinusoids.numpy()[:_POSITIONS]
    if stack.norm:
        _norm(spec.layer_norm, stack.norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        own = layer.self_attention
        _sublayer(layer_spec.self_attention, layer.self_attention_residual.norm, own.query_key_value, own.output)
        if cross := getattr(layer, "cross_attention", None):
            _sublayer(
                layer_spec.attention, layer.cross_attention_residual.norm, cross.query, cross.key_value, cross.output
            )
        _norm(layer_spec.ffn.layer_norm, layer.feed_forward_residual.norm)
        _feed_forward(layer_spec.ffn, layer.feed_forward)


def _sublayer(spec: Any, norm: Norm, *linears: Linear) -> None:
    _norm(spec.layer_norm, norm)
    for linear_spec, linear in zip(spec.linear, linears, strict=True):
        _weights(linear_spec, linear.weight, linear.bias)


def _feed_forward(spec: Any, layer: FeedForward) -> None:
    _weights(spec.linear_0, layer.up.weight, layer.up.bias)
    _weights(spec.linear_1, layer.down.weight, layer.down.bias)


def _weights(spec: Any, weight: Tensor, bias: Tensor | None) -> None:
    spec.weight = weight.numpy()
    if bias is not None:
        spec.bias = bias.numpy()


def _norm(spec: Any, norm: Norm) -> None:
    spec.gamma = norm.gain.numpy()
    if norm.bias is not None:
        spec.beta = norm.bias.numpy()


def _largest_difference(ctranslate2: Any, folder: Path, loaded: LoadedModel) -> float:
    """In a token's log-probability, between the export and the model, on a few lines of the model's own tokens."""
    network, random, sides = (
        loaded.network,
        np.random.default_rng(0),
        (loaded.tokenizers.source, loaded.tokenizers.target),
    )
    lengths = [min(length, network.config.context or length) for length in (2, 7, 19)]
    sources, targets = ([random.choice(side.visible(), n).tolist() for n in lengths] for side in sides)
    names = _names(loaded)
    source_tokens, target_tokens = (
        [[name[id] for id in ids] for ids in lines] for name, lines in zip(names, (sources, targets), strict=True)
    )
    if isinstance(network, EncoderDecoder):
        theirs = ctranslate2.Translator(str(folder), compute_type="float32").score_batch(source_tokens, target_tokens)
        ended = ([[*ids, side.end] for ids in lines] for side, lines in zip(sides, (sources, targets), strict=True))
        batch = Batch(PackedSequences.of(next(ended)), PackedSequences.of(next(ended)))
    else:
        theirs = ctranslate2.Generator(str(folder), compute_type="float32").score_batch(target_tokens)
        batch = Batch(
            PackedSequences.of([ids[:-1] for ids in targets]), PackedSequences.of([ids[1:] for ids in targets])
        )
    return float(np.abs(np.concatenate([one.log_probs for one in theirs]) - network.token_log_probs(batch)).max())
