"""Attention on a PyTorch device: padded for whole sentences, and on the rows where they lie for a search."""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seq2seq.kernels.device_base import DeviceBase, on_tensors
from seq2seq.kernels.reference import Array, Ids
from seq2seq.kernels.reference.attention import position_bias_rows

_FEW_QUERIES = 8  # With no more for any sentence, as in a search, padding the keys would cost more than attending.


class _Padding(NamedTuple):
    """The indices that convert between a batch of [rows] and a padded one of [sentences, longest]."""

    rows: Tensor  # [sentences, longest]: the row at each position, or 0 past the sentence's end
    real: Tensor  # [sentences, longest]: whether the position is inside its sentence
    sentences: Tensor  # [rows]: each row's sentence
    positions: Tensor  # [rows]: and its position in it


class DeviceAttention(DeviceBase):
    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__(name, device)
        # cuDNN's attention builds a graph for each new shape, and here nearly every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self._padding = functools.lru_cache(8)(self._make_padding)  # Every layer of a step asks for the same.

    def attention(
        self,
        query: Array,
        key: Array,
        value: Array,
        query_offsets: Ids,
        key_offsets: Ids,
        heads: int,
        causal: bool,
        out: Array,
        scale: float | None = None,
        position_bias: Array | None = None,
    ) -> None:
        queries, keys = self._paddings(query_offsets, key_offsets)
        if len(query) and queries.rows.shape[1] <= _FEW_QUERIES and not causal and position_bias is None:
            mask = torch.where(keys.real[queries.sentences], 0, -math.inf)[:, None]
            tensors: tuple[Tensor, Tensor, Tensor] = self.unwrap((query, key, value))
            listed = keys.rows[queries.sentences]
            self.unwrap(out).copy_(_attend_to_rows(*tensors, listed, heads, scale, mask))
            return
        q, k, v = self._pad(query, queries, heads), self._pad(key, keys, heads), self._pad(value, keys, heads)
        _unpad(self._attend(q, k, v, keys, causal, scale, self.unwrap(position_bias)), queries, self.unwrap(out))

    def attention_backward(
        self,
        query: Array,
        key: Array,
        value: Array,
        query_offsets: Ids,
        key_offsets: Ids,
        heads: int,
        causal: bool,
        grad: Array,
        dquery: Array,
        dkey: Array,
        dvalue: Array,
        scale: float | None = None,
        position_bias: Array | None = None,
        dposition_bias: Array | None = None,
    ) -> None:
        """Use PyTorch's autograd, since only it knows the backward pass of the fused kernel that PyTorch chooses."""
        queries, keys = self._paddings(query_offsets, key_offsets)
        q, k, v = self._pad(query, queries, heads), self._pad(key, keys, heads), self._pad(value, keys, heads)
        bias = None if position_bias is None else self.unwrap(position_bias).detach()
        leaves = [q, k, v] if bias is None or dposition_bias is None else [q, k, v, bias]
        for leaf in leaves:
            leaf.requires_grad_()
        dmixed = self._pad(grad, queries, heads) * queries.real[:, None, :, None]
        dq, dk, dv, *dbias = torch.autograd.grad(self._attend(q, k, v, keys, causal, scale, bias), leaves, dmixed)
        for padded, side, gradient in ((dq, queries, dquery), (dk, keys, dkey), (dv, keys, dvalue)):
            _unpad(padded, side, self.unwrap(gradient))
        if dbias:
            self.unwrap(dposition_bias).add_(dbias[0])

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, keys: _Padding, causal: bool, scale: float | None, bias: Tensor | None
    ) -> Tensor:
        """Run PyTorch's attention on padded tensors of [sentences, heads, longest, head width]."""
        # Causal attention needs no mask for the padding, which comes after every real query.
        visible = None if causal else keys.real[:, None, None]
        if bias is None:
            return functional.scaled_dot_product_attention(q, k, v, visible, is_causal=causal, scale=scale)
        if visible is None:  # PyTorch takes `is_causal` or a mask, but not both.
            visible = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=self.device).tril()
        mask = torch.where(visible, self._bias_of_scores(bias, np.arange(q.shape[2]), k.shape[2]), -math.inf)
        return functional.scaled_dot_product_attention(q, k, v, mask.to(q.dtype).contiguous(), scale=scale)

    def _bias_of_scores(self, position_bias: Tensor, query_positions: Array, keys: int) -> Tensor:
        """Spread a position bias out to [1, heads, queries, keys]."""
        rows = self.unwrap(position_bias_rows(query_positions, keys, len(position_bias)))
        return position_bias[rows].permute(2, 0, 1)[None].contiguous()

    def _paddings(self, *offsets: Ids) -> list[_Padding]:
        return [self._padding(one.tobytes()) for one in offsets]

    def _pad(self, x: Array, side: _Padding, heads: int) -> Tensor:
        """Pad and reshape [rows, width] to [sentences, heads, longest, width / heads]."""
        return torch.unflatten(self._factor(self.unwrap(x))[side.rows], 2, (heads, -1)).transpose(1, 2)

    def _make_padding(self, offsets: bytes) -> _Padding:
        bounds = np.frombuffer(offsets, np.int32)
        rows = bounds[:-1, None] + np.arange(np.diff(bounds).max())
        real = rows < bounds[1:, None]
        return _Padding(*self.unwrap([rows * real, real, *np.nonzero(real)]))

    @on_tensors
    def cached_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        history: Tensor,
        heads: int,
        out: Tensor,
        scale: float | None = None,
        position_bias: Tensor | None = None,
    ) -> None:
        steps = history.shape[1]
        bias = (
            None
            if position_bias is None
            else self._bias_of_scores(position_bias, np.array([steps - 1]), steps)[:, :, 0]
        )
        out.copy_(_attend_to_rows(query, key, value, history, heads, scale, bias))


def _unpad(x: Tensor, side: _Padding, out: Tensor) -> None:
    """Write [sentences, heads, longest, width / heads] into [rows, width]."""
    out.copy_(x[side.sentences, :, side.positions].flatten(1))


@torch.inference_mode(False)  # This turns autograd on, which the calling program may have turned off.
def _attend_to_rows(
    query: Tensor, key: Tensor, value: Tensor, rows: Tensor, heads: int, scale: float | None, bias: Tensor | None
) -> Tensor:
    """Let each query attend to the keys and values that its row of `rows` lists, without making a copy of those.

    `embedding_bag` sums a table's listed rows by given weights. So it mixes the values, and its gradient for the
    weights is the products of the listed keys with a query. `bias` is added to the scores of [queries, heads, keys].
    """
    count, width = len(query), query.shape[1] // heads

    def mixed(x: Tensor, weights: Tensor) -> Tensor:
        x = x if x.stride(0) % width == 0 else x.contiguous()
        apart = x.stride(0) // width  # The table has a row for each head of each token, and may have others between.
        table = x.as_strided(((len(x) - 1) * apart + heads, width), (width, 1))
        listed = rows[:, None] * apart + torch.arange(heads, device=rows.device)[:, None]
        return functional.embedding_bag(listed.flatten(0, 1), table, per_sample_weights=weights, mode="sum")

    zeros = query.new_zeros((count * heads, rows.shape[1]), requires_grad=True)
    (products,) = torch.autograd.grad(mixed(key, zeros), zeros, query.reshape(-1, width))
    scores = products.view(count, heads, -1) * (width**-0.5 if scale is None else scale)
    weights = (scores if bias is None else scores + bias).softmax(2)
    return mixed(value, weights.flatten(0, 1)).view(count, -1)
