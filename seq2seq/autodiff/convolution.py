"""Two-dimensional convolution."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seq2seq.autodiff.tape import derive
from seq2seq.autodiff.tensor import Operand, Tensor, as_tensors
from seq2seq.kernels import Array


def conv2d(
    images: Operand,
    filters: Operand,
    *,
    stride: tuple[int, int] = (1, 1),
    dilation: tuple[int, int] = (1, 1),
    padding: Literal["valid", "same"] = "valid",
) -> Tensor:
    """Slide `filters` [height, width, inputs, outputs] over `images` [batch, height, width, inputs].

    The filters are not flipped. The padding "same" adds zeros so that the result has ceil(size / stride) rows and
    columns. If that takes an odd number of zeros, the extra one goes at the end.
    """
    images, filters = as_tensors(images, filters)
    x, w = images._data, filters._data
    if x.ndim != 4 or w.ndim != 4 or x.shape[3] != w.shape[2]:
        raise ValueError(f"conv2d cannot slide filters of shape {w.shape} over images of shape {x.shape}.")
    if padding not in ("valid", "same") or min(*stride, *dilation) < 1:
        raise ValueError('conv2d takes a padding of "valid" or "same", and strides and dilations of at least 1.')
    height, width = x.shape[1:3]
    span = (w.shape[0] - 1) * dilation[0] + 1, (w.shape[1] - 1) * dilation[1] + 1
    rows = _margins(height, span[0], stride[0]) if padding == "same" else (0, 0)
    columns = _margins(width, span[1], stride[1]) if padding == "same" else (0, 0)
    padded = np.pad(x, [(0, 0), rows, columns, (0, 0)])
    if span[0] > padded.shape[1] or span[1] > padded.shape[2]:
        raise ValueError(f"conv2d: filters that span {span} do not fit in images of {(height, width)}.")
    # This is a view of [batch, result's height, result's width, inputs, filter's height, filter's width].
    windows = sliding_window_view(padded, span, (1, 2))
    windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]

    def to_images(grad: Array) -> Array:
        total = np.zeros_like(padded)
        for i, j in np.ndindex(w.shape[:2]):
            touched = total[:, i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
            touched[:, : grad.shape[1], : grad.shape[2]] += np.tensordot(grad, w[i, j], (3, 1))
        return total[:, rows[0] : rows[0] + height, columns[0] : columns[0] + width]

    def to_filters(grad: Array) -> Array:
        return np.tensordot(windows, grad, ((0, 1, 2), (0, 1, 2))).transpose(1, 2, 0, 3)

    result = np.tensordot(windows, w, ((4, 5, 3), (0, 1, 2)))
    return derive("conv2d", result, (images, to_images), (filters, to_filters))


def _margins(size: int, span: int, stride: int) -> tuple[int, int]:
    """Return how many zeros the padding "same" puts before and after an axis."""
    total = max((size - 1) // stride * stride + span - size, 0)
    return total // 2, total - total // 2
