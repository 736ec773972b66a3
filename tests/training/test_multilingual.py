"""Several target languages in one model."""

import json

import pytest

import seq2seq
from helpers import changed, config_file, events, s2s, toy_config, toy_pairs, write_lines, write_tsv
from seq2seq.config.loading import check
from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import open_corpora
from seq2seq.data.languages import model_name
from seq2seq.data.multilingual import balancing_weights
from seq2seq.errors import InputError
from seq2seq.storage.loaded_model import TextProfile

FRENCH = {"one": "un", "two": "deux", "three": "trois", "four": "quatre", "five": "cinq", "six": "six"}


def in_french(pairs):
    return [(source, " ".join(FRENCH[word] for word in source.split())) for source, _ in pairs]


def corpora(folder, name, german, french):
    folder.mkdir(exist_ok=True)
    return [
        {"path": str(write_tsv(folder / f"{name}.{lang}.tsv", pairs)), "source_lang": "en", "target_lang": lang}
        for lang, pairs in (("de", german), ("fr", french))
    ]


def config_of(folder, **settings):
    valid = toy_pairs(20, seed=1)
    data = {
        "data__train": corpora(folder, "train", toy_pairs(800), in_french(toy_pairs(200))),
        "data__valid": corpora(folder, "valid", valid, in_french(valid[:10])),
    }
    return toy_config(folder, **data | settings)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    config = config_of(tmp_path_factory.mktemp("multilingual"), train__max_steps=200)
    seq2seq.train(config)
    return config


@pytest.mark.parametrize(("asked", "words"), [("de", "zwei drei"), ("fr_FR", "deux trois"), ("French", "deux trois")])
def test_it_writes_the_language_that_is_asked_for(config, asked, words):
    output = s2s("test", "--model", config["output"], "--target-lang", asked, input="two three two three\n\n").stdout
    assert set(output.split()) == set(words.split())
    assert output.endswith("\n\n")


def test_a_missing_or_unknown_language_is_refused_with_the_choices(config):
    model = seq2seq.load(config["output"])
    for call in (
        lambda **options: model.translate(["one"], **options),
        lambda **options: model.score(["one"], ["eins"], **options),
        lambda **options: model.learn(["one"], ["eins"], **options),
        lambda **options: model.evaluate(["one"], ["eins"], **options),
    ):
        with pytest.raises(InputError, match="--target-lang: de, fr"):
            call()
        with pytest.raises(InputError, match=r"no language 'it'\. It has: de, fr"):
            call(target_lang="it")


def test_scores_go_by_the_language(config):
    model, source, targets = seq2seq.load(config["output"]), ["one two three"] * 2, ["eins zwei drei", "un deux trois"]
    as_german, as_french = (model.score(source, targets, target_lang=lang) for lang in ("de", "fr"))
    assert as_german[0] > as_german[1] + 1
    assert as_french[1] > as_french[0] + 1


def test_each_language_is_scored_and_counts_alike(config):
    scores = json.loads(s2s("valid", "--config", config_file(config), "--beam", 1, "--json").stdout)
    de, fr = scores["languages"].values()
    assert (de["sentences"], fr["sentences"], scores["sentences"]) == (20, 10, 30)
    assert scores["chrf"] == pytest.approx((de["chrf"] + fr["chrf"]) / 2)
    assert seq2seq.train(config).scores["languages"]["fr"]["chrf"] == pytest.approx(fr["chrf"])
    assert events(config["output"], "valid")[-1]["languages"].keys() == {"de", "fr"}
    alone = s2s("valid", "--config", config_file(config), "--beam", 1, "--json", "--target-lang", "fr").stdout
    assert json.loads(alone) == fr
    assert "\n  fr: BLEU" in s2s("valid", "--config", config_file(config)).stdout


def test_a_catalogue_names_its_own_language(config, tmp_path):
    header = 'msgid ""\nmsgstr "Language: fr\\nContent-Type: text/plain; charset=UTF-8\\n"\n'
    path = write_lines(tmp_path / "app.po", [header, 'msgid "two two two"', 'msgstr ""'])
    assert 'msgstr "deux' in seq2seq.load(config["output"]).translate_document(path).content.decode()


def test_the_tag_is_no_word_of_the_source(config):
    model = seq2seq.load(config["output"])
    (result,) = model.search(["one two three"], target_lang="fr", glossary={"one": "cinq"}, alignment=True)
    assert "cinq" in result.text
    assert {source for source, _ in result.alignment} <= {0, 1, 2}


@pytest.mark.parametrize("tokenizer", ["bpe", "char"])
def test_a_held_out_source_is_validated_in_every_language(tmp_path, tokenizer):
    pairs = toy_pairs(200, lengths=(6, 7))
    train = corpora(tmp_path, "both", pairs, in_french(pairs))
    config = config_of(tmp_path, data__train=train, data__valid=None, data__tokenizer=tokenizer, train__max_steps=1)
    by_language = seq2seq.train(config).scores["languages"]
    assert by_language["de"]["sentences"] == by_language["fr"]["sentences"] == len(dict(pairs)) // 20
    assert seq2seq.train(changed(config, train__max_steps=2)).steps == 2


