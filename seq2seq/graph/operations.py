"""The operations that a graph can run. They have TensorFlow's names and attributes, and `autodiff` computes them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import derive
from seq2seq.autodiff.tensor import as_tensors
from seq2seq.errors import InputError
from seq2seq.graph.checks import (
    as_scalar,
    as_vector,
    call_numpy,
    check_axes,
    check_broadcast,
    check_concatenation,
    check_has_maximum,
)
from seq2seq.graph.definition import (
    ANY_TYPE,
    NO_BOOL,
    Attributes,
    Compute,
    Operation,
    attribute,
    flag_attribute,
    type_attribute,
)
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.values import TYPES, Array, Value, convert, to_numpy


def _backend(x: Value) -> Any:
    """Return `autodiff` for a Tensor and NumPy for an array. The functions used here have the same names in both."""
    return autodiff if isinstance(x, Tensor) else np


def _in_numpy(function: Callable[..., Any]) -> Compute:
    """Make an operation of a NumPy function whose result no gradient flows through, such as a comparison."""
    return lambda _, *inputs: call_numpy(function, *map(to_numpy, inputs))


def _without_gradient(op: str, result: Array, *inputs: Value) -> Value:
    """Return a result whose gradient is not implemented. Asking for it is an error, where 0 would be wrong."""

    def refuse(grad: Array) -> Array:
        raise InputError(f"The gradient would have to pass through {op}, which has none here.")

    floats = [(value, refuse) for value in inputs if isinstance(value, Tensor)]
    return derive(op, result, *floats) if floats else result


def _constant(attributes: Attributes) -> Array:
    if not isinstance(value := attributes.get("value"), np.ndarray):
        raise InvalidArgumentError(f"it has no value, or its type is not one of {', '.join(TYPES)}")
    return value


def _cast(attributes: Attributes, x: Value) -> Value:
    result = call_numpy(to_numpy(x).astype, type_attribute(attributes, "DstT"))
    return derive("cast", result, (x, np.positive)) if isinstance(x, Tensor) and result.dtype.kind == "f" else result


# Arithmetic


def _elementwise(function: Callable[[Any, Any], Any]) -> Compute:
    """Make an operation that broadcasts its inputs, and combines them by `function` from left to right."""

    def compute(_: Attributes, *inputs: Value) -> Any:
        check_broadcast(*inputs)
        return functools.reduce(function, inputs)

    return compute


def _extremum(op: str, select: np.ufunc, prefers_first: np.ufunc) -> Compute:
    """Make Maximum or Minimum, with TensorFlow's gradient.

    At a tie, the whole gradient goes to the first input. The other input gets 0, even if the gradient is infinite.
    """

    def choose(a: Value, b: Value) -> Any:
        if not isinstance(a, Tensor) and not isinstance(b, Tensor):
            return select(a, b)
        a, b = as_tensors(a, b)
        is_first = prefers_first(to_numpy(a), to_numpy(b))
        return derive(
            op,
            select(to_numpy(a), to_numpy(b)),
            (a, lambda grad: np.where(is_first, grad, 0)),
            (b, lambda grad: np.where(is_first, 0, grad)),
        )

    return _elementwise(choose)


def _floor_division(op: str, function: np.ufunc) -> Compute:
    """Make FloorDiv or FloorMod."""

    def divide(a: Value, b: Value) -> Value:
        if not isinstance(b, Tensor) and not b.all():
            raise InvalidArgumentError("it divides a whole number by zero")
        return _without_gradient(op, function(to_numpy(a), to_numpy(b)), a, b)

    return _elementwise(divide)


def _power(base: Value, exponent: Value) -> Any:
    x, n = to_numpy(base), to_numpy(exponent)
    if not isinstance(base, Tensor) or not isinstance(exponent, Tensor):
        return call_numpy(np.power, x, n)  # NumPy refuses negative powers of whole numbers.
    y = x**n
    return derive(
        "power",
        y,
        (base, lambda grad: grad * n * x ** (n - (n != 0))),  # With n = 0 this is 0, even at x = 0.
        (exponent, lambda grad: grad * y * np.log(np.where(x > 0, x, 1))),
    )


def _sqrt(_: Attributes, x: Value) -> Tensor:
    """Return the square root. As in TensorFlow, a gradient of 0 stays 0 at x = 0, where the slope is infinite."""
    (x,) = as_tensors(x)
    y = np.sqrt(to_numpy(x))
    return derive("sqrt", y, (x, lambda grad: np.where(grad == 0, 0, grad / (2 * y))))


# Layers


def _matmul(attributes: Attributes, a: Value, b: Value) -> Any:
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise InvalidArgumentError("it takes two matrices")
    a = a.T if flag_attribute(attributes, "transpose_a") else a
    b = b.T if flag_attribute(attributes, "transpose_b") else b
    if a.shape[1] != b.shape[0]:
        raise InvalidArgumentError(f"{a.shape[1]} columns cannot be multiplied by {b.shape[0]} rows")
    return a @ b


def _conv2d(attributes: Attributes, images: Tensor, filters: Tensor) -> Tensor:
    layout, padding = attribute(attributes, "data_format", str, "NHWC"), attribute(attributes, "padding", str)
    if layout not in ("NHWC", "NCHW") or padding not in ("SAME", "VALID"):
        raise InvalidArgumentError("its data_format must be NHWC or NCHW, and its padding SAME or VALID")
    to_nhwc = [layout.index(axis) for axis in "NHWC"]
    stride = _height_and_width(attribute(attributes, "strides", int, listed=True), to_nhwc)
    dilation = _height_and_width(attribute(attributes, "dilations", int, [1] * 4, listed=True), to_nhwc)
    if len(images.shape) != 4 or len(filters.shape) != 4 or images.shape[to_nhwc[3]] != filters.shape[2]:
        raise InvalidArgumentError("its images and filters must have four axes each, and the same input channels")
    if layout == "NCHW":
        images = autodiff.transpose(images, to_nhwc)
    for size, filter_size, spacing in zip(images.shape[1:3], filters.shape[:2], dilation, strict=True):
        span = (filter_size - 1) * spacing + 1
        if span < 0 or (span > size and (padding == "VALID" or size == 0)):
            raise InvalidArgumentError("its filters do not fit in its images")
    result = autodiff.conv2d(images, filters, stride=stride, dilation=dilation, padding=padding.lower())
    return result if layout == "NHWC" else autodiff.transpose(result, (0, 3, 1, 2))


def _height_and_width(steps: list[int], to_nhwc: list[int]) -> tuple[int, int]:
    """Return the two of a convolution's four strides, or four dilations, that apply to the image's axes."""
    if len(steps) != 4:
        raise InvalidArgumentError("its strides and dilations must be four numbers each")
    batch, height, width, channels = (int(steps[axis]) for axis in to_nhwc)
    if batch != 1 or channels != 1:
        raise InvalidArgumentError("its strides and dilations must be 1 along the batch and the channels")
    if height < 1 or width < 1:
        raise InvalidArgumentError("its strides and dilations must be at least 1")
    return height, width


def _bias_add(attributes: Attributes, x: Value, bias: Value) -> Any:
    axes_after_channels = len(x.shape) - 2 if attribute(attributes, "data_format", str, "NHWC") == "NCHW" else 0
    bias = bias.reshape((-1, *[1] * axes_after_channels))
    check_broadcast(x, bias)
    return x + bias


def _softmax(_: Attributes, x: Value) -> Tensor:
    check_has_maximum(x, [-1] if x.shape else [])
    return autodiff.softmax(x)


def _log_softmax(_: Attributes, x: Value) -> Tensor:
    check_has_maximum(x, [-1] if x.shape else [])
    return autodiff.log_softmax(x)


def _cross_entropy(attributes: Attributes, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's loss, and the gradient of that loss against the row's logits."""
    check_broadcast(logits, labels)
    log_probs = _log_softmax(attributes, logits)
    return -(labels * log_probs).sum(-1), autodiff.exp(log_probs) - labels


