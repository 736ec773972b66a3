"""The operations that a graph can run. They have TensorFlow's names and attributes, and the core does their work."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import derive
from seq2seq.autodiff.tensor import as_tensors
from seq2seq.errors import InputError
from seq2seq.graph.definition import (
    ANY_TYPE,
    NO_BOOL,
    Attributes,
    Compute,
    Operation,
    as_vector,
    attribute,
    flag_attribute,
    type_attribute,
)
from seq2seq.graph.node import TYPES, MalformedError, Values
from seq2seq.graph.values import Value, array_of, convert


def _selecting(op: str, select: np.ufunc, prefers_first: np.ufunc) -> Compute:
    """Maximum or Minimum, with TensorFlow's gradient.

    At a tie all of it goes to the first input. The other input gets 0, even if the gradient is infinite.
    """

    def compute(_: Attributes, a: Value, b: Value) -> Any:
        if not isinstance(a, Tensor) and not isinstance(b, Tensor):
            return select(a, b)
        a, b = as_tensors(a, b)
        first = prefers_first(a._data, b._data)
        to_a, to_b = (lambda grad: np.where(first, grad, 0)), (lambda grad: np.where(first, 0, grad))
        return derive(op, select(a._data, b._data), (a, to_a), (b, to_b))

    return compute


def _sqrt(_: Attributes, x: Value) -> Tensor:
    """As in TensorFlow, a gradient of 0 stays 0 at x = 0, where the slope is infinite."""
    (x,) = as_tensors(x)
    y = np.sqrt(x._data)
    return derive("sqrt", y, (x, lambda grad: np.where(grad == 0, 0, grad / (2 * y))))


def _plain(function: Callable[..., Any]) -> Compute:
    """For a result that small changes of the inputs leave as it is."""
    return lambda _, *inputs: function(*map(array_of, inputs))


def _without_gradient(op: str, result: Values, *inputs: Value) -> Value:
    def refuse(grad: Values) -> Values:
        raise InputError(f"The gradient would have to pass through {op}, which has none here.")

    floats = [(value, refuse) for value in inputs if isinstance(value, Tensor)]
    return derive(op, result, *floats) if floats else result


def _of(x: Value) -> Any:
    """The module whose functions suit `x`; the two agree on these functions' names."""
    return autodiff if isinstance(x, Tensor) else np


def _dividing(op: str, function: Callable[[Values, Values], Values]) -> Compute:
    def compute(_: Attributes, a: Value, b: Value) -> Value:
        if not isinstance(b, Tensor) and not b.all():
            raise MalformedError("it divides a whole number by zero")
        return _without_gradient(op, function(array_of(a), array_of(b)), a, b)

    return compute


def _power(_: Attributes, base: Value, exponent: Value) -> Value:
    if not isinstance(base, Tensor) or not isinstance(exponent, Tensor):
        return np.power(array_of(base), array_of(exponent))
    x, n = base._data, exponent._data
    y = x**n
    return derive(
        "power",
        y,
        (base, lambda grad: grad * n * x ** (n - (n != 0))),
        (exponent, lambda grad: grad * y * np.log(np.where(x > 0, x, 1))),
    )


def _cast(attributes: Attributes, x: Value) -> Value:
    result = array_of(x).astype(type_attribute(attributes, "DstT"))
    return derive("cast", result, (x, np.positive)) if isinstance(x, Tensor) and result.dtype.kind == "f" else result


def _reduction(name: str) -> Compute:
    def compute(attributes: Attributes, x: Value, axes: Values) -> Any:
        along, keep = tuple(axes.reshape(-1).tolist()), flag_attribute(attributes, "keep_dims")
        if name == "prod":
            return _without_gradient("Prod", np.prod(array_of(x), along, x.dtype, keepdims=keep), x)
        result = getattr(_of(x), name)(x, along, keepdims=keep)
        return result if isinstance(x, Tensor) else result.astype(x.dtype)

    return compute


def _matmul(attributes: Attributes, a: Value, b: Value) -> Any:
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise MalformedError("it takes two matrices")
    a = a.T if flag_attribute(attributes, "transpose_a") else a
    b = b.T if flag_attribute(attributes, "transpose_b") else b
    if a.shape[1] != b.shape[0]:
        raise MalformedError(f"{a.shape[1]} columns cannot be multiplied by {b.shape[0]} rows")
    return a @ b


