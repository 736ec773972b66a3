"""Resuming and fine-tuning when the model's settings are not the ones that the run began with."""

import pytest
import yaml

import seq2seq
from helpers import changed, checkpoint_steps, snapshot, toy_config, write_tsv
from seq2seq import nn, plugins
from seq2seq.training.checkpoints import Checkpoints


class OneField(nn.ModelConfig):
    colour: str = "red"


class TwoFields(OneField):
    size: int = 3


class OtherDefault(OneField):
    colour: str = "blue"


@pytest.fixture
def register(monkeypatch):
    """Registers the type `own` with a config class, or with None removes it."""

    def register(config_class, extra_weight=None):
        monkeypatch.setattr(plugins, "_model_types", {})

        class Own(nn.EncoderDecoder):
            Config = config_class

            def __init__(self, config):
                super().__init__(config)
                if extra_weight:
                    self.extra = nn.Parameter(*extra_weight(config.vocab_size))

        if config_class:
            seq2seq.register_model("own")(Own)

    return register


def model_settings(run):
    return yaml.safe_load((run.path / "config.yaml").read_text())["model"]


@pytest.mark.parametrize(("later", "expected"), [(TwoFields, ("red", 3)), (OtherDefault, ("red", None))])
def test_a_run_resumes_as_it_was_after_its_plugin_has_grown(tmp_path, register, later, expected):
    register(OneField)
    config = toy_config(tmp_path, model__type="own", train__max_steps=1)
    seq2seq.train(config)
    register(later)
    run = seq2seq.train(changed(config, train__max_steps=2))
    assert checkpoint_steps(run) == [1, 2]
    assert (model_settings(run)["colour"], model_settings(run).get("size")) == expected


@pytest.mark.parametrize(("later", "message"), [(None, "plugin that is not loaded"), (OneField, "does not fit")])
def test_a_missing_or_shrunken_plugin_is_not_taken_for_damage(tmp_path, register, later, message):
    register(TwoFields)
    config = toy_config(tmp_path, model__type="own", train__max_steps=1)
    before = snapshot(run := seq2seq.train(config))
    register(later)
    with pytest.raises(seq2seq.InputError, match=message):
        seq2seq.train(changed(config, train__max_steps=2))
    assert snapshot(run) == before


def test_a_plugins_key_is_suggested_for_a_misspelt_one(tmp_path, register):
    register(OneField)
    with pytest.raises(seq2seq.InputError, match=r"Did you mean model\.colour"):
        seq2seq.train(toy_config(tmp_path, model__type="own", model__color="green"))


def test_a_plugins_vocabulary_grows_by_rows_or_not_at_all(tmp_path, register):
    def extended(name, extra_weight):
        register(OneField, extra_weight)
        config = toy_config(tmp_path / name, model__type="own", data__tokenizer="char", train__max_steps=1)
        parent = seq2seq.train(config)
        new = write_tsv(tmp_path / "new.tsv", [("one", "ə")] * 9)
        settings = {"data__train": new, "train__init_from": parent.path, "train__extend_vocabulary": True}
        return seq2seq.train(changed(config, output=tmp_path / name / "child", model=None, **settings))

    assert model_settings(extended("rows", lambda tokens: (tokens, 2)))["type"] == "own"
    with pytest.raises(seq2seq.InputError, match="since extra does not grow by a row"):
        extended("columns", lambda tokens: (2, tokens))


def test_settings_that_are_newer_than_a_run_come_from_its_model(tmp_path):
    parent = seq2seq.train(toy_config(tmp_path, model__norm="layer", model__bias=True, train__max_steps=1))
    config = toy_config(tmp_path / "child", model=None, train__init_from=parent.path, train__max_steps=1)
    saved = Checkpoints(seq2seq.train(config).path / "checkpoints").newest()
    older = saved.state.recipe.model_copy(deep=True)
    for key in ("model.type", "model.norm", "model.pre_norm", "model.bias"):
        del older.settings[key], older.automatic[key]
    saved.update_state(older, saved.state.progress)

    run = seq2seq.train(changed(config, train__max_steps=2))
    assert (model_settings(run)["norm"], model_settings(run)["bias"]) == ("layer", True)
    assert seq2seq.train(run.path / "config.yaml").steps == 2
