"""`Model.search` and its relatives do all that `s2s test` and `s2s valid` do."""

import json
import re

import numpy as np
import pytest

import seq2seq
from catalogues import header
from helpers import ROOT, SAMPLES, s2s, toy_pairs, write_lines, write_tsv
from s2s_cli.main import main
from seq2seq.inference.keywords import NAMES, check_keywords

SOURCES, TARGETS = map(list, zip(*toy_pairs(12, seed=5), strict=True))
LANGUAGE_MODEL = ROOT / "tests/formats/v1/prose"


def jsonl(model, lines, *options):
    output = s2s("test", "--model", model, "--format=jsonl", *options, input="\n".join(lines) + "\n").stdout
    return [json.loads(line) for line in output.splitlines()]


def test_python_takes_every_decoding_option_of_the_command():
    about_files = {"model", "config", "plugin", "plugins", "input", "output", "columns", "format"}
    about_files |= {"in_place", "plain_lines", "as_json", "redraft"}
    assert {option.name for option in main.commands["test"].params} - about_files - {"threads", "device"} == {*NAMES}


def test_results_are_those_of_the_command(taught, tmp_path):
    lines = ["one two %s three", "", "six  six", "four :x five"]
    glossary, memory = {"two": "zwo"}, {"six six": "66"}
    files = [write_tsv(tmp_path / name, pairs.items()) for name, pairs in (("g.tsv", glossary), ("m.tsv", memory))]
    model = seq2seq.load(taught)
    results = model.search(lines, nbest=2, protect=":x", glossary=glossary, memory=memory)
    assert results == model.search(lines, nbest=2, protect=[":x"], glossary=files[0], memory=str(files[1]))
    assert [result.text for result in results[1:3]] == ["", "66"]
    assert {"zwo", "%s"} <= set(re.findall("zwo|%s", results[0].text))

    printed = jsonl(taught, lines, "--nbest=2", "--protect=:x", "--glossary", files[0], "--memory", files[1])
    for line, result, record in zip(lines, results, printed, strict=True):
        nbest = [{"translation": one.text, "score": round(one.score, 6)} for one in result.nbest]
        advice = {"confidence": result.confidence, "warnings": result.warnings}
        assert record == {"source": line, **nbest[0], "nbest": nbest, **advice}
        best = result.nbest[0]
        assert (result.source, result.text, result.score, result.alignment) == (line, best.text, best.score, None)


def test_a_candidate_is_no_tuple_and_cannot_be_changed(untrained):
    (candidate,) = seq2seq.load(untrained).search(["one"])[0].nbest
    with pytest.raises(TypeError):
        tuple(candidate)
    with pytest.raises(AttributeError):
        candidate.text = "eins"


def test_none_stands_for_the_default_beam_and_length_penalty(untrained):
    model, unset = seq2seq.load(untrained), {"beam": None, "length_penalty": None}
    assert model.search(SOURCES, **unset) == model.search(SOURCES, beam=5, length_penalty=1.0)
    assert model.evaluate(SOURCES, TARGETS, **unset) == model.evaluate(SOURCES, TARGETS)


def test_only_the_options_that_were_given_are_passed_on(untrained, tmp_path, monkeypatch):
    seen = []

    def record(keywords):
        seen.append({name: value for name, value in keywords.items() if value is not None})
        check_keywords(keywords)

    monkeypatch.setattr("seq2seq.inference.model.check_keywords", record)
    data = write_tsv(tmp_path / "test.tsv", [("one", "eins")])
    s2s("test", "--model", untrained, input="one\n")
    s2s("valid", "--model", untrained, "--data", data, "--beam=5")
    s2s("compare", untrained, "--data", data, "--length-penalty=1")
    seq2seq.load(untrained).translate(["one"])
    assert seen == [{}, {"beam": 5}, {"length_penalty": 1.0}, {"split_sentences": False}]


def test_split_sentences_takes_any_kind_of_boolean(untrained):
    model, lines = seq2seq.load(untrained), ["one two! three four!"]
    whole, split = model.search(lines, raw=True), model.search(lines, raw=True, split_sentences=True)
    assert whole != split
    assert [model.search(lines, raw=True, split_sentences=value) for value in (0, 1, np.True_)] == [whole, split, split]


