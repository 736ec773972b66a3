import pytest

import seq2seq
from helpers import toy_config
from seq2seq import kernels
from seq2seq.console import LOGGER


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run that has learned the toy language, in subwords. Tests must not change it."""
    config = toy_config(
        tmp_path_factory.mktemp("trained"),
        data__tokenizer={"type": "bpe", "vocab_size": 330},
        model__dropout=0,
        train__max_steps=700,
        train__warmup_steps=50,
        train__learning_rate=0.01,
        train__checkpoint_every=350,
        train__log_every=100,
    )
    return seq2seq.train(config).path


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """A run of one step, whose output is noise."""
    config = toy_config(tmp_path_factory.mktemp("untrained"), data__tokenizer="bpe", train__max_steps=1)
    return seq2seq.train(config).path


@pytest.fixture(autouse=True)
def _log_as_without_pytest(monkeypatch):
    """pytest's handlers on the root logger would count as the application's own, and silence standard error."""
    monkeypatch.setattr(LOGGER, "hasHandlers", lambda: bool(LOGGER.handlers))


@pytest.fixture(params=kernels.available())
def _every_kernel_set(request, monkeypatch):
    kernel_set = kernels.named(request.param)
    monkeypatch.setattr(kernels.sets, "active", lambda: kernel_set)
