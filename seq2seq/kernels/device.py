"""The kernels on a GPU, with PyTorch as the array library. `torch-cpu` runs the very same code without one.

The reference's elementwise kernels run on device arrays as they are. Those here are the ones that PyTorch has fused,
or that work out indices. Indices are made on the host and sent over; nothing is fetched unless `to_host` is called.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seq2seq.kernels.device_array import DeviceArray
from seq2seq.kernels.reference import Array, Ids, KernelSet, Packed


def _on_tensors(kernel: Callable[..., Any]) -> Any:
    """For a kernel that takes its arrays, indices among them, as tensors."""

    @functools.wraps(kernel)
    def run(self: "DeviceKernelSet", *arguments: Any, **options: Any) -> Any:
        return kernel(self, *map(self.unwrap, arguments), **options)

    return run


class _Padding(NamedTuple):
    """Between [rows] and [sentences, longest]."""

    rows: Tensor  # at each place; past a sentence's end, row 0
    real: Tensor  # whether the place is inside its sentence
    places: Tensor  # of each row, in the flattened table


class DeviceKernelSet(KernelSet):
    uses_blas = False
    on_host = False
    logit_rows, update_piece = 4096, 2**40  # a GPU wants few and large pieces of work

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__()
        self.name, self.device, self._thread = name, device, threading.local()
        if device.type == "cuda":
            self.threads_per_worker = 16
        # cuDNN's attention builds a graph for each new shape, and here nearly every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self._padding = functools.lru_cache(8)(self._make_padding)  # every layer of a step asks for the same

    def unwrap(self, value: Any) -> Any:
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
        # The sums are to stay in float32. Only CUDA's product can be told so.
        wide = torch.mm(a, b, out_dtype=torch.float32) if a.is_cuda and a.dtype != out.dtype else a.float() @ b.float()
        (out.add_ if accumulate else out.copy_)(wide)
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
        if rate:  # the reference's hash, in signed numbers, which wrap around alike
            bits = torch.arange(x.numel(), dtype=torch.int32, device=self.device).view(x.shape)
            bits = (bits + _signed(first_row * x.shape[1])) * _signed(0x9E3779B1) + _signed(key)
            bits = (bits ^ (bits >> 16 & 0xFFFF)) * _signed(0x85EBCA6B)
            bits = (bits ^ (bits >> 13 & 0x7FFFF)) * _signed(0xC2B2AE35)
            x = x * (bits ^ -(2**31) >= int(rate * 2**32) - 2**31) * (1 / (1 - rate))
        out.copy_(x if residual is None else x + residual)

    @_on_tensors
    def scatter_rows(self, x: Tensor, ids: Tensor, scale: float, table: Tensor) -> None:
        table.index_add_(0, ids, x, alpha=scale)

    def attention(self, *arguments: Any) -> None:
        inputs, (queries, keys), (heads, causal, out) = arguments[:3], self._paddings(*arguments[3:5]), arguments[5:]
        padded = [self._pad(x, side, heads) for x, side in zip(inputs, (queries, keys, keys), strict=True)]
        self.unwrap(out).copy_(_unpad(_attend(padded, keys, causal), queries))

    def attention_backward(self, *arguments: Any) -> None:
        """PyTorch chooses among its fused kernels by the device, and only its autograd knows each one's backward."""
        inputs, (queries, keys), (heads, causal, grad, *outs) = (
            arguments[:3],
            self._paddings(*arguments[3:5]),
            arguments[5:],
        )
        sides = queries, keys, keys
        padded = [self._pad(x, side, heads).requires_grad_() for x, side in zip(inputs, sides, strict=True)]
        dmixed = self._pad(grad, queries, heads) * queries.real[:, None, :, None]
        found = torch.autograd.grad(_attend(padded, keys, causal), padded, dmixed)
        for out, one, side in zip(outs, found, sides, strict=True):
            self.unwrap(out).copy_(_unpad(one, side))

    def _paddings(self, *offsets: Ids) -> list[_Padding]:
        return [self._padding(one.tobytes()) for one in offsets]

    def _pad(self, x: Array, side: _Padding, heads: int) -> Tensor:
        """[rows, width] to [sentences, heads, longest, width / heads]"""
        return torch.unflatten(self._factor(self.unwrap(x))[side.rows], 2, (heads, -1)).transpose(1, 2)

    def _make_padding(self, offsets: bytes) -> _Padding:
        bounds = np.frombuffer(offsets, np.int32)
        rows = bounds[:-1, None] + np.arange(np.diff(bounds).max())
        real = rows < bounds[1:, None]
        return _Padding(*self.unwrap([rows * real, real, np.flatnonzero(real)]))

    @_on_tensors
    def cached_attention(
        self, query: Tensor, key: Tensor, value: Tensor, history: Tensor, heads: int, out: Tensor
    ) -> None:
        q, k, v = (
            torch.unflatten(x, 2, (heads, -1)).transpose(1, 2) for x in (query[:, None], key[history], value[history])
        )
        out.copy_(functional.scaled_dot_product_attention(q, k, v).flatten(1))

    def top_tokens(
        self, logits: Array, masks: Array, mask_of_row: Ids, log_probs: Array, tokens: Ids, normalizers: Array
    ) -> None:
        x, k = self.unwrap(logits), min(tokens.shape[1], logits.shape[1])
        best, places = (x + self._send(masks)[self.unwrap(mask_of_row)]).topk(k)
        # One transfer. Float32 holds any token's number exactly.
        found = self.to_host(self._wrap(torch.cat([best, places.float(), x.logsumexp(1, keepdim=True)], 1)))
        log_probs[:, k:], normalizers[:] = -math.inf, found[:, -1]
        log_probs[:, :k], tokens[:, :k] = found[:, :k] - found[:, -1:], found[:, k:-1]
        tokens[log_probs == -math.inf] = 0


def _attend(padded: Sequence[Tensor], keys: _Padding, causal: bool) -> Tensor:
    mask = None if causal else keys.real[:, None, None]  # a causal query sees no padding, which comes after it
    return functional.scaled_dot_product_attention(padded[0], padded[1], padded[2], mask, is_causal=causal)


def _unpad(x: Tensor, side: _Padding) -> Tensor:
    return x.transpose(1, 2).flatten(2).flatten(0, 1)[side.places]


def _signed(bits: int) -> int:
    return (bits + 2**31) % 2**32 - 2**31
