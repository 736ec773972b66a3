"""Each native and device kernel against its reference, on awkward sizes, in every set that this machine has."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from helpers import DEVICES, on_device
from seq2seq import InputError, kernels

REFERENCE = kernels.KernelSet(np.float64)
SIZES = [(0, 5), (1, 1), (3, 7), (6, 16), (7, 33), (13, 64), (50, 131)]
random = np.random.default_rng(0)


@pytest.fixture(params=kernels.available()[1:])
def native(request):
    global random
    random = np.random.default_rng(0)
    return kernels.named(request.param)


@pytest.fixture(params=[*kernels.available()[1:], *DEVICES])
def fast(request):
    """Give each kernel set but the reference."""
    global random
    random = np.random.default_rng(0)
    return on_device(request.param) if request.param in DEVICES else kernels.named(request.param)


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def strided(rows, cols):
    """Return a matrix inside a wider one, whose other columns must be neither read nor written."""
    wide = np.full((rows, cols + 5), np.nan, np.float32)
    wide[:, 2:-3] = floats(rows, cols)
    return wide[:, 2:-3]


def ids(limit, *shape):
    return random.integers(0, limit, shape).astype(np.int32)


def offsets(lengths):
    return np.cumsum([0, *lengths], dtype=np.int32)


def on_its_device(kernel_set, array):
    """Copy the array to the set's device, keeping its strides."""
    whole = kernel_set.asarray(array if array.base is None else array.base)
    if array.base is not None and array.size:
        start = (array.ctypes.data - array.base.ctypes.data) // 4
        whole.tensor = whole.tensor.as_strided(array.shape, [stride // 4 for stride in array.strides], start)
    return whole if array.size else kernel_set.asarray(array)


def agree(fast, kernel, *arguments, tolerance=1e-4):
    """Run a kernel and its reference on the same arguments, and compare every array afterwards."""
    arrays = [i for i, argument in enumerate(arguments) if isinstance(argument, np.ndarray)]
    twins = list(arguments)
    for i in arrays:
        twins[i] = arguments[i].astype(np.float64 if arguments[i].dtype == np.float32 else np.int32)
    margins = {i: np.isnan(arguments[i].base).sum() for i in arrays if arguments[i].base is not None}
    placed = list(arguments)
    for i in arrays[:1] if kernel == "top_tokens" else arrays:
        if hasattr(fast, "device") and arguments[i].dtype == np.float32:
            placed[i] = on_its_device(fast, arguments[i])
    result, expected = getattr(fast, kernel)(*placed), getattr(REFERENCE, kernel)(*twins)
    result = None if result is None else fast.to_floats(result)[0]
    assert result == (None if expected is None else pytest.approx(expected, rel=tolerance))
    for i in arrays:
        np.testing.assert_allclose(
            kernels.to_host(placed[i]), twins[i], rtol=tolerance, atol=tolerance, equal_nan=False
        )
    assert margins == {i: np.isnan(arguments[i].base).sum() for i in margins}


@pytest.mark.skipif(not os.environ.get("CI"), reason="a machine with no compiler has only the reference kernels")
def test_the_native_kernels_were_built():
    assert len(kernels.available()) > 1


@pytest.mark.parametrize(
    ("m", "k", "n"), [(0, 3, 4), (2, 0, 3), (1, 1, 1), (5, 7, 3), (12, 32, 64), (53, 300, 67), (7, 513, 290)]
)
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_matmul(fast, m, k, n, transposed):
    a = strided(k, m).T if "a" in transposed else strided(m, k)
    b = strided(n, k).T if "b" in transposed else strided(k, n)
    agree(fast, "matmul", a, b, strided(m, n))
    agree(fast, "matmul", a, b, strided(m, n), True, floats(n), True)
    out, place = (
        fast.asarray(np.full((m, n), np.nan, np.float32)),
        fast.asarray if hasattr(fast, "device") else np.asarray,
    )
    fast.matmul(place(a), fast.pack(place(b)), out)
    np.testing.assert_allclose(fast.to_host(out), a @ b, atol=2e-4)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 4), (1, 1, 1), (5, 7, 3), (12, 32, 64), (253, 30, 67), (7, 513, 290)])
