"""Read the weights of a pretrained model, from safetensors or from PyTorch's pickle."""

import io
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from packaging.version import Version
from pydantic import BaseModel

from seq2seq.errors import InputError, needs_extra
from seq2seq.interop.pretrained import Pretrained
from seq2seq.kernels import Array
from seq2seq.nn.network import Network

_WHOLE, _INDEX, _PICKLE = "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"
_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}
_SAFE_TORCH = Version("2.10")  # before it, a crafted file can run code in spite of weights_only (CVE-2026-24747)


class _Index(BaseModel):
    weight_map: dict[str, str]


class Weights:
    """The model's floating-point arrays by their names. `prefix` is removed from the names that have it."""

    def __init__(self, source: Pretrained, prefix: str) -> None:
        self._source = source
        self._arrays = {name.removeprefix(prefix): np.atleast_1d(array) for name, array in _read(source).items()}

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def get(self, *names: str) -> Array:
        """Return the first of these that the model has. Weights that are tied are saved under just one name."""
        for name in names:
            if name in self._arrays:
                return self._arrays[name]
        raise self._source.error(f"it lacks {names[0]!r}")

    def concatenate(self, names: Sequence[str]) -> Array:
        """Join arrays of one shape along their first axis."""
        arrays = [self.get(name) for name in names]
        if len({array.shape for array in arrays}) > 1:
            raise self._source.error(f"{' and '.join(names)} differ in shape")
        return np.concatenate(arrays)


def fill(network: Network, arrays: Mapping[str, Array], source: Pretrained) -> None:
    """Set the network's parameters from arrays under our names."""
    for name, parameter in network.parameters().items():
        array = arrays[name]
        if array.shape != parameter.shape or not (abs(array) <= np.finfo(np.float32).max).all():
            raise source.error(f"the weights for {name} are not finite, or not of the shape that config.json gives")
        parameter.assign(array)


def find(source: Pretrained) -> Path:
    """Return the file that holds the weights, or that lists their shards."""
    for name in (_WHOLE, _INDEX, _PICKLE):
        if path := source.find(name):
            return path
    raise source.missing(f"{_WHOLE} or {_PICKLE}")


def _read(source: Pretrained) -> dict[str, Array]:
    file = find(source).name
    if file == _INDEX:
        shards = sorted(set(source.json(_INDEX, _Index).weight_map.values()))
        return {name: array for shard in shards for name, array in _read_safetensors(source, shard).items()}
    return _read_pickle(source) if file == _PICKLE else _read_safetensors(source, file)


def _read_safetensors(source: Pretrained, file: str) -> dict[str, Array]:
    try:
        # The library's NumPy loader knows no bfloat16.
        tensors = safetensors.deserialize(source.read(file))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise source.error(f"{file} is damaged ({error})") from None
    arrays: dict[str, Array] = {}
    for name, tensor in tensors:
        if tensor["dtype"] == "BF16":  # the upper half of a float32
            bits = np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16
            arrays[name] = bits.view("<f4").reshape(tensor["shape"])
        elif tensor["dtype"] in _FLOATS:
            arrays[name] = np.frombuffer(tensor["data"], _FLOATS[tensor["dtype"]]).reshape(tensor["shape"])
    return arrays


def _read_pickle(source: Pretrained) -> dict[str, Array]:
    reason = f"{source.name} has its weights only in {_PICKLE}, and reading that"
    with needs_extra("torch", reason):
        import torch
    if Version(torch.__version__) < _SAFE_TORCH:
        raise InputError(
            f"{reason} needs PyTorch {_SAFE_TORCH} or newer, since such a file can make PyTorch {torch.__version__} "
            f'run code. Run: pip install "torch>={_SAFE_TORCH}"'
        )
    state = _unpickle(torch, source)
    if not isinstance(state, dict) or not all(isinstance(k, str) and torch.is_tensor(v) for k, v in state.items()):
        raise source.error(f"{_PICKLE} holds more than weights")
    return {
        name: tensor.detach().float().numpy()
        for name, tensor in state.items()
        if tensor.is_floating_point() and tensor.is_cpu and tensor.layout == torch.strided
    }


def _unpickle(torch: Any, source: Pretrained) -> object:
    def load(content: bytes) -> object:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)

    # A damaged pickle can raise any error at all, so an error's type does not say whose fault it is. A sound file is
    # therefore loaded first, outside the handler: a fault of PyTorch, or of our call, then shows as what it is.
    sound = io.BytesIO()
    torch.save({"weight": torch.zeros(1)}, sound)
    load(sound.getvalue())
    content = source.read(_PICKLE)
    try:
        return load(content)
    except MemoryError:
        raise
    except pickle.UnpicklingError as error:  # PyTorch's text for this one advises to turn weights_only off
        raise source.error(f"{_PICKLE} is damaged, or holds more than weights") from error
    except Exception as error:
        raise source.error(f"PyTorch {torch.__version__} cannot read {_PICKLE} ({error!r})") from error
