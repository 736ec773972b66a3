"""A run goes on with the data that it began with, though today's readers would take that otherwise."""

import shutil

import pytest

import seq2seq
from helpers import changed, checkpoint_steps, toy_config, toy_pairs, write_lines, write_tsv


def test_kinds_of_file_that_were_passed_over_stay_out(tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    write_tsv(folder / "a.tsv", toy_pairs(100))
    config = toy_config(tmp_path, data__train=folder, train__max_steps=1)
    seq2seq.train(config)
    write_lines(folder / "b.src", ["one"])
    write_lines(folder / "b.tgt", ["eins"])
    (folder / "c.json").write_text('{"one two": "eins zwei"}')
    assert seq2seq.train(changed(config, train__max_steps=2)).steps == 2
    write_tsv(folder / "d.tsv", toy_pairs(1))
    with pytest.raises(seq2seq.InputError, match="has changed"):
        seq2seq.train(changed(config, train__max_steps=3))


def test_an_unclear_table_is_read_again_by_its_first_columns(tmp_path, monkeypatch):
    table = write_lines(
        tmp_path / "a.tsv", [f"{source}\t{target}\t{target.title()}" for source, target in toy_pairs(99)]
    )
    config = toy_config(tmp_path, data__train=table, data__valid=table, train__max_steps=1)
    with monkeypatch.context() as earlier:
        earlier.setattr("seq2seq.data.readers.layout._require_plain_choice", lambda *_: None)
        run = seq2seq.train(config)
    shutil.rmtree(run.path / "data")
    assert seq2seq.train(changed(config, train__max_steps=2)).steps == 2


def test_a_corpus_that_now_has_fewer_pairs_damages_no_checkpoint(tmp_path, monkeypatch):
    table = write_tsv(tmp_path / "a.tsv", [*toy_pairs(10), *[("one", "#N/A")] * 90])
    settings = {"train__batch_tokens": None, "train__batch_sentences": 30, "train__max_steps": 2}
    config = toy_config(tmp_path, data__train=table, **settings)
    with monkeypatch.context() as earlier:
        earlier.setattr("seq2seq.data.readers.missing.SPELLINGS", frozenset())
        run = seq2seq.train(config)
    shutil.rmtree(run.path / "data")
    seq2seq.train(changed(config, train__max_steps=3))
    assert checkpoint_steps(run) == [2, 3]
