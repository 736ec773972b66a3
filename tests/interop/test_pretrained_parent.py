"""A model in Hugging Face's format as train.init_from. Nothing here opens a connection."""

import json
from pathlib import Path

import pytest
import yaml

import seq2seq
import small_models
from helpers import changed, events, needs, toy_config, toy_pairs, write_tsv
from seq2seq import files
from seq2seq.config import sizing
from seq2seq.config.loading import unflatten
from seq2seq.storage.model_folder import read_model


def config_for(folder, parent, **settings):
    config = toy_config(folder, model=None, data__tokenizer=None, train={"max_steps": 2, "init_from": str(parent)})
    write_tsv(folder / "train.tsv", toy_pairs(60))
    return changed(config, **settings)


def log_of(run):
    return (run.path / "train.log").read_text("utf-8")


@pytest.fixture
def parent(tmp_path):
    small_models.write_t5(tmp_path / "t5")
    return tmp_path / "t5"


@pytest.mark.parametrize(
    ("settings", "prefix", "is_unknown"),
    [
        ({"data__target_lang": "de_DE"}, "translate English to German:", False),
        ({"data__source_lang": "de", "data__target_lang": "pl"}, "translate German to Polish:", True),
        ({"data__target_lang": "de", "data__task_prefix": "summarize:"}, "summarize:", False),
        ({"data__target_lang": "de", "data__task_prefix": ""}, "", False),
    ],
)
def test_the_prefix_is_set_or_comes_from_the_languages(parent, tmp_path, settings, prefix, is_unknown):
    config = config_for(tmp_path, parent, **settings)
    run = seq2seq.train(config)
    assert read_model(run.path / "model").tokenizers.source.prefix == prefix
    assert ("is not known to translate" in log_of(run)) == is_unknown
    assert json.loads((run.path / "run.json").read_bytes())["parent"] == files.sha256(parent / "model.safetensors")
    (parent / "model.safetensors").unlink()  # Resuming needs no parent.
    assert seq2seq.train(changed(config, train__max_steps=3)).steps == 3


def test_with_no_languages_the_likelier_prefix_is_taken(t5, tmp_path):
    run = seq2seq.train(config_for(tmp_path, t5[0]))
    prefixes = ["", "translate English to German:"]
    sources, targets = zip(*toy_pairs(60)[::7], strict=True)
    plain = seq2seq.train(config_for(tmp_path / "plain", t5[0], data__task_prefix="")).path / "checkpoints/step-0"
    scores = [sum(seq2seq.load(plain).score([f"{one} {text}" for text in sources], targets)) for one in prefixes]
    assert read_model(run.path / "model").tokenizers.source.prefix == prefixes[scores.index(max(scores))]
    assert "the task is guessed" in log_of(run)


def test_no_character_becomes_unknown_and_a_new_sign_stays_protected(parent, tmp_path):
    config = config_for(tmp_path, parent, data__target_lang="de")
    write_tsv(tmp_path / "train.tsv", [*toy_pairs(60), ("one → two", "eins → zwœlf")])
    run = seq2seq.train(config)
    assert "are unknown" not in log_of(run)
    assert read_model(run.path / "model").tokenizers.target.tokens()[-2:] == ["→", "œ"]
    assert seq2seq.load(run).translate(["two → six"])[0].count("→") == 1


def test_a_prefix_is_refused_for_any_other_parent(tmp_path):
    small_models.write_marian(tmp_path / "marian")
    with pytest.raises(seq2seq.InputError, match="is for T5 models"):
        seq2seq.train(config_for(tmp_path, tmp_path / "marian", data__task_prefix="summarize:"))
    assert not (tmp_path / "run").exists()