def test_int8_products(native, m, k, n):
    # Values on the grids, so that no rounding tie can part the two, and at their ends, where a sum could saturate.
    a, b = strided(m, k), strided(n, k).T
    a[:], b[:] = random.choice([0, 5, 126, 127, 127], a.shape), random.choice([-31, -3, 20, 31, 31], b.shape)
    a[:, 0], a[:, -1], b[:16] = 0, 127, 0
    b[0], b[-1 if k < 16 else 5] = 127, 127
    a, b = a * abs(floats(m, 1)) + floats(m, 1), b * floats(n)
    for kernel_set in (native, kernels.KernelSet()):
        out, bias = strided(m, n), floats(n)
        expected = np.maximum(out + a.astype(float) @ b + bias, 0)
        kernel_set.matmul(a, kernel_set.pack(b, True), out, True, bias, True)
        np.testing.assert_allclose(out, expected, atol=2e-6 * 127 * 127 * k)


@pytest.mark.parametrize("sign", [1, -1])
def test_int8_sums_do_not_overflow_where_all_factors_are_largest(native, sign):
    a, b, out = np.ones((5, 80), np.float32), np.full((80, 19), sign, np.float32), floats(5, 19)
    a[:, -1] = 0
    native.matmul(a, native.pack(b, True), out)
    np.testing.assert_allclose(out, 79 * sign, rtol=0.01)


def test_int8_rounds_as_the_reference_does_and_keeps_nan(native):
    a, b, outs = floats(9, 64), floats(64, 40), [floats(9, 40), floats(9, 40)]
    a[8, 5] = np.nan
    for kernel_set, out in zip((native, kernels.KernelSet()), outs, strict=True):
        kernel_set.matmul(a, kernel_set.pack(b, True), out)
    assert np.isnan(outs[0][8]).all()
    assert np.median(abs(outs[0] - outs[1])[:8]) < 1e-4 < np.median(abs(outs[0] - a @ b)[:8]) < 0.1


@pytest.mark.parametrize(("rows", "cols"), SIZES)
def test_elementwise(fast, rows, cols):
    def x():
        return strided(rows, cols)

    size = rows * cols
    agree(fast, "add_scaled", floats(size), 0.3, floats(size))
    agree(fast, "add_column_sums", x(), floats(cols))
    agree(fast, "squared_norm", floats(size))
    agree(fast, "relu_backward", x(), x())
    for spread in (1, 40):
        agree(fast, "swish", spread * x(), 1.6, 0.07, x())
        agree(fast, "swish_backward", spread * x(), 1.6, 0.07, x())
        agree(fast, "exact_gelu", spread * x(), x())
        agree(fast, "exact_gelu_backward", spread * x(), x())
    agree(fast, "rotate", strided(rows, 6 * cols), floats(4, 2 * cols), ids(4, rows), -1.0)
    agree(fast, "dropout", x(), x(), 0.3, 2**32 - 5, 2**33 + 1, x())
    agree(fast, "dropout", x(), None, 0.0, 0, 0, x())
    agree(fast, "gather_rows", strided(4, cols), ids(4, rows), 2.0, x(), x())
    agree(fast, "gather_rows", strided(4, cols), ids(4, rows), 2.0, None, x())
    agree(fast, "scatter_rows", x(), ids(4, rows), 2.0, strided(4, cols))
    state = floats(size), floats(size), floats(size), abs(floats(size))
    agree(fast, "adam", *state, 0.5, 0.6, 0.01, 0.9, 0.98, 1e-8, 0.99)


@pytest.mark.parametrize(("rows", "cols"), SIZES)
@pytest.mark.parametrize("center", [False, True])
def test_norm(fast, rows, cols, center):
    x = strided(rows, cols) + 3
    agree(fast, "norm", x, floats(cols), floats(cols) if center else None, center, 1e-2, strided(rows, cols))
    agree(fast, "norm_backward", x, floats(cols), center, 1e-2, strided(rows, cols), floats(rows, cols), floats(cols))


