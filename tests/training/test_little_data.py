"""Features, synthetic corpora, and a vocabulary that grows."""

import json

import numpy as np
import pytest

import seq2seq
from helpers import changed, read_pairs, s2s, toy_config, toy_pairs, write_lines, write_tsv
from seq2seq.data.store import TokenStore
from seq2seq.errors import InputError
from seq2seq.storage.model_folder import read_model
from seq2seq.text.special_tokens import SYNTHETIC

ENDINGS = {"V;PRS;3": "s", "V;PST": "ed", "V.PTCP;PRS": "ing"}
LEMMAS = [a + b + c for a in "bdklmp" for b in "aeiou" for c in "lnr"]


def stored_sources(run):
    manifest = json.loads((run / "data/manifest.json").read_text())
    real = sum(manifest["corpus_sizes"])
    store, decode = (
        TokenStore(run / "data", [real + manifest["made_up"]]),
        read_model(run / "model").tokenizers.source.decode,
    )
    return [decode(store.source.gather(np.array([pair])).ids[:-1].tolist()) for pair in range(real)]


def test_features_are_read_from_any_table(tmp_path):
    expected = [("go⟨V⟩⟨PST⟩⟨old_use⟩", "went")]
    table = write_lines(tmp_path / "t.tsv", ["form\tlemma\ttags\tnote", "went\tgo\tV; PST;\told use"])
    records = write_lines(tmp_path / "t.jsonl", ['{"lemma": "go", "tags": "V;PST", "note": "old use", "form": "went"}'])
    bare = write_lines(tmp_path / "bare.tsv", ["go\twent\tV;PST;old use"])
    assert (
        read_pairs(table, columns="lemma+tags+note,form")
        == read_pairs(records, columns="lemma+tags+note,form")
        == expected
    )
    assert read_pairs(bare, columns="1+3,2") == expected
    assert read_pairs(write_lines(tmp_path / "c.tsv", ["C++\tC", "a\tb"]), columns="C++,C") == [("a", "b")]


@pytest.mark.parametrize(
    ("bundle", "remedy"),
    [
        ("V.PST", "V;PST"),
        ("V.PST.3.SG", "V;PST;3;SG"),
        ("V;PST.3SG", "PST;3SG"),
        ("Tense=Past|Case=Acc,Dat", "Tense=Past;Case=Acc,Dat"),
        ("+V+Past+3Sg", "V;Past;3Sg"),
        ("V-PST-3", "V;PST;3"),
        ("N;IN+ESS;SG", None),
        ("past tense; third person singular", None),
        ("v, pst", "v;pst"),
        ("V.PTCP PST SG", "V.PTCP;PST;SG"),
        ("V.PTCP;PST", None),
        ("past tense", None),
        ("PST", None),
    ],
)
def test_features_with_another_separator_get_a_warning(tmp_path, bundle, remedy):
    table = write_lines(tmp_path / "forms.tsv", [f"{one}\t{one}ed\t{bundle}" for one in LEMMAS])
    config = toy_config(tmp_path, data__train=table, data__valid=None, data__columns="1+3,2", train__max_steps=1)
    trained = (seq2seq.train(config).path / "train.log").read_text("utf-8")
    for said in (trained, s2s("check", "--data", table, "--columns", "1+3,2").stderr):
        assert (f"write it as {remedy}," in said) if remedy else ("is read as one feature" not in said)


@pytest.mark.parametrize(
    ("gloss", "is_named"), [("V.PST.3", True), ("v.pst", True), ("to walk", False), ("lesson3", False)]
)
def test_a_column_of_glosses_that_is_not_read_is_named(tmp_path, gloss, is_named):
    table = write_lines(tmp_path / "forms.csv", ["Lemma,Form,Gloss", *(f"{one},{one}ed,{gloss}" for one in LEMMAS)])
    assert ("column 3 seems to hold features" in s2s("check", "--data", table).stderr) == is_named


@pytest.mark.parametrize("augment", ["auto", "none"])
def test_the_log_names_the_characters_that_a_model_of_words_lacks(tmp_path, augment):
    table = write_lines(tmp_path / "forms.tsv", [f"{one}\t{one}ed\tV;PST" for one in LEMMAS])
    config = toy_config(tmp_path, data__train=table, data__valid=None, data__tokenizer=None, data__columns="1+3,2")
    run = seq2seq.train(changed(config, data__augment=augment, train__max_steps=1)).path
    said = s2s("test", "--model", run, input="Bal\tV;PST\nbał\tV;PST\nbal\tV;FUT\n").stderr
    assert "never seen these characters: 'B' 'ł'." in said
    assert "these characters" not in s2s("test", "--model", run, input="bal\tV;FUT\n").stderr


