"""The R-Drop term of `linear_cross_entropy`, against the same sum written in small ops."""

import numpy as np
import pytest

import helpers
from seq2seq import autodiff as ad
from seq2seq import kernels
from seq2seq.autodiff.tensor import array_of, set_array


@pytest.mark.usefixtures("_every_kernel_set")
def test_it_adds_the_divergence_of_each_pair_of_rows():
    random = np.random.default_rng(0)
    variables = x, weight, bias = [ad.Variable(random.standard_normal(s), np.float32) for s in ((522, 5), (19, 5), 19)]
    targets = np.repeat(random.integers(0, 19, 261), 2)

    def by_small_ops():
        log_probs = ad.log_softmax(x @ weight.T + bias)
        a, b = log_probs[::2], log_probs[1::2]
        chosen = -0.9 * log_probs[np.arange(522), targets].sum() - 0.1 * log_probs.mean(1).sum()
        return chosen + 1.5 * ((ad.exp(a) - ad.exp(b)) * (a - b)).sum()

    def fused():
        for variable in variables if helpers.DEVICE else ():
            set_array(variable, helpers.DEVICE[0].asarray(array_of(variable)))
        return ad.linear_cross_entropy(x, weight, targets, bias=bias, smoothing=0.1, consistency=1.5)

    results = []
    for loss in (by_small_ops, fused):
        with ad.Tape() as tape:
            value = loss()
        results.append([float(value), *map(kernels.to_host, tape.gradients(value, variables))])
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-3)
