import pytest
import yaml

import seq2seq
from helpers import changed, events, toy_config, toy_pairs, write_tsv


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