def test_a_mapping_may_offer_several_translations(trained):
    model = seq2seq.load(trained)
    assert model.translate(["one two three"], glossary={"two": ["zwo", "zwei"]}) == ["eins zwei drei"]
    assert model.translate(["a %s"], memory={"a %s": ["b", "c %s"]}, placeholders=True) == ["c %s"]
    assert model.translate(["one two three"], glossary={}, memory={"": ""}) == ["eins zwei drei"]


@pytest.mark.parametrize(
    ("line", "options", "warnings"),
    [
        ("one two three", {}, []),
        ("one two three", {"max_length": 2}, ["truncated"]),
        ("one two three four five six " * 16, {}, ["long_source"]),
        ("{n, plural, other {a}}", {"placeholders": True}, ["untranslated"]),
        ("one two three", {"placeholders": True, "memory": {"one two three": "%s"}}, ["memory_mismatch"]),
    ],
)
def test_warnings_are_short_codes(trained, line, options, warnings):
    (result,) = seq2seq.load(trained).search([line], **options)
    assert repr(result.warnings) == repr(warnings)  # They are plain strings.


def test_a_line_may_have_several_warnings():
    (result,) = seq2seq.load(ROOT / "tests/formats/v1-0.1.0/lstm").search(["one two ß"], glossary={"two": "ß"})
    assert {"term_missing", "unknown_token"} <= set(result.warnings)


def test_a_stream_answers_each_batch_before_it_reads_the_next(trained):
    batches = iter([SOURCES[:5], [], SOURCES[5:]])
    stream = seq2seq.load(trained).search_stream(batches)
    assert [result.source for result in next(stream)] == SOURCES[:5]
    assert next(batches) == []
    assert [result.source for results in stream for result in results] == SOURCES[5:]


def test_a_document_is_filled_as_by_the_command(trained, tmp_path):
    (path := tmp_path / "new.po").write_text(header() + 'msgid "one two three"\nmsgstr ""\n')
    filled = seq2seq.load(trained).translate_document(path, beam=2).content
    assert filled == s2s("test", "--model", trained, "--input", path, "--beam=2").stdout_bytes
    assert b'msgstr "eins zwei drei"' in filled


def test_evaluate_gives_the_scores_of_valid(untrained, tmp_path):
    model, others = seq2seq.load(untrained), seq2seq.load(untrained).translate(SOURCES, beam=2)
    source, first, second = (
        write_lines(tmp_path / name, lines) for name, lines in {"s": SOURCES, "t": TARGETS, "u": others}.items()
    )
    command = "valid", "--model", untrained, "--json", "--beam=2", "--source", source, "--target", first
    assert model.evaluate(iter(SOURCES), TARGETS, beam=2) == json.loads(s2s(*command).stdout)
    both = json.loads(s2s(*command, "--target", second).stdout)
    assert both["accuracy"] == 1
    assert model.evaluate(SOURCES, list(zip(TARGETS, others, strict=True)), beam=2) == both
    assert model.evaluate(SOURCES, [TARGETS, others], beam=2) == both


def valid(model, folder, *options):
    """Return the scores of `s2s valid`, with the objects of its file of items under `items`."""
    printed = s2s("valid", "--model", model, "--json", "--format=jsonl", "--output", folder / "items", *options).stdout
    items = (folder / "items").read_text("utf-8").splitlines()
    return json.loads(printed) | {"items": [json.loads(item) for item in items]}


def test_evaluate_gives_the_items_of_valid_from_lists_and_from_files(untrained, tmp_path):
    model, others = seq2seq.load(untrained), TARGETS[::-1]
    source, first, second = (
        write_lines(tmp_path / name, lines) for name, lines in {"s": SOURCES, "t": TARGETS, "u": others}.items()
    )
    expected = valid(untrained, tmp_path, "--beam=2", "--source", source, "--target", first, "--target", second)
    assert model.evaluate(SOURCES, [TARGETS, others], beam=2, items=True) == expected
    assert model.evaluate_corpus(source, first, second, beam=2, items=True) == expected
    del expected["items"]
    assert model.evaluate_corpus(source, first, second, beam=2) == expected


def test_evaluate_corpus_keeps_the_placeholders_of_a_catalogue_as_valid_does(untrained, tmp_path):
    scores = seq2seq.load(untrained).evaluate_corpus(SAMPLES / "sample.po", items=True)
    assert scores == valid(untrained, tmp_path, "--data", SAMPLES / "sample.po")
    assert [item["translation"].count("%d") for item in scores["items"] if "%d" in item["source"]] == [1, 1]


