"""Which kernel sets this installation has, and which one serves an array."""

import functools
import importlib.util
import logging
import os
import sys
from types import ModuleType

import numpy as np

from seq2seq.errors import InputError, needs_extra
from seq2seq.kernels.reference import Array, KernelSet

log = logging.getLogger(__name__)

# Elsewhere BLAS knows the processor better than portable code does; Apple's has a matrix unit, for one.
_SETS_WITH_OWN_PRODUCT = ("avx2", "avx512")
_HOST_ARRAYS = (np.ndarray, np.generic)
_FLOAT64 = KernelSet(np.float64)


class NativeKernelSet(KernelSet):
    """The compiled kernels for one instruction set, bound directly so that a call costs no Python frame."""

    def __init__(self, native: ModuleType, name: str) -> None:
        super().__init__()
        self.name = name
        self.uses_blas = name not in _SETS_WITH_OWN_PRODUCT
        compiled = native.Kernels(name)
        for kernel in dir(compiled):
            if not kernel.startswith("_") and not (self.uses_blas and kernel in ("pack", "matmul")):
                setattr(self, kernel, getattr(compiled, kernel))


@functools.cache
def _native() -> ModuleType | None:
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
    """The sets that run on this machine, slowest first."""
    native = _native()
    return ["reference", *(native.supported_sets() if native else [])]


def named(name: str) -> KernelSet:
    if name == "reference":
        return KernelSet()
    native = _native()
    if native is None or name not in available():
        raise InputError(f"S2S_KERNELS is '{name}', but the kernel sets here are: {', '.join(available())}.")
    return NativeKernelSet(native, name)


@functools.cache
def active() -> KernelSet:
    """The set for float32 arrays: the one that S2S_KERNELS names, or else the fastest."""
    return named(os.environ.get("S2S_KERNELS") or available()[-1])


def of(array: Array) -> KernelSet:
    """The set that computes on arrays of this kind."""
    if isinstance(array, _HOST_ARRAYS):
        return _FLOAT64 if array.itemsize == 8 else active()
    return array.kernels


def to_host(array: Array) -> Array:
    return of(array).to_host(array)


def copy_into(target: Array, source: Array) -> None:
    """Wherever each of them is."""
    target[...] = of(target).asarray(source)


def on_devices(device: str) -> list[KernelSet]:
    """A set for each device that a setting such as `cuda:0,1` names."""
    kind, _, numbers = device.partition(":")
    return [active()] if kind == "cpu" else [_on_device(kind, int(number)) for number in (numbers or "0").split(",")]


def gpus() -> list[str]:
    """Their names; none without a PyTorch that is built for CUDA."""
    from importlib.metadata import version

    if not importlib.util.find_spec("torch") or version("torch").endswith("+cpu"):  # importing it takes seconds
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
