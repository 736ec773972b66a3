import numpy as np
import pytest

from helpers import agree_with_twin, disturbed, random_sentences
from seq2seq import autodiff
from seq2seq.data.batch import BPTTState
from seq2seq.data.lm_sampler import lm_batch

RECURRENT = [{"decoder": "lstm"}, {"decoder": "lstm", "layer_norm": True}, {"decoder": "gru"}, {"decoder": "rnn"}]
TRANSFORMERS = [{}, {"positions": "rotary"}]
TEXT = np.random.default_rng(0).integers(0, 37, (3, 41)).astype(np.int32)


def language_model(**fields):
    return disturbed(encoder=None, encoder_layers=0, **{"context": 16} | fields)


def read(network, prompt, rest):
    """The log-probability of each token of `rest`."""
    text, log_probs = network.start(), []
    for unread, token in zip([prompt, *([token] for token in rest)], rest, strict=False):
        log_probs.append(autodiff.log_softmax(text.extend(unread)).numpy()[0, token])
    return log_probs


@pytest.mark.usefixtures("_every_kernel_set")
@pytest.mark.parametrize("variant", RECURRENT + TRANSFORMERS)
def test_loss_and_gradients_agree_with_pytorch(variant):
    texts = random_sentences(20, 1)
    agree_with_twin(language_model(**variant), [[1, *text[:-1]] for text in texts], texts)


@pytest.mark.parametrize("variant", [*RECURRENT, *TRANSFORMERS, {"positions": "learned"}])
@pytest.mark.usefixtures("_every_device")
def test_cached_steps_agree_with_the_full_pass(variant):
    network, text = language_model(context=40, **variant), TEXT[0].tolist()
    expected = network.token_log_probs(lm_batch(TEXT[:1]))
    np.testing.assert_allclose(read(network, text[:7], text[7:]), expected[6:], rtol=1e-4)


@pytest.mark.parametrize("variant", [*TRANSFORMERS, {"positions": "learned"}])
@pytest.mark.usefixtures("_every_device")
def test_a_full_context_starts_again_from_its_last_half(variant):
    network, text = language_model(**variant), TEXT[0].tolist()
    found = read(network, text[:20], text[20:30])  # the prompt is longer than the context of 16
    assert found[0] == pytest.approx(network.token_log_probs(lm_batch(TEXT[:1, 4:21]))[-1], rel=1e-4)
    np.testing.assert_allclose(found[1:], network.token_log_probs(lm_batch(TEXT[:1, 13:30]))[7:], rtol=1e-4)


@pytest.mark.parametrize("variant", RECURRENT)
@pytest.mark.usefixtures("_every_device")
def test_the_carried_state_joins_windows_into_one_text(variant):
    network = language_model(**variant)
    state = np.zeros((3, network.carried_floats), np.float32)
    halves = [network.token_log_probs(lm_batch(TEXT[:, i : i + 21], BPTTState(state, state))) for i in (0, 20)]
    whole = network.token_log_probs(lm_batch(TEXT)).reshape(3, 40)
    np.testing.assert_allclose(np.hstack([half.reshape(3, 20) for half in halves]), whole, rtol=1e-4)
    np.testing.assert_allclose(read(network, TEXT[0, :35].tolist(), TEXT[0, 35:].tolist()), whole[0, 34:], rtol=1e-4)
