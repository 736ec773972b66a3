"""Training and decoding on a device. torch-cpu runs the code that a GPU runs; with a GPU, so does cuda."""

import importlib
import json

import numpy as np
import pytest

import seq2seq
from helpers import (
    DEVICES,
    changed,
    events,
    needs,
    on_device,
    random_batch,
    s2s,
    small_network,
    toy_config,
    toy_pairs,
    write_tsv,
)
from seq2seq import autodiff
from seq2seq.data.batch import PackedSequences
from seq2seq.nn.network import Network, Regularization
from seq2seq.training.distributed.replica import Replica

KINDS = {
    "transformer": {"train__r_drop": 1, "train__average_steps": 3},
    "lstm": {"model__encoder": "bilstm", "model__decoder": "lstm", "train__optimizer": "adam"},
    "lm": {
        "task": "lm",
        "data__tokenizer": "char",
        "model__context": 16,
        "train__optimizer": "sgd",
        "train__clip_value": 1,
    },
    "gru": {"task": "lm", "data__tokenizer": "char", "model__context": 16, "model__decoder": "gru"},
}


@pytest.fixture(params=DEVICES)
def device(request):
    on_device(request.param)
    return request.param


def config_for(folder, **settings):
    fixed = {"train__max_steps": 6, "model__dropout": 0.2, "train__precision": "float32", "train__schedule": "constant"}
    return toy_config(folder, **fixed | settings)


def losses(run):
    return [event["loss"] for event in (*events(run, "train"), events(run, "valid")[-1])]


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_moves_between_devices_and_computes_as_on_the_cpu(tmp_path, device, kind):
    config = config_for(tmp_path, **KINDS[kind])
    expected = losses(seq2seq.train(changed(config, output=tmp_path / "cpu")))
    two = f"{device}:0,1" if device == "torch-cpu" or needs("torch").cuda.device_count() > 1 else device
    for steps, where in ((2, device), (3, "cpu"), (5, two), (6, device)):
        run = seq2seq.train(changed(config, device=where, train__max_steps=steps))
    assert losses(run) == pytest.approx(expected, rel=2e-4)


def watching_calls(watch):
    """Return a context in which `watch` gets the result of each PyTorch operator, also of those that make views."""

    class Watching(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), options=None):
            watch(op, result := op(*arguments, **options or {}))
            return result

    return Watching()


def test_a_step_of_the_small_preset_makes_fewer_than_2000_calls(tmp_path, device, monkeypatch):
    counts, step = [], Replica.step

    def watched(*arguments):
        calls = []
        with watching_calls(lambda op, _: calls.append(op)):
            computed = step(*arguments)
        counts.append(len(calls))
        return computed

    monkeypatch.setattr(Replica, "step", watched)
    small = {"model": {"preset": "small", "dropout": 0.1}, "train__optimizer": "muon", "train__sampled_softmax": 5}
    sentences = write_tsv(tmp_path / "long.tsv", toy_pairs(100, lengths=(10, 14)))
    seq2seq.train(toy_config(tmp_path, device=device, data__train=sentences, train__max_steps=2, **small))
    print(f"PyTorch calls in a step: {counts[-1]}")
    assert 1000 < counts[-1] < 2000


def test_a_decoding_step_copies_neither_the_history_nor_the_source(device):
    network, hypotheses, length, made = small_network(), 5, 60, []
    network.move_to(on_device(device))
    decoding = network.start(PackedSequences.of([[3] * length]))
    decoding.step(None)
    decoding.select(np.zeros(hypotheses, np.int32))
    for _ in range(length):
        decoding.step(np.ones(hypotheses, np.int32))

    def watch(op, result):
        results = result if isinstance(result, tuple | list) else [result]
        made.extend(one.numel() for one in results if not op.is_view and one is not None)

    with watching_calls(watch):
        decoding.step(np.ones(hypotheses, np.int32))
    assert 0 < max(made) < length * network.config.dim  # That is less than the keys of a single hypothesis.


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_a_program_may_translate_with_pytorchs_autograd_turned_off(trained, device, mode):
    lines, model = ["one two three", "six five"], seq2seq.load(trained, device=device)
    with getattr(needs("torch"), mode)():
        inside = model.translate(lines)
    assert inside == model.translate(lines) == seq2seq.load(trained).translate(lines)


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_fetches_only_its_loss_and_the_gradients_norm(tmp_path, device, kind, monkeypatch):
    kernel_set, fetched, steps = on_device(device), [], []
    to_host, step = kernel_set.to_host, Replica.step
    monkeypatch.setattr(kernel_set, "to_host", lambda array: fetched.append(array.size) or to_host(array))

    class NoHiddenTransfer(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), options=None):
            assert not any(name in str(op) for name in ("_local_scalar_dense", "nonzero", "masked_select"))
            return op(*arguments, **options or {})

    def watched(*arguments):
        fetched.clear()
        with NoHiddenTransfer():
            computed = step(*arguments)
        steps.append(list(fetched))
        return computed

    monkeypatch.setattr(Replica, "step", watched)
    seq2seq.train(config_for(tmp_path, device=device, **KINDS[kind] | {"train__max_steps": 2}))
    assert steps == [[2], [2]]