# Along axes


def _reduction(name: str) -> Compute:
    """Make Sum, Mean, Max or Prod from the name of NumPy's function."""

    def compute(attributes: Attributes, x: Value, given_axes: Array) -> Any:
        axes, keepdims = tuple(given_axes.reshape(-1).tolist()), flag_attribute(attributes, "keep_dims")
        check_axes(x, axes)
        if name == "max":
            check_has_maximum(x, axes)
        if name == "prod":
            return _without_gradient("Prod", np.prod(to_numpy(x), axes, x.dtype, keepdims=keepdims), x)
        result = getattr(_backend(x), name)(x, axes, keepdims=keepdims)
        return result if isinstance(x, Tensor) else result.astype(x.dtype)

    return compute


def _argmax(attributes: Attributes, x: Value, axis: Array) -> Any:
    return call_numpy(to_numpy(x).argmax, as_scalar(axis)).astype(type_attribute(attributes, "output_type"))


# Shapes. NumPy reshapes and transposes without copying, so it is asked first whether that can be done.


def _measure(function: Callable[[Array], Sequence[int] | int]) -> Compute:
    """Make Shape, Size or Rank."""
    return lambda attributes, x: convert(function(to_numpy(x)), type_attribute(attributes, "out_type"))


def _reshape(_: Attributes, x: Value, shape: Array) -> Value:
    return x.reshape(call_numpy(to_numpy(x).reshape, shape.reshape(-1).tolist()).shape)


