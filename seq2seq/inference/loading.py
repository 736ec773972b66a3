"""Opening one model, or an ensemble, on the devices that are to run it."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace

from seq2seq import kernels
from seq2seq.config.units import check_device
from seq2seq.errors import InputError
from seq2seq.inference.quantizing import quantize
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import find_model, read_model


def read_ensemble(
    paths: Sequence[str | os.PathLike[str]], precision: str = "float32", device: str = "cpu"
) -> LoadedModel:
    """Read one model, or several that are to predict together, with a copy on each of the devices."""
    try:
        device = check_device(device)
    except ValueError as error:
        raise InputError(f"device {error}.") from None
    kernel_sets = kernels.on_devices(device)
    check_precision(precision, device)
    first, *device_replicas = (_read_members(paths) for _ in kernel_sets)
    for loaded, kernel_set in zip((first, *device_replicas), kernel_sets, strict=True):
        for network in (loaded.network, *loaded.other_members):
            if precision == "int8":
                quantize(network, loaded.tokenizers)
            network.move_to(kernel_set)
    return replace(first, device_replicas=tuple(device_replicas))


def check_precision(precision: object, device: str) -> None:
    if precision not in ("float32", "int8"):
        raise InputError(f"precision must be float32 or int8, not {precision!r}.")
    if precision == "int8" and device != "cpu":
        raise InputError("precision int8 is for the device cpu.")


def int8_copy(loaded: LoadedModel) -> LoadedModel:
    """Return a copy that multiplies in 8 bits, of a model or an ensemble on the CPU."""
    networks = copy.deepcopy([loaded.network, *loaded.other_members])
    for network in networks:
        quantize(network, loaded.tokenizers)
    return replace(loaded, network=networks[0], other_members=tuple(networks[1:]))


def _read_members(paths: Sequence[str | os.PathLike[str]]) -> LoadedModel:
    first, *others = (read_model(find_model(path)) for path in paths)
    for path, other in zip(paths[1:], others, strict=True):
        other.check_translates()
        if other.tokenizers.files() != first.tokenizers.files() or other.text.lowercase != first.text.lowercase:
            raise InputError(
                f"{path} and {paths[0]} have different tokenizers, so they cannot form an ensemble. Train the members "
                "on the same training and validation files, or give them the same data.tokenizer.path. Fine-tuned "
                "models differ if train.extend_vocabulary has added other tokens to each."
            )
    return replace(first, other_members=tuple(other.network for other in others))
