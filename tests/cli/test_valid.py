import json
import subprocess
import sys

import pytest

import seq2seq
from helpers import events, s2s, toy_config, toy_pairs, write_lines, write_tsv


def valid(model, *options):
    return json.loads(s2s("valid", "--model", model, "--json", *options).stdout)


def test_it_equals_sacrebleu_on_the_output_of_test(tmp_path, trained):
    sources, targets = zip(*toy_pairs(40, seed=5), ("", "nichts"), ("one", ""), strict=True)
    source = write_lines(tmp_path / "source", sources)
    first = write_lines(tmp_path / "first", [target.replace("vier", "Ж, vier!") for target in targets])
    second = write_lines(tmp_path / "second", [target.replace("eins", "1") for target in targets])
    s2s("test", "--model", trained, "--input", source, "--output", tmp_path / "output")
    for references in ([first], [first, second]):
        command = [
            sys.executable,
            "-m",
            "sacrebleu",
            *references,
            "-i",
            tmp_path / "output",
            "-m",
            "bleu",
            "chrf",
            "-w",
            "6",
        ]
        bleu, chrf = json.loads(subprocess.check_output(command))
        ours = valid(trained, "--source", source, *(f"--target={path}" for path in references))
        assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"]), abs=1e-5)
        assert (ours["signature"], ours["sentences"]) == (bleu["signature"], 42)
        assert 20 < ours["bleu"] < 99
        assert f"ratio = {ours['length_ratio']:.3f}" in bleu["verbose_score"]


def test_training_validates_as_a_beam_of_one_does(trained):
    last = events(trained, "valid")[-1]
    found = valid(trained / "checkpoints/step-700", "--data", trained.parent / "valid.tsv", "--beam", 1)
    assert {"event": "valid", "step": 700, **found} == pytest.approx(last)


def test_score_loss_and_accuracy(tmp_path, trained):
    data = write_tsv(
        tmp_path / "pairs.tsv", [("one two three", "eins zwei drei"), ("one two three", "vier"), ("six", "")]
    )
    scores = [float(line) for line in s2s("score", "--model", trained, "--data", data).stdout.splitlines()]
    assert len(scores) == 3
    assert 0 > scores[0] > -1 > scores[1]
    result = s2s("valid", "--model", trained, "--data", data, "--json")
    assert "have an empty side" in result.stderr
    assert json.loads(result.stdout)["loss"] == pytest.approx(-sum(scores) / (4 + 2 + 1), rel=1e-5)
    assert json.loads(result.stdout)["accuracy"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("我喜欢 Tom 的猫。", "zh"),
        ("私は猫が好きです。", "char"),
        ("나는 고양이를 좋아한다.", "char"),
        ("ฉันชอบแมว", "char"),
        ("Я люблю кошек.", "13a"),
    ],
)
def test_bleu_uses_a_tokenizer_that_suits_the_script(tmp_path, trained, reference, tokenizer):
    data = write_tsv(tmp_path / "pairs.tsv", [("one two three", reference)])
    assert f"|tok:{tokenizer}|" in valid(trained, "--data", data)["signature"]
    assert "|tok:none|" in valid(trained, "--data", data, "--bleu-tokenizer", "none")["signature"]


def test_case_and_decomposed_accents(tmp_path, trained):
    composed, odd = (
        write_tsv(tmp_path / n, [p]) for n, p in (("a.tsv", ("five", "fünf")), ("b.tsv", ("FIVE", "FU\u0308NF")))
    )
    lowercased = seq2seq.train(toy_config(tmp_path, data__lowercase=True))
    assert valid(lowercased.path, "--data", odd) == valid(lowercased.path, "--data", composed)
    assert valid(trained, "--data", odd) != valid(trained, "--data", composed)


def test_inspect(trained):
    assert seq2seq.kernels.active().name in s2s("inspect").stdout
    described = " ".join(s2s("inspect", trained).stdout.split())
    assert "decoder.layers.0.feed_forward.up.weight 64 x 32" in described
    assert "self_attention x2" in described


@pytest.mark.parametrize(
    ("reference", "options", "warnings"),
    [
        ("Es ist spät .", [], 1),
        ("Es ist spät .", ["--bleu-tokenizer=none"], 0),
        ("Il est tard !", [], 0),
        ("Spät ...", [], 0),
    ],
)
@pytest.mark.parametrize("command", ["valid", "compare"])
def test_tokenized_references_get_one_warning(untrained, tmp_path, command, reference, options, warnings):
    data = write_tsv(tmp_path / "test.tsv", [("one two", reference)] * 120)
    models = ["--model", untrained] if command == "valid" else [untrained, untrained]
    log = s2s(command, *models, "--data", data, "--beam=1", *options).stderr
    assert log.count("not comparable") == warnings


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]