def test_a_small_language_is_drawn_by_the_square_root_of_its_size(tmp_path):
    path = str(write_tsv(tmp_path / "a.tsv", toy_pairs(1)))
    listed = [{"path": path, "target_lang": lang} for lang in ("de", "German", "fr")]
    train, _, _ = open_corpora(check(DataSettings, {"train": listed}))
    assert balancing_weights(train, [600, 300, 100]) == [1, 1, 3]
    assert balancing_weights(train, [60_000, 0, 10]) == [1, 1, 10]
    train, _, _ = open_corpora(check(DataSettings, {"train": [listed[0], path]}))
    assert balancing_weights(train, [600, 10]) == [1, 1]


def test_one_target_language_needs_no_tag(tmp_path):
    train = [one | {"target_lang": "de"} for one in corpora(tmp_path, "a", toy_pairs(50), toy_pairs(50, seed=3))]
    train[1]["source_lang"] = "nl"
    run = seq2seq.train(toy_config(tmp_path, data__train=train, train__max_steps=1))
    text = json.loads((run.path / "model/config.json").read_bytes())["text"]
    assert (text["source_lang"], text["target_lang"], "target_langs" in text) == (None, "de", False)


def test_a_corpus_without_its_language_is_refused_before_anything_is_written(tmp_path):
    config = config_of(tmp_path, data__valid=str(write_tsv(tmp_path / "bare.tsv", toy_pairs(5))))
    with pytest.raises(InputError, match=r"Give .*bare\.tsv a target_lang"):
        seq2seq.train(config)
    assert not (tmp_path / "run").exists()


def test_the_languages_cannot_change_on_resume(config):
    swapped = [one | {"target_lang": lang} for one, lang in zip(config["data"]["train"], ("fr", "de"), strict=True)]
    with pytest.raises(InputError, match=r"target languages in data\.train"):
        seq2seq.train(changed(config, data__train=swapped))


def test_fine_tuning_keeps_the_parents_languages_and_may_add_one(config, tmp_path):
    child = toy_config(tmp_path, train__init_from=config["output"], data__target_lang="de", train__max_steps=1)
    model = seq2seq.load(seq2seq.train(child))
    assert "deux" in model.translate(["two two two"], target_lang="fr")[0]
    child = changed(child, output=tmp_path / "dutch", data__target_lang="nl")
    with pytest.raises(InputError, match="no tag for the target language nl"):
        seq2seq.train(child)
    run = seq2seq.train(changed(child, train__extend_vocabulary=True))
    assert "de, fr, nl" in s2s("inspect", run.path).stdout


def test_languages_whose_names_begin_alike_stay_apart():
    names = ["Old English", "Old Norse", "Portuguese (Brazil)", "Portuguese (Portugal)", "sr", "sr@latin"]
    assert len(set(map(model_name, names))) == len(names)
    assert set(map(model_name, ["en", "EN_us", "English (US)", "eng"])) == {"en"}
    profile = TextProfile(target_langs={"old-norse": {}, "de": {}})
    assert [profile.for_language(name).target_lang for name in ("Old Norse", "de-CH")] == ["old-norse", "de"]
    with pytest.raises(InputError, match="no language 'Old English'"):
        profile.for_language("Old English")


def test_a_small_language_has_its_own_share_held_out(tmp_path):
    many = [(f"{source} {number}", target) for number, (source, target) in enumerate(toy_pairs(100) * 250)]
    few = [(f"{source} x{number}", target) for number, (source, target) in enumerate(in_french(toy_pairs(200)))]
    train = corpora(tmp_path, "uneven", many, few)
    plain = {"data__valid": None, "data__protections": "none", "data__tokenizer": {"type": "word", "vocab_size": 30}}
    scores = seq2seq.train(config_of(tmp_path, data__train=train, train__max_steps=1, **plain)).scores["languages"]
    assert (scores["de"]["sentences"], scores["fr"]["sentences"]) == (500, 10)


def test_a_reused_vocabulary_neither_brings_languages_nor_may_lack_them(config, tmp_path):
    single = toy_config(
        tmp_path, data__tokenizer={"path": config["output"] + "/model/symbols.json"}, train__max_steps=1
    )
    seq2seq.train(single)
    assert seq2seq.train(changed(single, train__max_steps=2)).steps == 2
    words = {"type": "word", "path": str(write_lines(tmp_path / "words.txt", FRENCH))}
    with pytest.raises(InputError, match="cannot tell the target languages apart"):
        seq2seq.train(config_of(tmp_path / "several", data__tokenizer=words))
