import copy
import gc
import weakref

import numpy as np
import pytest

from seq2seq import autodiff as ad
from seq2seq import optim
from seq2seq.autodiff.tensor import array_of


def test_values_follow_numpy():
    x, y = np.arange(6.0).reshape(2, 3), np.array([1.0, -2.0, 4.0])
    a, b = ad.Tensor(x), ad.Tensor(y)
    np.testing.assert_allclose((2 - a * b / 4 + abs(b) ** 2).numpy(), 2 - x * y / 4 + abs(y) ** 2)
    np.testing.assert_allclose((a @ b).numpy(), x @ y)
    np.testing.assert_allclose(a.mean(1).numpy(), [1, 4])
    np.testing.assert_allclose(ad.softmax(ad.Tensor([0, np.log(3)])).numpy(), [0.25, 0.75], rtol=1e-6)
    np.testing.assert_allclose(ad.sigmoid(ad.Tensor([-1000, 0, 1000])).numpy(), [0, 0.5, 1])
    assert (ad.Tensor([1, 2]) * y[:2]).dtype == np.float32
    assert a.dtype == np.float64


def test_a_tensor_shares_nothing_with_its_caller():
    values = np.ones(3, np.float32)
    variable = ad.Variable(values)
    values[0] = variable.numpy()[1] = 7
    assert variable.numpy().tolist() == [1, 1, 1]


def test_assigning_a_weight_takes_effect_although_it_was_packed():
    weight, x = ad.Variable(np.eye(3), np.float32), ad.Tensor([[1, 2, 3]])
    assert ad.linear(x, weight).numpy().tolist() == [[1, 2, 3]]
    weight.assign(2 * np.eye(3))
    assert ad.linear(x, weight).numpy().tolist() == [[2, 4, 6]]


def test_a_variable_with_no_effect_has_a_zero_gradient():
    used, unused = ad.Variable(3.0), ad.Variable([1, 2])
    with ad.Tape() as tape:
        square = used * used
    assert [gradient.tolist() for gradient in tape.gradients(square, [used, unused])] == [6, [0, 0]]


def test_a_result_of_an_earlier_tape_is_a_constant():
    x = ad.Variable(3.0)
    with ad.Tape():
        earlier = x * x
    with ad.Tape() as tape:
        product = earlier * x
    assert tape.gradients(product, [x]) == [9]


def test_misuse_is_named():
    x = ad.Variable([1.0, 2.0])
    with ad.Tape() as tape:
        vector, total = x * 2, x.sum()
    with pytest.raises(ValueError, match="single number"):
        tape.gradients(vector, [x])
    with pytest.raises(ValueError, match="not computed from any Variable inside"):
        tape.gradients(x.sum(), [x])
    tape.gradients(total, [x])
    with pytest.raises(RuntimeError, match="already given"):
        tape.gradients(total, [x])
    with pytest.raises(ValueError, match=r"weight has shape \(4, 2\), but \(4, 3\)"):
        ad.linear(ad.Tensor(np.ones((5, 3))), ad.Tensor(np.ones((4, 2))))
    with pytest.raises(IndexError):
        ad.embedding(ad.Tensor(np.ones((5, 3))), [-1])
    with pytest.raises(ValueError, match="offsets end at 4"):
        ad.self_attention(ad.Tensor(np.ones((5, 6))), [0, 4], heads=1)


def test_the_backward_pass_frees_activations_without_the_cycle_collector():
    weight = ad.Variable(np.ones((3, 3), np.float32))
    gc.disable()
    try:
        with ad.Tape() as tape:
            hidden = ad.linear(ad.Tensor([[1, 2, 3]]), weight, relu=True)
            total = ad.linear(hidden, weight).sum()
        activation = weakref.ref(array_of(hidden))
        del hidden
        assert activation() is not None
        tape.gradients(total, [weight])
        assert activation() is None
    finally:
        gc.enable()


def test_dropout_is_unbiased_independent_and_blind_to_splitting():
    ones = ad.Tensor(np.ones((500, 128), np.float32))
    first, second = (ad.dropout(ones, 0.25, seed=seed).numpy() for seed in (1, 2))
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02
    np.testing.assert_array_equal(ad.dropout(ones[200:], 0.25, seed=1, first_row=200).numpy(), first[200:])


def test_what_changes_after_the_forward_pass_never_gives_a_wrong_gradient():
    table, ids = ad.Variable(np.ones((3, 2), np.float32)), np.array([0], np.int32)
    with ad.Tape() as tape:
        total = (ad.embedding(table, ids) + table[ids]).sum()
    ids[0] = 2
    assert tape.gradients(total, [table])[0].tolist() == [[2, 2], [0, 0], [0, 0]]
    with ad.Tape() as tape:
        total = (table * table).sum()
    optim.SGD([table], 0.1).step([np.ones((3, 2))])
    with pytest.raises(RuntimeError, match="optimizer has changed a variable"):
        tape.gradients(total, [table])


def test_a_variable_can_be_copied_after_use():
    weight = ad.Variable(np.eye(2), np.float32)
    ad.linear(ad.Tensor([[1, 2]]), weight)
    assert ad.exp(copy.deepcopy(weight).reshape((4,))).shape == ad.exp([1, 2, 3, 4]).shape
