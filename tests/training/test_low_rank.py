"""Fine-tuning through low-rank updates."""

import numpy as np
import pytest
import safetensors.numpy

import seq2seq
from helpers import DEVICES, changed, events, last_weights, on_device, toy_config, toy_pairs, write_tsv
from seq2seq.storage.model_folder import read_model


def child_config(folder, parent, **settings):
    config = toy_config(folder, model=None, data__tokenizer=None, train__init_from=parent, train__lora_rank=2)
    write_tsv(folder / "train.tsv", [*toy_pairs(100), *[("one seven", "eins sieben")] * 30])
    return changed(config, **{"train__extend_vocabulary": True, "train__max_steps": 6} | settings)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return seq2seq.train(toy_config(tmp_path_factory.mktemp("parent"))).path


def weights(folder):
    return {name: weight.numpy() for name, weight in read_model(folder).network.parameters().items()}


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_matrices_change_by_that_rank_and_new_rows_alone_among_the_rest(parent, tmp_path, device):
    if device != "cpu":
        on_device(device)
    config = child_config(tmp_path, parent, device=device, train__freeze="encoder", train__checkpoint_every=3)
    run = seq2seq.train(config)
    old, early, new = map(weights, (parent / "model", run.path / "checkpoints/step-3", run.path / "checkpoints/step-6"))
    for name, before in old.items():
        change = new[name][: len(before)] - before
        is_updated = name.startswith("decoder.") and before.ndim == 2
        assert np.linalg.matrix_rank(np.atleast_2d(change), tol=1e-5) == (2 if is_updated else 0), name
    assert (new["embedding.weight"][-2:] != early["embedding.weight"][-2:]).all()
    state = safetensors.numpy.load_file(run.path / "checkpoints/step-6/optimizer.safetensors")
    assert not any(name.startswith("encoder.") for name in state)
    assert max(array.size for array in state.values()) <= 2 * 3 * 32


@pytest.mark.parametrize("more", [{}, {"train__average_steps": 3}, {"train__optimizer": "muon"}])
def test_a_resumed_run_equals_an_unbroken_one(parent, tmp_path, more):
    whole, halves = (child_config(tmp_path / name, parent, train__schedule="constant", **more) for name in "ab")
    seq2seq.train(changed(halves, train__max_steps=3))
    assert last_weights(seq2seq.train(halves)) == last_weights(seq2seq.train(whole))
    with pytest.raises(seq2seq.InputError, match="lora_rank was 2 and is now 4"):
        seq2seq.train(changed(halves, train__lora_rank=4))


def test_an_ensemble_of_lstms_learns_too_and_the_log_has_both_scores(tmp_path):
    model = {"encoder": "bilstm", "decoder": "lstm", "encoder_layers": 1, "decoder_layers": 1, "dim": 16, "members": 2}
    parent = seq2seq.train(toy_config(tmp_path / "parent", model=model, train__max_steps=2)).path
    run = seq2seq.train(child_config(tmp_path / "child", parent, train__max_steps=20, train__metric="loss"))
    before, after = events(run, "valid")
    assert after["loss"] < before["loss"]
    assert f"loss {before['loss']:.3f} → {after['loss']:.3f}." in (run.path / "train.log").read_text("utf-8")


def test_a_rank_needs_a_parent_and_a_matrix(parent, tmp_path):
    with pytest.raises(seq2seq.InputError, match=r"needs train\.init_from"):
        seq2seq.train(toy_config(tmp_path, train__lora_rank=2))
    with pytest.raises(seq2seq.InputError, match="leaves no matrix"):
        seq2seq.train(child_config(tmp_path, parent, train__freeze=["*.weight"]))
