"""The operations that a graph can run. They have TensorFlow's names and attributes, and the core does their work."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import derive
from seq2seq.errors import InputError
from seq2seq.graph.node import TYPES, Values
from seq2seq.graph.values import Value, array_of

Attributes = Mapping[str, Any]
Compute = Callable[..., Any]  # (attributes, *inputs) to a result, or a tuple of results


class Operation(NamedTuple):
    """`takes` and `gives` have the type of each input and result: a type's name, or the attribute that holds it.

    One that ends in * stands for N inputs.
    """

    takes: str
    gives: str
    compute: Compute

    def input_types(self, count: int) -> list[str]:
        """Raises ValueError if there cannot be this many inputs."""
        words, repeated = self.takes.split(), self.takes.count("*")
        times = max((count - len(words)) // repeated + 1, 1) if repeated else 1
        types = [word.rstrip("*") for word in words for _ in range(times if word[-1] == "*" else 1)]
        if len(types) != count:
            raise ValueError(f"it takes {'at least ' * bool(repeated)}{len(words)} inputs, not {count}")
        return types


# The types that a node need not state.
DEFAULT_TYPES = {"out_type": TYPES["int32"], "output_type": TYPES["int64"]}


def _either(on_floats: Callable[..., Any], on_others: Callable[..., Any]) -> Compute:
    return lambda _, *inputs: (on_floats if isinstance(inputs[0], Tensor) else on_others)(*inputs)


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
            raise ValueError("it divides a whole number by zero")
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
    result = array_of(x).astype(attributes["DstT"])
    return derive("cast", result, (x, np.positive)) if isinstance(x, Tensor) and result.dtype.kind == "f" else result


def _reduction(name: str) -> Compute:
    def compute(attributes: Attributes, x: Value, axes: Values) -> Any:
        along, keep = tuple(axes.reshape(-1).tolist()), attributes.get("keep_dims", False)
        if name == "prod":
            return _without_gradient("Prod", np.prod(array_of(x), along, x.dtype, keepdims=keep), x)
        result = getattr(_of(x), name)(x, along, keepdims=keep)
        return result if isinstance(x, Tensor) else result.astype(x.dtype)

    return compute


def _matmul(attributes: Attributes, a: Value, b: Value) -> Any:
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise ValueError("it takes two matrices")
    a, b = (a.T if attributes.get("transpose_a") else a), (b.T if attributes.get("transpose_b") else b)
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"{a.shape[1]} columns cannot be multiplied by {b.shape[0]} rows")
    return a @ b


def _conv2d(attributes: Attributes, images: Tensor, filters: Tensor) -> Tensor:
    layout = attributes.get("data_format", "NHWC")
    if layout not in ("NHWC", "NCHW") or attributes["padding"] not in ("SAME", "VALID"):
        raise ValueError("its data_format must be NHWC or NCHW, and its padding SAME or VALID")
    order = [layout.index(axis) for axis in "NHWC"]
    strides, dilations = (
        np.take(steps, order) for steps in (attributes["strides"], attributes.get("dilations", [1] * 4))
    )
    if (strides[::3] != 1).any() or (dilations[::3] != 1).any():
        raise ValueError("its strides and dilations must be 1 along the batch and the channels")
    result = autodiff.conv2d(
        images if layout == "NHWC" else autodiff.transpose(images, order),
        filters,
        stride=(strides[1], strides[2]),
        dilation=(dilations[1], dilations[2]),
        padding=attributes["padding"].lower(),
    )
    return result if layout == "NHWC" else autodiff.transpose(result, (0, 3, 1, 2))


def _bias_add(attributes: Attributes, x: Value, bias: Value) -> Any:
    trailing = len(x.shape) - 2 if attributes.get("data_format") == "NCHW" else 0
    return x + bias.reshape((-1, *[1] * trailing))


def _cross_entropy(_: Attributes, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and that loss's gradient against the row's logits."""
    log_probs = autodiff.log_softmax(logits)
    return -(labels * log_probs).sum(-1), autodiff.exp(log_probs) - labels


def _range(_: Attributes, *bounds: Value) -> Value:
    start, limit, step = (array_of(bound).item() for bound in bounds)
    return _without_gradient("Range", np.arange(start, limit, step, dtype=bounds[0].dtype), *bounds)


def _tile(_: Attributes, x: Value, times: Values) -> Any:
    picks = [np.tile(np.arange(size), n) for size, n in zip(x.shape, times.reshape(-1), strict=True)]
    return x[np.ix_(*picks)]


def _slice(_: Attributes, x: Value, begin: Values, sizes: Values) -> Any:
    end = np.where(sizes == -1, x.shape, begin + sizes)
    if begin.shape != (len(x.shape),) or not ((begin >= 0) & (begin <= end) & (end <= x.shape)).all():
        raise ValueError(f"the part from {begin.tolist()} to {end.tolist()} lies outside its input")
    return x[tuple(map(slice, begin, end))]


def _stitch(_: Attributes, *inputs: Any) -> Any:
    """result[indices[n][i]] = parts[n][i], where a later one wins."""
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    rows = [part.reshape((index.size, *part.shape[index.ndim :])) for index, part in zip(indices, parts, strict=True)]
    places = np.concatenate([index.reshape(-1) for index in indices])
    last = np.zeros(places.max(initial=-1) + 1, int)
    np.maximum.at(last, places, np.arange(len(places)))
    return _of(parts[0]).concatenate(rows)[last]


