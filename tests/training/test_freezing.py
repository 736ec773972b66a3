"""`train.freeze`: its patterns, the gradient of a partly frozen model, and whole runs."""

import re
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

import seq2seq
from helpers import (
    changed,
    checkpoint_steps,
    config_file,
    disturbed,
    last_weights,
    random_batch,
    s2s,
    small_network,
    toy_config,
)
from seq2seq.kernels import Workers
from seq2seq.nn.network import Regularization
from seq2seq.optim.rules import Hyperparameters, SGDRule
from seq2seq.optim.sharded import ShardedUpdate
from seq2seq.storage.model_folder import read_model
from seq2seq.training import freezing

RECURRENT = {"model__encoder": "bilstm", "model__decoder": "lstm"}
LANGUAGE_MODEL = {"task": "lm", "data__tokenizer": "char", "model__context": 16, "model__decoder_layers": 2}


def last_checkpoint(run, file):
    return load_file(run.path / f"checkpoints/step-{checkpoint_steps(run)[-1]}/{file}.safetensors")


def fine_tuning(folder, parent, **settings):
    return toy_config(folder, model=None, data__tokenizer=None, train__init_from=parent, **settings)


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["encoder"], r"encoder\..*"),
        (["decoder.layers.1"], r"decoder\.layers\.1\..*"),
        (["*.layers.[0-2]"], r"(en|de)coder\.layers\.[012]\..*"),
        (["self_attention"], r".*\.self_attention\..*"),
        (["output"], r"output"),
        (["embedding", "decoder.norm.gain"], r"embedding\.weight|decoder\.norm\.gain"),
    ],
)
def test_a_pattern_names_whole_parts_of_a_name(patterns, expected):
    network = small_network(decoder_layers=11, tied_output=False)
    named = {parameter for name, parameter in network.parameters().items() if re.fullmatch(expected, name)}
    assert named
    assert freezing.matching_parameters(network, patterns) == named


def test_a_shared_weight_is_frozen_by_the_name_that_inspect_lists():
    network = small_network(tied_output=True)
    with pytest.raises(seq2seq.InputError, match=r"'output' shares its weights with embedding\.weight"):
        freezing.matching_parameters(network, ["output"])
    assert freezing.matching_parameters(network, ["output", "embedding"]) == {network.output}


@pytest.mark.parametrize(
    "fields",
    [
        {"tied_output": False, "output_bias": True},
        {"norm": "layer", "bias": True, "pre_norm": False, "positions": "rotary"},
        {"encoder": "bilstm", "decoder": "lstm", "layer_norm": True, "coverage": True},
        {"encoder": None, "encoder_layers": 0, "context": 8, "decoder": "gru"},
        {"encoder": None, "encoder_layers": 0, "context": 8, "positions": "learned"},
    ],
    ids=["transformer", "post-norm", "lstm", "gru-lm", "transformer-lm"],
)
def test_freezing_any_weights_leaves_the_gradient_of_the_others_alone(fields):
    network, batch = disturbed(**{"encoder_layers": 1, "decoder_layers": 1} | fields), random_batch(3, longest=6)
    if "context" in fields:  # A language model reads one token for each that it predicts.
        batch = replace(batch, source=batch.target)
    parameters = network.parameters()

    def gradients(names):
        rule = SGDRule([parameters[name] for name in names], Hyperparameters())
        update = ShardedUpdate(rule, Workers(1))
        update.compute(lambda shard: network.loss(shard, Regularization(0.1, 0.1, "step")), [batch], 1)
        return dict(zip(names, rule.layout.views(update.gradient), strict=True))

    expected = gradients(list(parameters))
    for name in parameters:
        for trained in ([name], [other for other in parameters if other != name]):
            for key, gradient in gradients(trained).items():
                np.testing.assert_allclose(gradient, expected[key], rtol=1e-5, atol=1e-6, err_msg=f"{key}, {name}")


