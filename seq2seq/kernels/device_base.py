"""What a PyTorch device's kernel set says about itself, and how it makes and moves arrays."""

import functools
import threading
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from seq2seq.kernels.device_array import DeviceArray
from seq2seq.kernels.reference import Array, KernelSet


def on_tensors(kernel: Callable[..., Any]) -> Any:
    """Decorate a kernel so that it receives its arrays, indices included, as PyTorch tensors on the device."""

    @functools.wraps(kernel)
    def run(self: "DeviceBase", *arguments: Any, **options: Any) -> Any:
        return kernel(self, *map(self.unwrap, arguments), **options)

    return run


class DeviceBase(KernelSet):
    uses_blas = False
    on_host = False
    logit_rows, update_piece = 4096, 2**40  # A GPU does best with few and large pieces of work.

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__()
        self.name, self.device, self._thread = name, device, threading.local()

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

    @torch.inference_mode(False)  # Attention needs autograd, which cannot read a tensor that was made in that mode.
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
