import subprocess
import sys

import pytest

import seq2seq
from helpers import needs, s2s, toy_config, toy_pairs
from seq2seq import nn
from seq2seq.interop import ctranslate2_specs

pytestmark = pytest.mark.usefixtures("_installed")


@pytest.fixture
def _installed():
    needs("ctranslate2")


def export(model, folder, status=0):
    return s2s("export", "--model", model, "--format", "ctranslate2", "--output", folder / "export", status=status)


def example(folder, text, *arguments):
    # Without PyTorch, which CTranslate2 would take seconds to import for its converters.
    code = "import runpy, sys; sys.modules.update(torch=None, transformers=None); runpy.run_path(sys.argv.pop(1))"
    return subprocess.check_output(
        [sys.executable, "-c", code, folder / "export/example.py", *arguments], input=text.encode()
    ).decode()


def test_the_example_translates_as_we_do(trained, tmp_path):
    export(trained, tmp_path)
    sources = [source for source, _ in toy_pairs(10, seed=3)]
    assert example(tmp_path, "\n".join(sources)).splitlines() == seq2seq.load(trained).translate(sources)


@pytest.mark.parametrize(
    "settings",
    [
        {"model__positions": "rotary", "model__activation": "silu", "data__lowercase": True},
        {
            "model__positions": "sinusoidal",
            "model__embedding_dim": 12,
            "data__tokenizer": {"source": "char", "target": "word"},
        },
    ],
    ids=["rotary", "narrow embeddings"],
)
def test_other_models_pass_their_own_check(tmp_path, settings):
    config = toy_config(tmp_path, **settings)
    with (tmp_path / "train.tsv").open("a") as file:
        file.write("one </s>\t<unk> </s>\n")
    assert "agree within" in export(seq2seq.train(config).path, tmp_path).stderr
    assert example(tmp_path, "One two\n").count("\n") == 1


@pytest.mark.parametrize("pre_norm", [True, False], ids=["pre-norm", "post-norm"])
def test_the_standard_transformer_translates_the_same_there(tmp_path, pre_norm):
    standard = {"model__norm": "layer", "model__bias": True, "model__positions": "sinusoidal"}
    run = seq2seq.train(toy_config(tmp_path, model__pre_norm=pre_norm, train__max_steps=100, **standard))
    export(run.path, tmp_path)
    sources = [source for source, _ in toy_pairs(20, seed=3)]
    translator = needs("ctranslate2").Translator(str(tmp_path / "export"))
    tokens, suppressed = [source.split() for source in sources], [["<unk>"], ["<s>"]]
    theirs = translator.translate_batch(tokens, beam_size=1, max_decoding_length=12, suppress_sequences=suppressed)
    ours = seq2seq.load(run.path).translate(sources, beam=1, max_length=12)
    assert [" ".join(result.hypotheses[0]) for result in theirs] == ours


def test_the_model_of_a_plugin_is_refused(tmp_path):
    @seq2seq.register_model("not-for-export")
    class Own(nn.EncoderDecoder):
        pass

    run = seq2seq.train(toy_config(tmp_path, model__type="not-for-export", train__max_steps=1))
    assert "of the type 'not-for-export', whose code is in a plugin" in export(run.path, tmp_path, status=2).stderr
    assert not (tmp_path / "export").exists()


def test_an_imported_marian_goes_out_again(marian, tmp_path):
    s2s("import", marian[0], "--output", tmp_path / "model", "--target-lang=deu")
    export(tmp_path / "model", tmp_path)
    first, second = example(tmp_path, "one two\n>>deu<< one two\n").splitlines()
    assert first == second


def test_a_language_model(gpt2, tmp_path):
    s2s("import", gpt2[0], "--output", tmp_path / "model")
    export(tmp_path / "model", tmp_path)
    assert example(tmp_path, "eins zwei").startswith(
        seq2seq.load(tmp_path / "model").sample("eins zwei", 5, top_k=1).rstrip("\ufffd")
    )


def test_a_recurrent_model_is_refused(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, model__encoder="bilstm", train__max_steps=1))
    assert "has no recurrent layers" in export(run.path, tmp_path, status=2).stderr


def test_an_export_that_computes_otherwise_is_not_kept(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(ctranslate2_specs, "_ACTIVATIONS", dict.fromkeys(ctranslate2_specs._ACTIVATIONS, "Tanh"))
    assert "is not kept" in export(trained, tmp_path, status=1).stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("tokenizer", ["bpe", "word"])
def test_the_example_of_a_multilingual_model_takes_the_language(tmp_path, tokenizer):
    train = [{"pairs": [("one two", text)] * 40, "target_lang": lang} for lang, text in (("de", "ja"), ("fr", "oui"))]
    config = toy_config(tmp_path, data__train=train, data__valid="none", data__tokenizer=tokenizer, train__max_steps=60)
    export(seq2seq.train(config).path, tmp_path)
    assert [example(tmp_path, "one two", lang) for lang in ("de", "fr")] == ["ja\n", "oui\n"]
