"""A run's own config.yaml, after the run has been moved or copied."""

import shutil
from pathlib import Path

import pytest

import seq2seq
from helpers import checkpoint_steps, last_weights, s2s, snapshot, toy_config


@pytest.fixture(autouse=True)
def _run_a(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seq2seq.train(toy_config(tmp_path, output="a", threads=1, train__max_steps=3))


def train_on(config, steps, *options):
    return s2s("train", "--config", config, "--set", f"train.max_steps={steps}", *options).stderr


def test_a_moved_run_is_resumed_where_it_lies():
    Path("a").rename("b")
    assert seq2seq.train("b/config.yaml").path == Path("b")
    assert "last trained as a, and goes on in b" in train_on("b/config.yaml", 4)
    Path("b").rename("c")
    train_on("c/config.yaml", 5)
    assert checkpoint_steps("c") == [3, 4, 5]
    assert not Path("a").exists()
    assert not Path("b").exists()


def test_a_copy_trains_on_and_leaves_its_original_alone():
    shutil.copytree("a", "b")
    before = snapshot("a")
    train_on("b/config.yaml", 4)
    assert (checkpoint_steps("b"), snapshot("a")) == ([3, 4], before)


@pytest.mark.parametrize("has_checkpoints", [True, False])
def test_other_commands_take_the_copys_model(has_checkpoints):
    shutil.copytree("a", "b")
    Path("a/model/model.safetensors").write_bytes(b"")
    if not has_checkpoints:
        shutil.rmtree("b/checkpoints")
    translated = s2s("test", "--config", "b/config.yaml", input="one two\n").stdout
    assert translated == s2s("test", "--model", "b", input="one two\n").stdout


def test_the_config_is_found_from_another_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir("a")
    train_on("config.yaml", 4)
    monkeypatch.chdir(tmp_path)
    train_on("a/config.yaml", 5)
    assert checkpoint_steps("a") == [3, 4, 5]
    assert not Path("a/a").exists()


@pytest.mark.parametrize("how", ["--output", "--set", "editing"])
def test_a_new_output_repeats_the_run(how):
    config = Path("a").rename("b") / "config.yaml"
    if how == "editing":
        config.write_text(config.read_text().replace("output: a\n", "output: again\n"))
    options = {"--output": ["--output", "again"], "--set": ["--set", "output=again"], "editing": []}
    assert "Resuming" not in train_on(config, 3, *options[how])
    assert last_weights("again") == last_weights("b")
