"""`linear_cross_entropy` does no work for the gradient of an operand that needs none."""

import numpy as np
import pytest

from seq2seq import autodiff as ad
from seq2seq import kernels
from seq2seq.autodiff.tape import accumulate

SHAPES = {"x": (6, 4), "weight": (9, 4), "bias": (9,)}


@pytest.mark.parametrize(("frozen", "products"), [("weight", 2), ("x", 2), ("bias", 3)])
def test_a_frozen_operand_costs_no_product_and_leaves_the_other_gradients_alone(frozen, products, monkeypatch):
    random = np.random.default_rng(0)
    variables = {name: ad.Variable(random.standard_normal(shape), np.float32) for name, shape in SHAPES.items()}

    def loss():
        return 2 * ad.linear_cross_entropy(variables["x"], variables["weight"], range(6), bias=variables["bias"])

    def gradients(names):
        buffers = {name: np.zeros(SHAPES[name], np.float32) for name in names}
        accumulate(loss, {variables[name]: buffer for name, buffer in buffers.items()})
        return buffers

    reference = kernels.named("reference")  # A native set makes these products within a single call.
    monkeypatch.setattr(kernels.sets, "active", lambda: reference)
    expected = gradients(SHAPES)
    calls, matmul = [], reference.matmul
    monkeypatch.setattr(reference, "matmul", lambda *arguments: calls.append(matmul(*arguments)))
    found = gradients(SHAPES.keys() - {frozen})
    assert len(calls) == products
    for name, gradient in found.items():
        assert gradient.any()
        np.testing.assert_array_equal(gradient, expected[name])
