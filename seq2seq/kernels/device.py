"""The kernels on a GPU, with PyTorch as the array library. The device `torch-cpu` runs the same code without a GPU.

Most reference kernels run on device arrays unchanged. This module overrides those that PyTorch has fused, and those
that compute indices. Indices are made on the host and sent over. Nothing is fetched unless `to_host` is called.
"""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seq2seq.kernels.device_array import DeviceArray
from seq2seq.kernels.reference import Array, Ids, KernelSet, Packed
from seq2seq.kernels.reference.attention import position_bias_rows


def _on_tensors(kernel: Callable[..., Any]) -> Any:
    """Decorate a kernel so that it receives its arrays, indices included, as PyTorch tensors on the device."""

    @functools.wraps(kernel)
    def run(self: "DeviceKernelSet", *arguments: Any, **options: Any) -> Any:
        return kernel(self, *map(self.unwrap, arguments), **options)

    return run


class _Padding(NamedTuple):
    """The indices that convert between a batch of [rows] and a padded one of [sentences, longest]."""

    rows: Tensor  # [sentences, longest]: the row at each position, or 0 past the sentence's end
    real: Tensor  # [sentences, longest]: whether the position is inside its sentence
    places: Tensor  # [rows]: each row's index in the flattened [sentences, longest]