def _conv2d(attributes: Attributes, images: Tensor, filters: Tensor) -> Tensor:
    layout, padding = attribute(attributes, "data_format", str, "NHWC"), attribute(attributes, "padding", str)
    if layout not in ("NHWC", "NCHW") or padding not in ("SAME", "VALID"):
        raise MalformedError("its data_format must be NHWC or NCHW, and its padding SAME or VALID")
    order = [layout.index(axis) for axis in "NHWC"]
    steps = [
        attribute(attributes, "strides", int, listed=True),
        attribute(attributes, "dilations", int, [1] * 4, listed=True),
    ]
    if any(len(four) != 4 for four in steps):
        raise MalformedError("its strides and dilations must be four numbers each")
    strides, dilations = (np.take(four, order) for four in steps)
    if (strides[::3] != 1).any() or (dilations[::3] != 1).any():
        raise MalformedError("its strides and dilations must be 1 along the batch and the channels")
    result = autodiff.conv2d(
        images if layout == "NHWC" else autodiff.transpose(images, order),
        filters,
        stride=(strides[1], strides[2]),
        dilation=(dilations[1], dilations[2]),
        padding=padding.lower(),
    )
    return result if layout == "NHWC" else autodiff.transpose(result, (0, 3, 1, 2))


def _bias_add(attributes: Attributes, x: Value, bias: Value) -> Any:
    trailing = len(x.shape) - 2 if attribute(attributes, "data_format", str, "NHWC") == "NCHW" else 0
    return x + bias.reshape((-1, *[1] * trailing))