def test_several_target_languages_are_refused(parent, tmp_path):
    corpora = [{"path": str(tmp_path / "train.tsv"), "target_lang": language} for language in ("de", "fr")]
    with pytest.raises(seq2seq.InputError, match="into one target language"):
        seq2seq.train(config_for(tmp_path, parent, data__train=corpora, data__valid="none"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("language", "tag"), [(None, None), ("nl", ">>nld<<")])
def test_a_parent_with_language_tags_gets_one_or_says_that_it_needs_one(marian, tmp_path, language, tag):
    run = seq2seq.train(config_for(tmp_path, marian[0], data__target_lang=language))
    assert read_model(run.path / "model").tokenizers.source.default_tag == tag
    assert ("Begin each source with a language's tag" in log_of(run)) == (tag is None)


def test_a_name_is_downloaded_and_a_broken_download_leaves_nothing(parent, tmp_path, monkeypatch):
    hub, broken = needs("huggingface_hub"), {"model.safetensors"}

    def download(name, file, **options):
        assert name == "some/model"
        if file in broken:
            raise hub.errors.HTTPError("the peer closed the connection")
        return parent / file

    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    config = config_for(tmp_path, "some/model")
    with pytest.raises(seq2seq.TrainingError, match=r"model\.safetensors of some/model cannot be downloaded"):
        seq2seq.train(config)
    assert not (tmp_path / "run").exists()
    broken.clear()
    assert seq2seq.train(config).steps == 2
    Path("runs").mkdir()
    for slip in ("runs/old", "old"):  # The mock would fail on either name.
        with pytest.raises(seq2seq.InputError, match="does not exist"):
            seq2seq.train(config_for(tmp_path / "other", slip))


@pytest.mark.parametrize(
    ("given", "tokens", "rank"),
    [
        ({}, 200_000, 16),
        ({"train.max_time": "5m"}, 10**8, 16),
        ({}, 10**8, None),
        ({"train.learning_rate": 1e-4}, 200_000, None),
        ({"train.optimizer": "sgd"}, 200_000, None),
        ({"train.optimizer": "adam"}, 200_000, 16),
        ({"train.freeze": ["encoder", "decoder"]}, 200_000, None),
    ],
)
def test_a_large_parent_gets_low_rank_updates_unless_a_rate_is_given_or_there_is_much_to_learn(given, tokens, rank):
    sizes = {"model.encoder_layers": 6, "model.decoder_layers": 6, "model.dim": 512, "model.ffn_dim": 2048}
    settings = unflatten({"output": "x", "data.train": "x", "train.init_from": "x"} | sizes | given)
    corpus = sizing.CorpusStatistics(tokens // 20, tokens, tokens, 32_000, False, for_pretrained_translator=True)
    assert sizing.fit(settings, given, corpus, threads=2).get("train.lora_rank") == rank
    assert "train.lora_rank" not in sizing.fit(settings, given, corpus._replace(for_pretrained_translator=False), 2)


@pytest.mark.parametrize("marian", ["as OPUS-MT"], indirect=True)
def test_a_model_of_the_shape_of_opus_mt_gets_the_same_recipe(marian, tmp_path):
    """The config and the layout of the files are those of opus-mt-en-de, and the weights are random."""
    transformers, folder, size = needs("transformers"), tmp_path / "opus", 58101
    sizes = {"layers": 6, "ffn_dim": 2048, "attention_heads": 8}
    config = transformers.MarianConfig(
        **{f"{stack}_{key}": value for stack in ("encoder", "decoder") for key, value in sizes.items()},
        **dict.fromkeys(("pad_token_id", "decoder_start_token_id"), size - 1),
        vocab_size=size,
        d_model=512,
        max_position_embeddings=512,
        activation_function="swish",
        scale_embedding=True,
    )
    transformers.MarianMTModel(config).save_pretrained(folder)
    pieces = [token for token in json.loads((marian[0] / "vocab.json").read_bytes()) if token[:2] not in (">>", "<p")]
    tokens = [*pieces, *(f"▁w{number}" for number in range(size - len(pieces) - 1)), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    (folder / "tokenizer_config.json").write_text('{"source_lang": "en", "target_lang": "de"}')
    for name in ("source.spm", "target.spm"):
        (folder / name).write_bytes((marian[0] / name).read_bytes())

    config = config_for(tmp_path, folder, data__target_lang="fr", train__metric="loss")
    write_tsv(tmp_path / "train.tsv", [*toy_pairs(30), ("one", "einß")])
    write_tsv(tmp_path / "valid.tsv", [("one", "eins")])
    run = seq2seq.train(config)
    assert yaml.safe_load((run.path / "config.yaml").read_bytes())["train"]["lora_rank"] == 16
    assert "translates into de, and not fr" in log_of(run)
    assert "low-rank updates of 66 matrices, and the embeddings of 1 new" in log_of(run)
    before, after = events(run, "valid")
    assert after["loss"] < before["loss"]