class DeviceKernelSet(KernelSet):
    """The kernels on one PyTorch device."""

    uses_blas = False
    on_host = False
    logit_rows, update_piece = 4096, 2**40  # A GPU does best with few and large pieces of work.

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__()
        self.name, self.device, self._thread = name, device, threading.local()
        # cuDNN's attention builds a graph for each new shape, and here nearly every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self._padding = functools.lru_cache(8)(self._make_padding)  # Every layer of a step asks for the same.

    def unwrap(self, value: Any) -> Any:
        """Convert an argument for PyTorch. Host indices and masks are sent over, but host floats are refused."""
        if isinstance(value, DeviceArray) and value.kernels is self:
            return value.tensor
        if isinstance(value, list | tuple):
            return type(value)(map(self.unwrap, value))
        if isinstance(value, np.ndarray) and value.dtype.kind != "f":
            return self._send(value if value.dtype == bool else value.astype(np.int64))
        if isinstance(value, np.ndarray | DeviceArray):
            raise TypeError(f"An array of another device has strayed into a step on {self.name}.")
        return value.item() if isinstance(value, np.generic) else value

    def _send(self, array: Array) -> Tensor:
        return torch.from_numpy(np.array(array, order="C")).to(self.device, non_blocking=True)

    def _wrap(self, tensor: Tensor) -> Array:
        return cast(Array, DeviceArray(tensor, self))

    def empty(self, shape: tuple[int, ...]) -> Array:
        return self._wrap(torch.empty(shape, dtype=torch.float32, device=self.device))

    def asarray(self, array: Any) -> Array:
        if isinstance(array, DeviceArray):
            return self._wrap(array.tensor.to(self.device).contiguous())
        return self._wrap(self._send(np.asarray(array, np.float32)))

    def to_host(self, array: Array) -> Array:
        return cast(Array, self.unwrap(array).to("cpu", copy=True).numpy())

    def scalar(self, array: Array) -> Any:
        return array.reshape(())

    def to_floats(self, *scalars: Any) -> list[float]:
        together = torch.stack([torch.as_tensor(self.unwrap(one), device=self.device).float() for one in scalars])
        return cast(list[float], self.to_host(self._wrap(together)).tolist())

    def free_memory(self) -> int | None:
        return torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else None

    def allow_bfloat16(self, allowed: bool) -> None:
        self._thread.bfloat16 = allowed

    def bfloat16_is_faster(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.get_device_capability(self.device)[0] >= 8

    def _factor(self, x: Tensor) -> Tensor:
        """Round a factor of a product to bfloat16, if this thread allows it."""
        return x.bfloat16() if getattr(self._thread, "bfloat16", False) else x

    def pack(self, b: Array, int8: bool = False) -> Packed:
        return b

    @_on_tensors
    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        out: Tensor,
        accumulate: bool = False,
        bias: Tensor | None = None,
        relu: bool = False,
    ) -> None:
        a, b = self._factor(a), self._factor(b)
        # The sums must stay in float32, and only CUDA's product of bfloat16 factors has an option for that.
        if a.is_cuda and a.dtype != out.dtype:
            product = torch.mm(a, b, out_dtype=torch.float32)
        else:
            product = a.float() @ b.float()
        if accumulate:
            out.add_(product)
        else:
            out.copy_(product)
        if bias is not None:
            out += bias
        if relu:
            out.relu_()

    @_on_tensors
    def total(self, x: Tensor) -> Array:
        return self._wrap(x.sum())

    @_on_tensors
    def squared_norm(self, x: Tensor) -> Any:
        return self._wrap(x.dot(x))

    @_on_tensors
    def rotate(self, x: Tensor, sinusoids: Tensor, positions: Tensor, sign: float) -> None:
        sine, cosine = sinusoids[positions][:, None].chunk(2, 2)
        heads = torch.unflatten(x, 1, (x.shape[1] // sinusoids.shape[1], sinusoids.shape[1]))
        a, b = heads.chunk(2, 2)
        heads.copy_(torch.cat([a * cosine - sign * b * sine, b * cosine + sign * a * sine], 2))

    @_on_tensors
    def dropout(self, x: Tensor, residual: Tensor | None, rate: float, key: int, first_row: int, out: Tensor) -> None:
        if rate:  # This is the reference's hash in signed integers, which wrap around to the same bits.
            bits = torch.arange(x.numel(), dtype=torch.int32, device=self.device).view(x.shape)
            bits = (bits + _signed(first_row * x.shape[1])) * _signed(0x9E3779B1) + _signed(key)
            bits = (bits ^ (bits >> 16 & 0xFFFF)) * _signed(0x85EBCA6B)
            bits = (bits ^ (bits >> 13 & 0x7FFFF)) * _signed(0xC2B2AE35)
            kept = (bits ^ -(2**31)) >= int(rate * 2**32) - 2**31  # Flipping the sign bit compares them as unsigned.
            x = x * kept * (1 / (1 - rate))
        out.copy_(x if residual is None else x + residual)

    @_on_tensors
    def scatter_rows(self, x: Tensor, ids: Tensor, scale: float, table: Tensor) -> None:
        table.index_add_(0, ids, x, alpha=scale)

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
        q, k, v = self._pad(query, queries, heads), self._pad(key, keys, heads), self._pad(value, keys, heads)
        mixed = self._attend(q, k, v, keys, causal, scale, self.unwrap(position_bias))
        self.unwrap(out).copy_(_unpad(mixed, queries))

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
        self.unwrap(dquery).copy_(_unpad(dq, queries))
        self.unwrap(dkey).copy_(_unpad(dk, keys))
        self.unwrap(dvalue).copy_(_unpad(dv, keys))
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
        return _Padding(*self.unwrap([rows * real, real, np.flatnonzero(real)]))

    @_on_tensors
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
        q, k, v = (
            torch.unflatten(x, 2, (heads, -1)).transpose(1, 2) for x in (query[:, None], key[history], value[history])
        )
        steps = history.shape[1]
        mask = None if position_bias is None else self._bias_of_scores(position_bias, np.array([steps - 1]), steps)
        out.copy_(functional.scaled_dot_product_attention(q, k, v, mask, scale=scale).flatten(1))

    def top_tokens(
        self, logits: Array, masks: Array, mask_of_row: Ids, log_probs: Array, tokens: Ids, normalizers: Array
    ) -> None:
        x, k = self.unwrap(logits), min(tokens.shape[1], logits.shape[1])
        best, places = (x + self._send(masks)[self.unwrap(mask_of_row)]).topk(k)
        # Fetch everything in one transfer. Float32 holds any token's number exactly.
        found = self.to_host(self._wrap(torch.cat([best, places.float(), x.logsumexp(1, keepdim=True)], 1)))
        log_probs[:, k:], normalizers[:] = -math.inf, found[:, -1]
        log_probs[:, :k], tokens[:, :k] = found[:, :k] - found[:, -1:], found[:, k:-1]
        tokens[log_probs == -math.inf] = 0


def _unpad(x: Tensor, side: _Padding) -> Tensor:
    """Turn [sentences, heads, longest, width / heads] back into [rows, width]."""
    return x.transpose(1, 2).flatten(2).flatten(0, 1)[side.places]


def _signed(bits: int) -> int:
    """Return the signed 32-bit integer that has the same low bits."""
    return (bits + 2**31) % 2**32 - 2**31
