import json
import sys

import numpy as np
import pytest
from lxml import etree

import seq2seq
from helpers import ROOT, needs, s2s
from seq2seq.autodiff.tape import observing
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.subwords import SubwordTokenizer
from seq2seq.data.tokenizers.symbols import SymbolTokenizer
from seq2seq.plots.attention import Attention, _labels
from seq2seq.plots.network import network_of

SOURCE, TARGET = [5, 6, 7, 8, 2], [9, 10, 2]


@pytest.mark.parametrize("model", [{}, {"decoder": "lstm"}, {"decoder": "lstm", "encoder": "bilstm", "coverage": True}])
def test_the_weights_are_those_that_the_model_mixed_its_values_by(model):
    network, seen = network_of({"model": {"dim": 8, "heads": 2, "decoder_layers": 3} | model}), []
    batch = Batch(PackedSequences.of([SOURCE]), PackedSequences.of([TARGET]))
    with observing(
        lambda op, inputs, outputs: op in ("attention", "additive_attention") and seen.append((inputs, outputs))
    ):
        network.token_log_probs(batch)
    weights = network.attention_weights(batch)
    assert weights.shape == ((1, 1, 3, 5) if model else (3, 2, 3, 5))
    assert len(seen) == 3
    for place, (inputs, outputs) in enumerate(seen):  # the steps of an LSTM, or the layers of a Transformer
        if model:
            mixed = weights[0, 0, place] @ inputs[4].numpy()
        else:
            mixed = np.einsum("hts,shd->thd", weights[place], inputs[1].numpy()[:, 8:].reshape(5, 2, 4))
        np.testing.assert_allclose(mixed.ravel(), outputs[0].numpy().ravel(), atol=1e-5)


def test_a_word_for_word_translation_attends_along_the_diagonal(trained, tmp_path):
    sentence = "three one six two"
    result = s2s("visualize", "--model", trained, "--attention", sentence, "--output", tmp_path / "a.json")
    found = json.loads((tmp_path / "a.json").read_text("utf-8"))
    assert [result.stdout.strip()] == [found["translation"]] == seq2seq.load(trained).translate([sentence])
    assert (found["source"], found["target"]) == (
        [*sentence.split(), "</s>"],
        ["drei", "eins", "sechs", "zwei", "</s>"],
    )
    # A head may have another job, such as finding the word before.
    assert [0, 1, 2, 3] in np.argmax(found["weights"], -1)[0, :, :4].tolist()


def drawn(model, sentence, folder):
    s2s("visualize", "--model", model, "--attention", sentence, "--output", folder / "a.json")
    return json.loads((folder / "a.json").read_text("utf-8"))


def test_a_long_line_is_drawn_in_the_pieces_that_it_is_translated_in(trained, tmp_path):
    parts = ["one two three four five six!", "six five four three!", "two four six one three five!"] * 2
    found = drawn(trained, " ".join(parts), tmp_path)
    assert [found["translation"]] == seq2seq.load(trained).translate([" ".join(parts)])
    weights, row, column = np.array(found["weights"]), 0, 0
    for alone in (drawn(trained, part, tmp_path) for part in parts):
        rows, columns = slice(row, row + len(alone["target"])), slice(column, column + len(alone["source"]))
        assert (found["target"][rows], found["source"][columns]) == (alone["target"], alone["source"])
        np.testing.assert_allclose(weights[:, :, rows, columns], alone["weights"], atol=1e-5)
        row, column = rows.stop, columns.stop
    assert weights.shape[2:] == (row, column)
    np.testing.assert_allclose(weights.sum(3), 1, atol=1e-3)


def test_features_after_a_tab_are_drawn_as_tokens(tmp_path):
    model = ROOT / "tests/formats/v1-0.1.0/word-list"
    lemma, _, features = (model.parent / "forms.tsv").read_text("utf-8").splitlines()[1].split("\t")
    found = drawn(model, f"{lemma}\t{features}", tmp_path)
    assert found["source"] == [*lemma, *(f"⟨{name}⟩" for name in features.split(";")), "</s>"]
    assert [found["translation"]] == seq2seq.load(model).translate([f"{lemma}\t{features}"])


def test_labels_are_whole_characters():
    def labels(tokenizer, text):
        return list(_labels(tokenizer, tokenizer.encode([text])[0]).values())[:-1]

    subwords = SubwordTokenizer.train("bpe", ["sun flower flow er"] * 20, 400)
    assert labels(subwords, "sun 猫狗 suner") == ["sun", "猫", "狗", "sun-", "er"]
    assert labels(SymbolTokenizer.train("char", ["é 한글q̣"], 99), "é 한글q̣") == ["é", "␣", "한", "글", "q̣"]
    assert labels(SymbolTokenizer("word", ["a", "b"]), "a b c") == ["a", "b", "<unk>"]
    assert labels(subwords, "") == []


def attention(source):
    return Attention("", "", [*source, "</s>"], ["x", "</s>"], np.full((2, 2, 2, len(source) + 1), 0.25))


def test_labels_stay_text():
    needs("matplotlib")
    from seq2seq.plots.heatmap import heatmap

    tokens = ["<b>&", r"$\nonsense$", "猫"]
    assert set(tokens) <= {text.text for text in etree.fromstring(heatmap(attention(tokens), "svg")).iter("{*}text")}


def test_chinese_is_drawn_or_the_missing_font_is_named(monkeypatch, caplog):
    needs("matplotlib")
    from seq2seq.plots import heatmap

    def differ():  # boxes for missing letters would be alike
        return heatmap.heatmap(attention("猫"), "png") != heatmap.heatmap(attention("狗"), "png")

    with monkeypatch.context() as patch:
        patch.setattr(heatmap.font_manager, "findSystemFonts", list)
        assert not differ()
    assert "No installed font has 猫" in caplog.text
    if heatmap._fonts_for("猫")[1]:
        pytest.skip("no Chinese font is installed")
    assert differ()


def test_the_page(untrained, tmp_path, open_page):
    needs("matplotlib")
    s2s("visualize", "--model", untrained, "--attention", "<i>one</i>", "--output", tmp_path / "a.html")
    page = open_page(tmp_path / "a.html")
    assert page.locator("h1").text_content() == "<i>one</i>"
    assert page.locator("img").evaluate("image => image.naturalWidth") > 100


def test_refusals(untrained, language_run, tmp_path, monkeypatch):
    def refusal(model, sentence, name="a.png"):
        return s2s("visualize", "--model", model, "--attention", sentence, "--output", tmp_path / name, status=2).stderr

    assert "needs a sentence" in refusal(untrained, " ")
    assert "limit of 120" in refusal(untrained, "one " * 200)
    assert "must end in" in refusal(untrained, "one", "a.dot")
    assert "language model" in refusal(language_run, "one")
    monkeypatch.delitem(sys.modules, "seq2seq.plots.heatmap", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plots]"' in refusal(untrained, "one")
    assert list(tmp_path.iterdir()) == []