def test_a_corpus_is_read_by_the_columns_and_the_encoding_that_are_given(trained, tmp_path):
    model, table = seq2seq.load(trained), tmp_path / "reversed.tsv"
    table.write_text("".join(f"{t}\t{s}\n" for s, t in zip(SOURCES, TARGETS, strict=True)), "latin-1")
    assert list(model.score_corpus(table, columns=(2, 1), encoding="latin-1")) == model.score(SOURCES, TARGETS)
    assert model.evaluate_corpus(table, columns="2,1", encoding="latin-1") == model.evaluate(SOURCES, TARGETS)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_language_model_is_scored_on_lines_and_on_files_as_by_valid(tmp_path, precision):
    model, text = seq2seq.load(LANGUAGE_MODEL), write_lines(tmp_path / "text", SOURCES)
    printed = s2s("valid", "--model", LANGUAGE_MODEL, "--data", text, "--json", "--precision", precision)
    assert model.evaluate(SOURCES, precision=precision) == json.loads(printed.stdout)
    assert model.evaluate_corpus(text, precision=precision) == json.loads(printed.stdout)


def test_a_language_model_says_that_it_ignores_decoding_options(tmp_path):
    command = "valid", "--model", LANGUAGE_MODEL, "--data", write_lines(tmp_path / "text", SOURCES)
    plain, with_beam = s2s(*command), s2s(*command, "--beam=2")
    assert with_beam.stdout == plain.stdout
    assert "it ignores beam." in with_beam.stderr
    assert "ignores" not in plain.stderr


def test_evaluate_corpus_finds_the_validation_set_of_a_config(trained):
    model = seq2seq.load(trained)
    expected = model.evaluate_corpus(trained.parent / "valid.tsv")
    assert model.evaluate_corpus(config=trained / "config.yaml") == expected
    assert json.loads(s2s("valid", "--config", trained / "config.yaml", "--json").stdout) == expected
    in_memory = {"data": {"valid": {"pairs": list(zip(SOURCES, TARGETS, strict=True))}}}
    assert model.evaluate_corpus(config=in_memory) == model.evaluate(SOURCES, TARGETS)


def test_a_list_is_an_ensemble_which_neither_learns_nor_is_saved(trained, tmp_path):
    members = [trained / "checkpoints/step-350", trained / "checkpoints/step-700"]
    ensemble = seq2seq.load(members)
    scores = [round(result.score, 6) for result in ensemble.search(SOURCES)]
    assert scores == [record["score"] for record in jsonl(members[0], SOURCES, "--model", members[1])]
    assert ensemble.search(SOURCES) != seq2seq.load(members[:1]).search(SOURCES)
    with pytest.raises(seq2seq.InputError, match="ensemble cannot learn"):
        ensemble.learn(SOURCES, TARGETS)
    with pytest.raises(seq2seq.InputError, match="ensemble cannot be saved"):
        ensemble.save(tmp_path / "both")
    assert not (tmp_path / "both").exists()


