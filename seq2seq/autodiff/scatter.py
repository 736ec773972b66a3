"""Adding values into columns that are chosen by index."""

import numpy as np
from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.checks import as_ids, kernels_for
from seq2seq.autodiff.tape import derive
from seq2seq.autodiff.tensor import Tensor


def scatter_add(values: Tensor, columns: ArrayLike, width: int) -> Tensor:
    """Return [rows, width], in which each values[i, j] is added to the column columns[i, j] of the row i.

    A copy mechanism uses this to turn attention over the source's positions into probabilities of tokens.
    """
    k = kernels_for("scatter_add", values)
    if np.shape(columns) != values.shape:
        raise ValueError(f"scatter_add has values of shape {values.shape}, but columns of shape {np.shape(columns)}.")
    places = np.arange(len(values))[:, None], as_ids("scatter_add", np.ravel(columns), width).reshape(values.shape)
    result = np.zeros((len(values), width), values.dtype)
    np.add.at(result, places, values.numpy())
    return derive("scatter_add", k.asarray(result), (values, lambda grad: kernels.to_host(grad)[places]))
