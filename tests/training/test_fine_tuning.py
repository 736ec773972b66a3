import pytest
import yaml

import seq2seq
from helpers import changed, events, toy_config, toy_pairs, write_tsv
from seq2seq.data import survey
from seq2seq.storage.model_folder import read_model


def child_config(tmp_path, parent, **settings):
    return toy_config(tmp_path, model=None, data__tokenizer=None, train__init_from=parent, **settings)


def test_it_starts_from_the_parent_gently_and_never_ends_worse(tmp_path, trained):
    nonsense = write_tsv(tmp_path / "new.tsv", [(source, "nein nein") for source, _ in toy_pairs(600)])
    run = seq2seq.train(child_config(tmp_path, trained, data__train=nonsense, train__max_steps=150))
    first, last = events(run, "valid")
    assert (first["step"], first["bleu"]) == (0, max(event["bleu"] for event in events(trained, "valid")))
    assert last["bleu"] < first["bleu"]
    assert seq2seq.load(run).score(["one"], ["eins"]) == seq2seq.load(trained).score(["one"], ["eins"])
    assert (run.path / "model/tokenizer.model").read_bytes() == (trained / "model/tokenizer.model").read_bytes()
    resolved = yaml.safe_load((run.path / "config.yaml").read_text())
    assert (resolved["model"]["dim"], resolved["train"]["learning_rate"]) == (32, pytest.approx(0.0006))


def test_new_characters_are_counted_and_resuming_needs_no_parent(tmp_path, capsys):
    parent = seq2seq.train(toy_config(tmp_path / "parent", data__tokenizer="char"))
    config = child_config(
        tmp_path, parent.path, data__train=write_tsv(tmp_path / "new.tsv", [("one ж", "eins жж")] * 5)
    )
    seq2seq.train(config)
    assert "15 tokens of the training text are not in the vocabulary" in capsys.readouterr().err
    parent.path.rename(tmp_path / "gone")
    assert seq2seq.train(changed(config, train__max_steps=25)).steps == 25


def test_another_architecture_is_refused(tmp_path, trained):
    for setting in ({"model__dim": 64}, {"model__preset": "small"}):
        with pytest.raises(seq2seq.InputError, match=r"but the model in train\.init_from has"):
            seq2seq.train(child_config(tmp_path, trained, **setting))


def added_tokens(tmp_path, tokenizer, rows, **settings):
    """Extend a parent's vocabulary by these rows of a table, and return the tokens that each side gains."""
    parent = seq2seq.train(toy_config(tmp_path / "parent", data__tokenizer=tokenizer, train__max_steps=1)).path
    (tmp_path / "new.tsv").write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
    settings |= {"data__train": tmp_path / "new.tsv", "data__valid": "none", "train__max_steps": 1}
    child = seq2seq.train(child_config(tmp_path, parent, train__extend_vocabulary=True, **settings)).path
    old, new = (read_model(run / "model").tokenizers for run in (parent, child))
    return set(new.source.tokens()[old.source.size :]), set(new.target.tokens()[old.target.size :])


@pytest.mark.parametrize(
    ("tokenizer", "symbols"), [("char", "жя"), ("bpe", "жя"), ("unigram", "жя"), ("word", ["oneж", "einsя"])]
)
def test_an_extension_adds_features_whole_and_not_their_letters(tmp_path, tokenizer, symbols):
    source, _ = added_tokens(tmp_path, tokenizer, [("oneж", "einsя", "V;PST;3")] * 5, data__columns="1+3,2")
    assert source == {*symbols, "⟨V⟩", "⟨PST⟩", "⟨3⟩"}


def test_an_extension_of_words_adds_no_letters_and_keeps_the_sides_apart(tmp_path):
    tokenizer = {"source": "word", "target": "word"}
    assert added_tokens(tmp_path, tokenizer, [("one seven", "eins sieben")] * 5) == ({"seven"}, {"sieben"})


@pytest.mark.parametrize("tokenizer", ["char", "bpe", "word"])
def test_an_extension_sees_the_whole_of_a_large_corpus(tmp_path, monkeypatch, tokenizer):
    monkeypatch.setattr(survey, "SAMPLE_PAIRS", 20)
    rows = [("one", chr(0x4E00 + i) * 2, f"F{i}") for i in range(100)]
    source, _ = added_tokens(tmp_path, tokenizer, rows, data__columns="1+3,2")
    symbols = {target if tokenizer == "word" else target[0] for _, target, _ in rows}
    assert source == symbols | {f"⟨{feature}⟩" for _, _, feature in rows}
