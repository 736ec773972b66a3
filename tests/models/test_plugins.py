"""Models that users write: the layers' contract, the registry, and the commands with and without the plugin."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

import seq2seq
from helpers import (
    ROOT,
    changed,
    checkpoint_steps,
    config_file,
    disturbed,
    last_weights,
    random_batch,
    s2s,
    snapshot,
    spawn,
    toy_config,
)
from seq2seq import autodiff, kernels, nn, plugins
from seq2seq.autodiff.tensor import set_array
from seq2seq.nn.network import Regularization

POINTER, OWN_PARTS = ROOT / "configs/plugins/pointer.py", ROOT / "tests/formats/v2-plugin/plugin.py"
MODELS = [{"type": "pointer"}, {"type": "pointer", "copy_heads": 2, "decoder": "lstm"}, {"type": "own-parts"}]
SMALLEST = """
import seq2seq
from seq2seq import nn

@seq2seq.register_model("mine")
class Mine(nn.EncoderDecoder):
    class Config(nn.ModelConfig):
        extra: int = 3

    def __init__(self, config):
        super().__init__(config)
        self.spare = nn.Parameter(config.extra)
"""


@pytest.fixture(autouse=True)
def _with_the_two_plugins_only(monkeypatch):
    """What a test registers is forgotten afterwards."""
    plugins.load_file(POINTER)
    plugins.load_file(OWN_PARTS)
    monkeypatch.setattr(plugins, "_model_types", {name: plugins.model_type(name) for name in ("pointer", "own-parts")})


def write_plugin(path, code):
    path.parent.mkdir(exist_ok=True)
    path.write_text(code)
    return path


@pytest.mark.parametrize("fields", MODELS)
@pytest.mark.parametrize("r_drop", [0, 2])
def test_gradients_agree_with_finite_differences(fields, r_drop):
    network, batch, random = disturbed(**fields), random_batch(4, longest=6), np.random.default_rng(0)
    regularization, parameters = Regularization(0.1, 0.1, "seed", None, r_drop), list(network.parameters().values())
    with autodiff.Tape() as tape:
        loss = network.loss(batch, regularization)
    gradients = tape.gradients(loss, parameters)
    direction = [gradient * random.random(gradient.shape) for gradient in gradients]
    step = 1e-3 / np.sqrt(sum((part**2).sum() for part in direction))
    start, losses = [parameter.numpy() for parameter in parameters], []
    for sign in (1, -1):
        for parameter, value, part in zip(parameters, start, direction, strict=True):
            parameter.assign(value + sign * step * part)
        losses.append(float(network.loss(batch, regularization)))
    expected = sum((gradient * part).sum() for gradient, part in zip(gradients, direction, strict=True))
    assert (losses[0] - losses[1]) / (2 * step) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("fields", MODELS)
@pytest.mark.usefixtures("_every_device")
def test_steps_agree_with_the_full_pass_after_a_sentence_has_left(fields):
    network, batch = disturbed(**fields), random_batch(3, seed=5)
    targets = np.array([[4, 9, 4, 7], [5, 5, 6, 2], [8, 3, 2, 11]], np.int32)
    decoding, rows, tokens, found = network.start(batch.source), np.arange(3), None, np.zeros((3, 4))
    for position in range(4):
        log_probs = autodiff.log_softmax(kernels.to_host(decoding.step(tokens))).numpy()
        found[rows, position] = log_probs[np.arange(len(rows)), targets[rows, position]]
        kept = np.flatnonzero((rows != 1) | (position < 1)).astype(np.int32)
        decoding.select(kept)
        rows = rows[kept]
        tokens = targets[rows, position]
    expected = network.token_log_probs(type(batch)(batch.source, batch.target.of(targets.tolist()))).reshape(3, 4)
    expected[1, 2:] = 0
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("r_drop", [0, 2])
@pytest.mark.usefixtures("_every_device")
def test_a_head_that_only_gives_logits_has_the_loss_and_gradients_of_the_fused_one(r_drop):
    class Wrapper(nn.OutputHead):
        def __init__(self, head):
            self.head = head

        def __call__(self, *arguments):
            return self.head(*arguments)

    network, batch, results = disturbed(output_bias=True), random_batch(5), []
    for head in (network.head, Wrapper(network.head)):
        network.head = head
        with autodiff.Tape() as tape:
            loss = network.loss(batch, Regularization(0.2, 0.1, "seed", None, r_drop))
        gradients = map(kernels.to_host, tape.gradients(loss, list(network.parameters().values())))
        results.append(np.concatenate([[float(loss)], network.token_log_probs(batch), *map(np.ravel, gradients)]))
    np.testing.assert_allclose(*results, rtol=1e-3, atol=1e-4)


def test_a_closed_gate_leaves_only_the_sources_tokens():
    network, batch = disturbed(type="pointer"), random_batch(1, seed=3)
    set_array(network.head.gate.bias, np.full(1, -50, np.float32))
    probabilities = np.exp(network.logits(batch).numpy())
    np.testing.assert_allclose(probabilities[:, np.unique(batch.source.ids)].sum(1), 1, rtol=1e-5)


def test_the_example_imports_only_public_names():
    code = POINTER.read_text()
    assert set(re.findall(r"^(?:from|import) (seq2seq\S*)", code, re.M)) == {"seq2seq", "seq2seq.autodiff"}
    for module in (seq2seq, nn, autodiff):
        assert set(re.findall(rf"\b{module.__name__.rpartition('.')[2]}\.(\w+)", code)) - {"autodiff"} <= {
            *module.__all__
        }


def test_a_plugins_run_resumes_exactly_and_needs_its_plugin(tmp_path):
    config = toy_config(tmp_path, model__type="pointer", model__copy_heads="2", train__schedule="constant")
    seq2seq.train(changed(config, train__max_steps=8))
    run = tmp_path / "run"
    saved = json.loads((run / "model/config.json").read_text())
    assert (saved["format_version"], saved["architecture"]["copy_heads"]) == (2, 2)

    before = snapshot(run / "checkpoints") | snapshot(run / "model")
    for command in (["test", "--model", run], ["train", "--config", config_file(config)]):
        process = spawn(*command)
        message = process.communicate(b"one two\n")[1].decode()
        assert (process.returncode, "'pointer'" in message, "--plugin" in message) == (2, True, True), message
    assert "pointer" in s2s("train", "--config", config_file(changed(config, model=None)), status=2).stderr
    assert snapshot(run / "checkpoints") | snapshot(run / "model") == before

    process = spawn("train", "--config", config_file(config), "--plugin", POINTER)
    assert b"Resuming" in process.communicate()[1]
    assert last_weights(run) == last_weights(seq2seq.train(changed(config, output=tmp_path / "unbroken")))


def test_a_plugins_model_is_fine_tuned_saved_and_joined_with_a_built_in_one(tmp_path):
    parent = seq2seq.train(toy_config(tmp_path / "a", model__type="own-parts", model__reach=3, train__max_steps=2))
    child = seq2seq.train(toy_config(tmp_path / "b", model=None, train__init_from=parent.path, train__max_steps=2))
    assert "reach: 3" in (child.path / "config.yaml").read_text()
    built_in = seq2seq.train(toy_config(tmp_path / "c", train__max_steps=2, data__protections="none"))
    assert json.loads((built_in.path / "model/config.json").read_text())["format_version"] == 1
    assert len(seq2seq.load([child, built_in]).translate(["one two", "six"])) == 2
    model = seq2seq.load(child)
    first = model.learn(["one"], ["eins"], learning_rate=0.01)
    model.save(tmp_path / "saved")
    assert -seq2seq.load(tmp_path / "saved").score(["one"], ["eins"])[0] / 2 < first


def test_a_types_defaults_give_way_to_the_user_and_to_no_rule(tmp_path):
    config = toy_config(tmp_path, model={"type": "own-parts"}, train__max_steps=1)
    for name, ffn_dim, expected in (("a", None, 10), ("b", 12, 12)):
        run = seq2seq.train(changed(config, output=tmp_path / name, model__ffn_dim=ffn_dim))
        saved = json.loads((run.path / "model/config.json").read_text())["architecture"]
        assert (saved["ffn_dim"], saved["reach"]) == (expected, 4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model__type": "poniter"}, "'poniter' needs a plugin.*registered types are: pointer"),
        ({"model__type": "pointer", "model__copy_heads": "many"}, "model.copy_heads should be a valid integer"),
        ({"model__type": "pointer", "model__copy_haeds": 2}, "model.copy_haeds is not a setting"),
        ({"model__type": "a b"}, "model.type must be up to 100 letters"),
        ({"model__copy_heads": 2}, "model.copy_heads is not a setting"),
        ({"model__type": "pointer", "task": "lm", "data__tokenizer": "char"}, "cannot go with task lm"),
        ({"model__type": "pointer", "data__tokenizer": {"source": "word", "target": "char"}}, "one vocabulary"),
    ],
)
def test_wrong_settings_are_named(tmp_path, settings, message):
    with pytest.raises(seq2seq.InputError, match=message):
        seq2seq.train(toy_config(tmp_path, **settings))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\nundefined", "line 2: NameError"),
        ("def f(:", "SyntaxError"),
        (SMALLEST.replace('("mine")', ""), "takes the name of the type"),
        (SMALLEST.replace("nn.EncoderDecoder", "nn.Module"), "subclass of seq2seq.nn.EncoderDecoder"),
        (SMALLEST.replace("(nn.ModelConfig)", ""), "subclass of seq2seq.nn.ModelConfig"),
        (SMALLEST.replace(" = 3", ""), "extra .* needs a default"),
        (SMALLEST.replace("extra: int = 3", "dim: int"), "dim .* needs a default"),
        (SMALLEST.replace('"mine"', '"pointer"'), "already registered"),
    ],
)
def test_a_wrong_plugin_is_named(tmp_path, code, message):
    error = s2s("inspect", "--plugin", write_plugin(tmp_path / "wrong.py", code), status=2).stderr
    assert re.search(f"wrong.py.*{message}", error)


def test_a_plugin_that_has_changed_its_weights_does_not_cost_the_checkpoints(tmp_path):
    plugins.load_file(write_plugin(tmp_path / "first/mine.py", SMALLEST))
    config = toy_config(tmp_path, model__type="mine", train__max_steps=2)
    seq2seq.train(config)
    more, before = changed(config, train__max_steps=4), snapshot(tmp_path / "run/checkpoints")
    plugins.load_file(write_plugin(tmp_path / "renamed/mine.py", SMALLEST.replace("spare", "other")))
    with pytest.raises(seq2seq.InputError, match="as its plugin now defines it"):
        seq2seq.train(more)
    assert snapshot(tmp_path / "run/checkpoints") == before

    plugins.load_file(write_plugin(tmp_path / "grown/mine.py", SMALLEST.replace("= 3", "= 3\n        new: int = 1")))
    seq2seq.train(more)
    assert checkpoint_steps(tmp_path / "run") == [2, 4]


def test_an_installed_package_needs_no_flag(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, model__type="pointer", train__max_steps=1))
    (info := tmp_path / "site/copying-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: copying\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[seq2seq.plugins]\nabsent = no_such_module\nanything = copying\n")
    shutil.copy(POINTER, info.parent / "copying.py")
    process = spawn("test", "--model", Path(run), env=os.environ | {"PYTHONPATH": str(info.parent)})
    assert process.communicate(b"one two\n")[0].decode() == seq2seq.load(run).translate(["one two"])[0] + "\n"

    (info.parent / "copying.py").write_text("1 / 0")
    process = spawn("test", "--model", Path(run), env=os.environ | {"PYTHONPATH": str(info.parent)})
    assert re.search("'pointer' needs a plugin.*anything .*ZeroDivisionError", process.communicate(b"")[1].decode())


def test_parameters_are_found_in_containers_and_a_bare_variable_is_refused():
    module = nn.Module()
    module.parts = {"a": (nn.Linear(2, 3, bias=False), module), "b": [[nn.Parameter(1)]]}
    assert list(module.parameters()) == ["parts.a.0.weight", "parts.b.0.0"]
    module.scale = autodiff.Variable(1.0)
    with pytest.raises(seq2seq.InputError, match="scale is a Variable"):
        module.parameters()


def test_two_files_cannot_register_one_name(tmp_path):
    first, second = (write_plugin(tmp_path / name, SMALLEST) for name in ("first.py", "second.py"))
    error = s2s("inspect", "--plugin", first, "--plugin", second, status=2).stderr
    assert "already registered, by Mine in first.py" in error


def test_a_default_counts_even_if_it_is_the_usual_one(tmp_path):
    depths = "encoder_layers: int = 3\n        decoder_layers: int = 2\n        extra: int = 3"
    plugins.load_file(write_plugin(tmp_path / "mine.py", SMALLEST.replace("extra: int = 3", depths)))
    model = {"type": "mine", "encoder": "bilstm", "decoder": "lstm", "dim": 8}
    run = seq2seq.train(toy_config(tmp_path, model=model, train__max_steps=1))
    saved = json.loads((run.path / "model/config.json").read_text())["architecture"]
    assert (saved["encoder_layers"], saved["decoder_layers"]) == (3, 2)


class Mute(nn.Module):
    def __call__(self, x, offsets, dropout):
        pass


class Narrow(nn.OutputHead):
    def __call__(self, hidden, offsets, memory):
        return hidden[:, :2]


@pytest.mark.parametrize(
    ("attribute", "part", "message"),
    [
        ("output", nn.Linear(2, 2), "self.output must be an nn.Parameter, and not a Linear"),
        ("encoder", object(), "self.encoder must be an nn.Module"),
        ("head", nn.Linear(2, 2), "self.head must be an nn.OutputHead"),
        ("encoder", nn.Module(), "encoder of the model type mine needs a method __call__"),
        ("decoder", nn.Linear(2, 2), "decoder of the model type mine needs a method start"),
        ("encoder", Mute(), "encoder must return one Tensor of .*, not NoneType"),
        ("layers", {"first": [SimpleNamespace(layer=nn.Linear(2, 2))]}, "class SimpleNamespace holds weights"),
        ("logits", nn.Linear(2, 2), "self.logits hides a method"),
        ("head", Narrow(), r"must return \[rows, vocab_size\].* returns \[9, 2\]"),
    ],
)
def test_a_part_that_breaks_the_contract_is_named(tmp_path, attribute, part, message):
    @seq2seq.register_model("mine")
    class Mine(nn.EncoderDecoder):
        def __init__(self, config):
            super().__init__(config)
            setattr(self, attribute, part)

    with pytest.raises(seq2seq.InputError, match=message):
        seq2seq.train(toy_config(tmp_path, model__type="mine"))


@pytest.mark.parametrize("mistake", [None, "looks ahead", "attends across the beam", "does not select"])
def test_a_decoder_whose_steps_disagree_with_its_full_pass_gets_a_warning(tmp_path, mistake):
    class State:
        def __init__(self, past):
            self.past = past

        def select(self, rows):
            self.past.select(np.sort(rows) if mistake == "does not select" else rows)

    class Decoder(nn.Module):
        def __init__(self, config):
            self.attention = nn.SelfAttention(config.dim, 2, causal=mistake != "looks ahead", rotary=True)
            self.distances = nn.Parameter(3, 2, std=1, table=True)

        def start(self, source):
            return State(self.attention.start(source))

        def __call__(self, x, offsets, state, dropout):
            return self.attention(x, offsets, self.distances)

        def step(self, x, offsets, state):
            if mistake == "attends across the beam":
                return self.attention(x, offsets, self.distances)
            return self.attention.step(x, state.past, self.distances)

    @seq2seq.register_model("mine")
    class Mine(nn.EncoderDecoder):
        def __init__(self, config):
            super().__init__(config)
            self.decoder = Decoder(config)

    run = seq2seq.train(toy_config(tmp_path, model__type="mine", train__max_steps=1, train__optimizer="muon"))
    assert ("other scores step by step" in (run.path / "train.log").read_text("utf-8")) == bool(mistake)
    # Only Adam keeps a variance, so this shows that Muon has left the table alone.
    optimizer = safetensors.numpy.load_file(run.path / "checkpoints/step-1/optimizer.safetensors")
    assert optimizer["decoder.distances.variance"].any()
    assert not optimizer["decoder.attention.output.weight.variance"].any()


def test_initialising_again_starts_afresh_and_the_first_time_keeps_assigned_values():
    layer = nn.Linear(3, 2)
    layer.bias.assign([1, 2])
    layer.initialize(0)
    first = layer.weight.numpy()
    assert layer.bias.numpy().tolist() == [1, 2]
    layer.initialize(0)
    np.testing.assert_array_equal(layer.weight.numpy(), first)


def test_the_public_packages_need_no_import_of_their_own():
    code = "import seq2seq; print(seq2seq.nn.Linear.__name__, {'load', 'optim'} <= set(dir(seq2seq)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["Linear", "True"]


@pytest.mark.parametrize(
    ("mistake", "warning"),
    [
        (None, None),
        ("wrong attribute", "get no gradient, such as enc.mix.bias"),
        ("through NumPy", "get no gradient, such as encoder.mix.bias"),
        ("across sentences", "other scores step by step"),
    ],
)
def test_an_encoder_that_is_cut_off_or_mixes_sentences_gets_a_warning(tmp_path, mistake, warning):
    class Encoder(nn.Module):
        def __init__(self, config):
            self.mix = nn.Linear(config.dim, config.dim)

        def __call__(self, x, offsets, dropout):
            inside = offsets.positions > (-1 if mistake == "across sentences" else 0)
            x = x + self.mix(x[np.arange(len(x)) - 1] * inside[:, None])  # as the manual shifts
            return autodiff.Tensor(x.numpy()) if mistake == "through NumPy" else x

    @seq2seq.register_model("mine")
    class Mine(nn.EncoderDecoder):
        def __init__(self, config):
            super().__init__(config)
            setattr(self, "enc" if mistake == "wrong attribute" else "encoder", Encoder(config))

    log = (seq2seq.train(toy_config(tmp_path, model__type="mine", train__max_steps=1)).path / "train.log").read_text()
    assert warning in log if warning else "model type" not in log


@pytest.mark.parametrize("fields", MODELS)
def test_sound_models_get_no_warning(tmp_path, fields):
    settings = {f"model__{key}": value for key, value in fields.items()}
    run = seq2seq.train(toy_config(tmp_path, train__max_steps=1, **settings))
    assert "model type" not in (run.path / "train.log").read_text()


@pytest.mark.parametrize("name", [None, "pointer"])
def test_a_plugin_that_the_run_does_not_use_gets_a_warning(tmp_path, name):
    config = config_file(toy_config(tmp_path, model__type=name, train__max_steps=1))
    assert ("model.type is not set" in s2s("train", "--config", config, "--plugin", POINTER).stderr) == (not name)