def _cross_entropy(_: Attributes, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and that loss's gradient against the row's logits."""
    log_probs = autodiff.log_softmax(logits)
    return -(labels * log_probs).sum(-1), autodiff.exp(log_probs) - labels


def _range(_: Attributes, *bounds: Value) -> Value:
    start, limit, step = (array_of(bound).item() for bound in bounds)
    if not step:
        raise MalformedError("its step is zero")
    return _without_gradient("Range", np.arange(start, limit, step, dtype=bounds[0].dtype), *bounds)


def _tile(_: Attributes, x: Value, times: Values) -> Any:
    picks = [np.tile(np.arange(size), n) for size, n in zip(x.shape, times.reshape(-1), strict=True)]
    return x[np.ix_(*picks)]


def _slice(_: Attributes, x: Value, begin: Values, sizes: Values) -> Any:
    end = np.where(sizes == -1, x.shape, begin + sizes)
    if not begin.shape == end.shape == (len(x.shape),) or not ((begin >= 0) & (begin <= end) & (end <= x.shape)).all():
        raise MalformedError(f"the part from {begin.tolist()} to {end.tolist()} lies outside its input")
    return x[tuple(map(slice, begin, end))]


def _stitch(_: Attributes, *inputs: Any) -> Any:
    """result[indices[n][i]] = parts[n][i], where a later one wins."""
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    rows = [part.reshape((index.size, *part.shape[index.ndim :])) for index, part in zip(indices, parts, strict=True)]
    places = np.concatenate([index.reshape(-1) for index in indices]).astype(int)
    if places.min(initial=0) < 0:
        raise MalformedError("an index is negative")
    last = np.zeros(places.max(initial=-1) + 1, int)
    np.maximum.at(last, places, np.arange(len(places)))
    return _of(parts[0]).concatenate(rows)[last]


def _broadcast_axes(_: Attributes, first: Values, second: Values) -> tuple[Values, ...]:
    """For each of two shapes that were broadcast together, the axes along which to sum its gradient."""
    given = as_vector(array_of(first)), as_vector(array_of(second))
    rank = max(map(len, given))
    shapes = [[1] * (rank - len(shape)) + shape for shape in given]
    same = np.array_equal(first, second)
    return tuple(np.array([] if same else np.flatnonzero(np.equal(shape, 1)), first.dtype) for shape in shapes)


def _measure(function: Callable[[Values], Sequence[int] | int]) -> Compute:
    return lambda attributes, x: convert(function(array_of(x)), type_attribute(attributes, "out_type"))


def _argmax(attributes: Attributes, x: Value, axis: Values) -> Any:
    return array_of(x).argmax(axis.item()).astype(type_attribute(attributes, "output_type"))


def _squeeze(attributes: Attributes, x: Value) -> Value:
    axes = attribute(attributes, "squeeze_dims", int, [], listed=True)
    return x.reshape(array_of(x).squeeze(tuple(axes) or None).shape)


def _fill(_: Attributes, shape: Values, x: Value) -> Any:
    return x.reshape((1,))[np.zeros(as_vector(np.atleast_1d(shape)), np.int8)]


def _pack(attributes: Attributes, *parts: Value) -> Any:
    return _of(parts[0]).stack(parts, attribute(attributes, "axis", int, 0))


def _constant(attributes: Attributes) -> Values:
    if not isinstance(value := attributes.get("value"), np.ndarray):
        raise MalformedError(f"it has no value, or its type is not one of {', '.join(TYPES)}")
    return value


OPERATIONS = {
    "Const": Operation("", "dtype", _constant),
    "NoOp": Operation("", "", lambda _: ()),
    "Identity": Operation("T", "T", lambda _, x: x, ANY_TYPE),
    "PlaceholderWithDefault": Operation("dtype", "dtype", lambda _, x: x, ANY_TYPE),
    "StopGradient": Operation("T", "T", _plain(np.asarray), ANY_TYPE),
    "Cast": Operation("SrcT", "DstT", _cast, ANY_TYPE),
    # Arithmetic
    "Add": Operation("T T", "T", lambda _, a, b: a + b, ANY_TYPE),
    "AddV2": Operation("T T", "T", lambda _, a, b: a + b, ANY_TYPE),
    "AddN": Operation("T*", "T", lambda _, *terms: functools.reduce(lambda a, b: a + b, terms), ANY_TYPE),
    "Sub": Operation("T T", "T", lambda _, a, b: a - b, NO_BOOL),
    "Mul": Operation("T T", "T", lambda _, a, b: a * b),
    "RealDiv": Operation("T T", "T", lambda _, a, b: a / b),
    "FloorDiv": Operation("T T", "T", _dividing("FloorDiv", np.floor_divide)),
    "FloorMod": Operation("T T", "T", _dividing("FloorMod", np.mod)),
    "Pow": Operation("T T", "T", _power),
    "Maximum": Operation("T T", "T", _selecting("maximum", np.maximum, np.greater_equal), ANY_TYPE),
    "Minimum": Operation("T T", "T", _selecting("minimum", np.minimum, np.less_equal), ANY_TYPE),
    "Neg": Operation("T", "T", lambda _, x: -x, NO_BOOL),
    "Abs": Operation("T", "T", lambda _, x: abs(x)),
    "Square": Operation("T", "T", lambda _, x: x * x),
    "Sqrt": Operation("T", "T", _sqrt),
    "Exp": Operation("T", "T", lambda _, x: autodiff.exp(x)),
    "Log": Operation("T", "T", lambda _, x: autodiff.log(x)),
    "Equal": Operation("T T", "bool", _plain(np.equal), ANY_TYPE),
    "Greater": Operation("T T", "bool", _plain(np.greater), ANY_TYPE),
    "Less": Operation("T T", "bool", _plain(np.less), ANY_TYPE),
    # Layers
    "MatMul": Operation("T T", "T", _matmul),
    "Conv2D": Operation("T T", "T", _conv2d),
    "BiasAdd": Operation("T T", "T", _bias_add),
    "Relu": Operation("T", "T", lambda _, x: _of(x).maximum(x, 0)),
    "Tanh": Operation("T", "T", lambda _, x: autodiff.tanh(x)),
    "Sigmoid": Operation("T", "T", lambda _, x: autodiff.sigmoid(x)),
    "Softmax": Operation("T", "T", lambda _, x: autodiff.softmax(x)),
    "LogSoftmax": Operation("T", "T", lambda _, x: autodiff.log_softmax(x)),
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
    "Reshape": Operation("T Tshape", "T", lambda _, x, shape: x.reshape(shape.reshape(-1).tolist()), ANY_TYPE),
    "ExpandDims": Operation(
        "T Tdim", "T", lambda _, x, axis: x.reshape(np.expand_dims(array_of(x), axis.item()).shape), ANY_TYPE
    ),
    "Squeeze": Operation("T", "T", _squeeze, ANY_TYPE),
    "Transpose": Operation("T Tperm", "T", lambda _, x, order: _of(x).transpose(x, as_vector(order)), ANY_TYPE),
    "Slice": Operation("T Index Index", "T", _slice, ANY_TYPE),
    "Tile": Operation("T Tmultiples", "T", _tile, ANY_TYPE),
    "Pack": Operation("T*", "T", _pack, ANY_TYPE),
    "ConcatV2": Operation(
        "T* Tidx", "T", lambda _, *inputs: _of(inputs[0]).concatenate(inputs[:-1], inputs[-1].item()), ANY_TYPE
    ),
    "DynamicStitch": Operation("int32* T*", "T", _stitch, ANY_TYPE),
    "BroadcastGradientArgs": Operation("T T", "T T", _broadcast_axes),
    "Range": Operation("Tidx Tidx Tidx", "Tidx", _range),
    "Fill": Operation("int32 T", "T", _fill, ANY_TYPE),
    "ZerosLike": Operation("T", "T", _plain(np.zeros_like), ANY_TYPE),
}