@pytest.mark.parametrize(
    ("model", "patterns", "training"),
    [
        ({}, ["embedding", "encoder"], {"train__optimizer": "adam"}),
        ({}, ["decoder"], {"train__optimizer": "muon", "train__average_steps": 4, "train__r_drop": 1}),
        (RECURRENT, ["encoder"], {"train__optimizer": "sgd", "train__average_steps": 4}),
        (LANGUAGE_MODEL, ["decoder.layers.0"], {"train__optimizer": "muon"}),
    ],
    ids=["adam", "muon", "sgd", "lm"],
)
def test_frozen_weights_stay_and_have_no_optimizer_state_while_all_others_move(tmp_path, model, patterns, training):
    parent = seq2seq.train(toy_config(tmp_path / "parent", train__max_steps=2, **model))
    settings = {"task": model.get("task"), "train__weight_decay": 0.5, "train__max_steps": 6, **training}
    run = seq2seq.train(fine_tuning(tmp_path, parent.path, train__freeze=patterns, **settings))

    before, after = load_file(parent.path / "model/model.safetensors"), last_checkpoint(run, "model")
    frozen = {name for name in before if name.startswith(tuple(patterns))}
    assert frozen
    assert {name for name in before if before[name].tobytes() == after[name].tobytes()} == frozen
    assert {key.rpartition(".")[0] for key in last_checkpoint(run, "optimizer")} == before.keys() - frozen
    count, total = (sum(before[name].size for name in names) for names in (frozen, before))
    log = (run.path / "train.log").read_text()
    assert f"Frozen: {count:,} of the {total:,} parameters ({count / total:.0%}), in {', '.join(patterns)}." in log


def test_a_run_resumes_to_the_same_weights_and_only_with_the_same_patterns(tmp_path):
    config = toy_config(
        tmp_path,
        model__dropout=0.1,
        train__freeze=["embedding", "*.feed_forward"],
        train__average_steps=4,
        train__weight_decay=0.1,
        train__schedule="constant",
        train__max_steps=12,
    )
    unbroken = seq2seq.train(changed(config, output=tmp_path / "unbroken"))
    seq2seq.train(changed(config, train__max_steps=4))
    for patterns in (["embedding"], None):
        refused = s2s("train", "--config", config_file(changed(config, train__freeze=patterns)), status=2)
        assert 'cannot be resumed, since train.freeze was ["*.feed_forward", "embedding"]' in refused.stderr
    s2s("train", "--config", tmp_path / "run/config.yaml", "--set=train.max_steps=8")
    assert last_weights(seq2seq.train(config)) == last_weights(unbroken)


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ("encodr", "'encodr' matches no weight of the model. Did you mean 'encoder'?"),
        (["encoder", "decoder.layers.7"], "'decoder.layers.7' matches no weight"),
        ("*", "train.freeze leaves no weight to train"),
        (["embedding", "encoder", "decoder"], "train.freeze leaves no weight to train"),
    ],
)
def test_a_pattern_of_no_use_is_refused_and_the_corrected_command_trains(tmp_path, patterns, message):
    config = toy_config(tmp_path, train__freeze=patterns, train__max_steps=1)
    assert message in s2s("train", "--config", config_file(config), status=2).stderr
    assert seq2seq.train(changed(config, train__freeze="encoder")).steps == 1


def test_a_pattern_that_the_parent_lacks_leaves_no_folder(tmp_path, untrained):
    with pytest.raises(seq2seq.InputError, match="'encodr' matches no weight"):
        seq2seq.train(fine_tuning(tmp_path, untrained, train__freeze="encodr"))
    assert not (tmp_path / "run").exists()


def test_each_name_that_inspect_lists_is_a_pattern_for_that_weight_alone(untrained):
    network, listing = read_model(untrained / "model").network, s2s("inspect", untrained).stdout.split()
    for name, parameter in network.parameters().items():
        assert name in listing
        assert freezing.matching_parameters(network, [name]) == {parameter}


@pytest.mark.parametrize(
    ("pattern", "sides"),
    [("embedding", {"source", "target"}), ("source_embedding", {"source"}), ("embedding.weight", {"target"})],
)
def test_embedding_means_both_sides(pattern, sides):
    network = small_network(source_vocab_size=9)
    assert freezing.matching_parameters(network, [pattern]) == {network.embeddings()[side].weight for side in sides}


def test_a_run_resumes_with_its_patterns_in_another_order(tmp_path):
    seq2seq.train(toy_config(tmp_path, train__freeze=["encoder", "embedding"], train__max_steps=1))
    assert seq2seq.train(toy_config(tmp_path, train__freeze=["embedding", "encoder"], train__max_steps=2)).steps == 2


@pytest.mark.parametrize(
    ("typed", "hint"), [("*.layers.[0-2]", "in double quotes"), ("embedding,encoder", "[embedding,encoder]")]
)
def test_patterns_as_people_type_them_get_a_hint(tmp_path, typed, hint):
    config = config_file(toy_config(tmp_path))
    assert hint in s2s("train", "--config", config, f"--set=train.freeze={typed}", status=2).stderr