@pytest.mark.parametrize("tokenizer", [None, "bpe", "word"])
def test_a_feature_is_one_token_and_no_held_out_lemma_is_trained_on(tmp_path, tokenizer):
    table = write_lines(
        tmp_path / "forms.tsv", [f"{one}\t{one}{end}\t{tags}" for one in LEMMAS for tags, end in ENDINGS.items()]
    )
    config = toy_config(tmp_path, data__train=table, data__valid=None, data__tokenizer=tokenizer, data__columns="1+3,2")
    run = seq2seq.train(changed(config, train__max_steps=1)).path
    source = read_model(run / "model").tokenizers.source
    with_features, bare = source.encode(["bal⟨V.PTCP⟩⟨PRS⟩", "bal"])
    assert len(with_features) == len(bare) + 2
    held = (run / "data/valid.source").read_text("utf-8").splitlines()
    assert len(held) == len(LEMMAS) // 20 * len(ENDINGS)
    assert {one[:3] for one in stored_sources(run)} == set(LEMMAS) - {one[:3] for one in held}

    model = seq2seq.load(run)
    assert model.score(["bal\tV;PST"], ["baled"]) == model.score(["bal⟨V⟩⟨PST⟩"], ["baled"])
    sides = [
        "--source",
        write_lines(tmp_path / "s", ["bal\tV;PST"]),
        "--target",
        write_lines(tmp_path / "t", ["baled"]),
    ]
    assert float(s2s("score", "--model", run, *sides).stdout) == pytest.approx(
        model.score(["bal\tV;PST"], ["baled"])[0]
    )
    assert tokenizer == "bpe" or "never seen" in s2s("test", "--model", run, input="bal\tV;FUT").stderr
    by_columns = s2s("test", "--model", run, "--columns=1+3", "--format=jsonl", input="bal\t\tV;PST\n").stdout
    assert json.loads(by_columns)["translation"] == model.translate(["bal\tV;PST"])[0]
    assert "trained with features" in s2s("test", "--model", run, "--columns=1", input="a\tb\n", status=2).stderr


def test_a_synthetic_corpus_is_tagged_and_never_held_out(tmp_path):
    real, made = toy_pairs(100, lengths=(5, 6)), toy_pairs(300, seed=5, lengths=(8, 9))
    corpora = [
        str(write_tsv(tmp_path / "real.tsv", real)),
        {"path": str(write_tsv(tmp_path / "made.tsv", made + real)), "synthetic": True},
    ]
    config = toy_config(tmp_path, data__train=corpora, data__valid=None, train__max_steps=1)
    run = seq2seq.train(config).path
    held, sources = set((run / "data/valid.source").read_text().splitlines()), stored_sources(run)
    assert held
    assert held <= dict(real).keys()
    assert [one[2:] for one in sources if one[0] == SYNTHETIC] == [
        source for source, _ in made + real if source not in held
    ]
    corpora[1]["synthetic"] = False
    with pytest.raises(InputError, match="synthetic marks"):
        seq2seq.train(changed(config, data__train=corpora))


@pytest.mark.parametrize("tokenizer", ["bpe", "unigram", "char", {"source": "char", "target": "word"}], ids=str)
def test_an_extended_vocabulary_keeps_the_parents_tokens_and_embeddings(tmp_path, tokenizer):
    parent = seq2seq.train(toy_config(tmp_path / "a", data__tokenizer=tokenizer, train__max_steps=2)).path
    pairs = write_tsv(tmp_path / "new.tsv", [(f"{source} ж", f"{target} ʒ") for source, target in toy_pairs(50)])
    settings = {
        "train__init_from": parent,
        "train__extend_vocabulary": True,
        "train__learning_rate": 0,
        "train__max_steps": 2,
    }
    config = toy_config(tmp_path / "b", data__train=pairs, data__tokenizer=None, **settings)
    old, new = read_model(parent / "model"), read_model(seq2seq.train(config).path / "model")
    for before, after, letter in (
        (old.tokenizers.source, new.tokenizers.source, "ж"),
        (old.tokenizers.target, new.tokenizers.target, "ʒ"),
    ):
        assert after.tokens()[: before.size] == before.tokens()
        assert after.encode(["one zwei"]) == before.encode(["one zwei"])
        ids = after.encode([letter])[0][:-1]
        assert after.tokens()[ids[-1]] == after.decode(ids) == letter
    for name, parameter in old.network.parameters().items():
        np.testing.assert_array_equal(new.network.parameters()[name].numpy()[: len(parameter)], parameter.numpy())
    assert seq2seq.train(changed(config, train__max_steps=3)).steps == 3