def test_edit_distance_and_the_result_for_each_item(tmp_path, trained):
    sources = [source for source, _ in toy_pairs(4)] + [""]
    outputs = seq2seq.load(trained).translate(sources)
    first = [outputs[0], outputs[1] + "ß😀", "x", outputs[3][1:] + "é", "ab"]
    second = ["y", outputs[1] + " noch mehr", outputs[2], "z", "abc"]
    nearest = [first[0], first[1], second[2], first[3], first[4]]
    distances = [levenshtein(*pair) for pair in zip(outputs, nearest, strict=True)]
    assert distances == [0, 2, 0, 2, 2]
    data = ["--source", write_lines(tmp_path / "source", sources)]
    data += [f"--target={write_lines(tmp_path / name, lines)}" for name, lines in (("1", first), ("2", second))]

    scores = valid(trained, *data, "--format", "jsonl", "--output", tmp_path / "items.jsonl")
    assert (scores["edit_distance"], scores["cer"]) == pytest.approx((6 / 5, 6 / len("".join(nearest))))
    items = [json.loads(line) for line in (tmp_path / "items.jsonl").read_text("utf-8").splitlines()]
    assert {key: [item[key] for item in items] for key in items[0]} == {
        "source": sources,
        "reference": nearest,
        "translation": outputs,
        "correct": [True, False, True, False, False],
        "edit_distance": distances,
        "references": [list(both) for both in zip(first, second, strict=True)],
    }
    assert f"edit distance 1.20, CER {scores['cer']:.1%}" in s2s("valid", "--model", trained, *data).stdout
    assert seq2seq.load(trained).evaluate(sources, list(zip(first, second, strict=True))) == scores
    assert seq2seq.load(trained).evaluate(sources, [first, second]) == scores


def test_a_mistake_leaves_no_output_file(tmp_path, trained):
    data, output = write_tsv(tmp_path / "pairs.tsv", [("one", "")]), tmp_path / "items.jsonl"
    command = ["valid", "--model", trained, "--data", data, "--format", "jsonl"]
    assert "--output" in s2s(*command, status=2).stderr
    s2s(*command, "--output", output, status=2)
    assert list(tmp_path.iterdir()) == [data]


def test_a_source_may_have_fewer_references_than_others(trained):
    model, sources = seq2seq.load(trained), ["one two three", "four five six"]
    ragged = model.evaluate(sources, [["eins zwei", "eins zwei drei"], "vier  fu\u0308nf"])
    assert ragged == model.evaluate(sources, [["eins zwei", "eins zwei drei"], ["vier fünf"] * 2])


@pytest.mark.parametrize(
    ("sources", "references", "options", "message"),
    [
        (["one"], "eins", {}, "list of references"),
        (["one"], [1], {}, "list of strings"),
        (["one", "two"], ["eins"], {}, "2 sources, but 1"),
        (["one"], [[]], {}, "a reference for each"),
        ([], [], {}, "at least one source"),
        (["one"], ["eins"], {"bleu_tokenizer": "flores200"}, "must be one of"),
    ],
)
def test_wrong_references_in_python(untrained, sources, references, options, message):
    with pytest.raises(seq2seq.InputError, match=message):
        seq2seq.load(untrained).evaluate(sources, references, **options)


def test_the_command_prints_what_evaluate_corpus_returns(untrained, monkeypatch):
    scores = {"loss": 1.0, "perplexity": 2.5, "tokens": 3}
    monkeypatch.setattr(seq2seq.Model, "evaluate_corpus", lambda *paths, **options: scores)
    assert valid(untrained, "--data", "unread.tsv") == scores


def test_an_output_in_the_data_folder_may_replace_only_a_file_that_is_not_read(untrained, tmp_path):
    data, notes = write_tsv(tmp_path / "test.tsv", [("one", "eins")]), write_lines(tmp_path / "notes.out", ["old"])
    command = "valid", "--model", untrained, "--data", tmp_path, "--output"
    assert "would be lost" in s2s(*command, data, status=2).stderr
    assert data.read_text() == "one\teins\n"
    s2s(*command, notes)
    assert notes.read_text("utf-8").splitlines() == seq2seq.load(untrained).translate(["one"])
    assert set(tmp_path.iterdir()) == {data, notes}
