"""An argument of the wrong type is named, in the ops and in the optimizers."""

import numpy as np
import pytest

from seq2seq import InputError, autodiff, optim

ARRAY = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: autodiff.linear(x, ARRAY),
        lambda x: autodiff.linear(ARRAY.tolist(), x),
        lambda x: autodiff.linear(x, x, ARRAY[0]),
        lambda x: autodiff.layer_norm(x, None),
        lambda x: autodiff.rms_norm(ARRAY.tolist(), x[0]),
        lambda x: autodiff.dropout(ARRAY.tolist(), 0.5, seed=1),
        lambda x: autodiff.embedding(ARRAY.tolist(), [0]),
        lambda x: autodiff.attention(x, ARRAY, [0, 2], [0, 2], heads=1),
        lambda x: autodiff.linear_cross_entropy(x, ARRAY, [0, 1]),
        lambda x: autodiff.Tape().gradients(1.0, [x]),
    ],
)
def test_an_op_says_that_it_takes_tensors(mistake):
    with pytest.raises(TypeError, match="Tensor"):
        mistake(autodiff.Variable(ARRAY))


@pytest.mark.parametrize(
    ("mistake", "message", "kind"),
    [
        (lambda x: optim.SGD(x, 0.1), "variables must be a list of Variables", TypeError),
        (lambda x: optim.SGD([ARRAY], 0.1), "variables must be a list of Variables", TypeError),
        (lambda x: optim.SGD([], 0.1), "one or more Variables", TypeError),
        (lambda x: optim.SGD([x], "0.1"), "learning_rate must be a number", TypeError),
        (lambda x: optim.SGD([x], -1), "learning_rate must be at least 0", ValueError),
        (lambda x: optim.SGD([x], 0.1, weight_decay=None), "weight_decay must be a number", TypeError),
        (lambda x: optim.SGD([x], 0.1, clip_norm=[1]), "clip_norm must be a number", TypeError),
        (lambda x: optim.Adam([x], betas=0.9), "betas must be two numbers", TypeError),
        (lambda x: optim.Adam([x], betas=(0.9, 1)), "betas must be at least 0 and below 1", ValueError),
        (lambda x: optim.Adam([x], epsilon=0), "epsilon must be above 0", ValueError),
        (lambda x: optim.Muon([x], embeddings=["x"]), "embeddings must be a list of Variables", TypeError),
        (lambda x: optim.Adam([x]).step(None), "gradients must be a list", TypeError),
        (lambda x: optim.Adam([x]).step([ARRAY[0]]), "of its own shape", ValueError),
    ],
)
def test_an_optimizer_raises_an_input_error_that_is_of_the_usual_kind_too(mistake, message, kind):
    with pytest.raises(InputError, match=message) as raised:
        mistake(autodiff.Variable(ARRAY))
    assert isinstance(raised.value, kind)
