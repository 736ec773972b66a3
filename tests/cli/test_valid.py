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