def _broadcast_axes(_: Attributes, first: Values, second: Values) -> tuple[Values, ...]:
    """For each of two shapes that were broadcast together, the axes along which to sum its gradient."""
    rank = max(len(first), len(second))
    shapes = [[1] * (rank - len(shape)) + shape.tolist() for shape in (first, second)]
    same = np.array_equal(first, second)
    return tuple(np.array([] if same else np.flatnonzero(np.equal(shape, 1)), first.dtype) for shape in shapes)


def _measure(function: Callable[[Values], Sequence[int] | int]) -> Compute:
    return lambda attributes, x: np.array(function(array_of(x)), attributes.get("out_type", DEFAULT_TYPES["out_type"]))


def _argmax(attributes: Attributes, x: Value, axis: Values) -> Any:
    return array_of(x).argmax(axis.item()).astype(attributes.get("output_type", DEFAULT_TYPES["output_type"]))


def _squeeze(attributes: Attributes, x: Value) -> Value:
    return x.reshape(array_of(x).squeeze(tuple(attributes.get("squeeze_dims", ())) or None).shape)


def _constant(attributes: Attributes) -> Values:
    if not isinstance(value := attributes["value"], np.ndarray):
        raise ValueError(f"its type is not one of {', '.join(TYPES)}")
    return value


OPERATIONS = {
    "Const": Operation("", "dtype", _constant),
    "NoOp": Operation("", "", lambda _: ()),
    "Identity": Operation("T", "T", lambda _, x: x),
    "PlaceholderWithDefault": Operation("dtype", "dtype", lambda _, x: x),
    "StopGradient": Operation("T", "T", _plain(np.asarray)),
    "Cast": Operation("SrcT", "DstT", _cast),
    # Arithmetic
    "Add": Operation("T T", "T", lambda _, a, b: a + b),
    "AddV2": Operation("T T", "T", lambda _, a, b: a + b),
    "AddN": Operation("T*", "T", lambda _, *terms: functools.reduce(lambda a, b: a + b, terms)),
    "Sub": Operation("T T", "T", lambda _, a, b: a - b),
    "Mul": Operation("T T", "T", lambda _, a, b: a * b),
    "RealDiv": Operation("T T", "T", lambda _, a, b: a / b),
    "FloorDiv": Operation("T T", "T", _dividing("FloorDiv", np.floor_divide)),
    "FloorMod": Operation("T T", "T", _dividing("FloorMod", np.mod)),
    "Pow": Operation("T T", "T", _power),
    "Maximum": Operation("T T", "T", _either(autodiff.maximum, np.maximum)),
    "Minimum": Operation("T T", "T", _either(lambda a, b: -autodiff.maximum(-a, -b), np.minimum)),
    "Neg": Operation("T", "T", lambda _, x: -x),
    "Abs": Operation("T", "T", lambda _, x: abs(x)),
    "Square": Operation("T", "T", lambda _, x: x * x),
    "Sqrt": Operation("T", "T", lambda _, x: autodiff.sqrt(x)),
    "Exp": Operation("T", "T", lambda _, x: autodiff.exp(x)),
    "Log": Operation("T", "T", lambda _, x: autodiff.log(x)),
    "Equal": Operation("T T", "bool", _plain(np.equal)),
    "Greater": Operation("T T", "bool", _plain(np.greater)),
    "Less": Operation("T T", "bool", _plain(np.less)),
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
    "Shape": Operation("T", "out_type", _measure(np.shape)),
    "Size": Operation("T", "out_type", _measure(np.size)),
    "Rank": Operation("T", "int32", _measure(np.ndim)),
    "Reshape": Operation("T Tshape", "T", lambda _, x, shape: x.reshape(shape.reshape(-1).tolist())),
    "ExpandDims": Operation(
        "T Tdim", "T", lambda _, x, axis: x.reshape(np.expand_dims(array_of(x), axis.item()).shape)
    ),
    "Squeeze": Operation("T", "T", _squeeze),
    "Transpose": Operation("T Tperm", "T", lambda _, x, order: _of(x).transpose(x, order.tolist())),
    "Slice": Operation("T Index Index", "T", _slice),
    "Tile": Operation("T Tmultiples", "T", _tile),
    "Pack": Operation("T*", "T", lambda attributes, *parts: _of(parts[0]).stack(parts, attributes.get("axis", 0))),
    "ConcatV2": Operation(
        "T* Tidx", "T", lambda _, *inputs: _of(inputs[0]).concatenate(inputs[:-1], inputs[-1].item())
    ),
    "DynamicStitch": Operation("int32* T*", "T", _stitch),
    "BroadcastGradientArgs": Operation("T T", "T T", _broadcast_axes),
    "Range": Operation("Tidx Tidx Tidx", "Tidx", _range),
    "Fill": Operation("int32 T", "T", lambda _, shape, x: x.reshape((1,))[np.zeros(shape.tolist(), np.int8)]),
    "ZerosLike": Operation("T", "T", _plain(np.zeros_like)),
}
