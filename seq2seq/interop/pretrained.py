"""A model in Hugging Face's form, in a folder or on the hub. Nothing of it is run."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from seq2seq.config.architecture import Activation
from seq2seq.errors import InputError, TrainingError, needs_extra
from seq2seq.kernels import Array
from seq2seq.models.network import Network

log = logging.getLogger(__name__)

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}
_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


class Pretrained:
    """A file on the hub is downloaded when it is first asked for. What is malformed raises ValueError or KeyError."""

    def __init__(self, source: str) -> None:
        self.name, self._folder = source, Path(source).expanduser()
        self._on_hub = not self._folder.exists() and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source) is not None
        if not self._on_hub and not self._folder.is_dir():
            raise InputError(f"{source} is neither a folder, nor a name on Hugging Face such as distilbert/distilgpt2.")
        self.config: dict[str, Any] = self.json("config.json")

    def find(self, name: str) -> Path | None:
        if Path(name).name != name:
            raise ValueError(f"it names a file outside itself, {name}")
        if self._on_hub:
            return self._download(name)
        return self._folder / name if (self._folder / name).is_file() else None

    def read(self, name: str) -> bytes:
        if (path := self.find(name)) is None:
            raise ValueError(f"it has no {name}")
        return path.read_bytes()

    def json(self, name: str) -> dict[str, Any]:
        content = self.read(name)
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            raise ValueError(f"{name} is not a JSON object") from None

    def activation(self, default: str) -> Activation:
        name = self.config.get("activation_function", default)
        if name not in _ACTIVATIONS:
            raise ValueError(f"its activation_function is {name}, and not one of {', '.join(_ACTIVATIONS)}")
        return _ACTIVATIONS[name]

    def require(self, **expected: object) -> None:
        """These settings must be absent, or have these values."""
        for key, value in expected.items():
            if self.config.get(key, value) != value:
                raise ValueError(f"its {key} is {self.config[key]}, and only {value} is supported")

    def weights(self) -> dict[str, Array]:
        if self.find("model.safetensors"):
            return dict(self._safetensors("model.safetensors"))
        if self.find(index := "model.safetensors.index.json"):
            shards = sorted(set(self.json(index)["weight_map"].values()))
            return dict(entry for shard in shards for entry in self._safetensors(shard))
        if (path := self.find("pytorch_model.bin")) is None:
            raise ValueError("it has neither model.safetensors nor pytorch_model.bin")
        with needs_extra("torch", f"{self.name} has its weights only in pytorch_model.bin, and reading that"):
            import torch
        try:
            return {name: one.float().numpy() for name, one in torch.load(path, "cpu", weights_only=True).items()}
        except Exception:  # unpickling can raise anything
            raise ValueError("pytorch_model.bin is damaged, or holds more than weights") from None

    def _safetensors(self, name: str) -> Iterator[tuple[str, Array]]:
        try:
            # Its NumPy loader knows no bfloat16.
            tensors = safetensors.deserialize(self.read(name))  # type: ignore[no-untyped-call]
        except safetensors.SafetensorError as error:
            raise ValueError(f"{name} is damaged ({error})") from None
        for key, tensor in tensors:
            if tensor["dtype"] == "BF16":  # the upper half of a float32
                yield (
                    key,
                    (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"]),
                )
            elif tensor["dtype"] in _FLOATS:
                yield key, np.frombuffer(tensor["data"], _FLOATS[tensor["dtype"]]).reshape(tensor["shape"])

    def _download(self, name: str) -> Path | None:
        with needs_extra("hub", f"{self.name} is not a folder, and downloading it"):
            from huggingface_hub import errors, hf_hub_download
        try:
            return Path(hf_hub_download(self.name, name))
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise InputError(f"{self.name} is neither a folder here, nor a public model on Hugging Face.") from None
        except OSError as error:
            problem = str(error).partition("\n")[0]
            raise TrainingError(f"{self.name} is not a folder, and cannot be downloaded: {problem}") from None


def fill(network: Network, arrays: Mapping[str, Array]) -> None:
    """From arrays under our names."""
    for name, parameter in network.parameters().items():
        if arrays[name].shape != parameter.shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"the weights for {name} are not finite, or not of the shape that config.json gives")
        parameter.assign(arrays[name])