@pytest.mark.parametrize("stray", ["embedding.weight", "decoder.norm.gain", "encoder.layers.0.feed_forward.up.weight"])
def test_a_host_array_that_strays_into_a_device_step_is_caught(device, stray):
    network = small_network()
    network.move_to(on_device(device))
    parameter = network.parameters()[stray]
    parameter._data = parameter.numpy()
    with autodiff.Tape(), pytest.raises(TypeError):
        network.loss(random_batch(3), Regularization())
    with pytest.raises(TypeError, match="strayed"):
        np.asarray(on_device(device).zeros((2,)))


def test_a_devices_out_of_memory_error_splits_the_batch(tmp_path, device, monkeypatch):
    expected, loss = losses(seq2seq.train(config_for(tmp_path / "whole", device=device))), Network.loss

    def cramped(network, batch, regularization):
        if len(batch.target.ids) > 100:
            raise needs("torch").OutOfMemoryError("out of memory")
        return loss(network, batch, regularization)

    monkeypatch.setattr(Network, "loss", cramped)
    run = seq2seq.train(config_for(tmp_path / "split", device=device))
    assert {event["factor"] for event in events(run, "split")} == {4}
    assert losses(run) == pytest.approx(expected, rel=2e-4)


def test_bfloat16_products_follow_float32(tmp_path, device):
    exact, rough = (
        losses(seq2seq.train(config_for(tmp_path / name, device=device, train__precision=name)))
        for name in ("float32", "bfloat16")
    )
    assert exact != rough == pytest.approx(exact, rel=0.02)


def test_decoding_gives_what_the_cpu_gives(trained, tmp_path, device):
    text = "".join(f"{source}\n" for source, _ in toy_pairs(30, seed=4))
    ensemble = ["--model", trained, "--model", trained / "checkpoints/step-350", "--format=jsonl", "--batch-tokens=40"]
    options = [*ensemble, "--glossary", write_tsv(tmp_path / "terms.tsv", [("two", "sechs")])]
    places = ["cpu", device, *["torch-cpu:0,1"] * (device == "torch-cpu")]
    expected, *others = (
        [json.loads(line) for line in s2s("test", *options, "--device", where, input=text).stdout.splitlines()]
        for where in places
    )
    for found in others:
        assert found == [one | {"score": pytest.approx(one["score"], abs=1e-3)} for one in expected]
    model = seq2seq.load(trained, device=device)
    assert model.learn(["one two"], ["eins zwei"]) > 0
    model.save(tmp_path / "saved")
    assert seq2seq.load(tmp_path / "saved").score(["one"], ["eins"]) == pytest.approx(
        model.score(["one"], ["eins"]), rel=1e-3
    )


def test_a_gpu_that_is_not_there_is_a_clear_error(trained, tmp_path):
    needs("torch")
    assert "Use the device cpu" in s2s("test", "--model", trained, "--device=cuda:99", input="", status=2).stderr
    assert "cuda:0,1" in s2s("test", "--model", trained, "--device=gpu", input="", status=2).stderr
    with pytest.raises(seq2seq.InputError, match="cuda:99"):
        seq2seq.train(toy_config(tmp_path, device="cuda:99"))
    assert not (tmp_path / "run").exists()