@pytest.mark.parametrize(("heads", "width"), [(1, 1), (3, 5), (2, 16), (4, 32), (1, 43)])
@pytest.mark.parametrize("causal", [False, True])
def test_attention(fast, heads, width, causal):
    queries = [1, 0, 4, 16, 17, 35, 8]
    keys = queries if causal else [3, 2, 1, 33, 16, 5, 8]

    def matrices(*sides):
        return [strided(sum(side), heads * width) for side in sides]

    problem = *matrices(queries, keys, keys), offsets(queries), offsets(keys), heads, causal
    agree(fast, "attention", *problem, *matrices(queries))
    agree(fast, "attention_backward", *problem, *matrices(queries, queries, keys, keys))
    agree(fast, "attention", *problem, *matrices(queries), 0.3)
    agree(fast, "attention_backward", *problem, *matrices(queries, queries, keys, keys), 0.3)
    for reach in (0, 3, 40):  # all distances are clipped, some are, and none is
        bias, dbias = strided(2 * reach + 1, heads), strided(2 * reach + 1, heads)
        agree(fast, "attention", *problem, *matrices(queries), 0.3, bias)
        agree(fast, "attention_backward", *problem, *matrices(queries, queries, keys, keys), None, bias, dbias)
    agree(fast, "attention_backward", *problem, *matrices(queries, queries, keys, keys), None, bias, None)


@pytest.mark.parametrize(
    ("heads", "width", "steps"), [(1, 1, 1), (3, 5, 7), (4, 32, 16), (2, 43, 35), (5, 32, 3), (3, 64, 18)]
)
def test_cached_attention(fast, heads, width, steps):
    query, key, value, out = (strided(rows, heads * width) for rows in (6, 50, 50, 6))
    agree(fast, "cached_attention", query, key, value, ids(50, 6, steps), heads, out)
    for reach in (0, 3, 40):
        bias = strided(2 * reach + 1, heads)
        agree(fast, "cached_attention", query, key, value, ids(50, 6, steps), heads, out, 0.3, bias)


@pytest.mark.parametrize(("rows", "cols"), [size for size in SIZES if size != (1, 1)])
@pytest.mark.parametrize(
    ("kind", "gates", "norm"), [("lstm", 4, False), ("lstm", 4, True), ("gru", 3, 0), ("rnn", 1, 0)]
)
def test_cells(fast, rows, cols, kind, gates, norm):
    def matrices(*widths):
        return [strided(rows, width * cols) for width in widths]

    def gain():
        if kind != "lstm":
            return []
        return [floats(5 * cols) if norm else None]

    problem = *matrices(gates, gates, 1), floats(gates * cols), *gain()
    memory = [1] if kind == "lstm" else []
    agree(fast, kind, *problem, *matrices(1, *memory))
    agree(fast, f"{kind}_backward", *problem, *matrices(1, gates, 1), floats(gates * cols), *matrices(*memory), *gain())


@pytest.mark.parametrize(("rows", "cols"), SIZES[1:])
@pytest.mark.parametrize("covered", [False, True])
def test_additive_attention(fast, rows, cols, covered):
    lengths, weights = [3, 1, 19, 8], strided(rows, 19)
    coverage = (strided(rows, 19), floats(cols)) if covered else (None, None)
    problem = strided(rows, cols), strided(31, cols), strided(31, 9), ids(4, rows), offsets(lengths), floats(cols)
    agree(fast, "additive_attention", *problem, *coverage, weights, strided(rows, 9))
    gradients = strided(rows, cols), strided(31, cols), strided(31, 9), strided(rows, 19), floats(cols), floats(cols)
    agree(
        fast,
        "additive_attention_backward",
        *problem,
        *coverage,
        weights,
        strided(rows, 9),
        *gradients,
        tolerance=5e-4,
    )


@pytest.mark.parametrize(("rows", "cols"), [*SIZES, (3, 4001)])
@pytest.mark.parametrize("spread", [1, 60])
def test_logits(fast, rows, cols, spread):
    logits = spread * floats(rows, cols)
    agree(fast, "cross_entropy", logits.copy(), ids(cols, rows), 0.1, True, floats(rows))
    agree(fast, "cross_entropy", logits.copy(), ids(cols, rows), 0.0, False, floats(rows))
    agree(
        fast,
        "paired_cross_entropy",
        spread * floats(2 * rows, cols),
        ids(cols, 2 * rows),
        0.1,
        0.7,
        floats(2 * rows),
        tolerance=1e-4 * spread,
    )
    masks = np.where(random.random((3, cols)) < [[0], [0.3], [0.97]], -np.inf, 0).astype(np.float32)
    for k in (1, 6):
        agree(fast, "top_tokens", logits, masks, ids(3, rows), floats(rows, k), ids(9, rows, k), floats(rows))


