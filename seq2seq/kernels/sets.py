"""Find the kernel sets that this installation has, and the one that serves a given array or device."""

import functools
import importlib.util
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from seq2seq.errors import InputError, needs_extra
from seq2seq.kernels.reference import Array, KernelSet, Packed

log = logging.getLogger(__name__)

# This set leaves products to BLAS, which knows its processors better.
_SETS_WITHOUT_OWN_PRODUCT = ("baseline",)
_WITH_PRODUCTS: tuple[str, ...] = ("matmul", "muon", "output_layer_gradients")
_HOST_ARRAYS = (np.ndarray, np.generic)
_FLOAT64 = KernelSet(np.float64)


class NativeKernelSet(KernelSet):
    """The compiled kernels for one instruction set.

    They are set as attributes rather than wrapped in methods, so that a call costs no Python frame.
    """

    def __init__(self, native: ModuleType, name: str) -> None:
        super().__init__()
        self.name = name
        self.native, self.compiled = native, native.Kernels(name)
        self.replays = name not in _SETS_WITHOUT_OWN_PRODUCT
        # Apple's BLAS uses a matrix unit. So it gets the large products of training, whose factors are not packed.
        self.uses_blas = not self.replays or (sys.platform == "darwin" and name.startswith("neon"))
        left_out = (_WITH_PRODUCTS if self.uses_blas else ()) + (() if self.replays else ("pack",))
        for kernel in dir(self.compiled):
            if not kernel.startswith("_") and kernel not in left_out:
                setattr(self, kernel, getattr(self.compiled, kernel))

    def matmul(self, a: Array, b: Array | Packed, *arguments: Any, **options: Any) -> None:
        """This serves only the sets that use BLAS."""
        product = self.compiled.matmul if isinstance(b, self.native.Packed) else super().matmul
        product(a, b, *arguments, **options)


class _ThreadState(threading.local):
    substitute: KernelSet | None = None


_thread = _ThreadState()


@contextmanager
def substituting(kernel_set: KernelSet) -> Iterator[None]:
    """Inside the `with` block, let this set serve the thread's float32 arrays on the host."""
    before, _thread.substitute = _thread.substitute, kernel_set
    try:
        yield
    finally:
        _thread.substitute = before


@functools.cache
def _native() -> ModuleType | None:
    """Import the compiled module, or warn once and return None."""
    try:
        return importlib.import_module("seq2seq.kernels._native")
    except ImportError as error:
        log.warning(
            "The native kernels are not available (%s), so the NumPy ones are used, which are several times slower. "
            "Building them needs GCC 8 or Clang 10, or newer. With one of them, install s2s again; `pip install -v` "
            "shows why a build fails.",
            error,
        )
        return None


def available() -> list[str]:
    """Return the names of the CPU's kernel sets that run on this machine, slowest first."""
    native = _native()
    return ["reference", *(native.supported_sets() if native else [])]


def named(name: str) -> KernelSet:
    """Return the kernel set with one of the names from `available`."""
    if name == "reference":
        return KernelSet()
    native = _native()
    if native is None or name not in available():
        raise InputError(f"S2S_KERNELS is '{name}', but the kernel sets here are: {', '.join(available())}.")
    return NativeKernelSet(native, name)


@functools.cache
def active() -> KernelSet:
    """Return the set for float32 arrays on the host: the one that S2S_KERNELS names, or else the fastest."""
    return named(os.environ.get("S2S_KERNELS") or available()[-1])


def of(array: Array) -> KernelSet:
    """Return the kernel set that computes on this array, which depends on its device and its type."""
    if isinstance(array, _HOST_ARRAYS):
        return _FLOAT64 if array.itemsize == 8 else _thread.substitute or active()
    return array.kernels


def to_host(array: Array) -> Array:
    """Return the array as a NumPy array, fetching it if it is on a device."""
    return of(array).to_host(array)


def copy_into(target: Array, source: Array) -> None:
    """Copy `source` into `target`. Either may be on the host or on any device."""
    target[...] = of(target).asarray(source)


def on_devices(device: str) -> list[KernelSet]:
    """Return a kernel set for each device that a setting such as `cpu` or `cuda:0,1` names."""
    kind, _, numbers = device.partition(":")
    if kind == "cpu":
        return [active()]
    return [_on_device(kind, int(number)) for number in (numbers or "0").split(",")]


def gpus() -> list[str]:
    """Return the names of the GPUs. The list is empty unless a PyTorch built for CUDA is installed."""
    from importlib.metadata import version

    # Importing PyTorch takes seconds, so first rule out what can be told without it.
    if not importlib.util.find_spec("torch") or version("torch").endswith("+cpu"):
        return []
    import torch

    return [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]


@functools.cache
def _on_device(kind: str, number: int) -> KernelSet:
    with needs_extra("torch", f"The device {kind}"):
        import torch
    from seq2seq.kernels.device import DeviceKernelSet

    if kind == "cuda" and number >= (count := torch.cuda.device_count()):
        found = f"finds {count} NVIDIA GPUs, numbered from 0" if torch.version.cuda else "is built without CUDA"
        raise InputError(f"device is cuda:{number}, but the PyTorch installed here {found}. Use the device cpu.")
    return DeviceKernelSet(f"{kind}:{number}", torch.device(f"cuda:{number}" if kind == "cuda" else "cpu"))


def release_memory() -> None:
    """Give the memory that is being kept for reuse back to the system."""
    if active().name != "reference" and (native := _native()):
        native.release_memory()
    if "seq2seq.kernels.device" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()
