import os

import pytest

import helpers
import seq2seq
from captions import caption_config, captions
from helpers import DEVICES, on_device, toy_config
from seq2seq import kernels
from seq2seq.console import LOGGER

os.environ["OMP_NUM_THREADS"] = "1"  # PyTorch's threads spin, which is very slow where tests share the cores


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


@pytest.fixture(scope="session")
def captioner(tmp_path_factory):
    """A run that has learned whole sentences, and the protections for real text. Tests must not change it."""
    return seq2seq.train(caption_config(tmp_path_factory.mktemp("captioner"), captions(3000))).path


@pytest.fixture(autouse=True)
def _log_as_without_pytest(monkeypatch):
    """pytest's handlers on the root logger would count as the application's own, and silence standard error."""
    monkeypatch.setattr(LOGGER, "hasHandlers", lambda: bool(LOGGER.handlers))


def _use(name, monkeypatch):
    if name in DEVICES:
        monkeypatch.setattr(helpers, "DEVICE", [on_device(name)])
    else:
        kernel_set = kernels.named(name)
        monkeypatch.setattr(kernels.sets, "active", lambda: kernel_set)


@pytest.fixture(params=[*kernels.available(), *DEVICES])
def _every_kernel_set(request, monkeypatch):
    _use(request.param, monkeypatch)


@pytest.fixture(params=[kernels.available()[-1], *DEVICES])
def _every_device(request, monkeypatch):
    _use(request.param, monkeypatch)