@pytest.mark.parametrize(("rows", "cols"), SIZES)
def test_the_kernels_that_replace_numpy_in_a_recording(fast, rows, cols):
    agree(fast, "fill", 2.5, floats(cols))
    agree(fast, "copy", strided(rows, cols), strided(rows, cols))
    for factors in (strided(rows, cols), floats(1, cols)):
        agree(fast, "multiply", strided(rows, cols), factors, strided(rows, cols))
    agree(fast, "add_softmax", 9 * floats(rows, cols), strided(rows, cols))
    agree(fast, "log", np.exp(15 * floats(rows, cols)), tolerance=1e-6)


@pytest.mark.parametrize(("width", "longest"), [(1, 1), (7, 0), (16, 9), (131, 40)])
def test_listed_products(native, width, longest):
    lists = ids(21, 4, longest) - 1
    lists[2, longest // 2 :] = -1
    for bias in (None, floats(20)):
        given = strided(9, width), offsets([1, 0, 5, 3]), strided(20, width), bias, lists
        agree(native, "matmul_listed", *given, strided(9, longest))
    with pytest.raises(IndexError):
        native.matmul_listed(floats(1, 4), offsets([1]), floats(3, 4), None, np.int32([[3]]), floats(1, 1))


@pytest.mark.parametrize(("rows", "r_drop"), [(0, 0), (1, 0), (7, 0), (37, 0), (2, 1.5), (38, 1.5)])
def test_the_output_layers_gradients(fast, rows, r_drop):
    layer = strided(rows, 21), floats(35, 21) / 3, floats(35), ids(35, rows), 0.1, r_drop, 16
    agree(fast, "output_layer_gradients", *layer, floats(rows), strided(rows, 21), strided(35, 21), floats(35))
    agree(fast, "output_layer_gradients", *layer[:2], None, *layer[3:], floats(rows), None, None, None)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (40, 7), (17, 70)])
@pytest.mark.parametrize("limit", [np.inf, 0.3])
def test_muon(fast, shape, limit):
    arrays = [floats(*shape) for _ in range(3)]
    found, expected = [fast.asarray(one.copy()) for one in arrays], [one.astype(np.float64) for one in arrays]
    fast.muon(*found, 0.5, limit, 0.85, 0.1, 0.9)
    REFERENCE.muon(*expected, 0.5, limit, 0.85, 0.1, 0.9)
    for index in (0, 2):  # The gradient, which is between the weights and the momentum, serves as working space.
        np.testing.assert_allclose(kernels.to_host(found[index]), expected[index], atol=1e-4)


def test_nan_reaches_the_loss(native):
    for column in (0, 17, 36):
        logits, losses = floats(1, 37), floats(1)
        logits[0, column] = np.nan
        native.cross_entropy(logits, np.array([5], np.int32), 0.0, True, losses)
        assert np.isnan(losses[0])
    out = floats(2, 70)
    native.matmul(np.full((2, 3), np.nan, np.float32), floats(3, 70), out, relu=True)
    assert np.isnan(out).all()


def test_denormals_are_flushed_inside_kernels_only(native):
    tiny, total = np.full(20, 1e-40, np.float32), np.zeros(20, np.float32)
    native.add_scaled(tiny, 1.0, total)
    assert not total.any()
    assert (tiny * 2).all()


