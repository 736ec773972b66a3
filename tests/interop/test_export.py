import subprocess
import sys

import pytest

import seq2seq
from helpers import needs, s2s, toy_config, toy_pairs
from seq2seq.interop import ctranslate2

pytestmark = pytest.mark.usefixtures("_installed")


@pytest.fixture
def _installed():
    needs("ctranslate2")


def export(model, folder, status=0):
    return s2s("export", "--model", model, "--format", "ctranslate2", "--output", folder / "export", status=status)


def example(folder, text):
    # Without PyTorch, which CTranslate2 would take seconds to import for its converters.
    code = "import runpy, sys; sys.modules.update(torch=None, transformers=None); runpy.run_path(sys.argv[1])"
    return subprocess.check_output(
        [sys.executable, "-c", code, folder / "export/example.py"], input=text.encode()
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
    monkeypatch.setattr(ctranslate2, "_ACTIVATIONS", dict.fromkeys(ctranslate2._ACTIVATIONS, "Tanh"))
    assert "is not kept" in export(trained, tmp_path, status=1).stderr
    assert not any(tmp_path.iterdir())