def test_one_call_may_use_int8_and_follows_what_the_model_learns(trained, tmp_path):
    model = seq2seq.load(trained)
    exact = model.search(SOURCES)
    assert model.search(SOURCES, precision="int8") == seq2seq.load(trained, precision="int8").search(SOURCES) != exact
    assert model.search(SOURCES) == exact
    model.learn(SOURCES, TARGETS[::-1], learning_rate=0.01)
    model.save(tmp_path / "new")
    assert model.search(SOURCES, precision="int8") == seq2seq.load(tmp_path / "new", precision="int8").search(SOURCES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_best": 2}, "Did you mean 'nbest'"),
        ({"threads": 2}, "seq2seq.load"),
        ({"colour": 2}, "The options are alignment, "),
        ({"nbest": "2"}, "--nbest must be a whole number"),
        ({"alignment": "no"}, "alignment must be True or False"),
        ({"precision": ["int8"]}, "precision must be float32 or int8"),
        ({"glossary": [("a", "b")]}, "glossary must be the path of a file, or a mapping"),
        ({"glossary": {"a": 1}}, "it maps 'a' to 1"),
        ({"memory": {None: "a"}}, "it maps None to 'a'"),
        ({"memory": "nowhere.po"}, "nowhere.po does not exist"),
        ({"memory": "nowhere.po", "encoding": "klingon"}, "encoding"),
        ({"memory": "nowhere.po", "memory_columns": [1]}, "two columns"),
        ({"protect": [1]}, "protect must be a regular expression"),
        ({"protect": "("}, "is not a regular expression"),
        ({"protect": "a", "placeholders": False}, "cannot go with --no-placeholders"),
        ({"source_lang": 1}, "source_lang must be a language tag"),
        ({"top_k": 5}, "--top-k has no effect on beam search. Add --sample"),
        ({"sample": True, "beam": 9}, "--beam has no effect with --sample"),
        ({"split_sentences": "no"}, "split_sentences must be True or False, not 'no'"),
        ({"split_sentences": 2}, "split_sentences must be True or False"),
        ({"sample": True, "temperature": -1}, "--temperature must be"),
        ({"sample": True, "glossary": {"a": "b"}}, "--sample cannot go with"),
        ({"sample": True, "placeholders": True}, "--sample cannot go with"),
    ],
    ids=str,
)
def test_a_wrong_option_is_refused_before_any_line_is_read(untrained, options, message):
    with pytest.raises(seq2seq.InputError, match=message):
        seq2seq.load(untrained).search_stream([None], **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: seq2seq.load([]), "the list is empty"),
        (lambda run: seq2seq.load([run, 5]), "must be a string or a Path"),
        (lambda run: seq2seq.load(run).search("one"), "list of strings"),
        (lambda run: list(seq2seq.load(run).search_stream(["one"])), "list of strings"),
        (lambda run: seq2seq.load(run).evaluate(["one"]), "needs references"),
        (lambda run: seq2seq.load(run).evaluate(["one"], ["a", "b", "c"], baem=1), "Did you mean 'beam'"),
        (lambda run: seq2seq.load(run).evaluate_corpus(["one"], ["eins"]), "must be a string or a Path"),
        (lambda run: seq2seq.load(run).evaluate_corpus("nowhere.tsv", baem=1), "Did you mean 'beam'"),
        (lambda run: seq2seq.load(run).score_corpus("nowhere.tsv"), "does not exist"),
        (lambda run: seq2seq.load(run).score_corpus(SAMPLES / "sample.po", columns=5), "columns"),
        (lambda run: seq2seq.load(run).translate_document("nowhere.po"), "does not exist"),
        (lambda run: seq2seq.load(run).translate_document(run / "train.log"), "is not a catalogue"),
        (lambda run: seq2seq.load(run).translate_document(ROOT / "corpora/samples/sample.po", sample=True), "--sample"),
        (lambda run: seq2seq.load(run).translate_document("new.po", alignment=True), "keeps its own form"),
        (lambda run: seq2seq.load(run, precision="int8").search(["one"], precision="float32"), "Load it as float32"),
        (lambda run: seq2seq.load(LANGUAGE_MODEL).search(["one"]), "does not translate"),
        (lambda run: seq2seq.load(LANGUAGE_MODEL).evaluate(["one"], ["a"]), "does not translate"),
        (lambda run: seq2seq.load(LANGUAGE_MODEL).evaluate(["one"], items=True), "does not translate"),
        (lambda run: seq2seq.load(LANGUAGE_MODEL).evaluate_corpus(SAMPLES / "sample.po", items=True), "not translate"),
        (lambda run: seq2seq.load(LANGUAGE_MODEL).evaluate_corpus("a.en", "a.de"), "the text to score"),
        (lambda run: seq2seq.load(run).evaluate_corpus(), "Give the pairs to score"),
        (lambda run: seq2seq.load(run).evaluate_corpus(None, "a.de"), "path of the sources"),
        (lambda run: seq2seq.load(LANGUAGE_MODEL).score_corpus(SAMPLES / "sample.po"), "does not translate"),
        (lambda run: seq2seq.load(LANGUAGE_MODEL).evaluate([]), "no text to score"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(untrained, call, message):
    with pytest.raises(seq2seq.InputError, match=message):
        call(untrained)


@pytest.mark.parametrize("options", [{}, {"protect": ":x", "glossary": {"two": "zwo"}, "nbest": 2}])
def test_lines_that_go_in_parts_get_the_same_results(taught, monkeypatch, options):
    odd = ["one 1234 two", "", "four :x five", "SIX ONE", "One two. Three four.", "www.example.com"]
    lines = [line for pair in zip(SOURCES, odd * 2, strict=True) for line in pair]
    model = seq2seq.load(taught, threads=2)
    whole = [(one.text, one.warnings) for one in model.search(lines, **options)]
    monkeypatch.setattr("seq2seq.inference.translator._LINES_IN_A_PART", 5)
    assert [(one.text, one.warnings) for one in model.search(lines, **options)] == whole