def test_wrong_arguments_raise_and_never_crash(native):
    x, vector, bounds = floats(4, 8), floats(8), offsets([4])
    frozen = floats(4, 8)
    frozen.flags.writeable = False
    calls = [
        ("matmul", x, floats(7, 3), floats(4, 3)),
        ("matmul", x, floats(8, 3), floats(4, 4)),
        ("add_scaled", vector, 1.0, floats(7)),
        ("add_scaled", vector.astype(np.float64), 1.0, vector),
        ("add_scaled", floats(16)[::2], 1.0, vector),
        ("relu_backward", x, frozen),
        ("relu_backward", floats(8, 4).T, x),
        ("dropout", x, None, 1.0, 0, 0, x),
        ("gather_rows", x, np.array([0, 1, 2, 4], np.int32), 1.0, None, x),
        ("scatter_rows", x, np.array([0, 1, 2, -1], np.int32), 1.0, x),
        ("norm", x, floats(7), None, False, 1e-5, x),
        ("attention", x, x, x, offsets([5]), bounds, 2, False, x),
        ("attention", x, x, x, np.array([0, 9, 4], np.int32), offsets([2, 2]), 2, False, x),
        ("attention", x, x, x, offsets([3, 1]), offsets([1, 3]), 2, True, x),
        ("attention", x, x, x, offsets([2, 2]), offsets([0, 4]), 2, False, x),
        ("attention", x, x, x, ids(1, 0), ids(1, 0), 2, False, x),
        ("attention", x, x, x, bounds, bounds, 0, False, x),
        ("attention", x, x, x, bounds, bounds, 3, False, x),
        ("attention", x, x, x, bounds, bounds, 2, False, x, None, floats(0, 2)),
        ("attention", x, x, x, bounds, bounds, 2, False, x, None, floats(4, 2)),
        ("attention", x, x, x, bounds, bounds, 2, False, x, None, floats(3, 1)),
        ("attention_backward", x, x, x, bounds, bounds, 2, False, x, x, x, x, None, floats(5, 2), floats(3, 2)),
        ("attention_backward", x, x, x, bounds, bounds, 2, False, x, x, x, x, None, None, floats(0, 0)),
        ("cached_attention", x, x, x, ids(4, 4, 2), 2, x, None, floats(3, 1)),
        ("cached_attention", x, x, x, ids(4, 4, 2) + 4, 2, x),
        ("cached_attention", x, x, x, ids(4, 4, 0), 2, x),
        ("rotate", x, floats(2, 6), ids(2, 4), 1.0),
        ("rotate", x, floats(2, 4), ids(2, 4) + 2, 1.0),
        ("lstm", x, x, floats(4, 2), vector, vector, floats(4, 2), floats(4, 2)),
        ("gru", x, x, floats(4, 2), vector, floats(4, 2)),
        ("additive_attention", x, x, x, ids(1, 4) + 1, bounds, vector, None, None, floats(4, 4), x),
        ("additive_attention", x, x, x, ids(1, 4), bounds, vector, None, None, floats(4, 3), x),
        ("additive_attention", x, x, x, ids(1, 4), bounds, vector, floats(4, 4), None, floats(4, 4), x),
        ("paired_cross_entropy", floats(3, 8), ids(8, 3), 0.0, 1.0, floats(3)),
        ("cross_entropy", x, ids(8, 4) + 8, 0.0, True, floats(4)),
        ("top_tokens", x, floats(2, 8), ids(2, 4) + 2, floats(4, 2), ids(1, 4, 2), floats(4)),
        ("top_tokens", x, floats(2, 8), ids(2, 4), floats(4, 0), ids(1, 4, 0), floats(4)),
        ("empty", (-1, 3)),
    ]
    for kernel, *arguments in calls:
        with pytest.raises((ValueError, TypeError, IndexError)):
            getattr(native, kernel)(*arguments)
    for shape in ((2**40, 2**40), (2**48,)):
        with pytest.raises(MemoryError):
            native.empty(shape)


def test_freed_memory_is_reused(native):
    kernels.release_memory()
    address = native.empty((1000, 128)).ctypes.data
    assert native.empty((990, 128)).ctypes.data == address
    held = native.empty((1000, 128))
    assert native.empty((1000, 128)).ctypes.data != held.ctypes.data


@pytest.mark.parametrize("name", kernels.available())
def test_the_environment_forces_a_set(name):
    code = "from seq2seq import kernels; print(kernels.active().name)"
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"S2S_KERNELS": name}).split() == [
        name.encode()
    ]


def test_an_unknown_set_is_refused():
    with pytest.raises(InputError, match=r"S2S_KERNELS is 'mmx'.*reference"):
        kernels.named("mmx")


def test_products_in_bfloat16_equal_exact_ones_of_rounded_factors(native):
    def rounded(x):
        bits = x.view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)

    if not native.bfloat16_is_faster():
        pytest.skip("this set has no such products here")
    native.allow_bfloat16(True)
    try:
        for (rows, depth, cols), a_turned, b_turned, packed in itertools.product(
            [(1, 1, 1), (7, 33, 65), (53, 1037, 300), (5, 0, 3)], *[(False, True)] * 3
        ):
            a = floats(depth, rows).T if a_turned else floats(rows, depth)
            b = floats(cols, depth).T if b_turned else floats(depth, cols)
            out, bias = floats(rows, cols), floats(cols)
            expected = np.maximum(rounded(a).astype(float) @ rounded(b) + out + bias, 0)
            native.matmul(a, native.pack(b) if packed else b, out, True, bias, True)
            np.testing.assert_allclose(out, expected, atol=3e-4)
    finally:
        native.allow_bfloat16(False)
