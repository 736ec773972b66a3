"""The kernels on a GPU, with PyTorch as the array library. The device `torch-cpu` runs the same code without a GPU.

The reference kernels run on device arrays unchanged. But each PyTorch call takes longer than a GPU needs for most of
them, so the common kernels are written again here with few calls. Indices are made on the host and sent over. Nothing
is fetched unless `to_host` is called.
"""

import functools
import math

import torch
from torch import Tensor

from seq2seq.kernels.device_attention import DeviceAttention
from seq2seq.kernels.device_base import on_tensors
from seq2seq.kernels.device_updates import DeviceUpdates
from seq2seq.kernels.reference import Array, Ids, Packed


class DeviceKernelSet(DeviceAttention, DeviceUpdates):
    """The kernels on one PyTorch device."""

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__(name, device)
        self._mask = functools.lru_cache(32)(self._make_mask)  # The backward pass asks for each one again.

    def pack(self, b: Array, int8: bool = False) -> Packed:
        return b

    @on_tensors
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
            (out.add_ if accumulate else out.copy_)(torch.mm(a, b, out_dtype=torch.float32))
        else:
            out.addmm_(a.float(), b.float(), beta=int(accumulate))
        if bias is not None:
            out += bias
        if relu:
            out.relu_()

    @on_tensors
    def add_scaled(self, x: Tensor, scale: float | Tensor, total: Tensor) -> None:
        if isinstance(scale, Tensor):
            total.addcmul_(x, scale)
        else:
            total.add_(x, alpha=scale)

    @on_tensors
    def total(self, x: Tensor) -> Array:
        return self._wrap(x.sum())

    @on_tensors
    def squared_norm(self, x: Tensor) -> Array:
        return self._wrap(x.dot(x))

    @on_tensors
    def norm(self, x: Tensor, gain: Tensor, bias: Tensor | None, center: bool, epsilon: float, out: Tensor) -> None:
        unit, _ = _standardized(x, center, epsilon)
        if bias is None:
            torch.mul(unit, gain, out=out)
        else:
            torch.addcmul(bias, unit, gain, out=out)

    @on_tensors
    def norm_backward(
        self, x: Tensor, gain: Tensor, center: bool, epsilon: float, grad: Tensor, dx: Tensor, dgain: Tensor
    ) -> None:
        unit, inverse_deviation = _standardized(x, center, epsilon)
        along_unit, dunit = grad * unit, grad * gain
        dgain += along_unit.sum(0)
        if center:
            dunit -= dunit.mean(1, keepdim=True)
        dx.addcmul_(dunit.addcmul_(unit, (along_unit @ gain)[:, None], value=-1 / x.shape[1]), inverse_deviation)

    @on_tensors
    def rotate(self, x: Tensor, sinusoids: Tensor, positions: Tensor, sign: float) -> None:
        sine, cosine = sinusoids[positions[:, None]].chunk(2, 2)
        a, b = torch.unflatten(x, 1, (x.shape[1] // sinusoids.shape[1], sinusoids.shape[1])).chunk(2, 2)
        turned = a * sine
        a.mul_(cosine).addcmul_(b, sine, value=-sign)
        b.mul_(cosine).add_(turned, alpha=sign)

    @on_tensors
    def dropout(self, x: Tensor, residual: Tensor | None, rate: float, key: int, first_row: int, out: Tensor) -> None:
        if rate:
            x = x * self._mask(x.shape, rate, key, first_row)
        if residual is None:
            torch.mul(x, 1 / (1 - rate), out=out)
        else:
            torch.add(residual, x, alpha=1 / (1 - rate), out=out)

    def _make_mask(self, shape: torch.Size, rate: float, key: int, first_row: int) -> Tensor:
        """This is the reference's hash in signed integers, which wrap around to the same bits."""
        places = torch.arange(shape.numel(), dtype=torch.int32, device=self.device).view(shape)
        bits = places * _signed(0x9E3779B1) + _signed(first_row * shape[1] * 0x9E3779B1 + key)
        bits = (bits ^ (bits >> 16 & 0xFFFF)) * _signed(0x85EBCA6B)
        bits = (bits ^ (bits >> 13 & 0x7FFFF)) * _signed(0xC2B2AE35)
        return (bits ^ -(2**31)) >= int(rate * 2**32) - 2**31  # Flipping the sign bit compares them as unsigned.

    @on_tensors
    def scatter_rows(self, x: Tensor, ids: Tensor, scale: float, table: Tensor) -> None:
        table.index_add_(0, ids, x, alpha=scale)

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


def _standardized(x: Tensor, center: bool, epsilon: float) -> tuple[Tensor, Tensor]:
    """Return the normalised rows, and the factor by which each was multiplied."""
    if center:
        x = x - x.mean(1, keepdim=True)
    inverse_deviation = (x.square().mean(1, keepdim=True) + epsilon).rsqrt()
    return x * inverse_deviation, inverse_deviation


def _signed(bits: int) -> int:
    """Return the signed 32-bit integer that has the same low bits."""
    return (bits + 2**31) % 2**32 - 2**31
