"""Copy the weights of our Transformer into CTranslate2's specifications. `specs` is the module `ctranslate2.specs`."""

from typing import Any

import numpy as np

from seq2seq.autodiff import Tensor
from seq2seq.config.model import ModelConfig
from seq2seq.nn.layers import Embedding, FeedForward, Linear, Norm, Sinusoids

_POSITIONS = 4096  # CTranslate2 takes the sinusoids as a table, so an export cannot go past this position
_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "silu": "SWISH"}


def encoder_spec(specs: Any, network: Any) -> Any:
    """Return the network's encoder, with its source embedding."""
    config = network.config
    spec = specs.TransformerEncoderSpec(config.encoder_layers, config.heads, **_layer_options(specs, config))
    _copy_embedding(spec, spec.embeddings[0], network.source_embedding, config)
    _copy_stack(spec, network.encoder, config, cross_attention=False)
    return spec


def decoder_spec(specs: Any, network: Any, cross_attention: bool) -> Any:
    """Return the network's decoder, with its embedding and its output layer."""
    config = network.config
    spec = specs.TransformerDecoderSpec(
        config.decoder_layers, config.heads, with_encoder_attention=cross_attention, **_layer_options(specs, config)
    )
    _copy_embedding(spec, spec.embeddings, network.embedding, config)
    _copy_stack(spec, network.decoder, config, cross_attention)
    if config.scale_output:
        spec.scale_outputs = config.dim**-0.5
    _copy_linear(spec.projection, network.output, network.output_bias)
    return spec


def _layer_options(specs: Any, config: ModelConfig) -> dict[str, Any]:
    options = {
        "pre_norm": config.pre_norm,
        "activation": specs.Activation[_ACTIVATIONS[config.activation]],
        "rms_norm": config.norm == "rms",
    }
    if config.gated:
        options["ffn_glu"] = True
    if config.positions == "relative":
        options["relative_attention_bias"] = True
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


def _copy_stack(spec: Any, stack: Any, config: ModelConfig, cross_attention: bool) -> None:
    if stack.norm:
        _copy_norm(spec.layer_norm, stack.norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        linears = [layer.self_attention.query_key_value, layer.self_attention.output]
        _copy_attention(layer_spec.self_attention, layer.self_attention_residual.norm, linears, config)
        if stack.positions:
            layer_spec.self_attention.relative_attention_bias = stack.positions.weight.numpy()
            layer_spec.self_attention.relative_attention_max_distance = np.int32(config.max_distance)
        if cross_attention:
            linears = [layer.cross_attention.query, layer.cross_attention.key_value, layer.cross_attention.output]
            _copy_attention(layer_spec.attention, layer.cross_attention_residual.norm, linears, config)
        _copy_norm(layer_spec.ffn.layer_norm, layer.feed_forward_residual.norm)
        _copy_feed_forward(layer_spec.ffn, layer.feed_forward)


def _copy_feed_forward(spec: Any, layer: FeedForward) -> None:
    activated = layer.gate or layer.up
    _copy_linear(spec.linear_0, activated.weight, activated.bias)
    if layer.gate:
        _copy_linear(spec.linear_0_noact, layer.up.weight, layer.up.bias)
    _copy_linear(spec.linear_1, layer.down.weight, layer.down.bias)


def _copy_attention(spec: Any, norm: Norm, linears: list[Linear], config: ModelConfig) -> None:
    if config.head_dim or not config.scale_attention:
        spec.queries_scale = (config.head_dim or 1) ** -0.5 if config.scale_attention else 1.0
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
