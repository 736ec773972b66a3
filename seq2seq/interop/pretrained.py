"""Read the files of a model in Hugging Face's format, from a folder or from the hub. No code in them is run."""

import json
import os
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from seq2seq.config.model import Activation, ModelConfig
from seq2seq.errors import InputError, TrainingError
from seq2seq.interop.hub import HubRepository
from seq2seq.storage.saved_files import describe

T = TypeVar("T")

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def is_pretrained(name: str) -> bool:
    """Tell a model in Hugging Face's format from one of ours. A missing folder within a present one is a slip."""
    path = Path(name).expanduser()
    if not os.path.exists(path):  # noqa: PTH110
        return bool(_HUB_NAME.fullmatch(name)) and "/" in name and shadowing_folder(name) is None
    try:
        return "model_type" in json.loads((path / "config.json").read_bytes())
    except (OSError, ValueError, TypeError, RecursionError):
        return False


def shadowing_folder(name: str) -> str | None:
    """Return the owner in a name such as owner/model, if a folder here is so called and has no such model."""
    owner, slash, _ = name.partition("/")
    is_missing = slash and _HUB_NAME.fullmatch(name) and not os.path.exists(name)  # noqa: PTH110
    return owner if is_missing and os.path.exists(owner) else None  # noqa: PTH110


class Pretrained:
    """The files of the model. Each is checked as it is read, and one that is missing or malformed raises InputError."""

    def __init__(self, source: str) -> None:
        self.name, self._folder = source, Path(source).expanduser()
        self._hub: HubRepository | None = None
        if not self._folder.exists() and _HUB_NAME.fullmatch(source):
            self._hub = HubRepository(source)
        elif not self._folder.is_dir():
            raise InputError(f"{source} is neither a folder, nor a name on Hugging Face such as distilbert/distilgpt2.")
        self.config = self.json("config.json", dict[str, Any])

    @property
    def download_seconds(self) -> float:
        return self._hub.seconds if self._hub else 0.0

    def error(self, problem: str) -> InputError:
        """Return the error that refuses this model for a fault in its files."""
        return InputError(f"{self.name} cannot be imported: {problem}.")

    def missing(self, files: str) -> InputError | TrainingError:
        """Return the error for files that `find` did not find. The model may well have them, if the hub is offline."""
        if self._hub and self._hub.offline_reason:
            return TrainingError(
                f"{self.name} is not a folder, and cannot be downloaded. The local cache of Hugging Face has no "
                f"{files} for it, and the hub is out of reach: {self._hub.offline_reason}"
            )
        return self.error(f"it has no {files}")

    def find(self, name: str) -> Path | None:
        """Return the path of one of the model's files, downloading it if need be, or None if there is none."""
        if Path(name).name != name or name in ("", ".."):
            raise self.error(f"it names a file outside itself, {name}")
        if self._hub:
            return self._hub.find(name)
        # Path.is_file would raise an error for a name that is too long.
        return self._folder / name if os.path.isfile(self._folder / name) else None  # noqa: PTH113

    def read(self, name: str) -> bytes:
        if (path := self.find(name)) is None:
            raise self.missing(name)
        try:
            return path.read_bytes()
        except OSError as error:
            raise self.error(describe(error)) from None

    def json(self, name: str, schema: type[T]) -> T:
        """Return the object in a JSON file, checked against a type that pydantic understands."""
        text = self.read(name)
        try:
            content = json.loads(text)
            json.dumps(content, ensure_ascii=False).encode()  # JSON can spell half of a surrogate pair; UTF-8 cannot
        except (ValueError, RecursionError) as error:
            raise self.error(f"{name} is not a JSON object ({error})") from None
        if not isinstance(content, dict):
            raise self.error(f"{name} is not a JSON object")
        return self._validate(name, content, schema)

    def settings(self, schema: type[T]) -> T:
        """Return those settings of config.json that `schema` lists."""
        return self._validate("config.json", self.config, schema)

    def model_config(self, **fields: Any) -> ModelConfig:
        """Return our config with these fields, or refuse the model if they do not go together."""
        try:
            return ModelConfig(**fields)
        except ValidationError as error:
            problem = describe(error).removeprefix(": Value error, ")
            raise self.error(f"its config.json describes a network that s2s cannot build ({problem})") from None

    def activation(self, name: str) -> Activation:
        """Return our name for an activation function of `transformers`."""
        if name not in _ACTIVATIONS:
            raise self.error(f"its activation_function is {name}, and not one of {', '.join(_ACTIVATIONS)}")
        return _ACTIVATIONS[name]

    def require(self, **expected: object) -> None:
        """Refuse the model unless each of these settings is absent from config.json, or has the value given."""
        for key, value in expected.items():
            if self.config.get(key, value) != value:
                raise self.error(f"its {key} is {self.config[key]}, and only {value} is supported")

    def _validate(self, name: str, content: dict[str, Any], schema: type[T]) -> T:
        try:
            return TypeAdapter(schema).validate_python(content)
        except ValidationError as error:
            raise self.error(f"in its {name}, {describe(error)}") from None
