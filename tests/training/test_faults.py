"""Memory that runs out, and numbers that stop being finite."""

import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest

import seq2seq
from helpers import changed, checkpoint_steps, config_file, events, linux_only, s2s, toy_config
from seq2seq import autodiff, kernels
from seq2seq.inference.translator import Translator
from seq2seq.models.recorded_gradient import RecordedGradient
from seq2seq.nn.encoder_decoder import EncoderDecoder


def losses(run):
    return [event["loss"] for event in events(run, "train")]


def tamper_with_loss(monkeypatch, tamper, replayed=False):
    """A replayed step has added its gradient by the time that it has a loss. A step on the tape has not."""
    if replayed:
        if kernels.active().uses_blas:
            pytest.skip("these kernels replay no training")
        replay = RecordedGradient.accumulate
        monkeypatch.setattr(
            RecordedGradient, "accumulate", lambda self, *given: tamper(replay(self, *given), *given[:2])
        )
        return
    monkeypatch.setattr("seq2seq.training.micro_batching.can_record_gradient", lambda *arguments: False)
    real = EncoderDecoder.loss
    monkeypatch.setattr(EncoderDecoder, "loss", lambda self, *arguments: tamper(real(self, *arguments), *arguments))


@pytest.mark.parametrize("when", ["forward", "backward", "replay"])
def test_a_failed_allocation_splits_the_batch_and_leaves_no_half_added_gradient(tmp_path, monkeypatch, when):
    expected = losses(seq2seq.train(toy_config(tmp_path / "plain")))
    real, shard = kernels.active().norm_backward, threading.local()

    def allocate_too_much():
        if shard.tokens > 50:
            kernels.active().empty((2**48,))

    def tamper(loss, batch, regularization):
        shard.tokens = len(batch.target.ids)
        if when != "backward":
            allocate_too_much()
        return loss

    tamper_with_loss(monkeypatch, tamper, replayed=when == "replay")
    monkeypatch.setattr(kernels.active(), "norm_backward", lambda *arguments: (real(*arguments), allocate_too_much()))
    run = seq2seq.train(toy_config(tmp_path))
    assert losses(run) == pytest.approx(expected, rel=1e-4)
    # Every batch is split, unless it is the rest of an epoch and its two shards fit as they are.
    sizes = np.diff([0, *(event["tokens"] for event in events(run, "train"))])
    too_large = [step for step, size in enumerate(sizes, 1) if size > 100]
    assert [event["step"] for event in events(run, "split") if event["step"] in too_large] == too_large
    assert len(too_large) >= 19
    assert events(run, "split")[0]["factor"] == 4


@pytest.mark.parametrize("replayed", [False, True])
def test_a_pair_that_cannot_fit_is_skipped_alone(tmp_path, monkeypatch, replayed):
    def tamper(loss, batch, regularization):
        if np.diff(batch.target.offsets).max() > 20:
            raise MemoryError
        return loss

    config = toy_config(tmp_path, train__max_epochs=1)
    with (tmp_path / "train.tsv").open("a") as file:
        file.write("one\t" + "eins " * 30)
    tokens = events(seq2seq.train(changed(config, output=tmp_path / "plain")), "train")[-1]["tokens"]
    tamper_with_loss(monkeypatch, tamper, replayed)
    run = seq2seq.train(config)
    assert [(event["reason"], event["pairs"]) for event in events(run, "skip")] == [("out of memory", 1)]
    assert events(run, "train")[-1]["tokens"] == tokens - 31
    assert len(events(run, "split")) == 1


def test_validation_is_split_too(tmp_path, monkeypatch):
    expected = events(seq2seq.train(toy_config(tmp_path / "plain")), "valid")
    real = Translator.translate

    def translate(self, lines, options):
        assert checkpoint_steps(tmp_path / "run") == [20]
        if options.batch_tokens > 600:
            raise MemoryError
        return real(self, lines, options)

    monkeypatch.setattr(Translator, "translate", translate)
    run = seq2seq.train(toy_config(tmp_path))
    assert [event["factor"] for event in events(run, "split")] == [2, 4]
    assert events(run, "valid") == [pytest.approx(expected[0])]


# Trains, and prints the peaks of the process's resident memory and address space.
MEASURED = """
import re, resource, sys
if int(sys.argv[2]):
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[2]),) * 2)
import seq2seq
if sys.argv[3] == "blind":
    seq2seq.training = __import__("seq2seq.training.micro_batching").training
    seq2seq.training.micro_batching.MicroBatcher._fits = lambda *arguments: True
seq2seq.train(sys.argv[1])
status = open("/proc/self/status").read()
print(*(1024 * int(re.search(name + r":\\s*(\\d+)", status)[1]) for name in ("VmHWM", "VmPeak")))
"""


@linux_only
@pytest.mark.skipif(kernels.active().uses_blas, reason="BLAS keeps memory of its own, which blurs the limits")
def test_real_limits_split_the_batch_and_change_no_loss(tmp_path):
    sizes = {"model__ffn_dim": 8192, "train__batch_tokens": 4000, "train__max_steps": 4}

    def train(name, address_space=0, blind=False, **settings):
        path = config_file(toy_config(tmp_path / name, **sizes, **settings))
        command = [sys.executable, "-c", MEASURED, path, str(address_space), "blind" if blind else ""]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return tmp_path / name / "run", *map(int, result.stdout.split())

    free, resident, space = train("free")
    assert not events(free, "split")
    less = 200 * 10**6
    limited, limited_resident, _ = train("limited", train__memory_limit=resident - less)
    assert limited_resident < resident - less
    for run in (limited, train("ulimit", space - less)[0], train("unforeseen", space - less, blind=True)[0]):
        assert len(events(run, "split")) == 4
        assert losses(run) == pytest.approx(losses(free), rel=1e-4)


def test_a_limit_below_the_model_is_refused(tmp_path):
    with pytest.raises(seq2seq.InputError, match=r"more memory than train\.memory_limit allows"):
        seq2seq.train(toy_config(tmp_path, train__memory_limit="10MB"))


@pytest.mark.parametrize(
    ("spoil", "replayed"),
    [
        (lambda loss: loss * np.nan, False),
        (lambda loss: loss * np.nan, True),
        (lambda loss: loss + autodiff.sqrt(loss - loss), False),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_step_that_is_not_finite_is_never_applied(tmp_path, monkeypatch, spoil, replayed):
    def tamper(loss, batch, regularization):
        return spoil(loss) if regularization.seed.endswith(("/4", "/5")) else loss

    tamper_with_loss(monkeypatch, tamper, replayed)
    run = seq2seq.train(toy_config(tmp_path, train__checkpoint_every=5))
    assert [event["step"] for event in events(run, "skip")] == [4, 5]
    assert checkpoint_steps(run) == [6, 10, 15, 20]
    assert all(a > b for a, b in itertools.pairwise(event["loss"] for event in events(run, "valid")))


@pytest.mark.parametrize("steps", [5, 100])
def test_a_run_that_diverges_ends_with_advice_and_saves_no_model(tmp_path, steps):
    config = toy_config(tmp_path, train__learning_rate=1e30, train__max_steps=steps)
    assert "Lower train.learning_rate" in s2s("train", "--config", config_file(config), status=1).stderr
    assert not (tmp_path / "run/model").exists()
    assert checkpoint_steps(tmp_path / "run") == []
