"""shortlist.safetensors: the target tokens that a search has to consider for a sentence."""

import logging
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from seq2seq import files
from seq2seq.autodiff.tensor import array_of
from seq2seq.errors import MalformedFileError
from seq2seq.kernels import Array, Ids, to_host
from seq2seq.nn.network import Network
from seq2seq.storage.saved_files import describe, inside

log = logging.getLogger(__name__)

SHORTLIST = "shortlist.safetensors"
_TYPES = {"common": "I32", "offsets": "I32", "targets": "I32", "rest": "F32", "margin": "F32"}


class Shortlist(NamedTuple):
    """Every sentence has the `common` tokens, and the source token s adds `targets[offsets[s] : offsets[s + 1]]`."""

    common: Ids
    offsets: Ids  # [source vocabulary + 1]
    targets: Ids
    rest: Array  # [dim + 1]: the weights and the bias that give the logit of all other tokens together
    margin: float  # The best token has to lead that logit by so much, or else the whole output layer is computed.


def read_shortlist(folder: Path, network: Network) -> Shortlist | None:
    """Return None if there is no such file. The model translates without it, so damage only earns a warning."""
    if not (folder / SHORTLIST).exists():
        return None
    config = network.config
    source_size, target_size, dim = config.source_vocab_size or config.vocab_size, config.vocab_size, config.dim
    try:
        with safetensors.safe_open(inside(folder, SHORTLIST), "numpy") as file:
            if {name: file.get_slice(name).get_dtype() for name in file.keys()} != _TYPES:  # noqa: SIM118
                raise MalformedFileError(f"it should have the arrays {', '.join(_TYPES)}")
            common, offsets, targets, rest, margin = arrays = [file.get_tensor(name) for name in _TYPES]
            stored = (file.metadata() or {}).get("checksum")
        shapes = common.ndim, offsets.shape, targets.ndim, rest.shape, margin.shape
        if shapes != (1, (source_size + 1,), 1, (dim + 1,), ()) or not np.isfinite([*rest, margin]).all():
            raise MalformedFileError("its arrays do not suit the model")
        if offsets[0] or offsets[-1] != len(targets) or (offsets[1:] < offsets[:-1]).any():
            raise MalformedFileError("its offsets are out of order")
        if any(((ids < 0) | (ids >= target_size)).any() for ids in (common, targets)):
            raise MalformedFileError("a token is not in the vocabulary")
        if stored != _checksum(arrays, network):
            raise MalformedFileError("it has changed, or was made for other weights")
    except (OSError, MalformedFileError, safetensors.SafetensorError) as error:
        log.warning("%s is damaged (%s), and is not used. It may be deleted.", folder / SHORTLIST, describe(error))
        return None
    return Shortlist(common, offsets, targets, rest, float(margin))


def write_shortlist(folder: Path, shortlist: Shortlist | None, network: Network) -> None:
    """Write the file. With None, remove it, since it was chosen for other weights."""
    if shortlist is None:
        (folder / SHORTLIST).unlink(missing_ok=True)
    else:
        arrays = shortlist._asdict() | {"margin": np.array(shortlist.margin, np.float32)}
        metadata = {"checksum": _checksum(arrays.values(), network)}
        files.write_bytes(folder / SHORTLIST, safetensors.numpy.save(arrays, metadata))


def _checksum(arrays: Iterable[Array], network: Network) -> str:
    """It covers the output layer too. A wrong shortlist would otherwise ruin translations with no sign of the cause."""
    checksum = 0
    for array in (*arrays, to_host(array_of(network.independent_parts()[0].output))):
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return str(checksum)
