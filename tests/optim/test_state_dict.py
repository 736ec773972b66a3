import numpy as np
import pytest

from seq2seq import InputError, autodiff, optim

SHAPES = ((5, 7), (7,))


def random_arrays(seed, dtype=np.float32, shapes=SHAPES):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def started(kind, dtype=np.float32, shapes=SHAPES, steps=3):
    """Return variables, and an optimizer that has updated them a few times."""
    variables = [autodiff.Variable(values, dtype) for values in random_arrays(0, dtype, shapes)]
    optimizer = getattr(optim, kind)(variables, 0.05, weight_decay=0.1)
    for step in range(steps):
        optimizer.step(random_arrays(step + 1, dtype, shapes))
    return variables, optimizer


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", optim.__all__)
def test_an_optimizer_restored_from_a_file_continues_identically(tmp_path, kind, dtype):
    variables, optimizer = started(kind, dtype)
    optimizer.learning_rate = 0.02
    np.savez(tmp_path / "state.npz", **optimizer.state_dict())

    copies = [autodiff.Variable(variable.numpy().copy(), dtype) for variable in variables]
    restored = getattr(optim, kind)(copies, 1.0, weight_decay=0.1)
    with np.load(tmp_path / "state.npz") as state:
        restored.load_state_dict(state)
    for seed in (10, 11):
        optimizer.step(random_arrays(seed, dtype))
        restored.step(random_arrays(seed, dtype))
    np.testing.assert_equal([copy.numpy() for copy in copies], [variable.numpy() for variable in variables])
    np.testing.assert_equal(restored.state_dict(), optimizer.state_dict())


def test_the_state_has_the_documented_keys_and_shares_no_memory_with_the_optimizer():
    _, optimizer = started("Adam", steps=0)
    state = optimizer.state_dict()
    optimizer.step(random_arrays(1))
    optimizer.load_state_dict(state)
    optimizer.step(random_arrays(2))
    zeros = {f"{index}.{kind}": np.zeros(SHAPES[index]) for index in (0, 1) for kind in ("mean", "variance")}
    np.testing.assert_equal(state, {"optimizer": "Adam", "steps": 0, "learning_rate": 0.05, **zeros})


def assert_refused(state, error, message):
    _, optimizer = started("Adam", steps=1)
    before = optimizer.state_dict()
    with pytest.raises(error, match=message):
        optimizer.load_state_dict(state)
    np.testing.assert_equal(optimizer.state_dict(), before)


@pytest.mark.parametrize(
    ("kind", "shapes", "message"),
    [
        ("Muon", SHAPES, "is the state of Muon, so Adam cannot"),
        ("SGD", SHAPES, "is the state of SGD"),
        ("Adam", SHAPES[:1], r"lacks the key '1\.mean'.*same number of variables"),
        ("Adam", (*SHAPES, (2,)), r"unexpected key '2\.mean'"),
        ("Adam", SHAPES[::-1], r"has shape \(7,\), but its variable has shape \(5, 7\)"),
    ],
)
def test_the_state_of_another_optimizer_is_refused_and_changes_nothing(kind, shapes, message):
    assert_refused(started(kind, shapes=shapes)[1].state_dict(), InputError, message)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("steps", -1, "must be at least 0"),
        ("steps", 1.5, "must be a whole number"),
        ("learning_rate", "fast", "must be a number"),
        ("learning_rate", float("nan"), "must be at least 0"),
        ("1.mean", ["a"] * 7, "must be an array of numbers"),
        ("1.mean", np.full(7, 1e300), "has a value that is not finite"),
        ("1.variance", np.full(7, np.nan), "has a value that is not finite"),
        ("1.variance", np.full(7, -1.0), "has a negative value"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(key, value, message):
    assert_refused(started("Adam")[1].state_dict() | {key: value}, InputError, rf"state_dict\['{key}'\] {message}")


def test_a_path_is_no_state():
    assert_refused("state.npz", TypeError, r"must be what state_dict\(\) returned, not str")