def _expand_dims(_: Attributes, x: Value, axis: Array) -> Value:
    return x.reshape(call_numpy(np.expand_dims, to_numpy(x), as_scalar(axis)).shape)


def _squeeze(attributes: Attributes, x: Value) -> Value:
    axes = attribute(attributes, "squeeze_dims", int, [], listed=True)
    return x.reshape(call_numpy(to_numpy(x).squeeze, tuple(axes) or None).shape)


def _transpose(_: Attributes, x: Value, order: Array) -> Any:
    axes = as_vector(order)
    call_numpy(to_numpy(x).transpose, axes)
    return _backend(x).transpose(x, axes)


def _slice(_: Attributes, x: Value, begin: Array, sizes: Array) -> Any:
    """Return the part of `x` that starts at `begin` and has these sizes. A size of -1 reaches to the end."""
    check_broadcast(np.array(x.shape), begin, sizes)
    end = np.where(sizes == -1, x.shape, begin + sizes)
    if not begin.shape == end.shape == (len(x.shape),) or not ((begin >= 0) & (begin <= end) & (end <= x.shape)).all():
        raise InvalidArgumentError(f"the part from {begin.tolist()} to {end.tolist()} lies outside its input")
    return x[tuple(map(slice, begin, end))]


def _tile(_: Attributes, x: Value, multiples: Array) -> Any:
    if multiples.size != len(x.shape):
        raise InvalidArgumentError("it needs one multiple for each axis")
    indices = [call_numpy(np.tile, np.arange(size), n) for size, n in zip(x.shape, multiples.flat, strict=True)]
    return x[np.ix_(*indices)]


def _pack(attributes: Attributes, *parts: Value) -> Any:
    axis = attribute(attributes, "axis", int, 0)
    check_concatenation([call_numpy(np.expand_dims, to_numpy(part), axis) for part in parts], axis)
    return _backend(parts[0]).stack(parts, axis)


def _concatenate(_: Attributes, *inputs: Value) -> Any:
    parts, axis = inputs[:-1], as_scalar(inputs[-1])
    check_concatenation(parts, axis)
    return _backend(parts[0]).concatenate(parts, axis)


def _dynamic_stitch(_: Attributes, *inputs: Any) -> Any:
    """Return the array with result[indices[n][i]] = parts[n][i]. Where an index is repeated, the last one wins."""
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    rows = [
        _reshape({}, part, np.array([index.size, *part.shape[index.ndim :]]))
        for index, part in zip(indices, parts, strict=True)
    ]
    check_concatenation(rows, 0)
    destinations = np.concatenate([index.reshape(-1) for index in indices]).astype(int)
    if destinations.min(initial=0) < 0:
        raise InvalidArgumentError("an index is negative")
    last_row = np.zeros(destinations.max(initial=-1) + 1, int)  # for each row of the result
    np.maximum.at(last_row, destinations, np.arange(len(destinations)))
    return _backend(parts[0]).concatenate(rows)[last_row]


def _broadcast_gradient_args(_: Attributes, first: Array, second: Array) -> tuple[Array, ...]:
    """Return, for each of two shapes that were broadcast together, the axes along which to sum its gradient."""
    given = as_vector(to_numpy(first)), as_vector(to_numpy(second))
    rank = max(map(len, given))
    shapes = [[1] * (rank - len(shape)) + shape for shape in given]
    same = np.array_equal(first, second)
    return tuple(np.array([] if same else np.flatnonzero(np.equal(shape, 1)), first.dtype) for shape in shapes)


def _range(_: Attributes, *bounds: Value) -> Value:
    start, limit, step = map(as_scalar, bounds)
    if not step:
        raise InvalidArgumentError("its step is zero")
    return _without_gradient("Range", call_numpy(np.arange, start, limit, step, dtype=bounds[0].dtype), *bounds)


def _fill(_: Attributes, shape: Array, x: Value) -> Any:
    """Return an array of this shape that is filled with `x`. Indexing does it, so that `x` gets its gradient."""
    as_scalar(x)
    indices: Array = call_numpy(np.zeros, as_vector(np.atleast_1d(shape)), np.int8)
    return x.reshape((1,))[indices]


