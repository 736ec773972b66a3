"""Copy the weights of our Transformer into CTranslate2's specifications. `specs` is the module `ctranslate2.specs`."""

from typing import Any

import numpy as np

from seq2seq.autodiff import Tensor
from seq2seq.config.model import ModelConfig
from seq2seq.nn.layers import Embedding, Linear, Norm, Sinusoids

_POSITIONS = 4096  # CTranslate2 takes the sinusoids as a table, so an export cannot go past this position
_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "silu": "SWISH"}


def encoder_spec(specs: Any, network: Any) -> Any:
    """Return the network's encoder, with its source embedding."""
    config = network.config
    spec = specs.TransformerEncoderSpec(config.encoder_layers, config.heads, **_layer_options(specs, config))
    _copy_embedding(spec, spec.embeddings[0], network.source_embedding, config)
    _copy_stack(spec, network.encoder, cross_attention=False)
    return spec


def decoder_spec(specs: Any, network: Any, cross_attention: bool) -> Any:
    """Return the network's decoder, with its embedding and its output layer."""
    config = network.config
    spec = specs.TransformerDecoderSpec(
        config.decoder_layers, config.heads, with_encoder_attention=cross_attention, **_layer_options(specs, config)
    )
    _copy_embedding(spec, spec.embeddings, network.embedding, config)
    _copy_stack(spec, network.decoder, cross_attention)
    _copy_linear(spec.projection, network.output, network.output_bias)
    return spec


def _layer_options(specs: Any, config: ModelConfig) -> dict[str, Any]:
    options = {
        "pre_norm": config.pre_norm,
        "activation": specs.Activation[_ACTIVATIONS[config.activation]],
        "rms_norm": config.norm == "rms",
    }
    if config.positions == "rotary":
        options |= {"rotary_dim": 0, "rotary_interleave": False}  # 0 means all of a head's dimensions
    return options


def _copy_embedding(stack_spec: Any, spec: Any, embedding: Embedding, config: ModelConfig) -> None:
    table = embedding.weight.numpy()
    if embedding.projection:
        # The projection is folded into the table. CTranslate2 scales by √dim where we scale by √width, so correct that.
        table = table @ embedding.projection.weight.numpy().T * np.float32(table.shape[1] / config.dim) ** 0.5
    spec.weight, stack_spec.scale_embeddings = table, config.scale_embeddings
    if embedding.positions is not None:
        stack_spec.position_encodings.encodings = embedding.positions.numpy()
    elif config.positions == "sinusoidal":
        sinusoids = Sinusoids(config.dim).table_for(np.array([_POSITIONS], np.int32), embedding.weight)
        stack_spec.position_encodings.encodings = sinusoids.numpy()[:_POSITIONS]


def _copy_stack(spec: Any, stack: Any, cross_attention: bool) -> None:
    if stack.norm:
        _copy_norm(spec.layer_norm, stack.norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        linears = [layer.self_attention.query_key_value, layer.self_attention.output]
        _copy_attention(layer_spec.self_attention, layer.self_attention_residual.norm, linears)
        if cross_attention:
            linears = [layer.cross_attention.query, layer.cross_attention.key_value, layer.cross_attention.output]
            _copy_attention(layer_spec.attention, layer.cross_attention_residual.norm, linears)
        _copy_norm(layer_spec.ffn.layer_norm, layer.feed_forward_residual.norm)
        _copy_linear(layer_spec.ffn.linear_0, layer.feed_forward.up.weight, layer.feed_forward.up.bias)
        _copy_linear(layer_spec.ffn.linear_1, layer.feed_forward.down.weight, layer.feed_forward.down.bias)


def _copy_attention(spec: Any, norm: Norm, linears: list[Linear]) -> None:
    _copy_norm(spec.layer_norm, norm)
    for linear_spec, linear in zip(spec.linear, linears, strict=True):
        _copy_linear(linear_spec, linear.weight, linear.bias)


def _copy_linear(spec: Any, weight: Tensor, bias: Tensor | None) -> None:
    spec.weight = weight.numpy()
    if bias is not None:
        spec.bias = bias.numpy()


def _copy_norm(spec: Any, norm: Norm) -> None:
    spec.gamma = norm.gain.numpy()
    if norm.bias is not None:
        spec.beta = norm.bias.numpy()
