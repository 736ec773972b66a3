import numpy as np
import pytest

from helpers import needs, random_batch, small_network
from seq2seq import autodiff, optim
from seq2seq.kernels import Workers
from seq2seq.nn.network import Regularization
from seq2seq.optim.rules import AdamRule, Hyperparameters
from seq2seq.optim.schedules import rate_factor
from seq2seq.optim.sharded import ShardedUpdate


@pytest.mark.parametrize("kind", ["Adam", "SGD"])
@pytest.mark.parametrize("clip", [{}, {"clip_norm": 1.5}, {"clip_value": 0.5}])
def test_updates_agree_with_pytorch(kind, clip):
    torch = needs("torch")
    random = np.random.default_rng(0)
    values = [random.standard_normal(shape).astype(np.float32) for shape in ((5, 7), (7,))]
    ours, theirs = [autodiff.Variable(v) for v in values], [torch.tensor(v, requires_grad=True) for v in values]
    optimizer = getattr(optim, kind)(ours, 0.05, weight_decay=0.1, **clip)
    groups = [{"params": theirs[:1], "weight_decay": 0.1}, {"params": theirs[1:], "weight_decay": 0}]
    twin = (torch.optim.AdamW if kind == "Adam" else torch.optim.SGD)(groups, 0.05)
    for _ in range(10):
        gradients = [random.standard_normal(value.shape).astype(np.float32) for value in values]
        optimizer.step(gradients)
        for tensor, gradient in zip(theirs, gradients, strict=True):
            tensor.grad = torch.tensor(gradient)
        for name, limit in clip.items():
            getattr(torch.nn.utils, name.replace("clip", "clip_grad") + "_")(theirs, limit)
        twin.step()
    for variable, tensor in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(variable.numpy(), tensor.detach(), atol=1e-5)


def test_a_gradient_that_is_not_finite_changes_nothing():
    x = autodiff.Variable([1.0, 2.0])
    optimizer = optim.Adam([x], 0.1)
    for bad in (np.nan, np.inf):
        with pytest.raises(FloatingPointError):
            optimizer.step([[1.0, bad]])
    optimizer.step([[1.0, -1.0]])
    np.testing.assert_allclose(x.numpy(), [0.9, 2.1], rtol=1e-6)


def test_schedules():
    assert rate_factor("cosine", 5, 10, 0) == 0.5
    assert rate_factor("linear", 10, 10, 0) == 1
    assert rate_factor("inverse_sqrt", 40, 10, 0) == 0.5
    assert rate_factor("inverse_sqrt", 4, 0, 0) == 0.5
    assert rate_factor("linear", 40, 10, 0.75) == 0.25
    assert rate_factor("cosine", 40, 10, 2 / 3) == pytest.approx(0.25)
    assert rate_factor("constant", 40, 10, 0.75) == 1


def sharded_gradient(threads, parts):
    network, regularization = small_network(), Regularization(0.2, 0.1, "step")
    update = ShardedUpdate(AdamRule(list(network.parameters().values()), Hyperparameters()), Workers(threads))
    update.compute(lambda shard: network.loss(shard, regularization), random_batch(9, seed=5).split(parts), threads)
    loss = update.compute(lambda shard: network.loss(shard, regularization), random_batch(40).split(parts), threads)
    return loss, update.gradient


@pytest.mark.parametrize(("threads", "parts"), [(2, 2), (1, 4), (3, 7), (2, 100)])
def test_threads_and_splits_give_the_same_gradient_with_dropout_on(threads, parts):
    (expected_loss, expected), (loss, gradient) = sharded_gradient(1, 1), sharded_gradient(threads, parts)
    assert loss == pytest.approx(expected_loss, rel=1e-6)
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * abs(expected).max())
    np.testing.assert_array_equal(sharded_gradient(threads, parts)[1], gradient)


@pytest.mark.parametrize("shape", [(24, 70), (70, 24), (32, 32)])
def test_muon_steps_along_the_orthogonalised_gradient_and_leaves_embeddings_to_adam(shape):
    random = np.random.default_rng(0)
    left, _, right = np.linalg.svd(random.standard_normal(shape), full_matrices=False)
    gradient = (left * np.geomspace(5, 0.1, min(shape)) @ right).astype(np.float32)
    matrix, table, twin = (autodiff.Variable(np.zeros(shape, np.float32)) for _ in range(3))
    optim.Muon([matrix, table], 0.01, embeddings=[table]).step([gradient, gradient])
    optim.Adam([twin], 0.01).step([gradient])
    step = left.T @ matrix.numpy() @ right.T / (-0.01 * 0.25 * max(shape) ** 0.5)
    np.testing.assert_allclose(np.diag(step), 1, atol=0.3)
    np.testing.assert_allclose(step, np.diag(np.diag(step)), atol=2e-3)
    np.testing.assert_array_equal(table.numpy(), twin.numpy())