OPERATIONS = {
    "Const": Operation("", "dtype", _constant),
    "NoOp": Operation("", "", lambda _: ()),
    "Identity": Operation("T", "T", lambda _, x: x, ANY_TYPE),
    "PlaceholderWithDefault": Operation("dtype", "dtype", lambda _, x: x, ANY_TYPE),
    "StopGradient": Operation("T", "T", _in_numpy(np.asarray), ANY_TYPE),
    "Cast": Operation("SrcT", "DstT", _cast, ANY_TYPE),
    # Arithmetic
    "Add": Operation("T T", "T", _elementwise(operator.add), ANY_TYPE),
    "AddV2": Operation("T T", "T", _elementwise(operator.add), ANY_TYPE),
    "AddN": Operation("T*", "T", _elementwise(operator.add), ANY_TYPE),
    "Sub": Operation("T T", "T", _elementwise(operator.sub), NO_BOOL),
    "Mul": Operation("T T", "T", _elementwise(operator.mul)),
    "RealDiv": Operation("T T", "T", _elementwise(operator.truediv)),
    "FloorDiv": Operation("T T", "T", _floor_division("FloorDiv", np.floor_divide)),
    "FloorMod": Operation("T T", "T", _floor_division("FloorMod", np.mod)),
    "Pow": Operation("T T", "T", _elementwise(_power)),
    "Maximum": Operation("T T", "T", _extremum("maximum", np.maximum, np.greater_equal), ANY_TYPE),
    "Minimum": Operation("T T", "T", _extremum("minimum", np.minimum, np.less_equal), ANY_TYPE),
    "Neg": Operation("T", "T", lambda _, x: -x, NO_BOOL),
    "Abs": Operation("T", "T", lambda _, x: abs(x)),
    "Square": Operation("T", "T", lambda _, x: x * x),
    "Sqrt": Operation("T", "T", _sqrt),
    "Exp": Operation("T", "T", lambda _, x: autodiff.exp(x)),
    "Log": Operation("T", "T", lambda _, x: autodiff.log(x)),
    "Equal": Operation("T T", "bool", _in_numpy(np.equal), ANY_TYPE),
    "Greater": Operation("T T", "bool", _in_numpy(np.greater), ANY_TYPE),
    "Less": Operation("T T", "bool", _in_numpy(np.less), ANY_TYPE),
    # Layers
    "MatMul": Operation("T T", "T", _matmul),
    "Conv2D": Operation("T T", "T", _conv2d),
    "BiasAdd": Operation("T T", "T", _bias_add),
    "Relu": Operation("T", "T", lambda _, x: _backend(x).maximum(x, 0)),
    "Tanh": Operation("T", "T", lambda _, x: autodiff.tanh(x)),
    "Sigmoid": Operation("T", "T", lambda _, x: autodiff.sigmoid(x)),
    "Softmax": Operation("T", "T", _softmax),
    "LogSoftmax": Operation("T", "T", _log_softmax),
    "SoftmaxCrossEntropyWithLogits": Operation("T T", "T T", _cross_entropy),
    # Along axes
    "Sum": Operation("T Tidx", "T", _reduction("sum")),
    "Mean": Operation("T Tidx", "T", _reduction("mean")),
    "Max": Operation("T Tidx", "T", _reduction("max")),
    "Prod": Operation("T Tidx", "T", _reduction("prod")),
    "ArgMax": Operation("T Tidx", "output_type", _argmax),
    # Shapes
    "Shape": Operation("T", "out_type", _measure(np.shape), ANY_TYPE),
    "Size": Operation("T", "out_type", _measure(np.size), ANY_TYPE),
    "Rank": Operation("T", "int32", _measure(np.ndim), ANY_TYPE),
    "Reshape": Operation("T Tshape", "T", _reshape, ANY_TYPE),
    "ExpandDims": Operation("T Tdim", "T", _expand_dims, ANY_TYPE),
    "Squeeze": Operation("T", "T", _squeeze, ANY_TYPE),
    "Transpose": Operation("T Tperm", "T", _transpose, ANY_TYPE),
    "Slice": Operation("T Index Index", "T", _slice, ANY_TYPE),
    "Tile": Operation("T Tmultiples", "T", _tile, ANY_TYPE),
    "Pack": Operation("T*", "T", _pack, ANY_TYPE),
    "ConcatV2": Operation("T* Tidx", "T", _concatenate, ANY_TYPE),
    "DynamicStitch": Operation("int32* T*", "T", _dynamic_stitch, ANY_TYPE),
    "BroadcastGradientArgs": Operation("T T", "T T", _broadcast_gradient_args),
    "Range": Operation("Tidx Tidx Tidx", "Tidx", _range),
    "Fill": Operation("int32 T", "T", _fill, ANY_TYPE),
    "ZerosLike": Operation("T", "T", _in_numpy(np.zeros_like), ANY_TYPE),
}
