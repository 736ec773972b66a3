import gzip
import hashlib
import itertools
import json
import math
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

import seq2seq
from helpers import TOY_SEED, changed, linux_only, s2s, toy_config, toy_pairs, write_lines, write_tsv
from seq2seq import kernels
from seq2seq.evaluation.significance import mcnemar_p


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    config = toy_config(folder, train__max_steps=40)
    others = {"a": {}, "b": {"seed": TOY_SEED + 1}, "c": {"seed": TOY_SEED + 2, "train__max_steps": 41}}
    return [seq2seq.train(changed(config, output=folder / name, **more)).path for name, more in others.items()]


def test_the_bootstrap_is_sacrebleus_and_seeds_are_grouped(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("SACREBLEU_SEED", "7")
    sources, targets = (
        write_lines(tmp_path / name, side) for name, side in zip("st", zip(*toy_pairs(40, 9), strict=True), strict=True)
    )
    data, outputs = ["--source", sources, "--target", targets], [tmp_path / f"{run.name}.txt" for run in runs]
    scores = [
        json.loads(s2s("valid", "--model", run, *data, "--json", "--output", output).stdout)
        for run, output in zip(runs, outputs, strict=True)
    ]
    result = json.loads(s2s("compare", *runs, *data, "--json").stdout)
    command = [
        sys.executable,
        "-m",
        "sacrebleu",
        targets,
        "-i",
        *outputs,
        "-m",
        "bleu",
        "chrf",
        "--paired-bs",
        "-f",
        "text",
    ]
    table = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    found = [float(p) for p in re.findall(r"\(p = ([\d.]+)\)", table)]
    expected = [[None, None], found[:2], found[2:]]
    for row, theirs, own in zip(result["runs"], expected, scores, strict=True):
        assert [row["bleu_p"], row["chrf_p"]] == pytest.approx(theirs, abs=5e-5)
        assert (row["bleu"], row["chrf"], row["accuracy"]) == (own["bleu"], own["chrf"], own["accuracy"])
    assert len({row[key] for row in result["runs"] for key in ("bleu_p", "chrf_p")}) > 2
    (group,) = result["seed_groups"]
    assert group["runs"] == [str(run) for run in runs[:2]]
    assert group["bleu_sd"] == statistics.stdev(own["bleu"] for own in scores[:2])
    of_files = json.loads(s2s("compare", *outputs, *data, "--json").stdout)
    assert [row | {"run": ""} for row in of_files["runs"]] == [row | {"run": ""} for row in result["runs"]]
    assert of_files["seed_groups"] == []
    assert "would be lost" in s2s("valid", "--model", runs[0], *data, "--output", targets, status=2).stderr


def compared(*arguments):
    return json.loads(s2s("compare", *arguments, "--json").stdout)["runs"]


@pytest.mark.parametrize(("only_first", "only_second"), [(0, 0), (1, 0), (3, 3), (0, 6), (9, 2), (4, 7)])
def test_mcnemars_p_is_that_of_trying_every_swap_of_the_two_systems(only_first, only_second):
    differences = [1] * only_first + [-1] * only_second
    swaps = list(itertools.product([1, -1], repeat=len(differences)))
    as_extreme = sum(abs(sum(swap)) >= abs(sum(differences)) for swap in swaps)
    first, second = ([True, False, *(one == side for one in differences)] for side in (1, -1))
    assert mcnemar_p(first, second) == mcnemar_p(second, first) == pytest.approx(as_extreme / len(swaps))


def test_mcnemars_p_on_a_large_test_set_is_the_normal_approximation():
    first = [True] * 50_300 + [False] * 49_700
    z = (600 - 1) / math.sqrt(100_000)
    assert mcnemar_p(first, [not one for one in first]) == pytest.approx(math.erfc(z / math.sqrt(2)), rel=1e-3)


def test_accuracy_is_tested_without_any_model(tmp_path):
    words = [f"w{number}" for number in range(400)]
    data = ["--data", write_tsv(tmp_path / "test.tsv", [(word.upper(), word) for word in words])]
    base = write_lines(tmp_path / "base.txt", [*words[:300], *["x"] * 100])
    better = write_lines(tmp_path / "better.txt", ["x", *words[1:310], *["x"] * 90])
    rows = compared(base, better, base, *data)
    assert [row["accuracy"] for row in rows] == [0.75, 0.7725, 0.75]
    assert [row["accuracy_p"] for row in rows] == [None, pytest.approx(2 * (1 + 11) / 2**11), 1]
    assert rows[0]["accuracy_ci"] == pytest.approx(1.96 * math.sqrt(0.75 * 0.25 / 400), rel=0.05)
    assert rows == compared(base, better, base, *data)
    table = s2s("compare", base, better, base, *data).stdout.splitlines()
    assert [line.split()[-1] for line in table[:4]] == ["p", f"{rows[0]['accuracy_ci']:.1%}", "0.0117*", "1.0000"]


def test_equal_scores_have_a_p_value_of_one(tmp_path):
    data = ["--data", write_tsv(tmp_path / "test.tsv", pairs := toy_pairs(30))]
    targets = [target for _, target in pairs]
    base, alike = (write_lines(tmp_path / wrong, [*targets[:20], *[wrong] * 10]) for wrong in "xy")
    _, *equal, better = compared(base, base, alike, write_lines(tmp_path / "better", targets), *data)
    assert [row[f"{metric}_p"] for row in equal for metric in ("bleu", "chrf", "accuracy")] == [1.0] * 6
    assert max(better["bleu_p"], better["chrf_p"]) < 0.05
    assert "*" not in s2s("compare", base, base, *data).stdout.splitlines()[2]


def test_output_files_are_read_as_users_save_them(tmp_path):
    data = write_tsv(tmp_path / "test.tsv", [("five", "fünf"), ("six", "sechs"), ("one two", "eins zwei")])
    text = "fünf\n\neins zwei\n"
    contents = {
        "windows.txt": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "utf-16.txt": text.encode("utf-16"),
        "latin.txt": text.encode("latin-1"),
        "unended.txt": text.rstrip().encode(),
        "untidy.txt": " fu\u0308nf\n \neins   zwei \n\n\n".encode(),
        "packed.txt.gz": gzip.compress(text.encode()),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    rows = compared(*(tmp_path / name for name in contents), "--data", data, "--encoding", "latin.txt=latin1")
    assert [row["accuracy"] for row in rows] == [2 / 3] * len(contents)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"eins\n", "has 1 lines, but the test set has 2"),
        (b"eins\nzwei\ndrei\n", "has 3 lines, but the test set has 2"),
        (b"", "has 0 lines"),
        (b"eins\nf\xfcnf\n", "line 2 is not valid utf-8"),
        (None, "does not exist"),
    ],
)
def test_a_wrong_output_file_is_named(tmp_path, runs, content, message):
    data, output = write_tsv(tmp_path / "test.tsv", [("one", "eins"), ("two", "zwei")]), tmp_path / "theirs.txt"
    if content is not None:
        output.write_bytes(content)
    error = s2s("compare", runs[0], output, "--data", data, status=2).stderr
    assert str(output) in error
    assert message in error


def test_files_are_lower_cased_for_a_model_that_is(tmp_path, runs):
    lowercased = seq2seq.train(toy_config(tmp_path, data__lowercase=True, train__max_steps=1)).path
    data, output = write_tsv(tmp_path / "test.tsv", [("one", "Eins")]), write_lines(tmp_path / "theirs", ["EINS"])
    assert compared(output, lowercased, "--data", data)[0]["accuracy"] == 1
    assert compared(output, runs[0], "--data", data)[0]["accuracy"] == 0
    assert "data.lowercase" in s2s("compare", output, runs[0], lowercased, "--data", data, status=2).stderr


@linux_only
def test_the_test_set_and_an_output_may_be_pipes(runs):
    """A pipe can be read only once."""
    pipes = []
    for text in ("one\ntwo\n", "eins\nzwei\n", "eins\ndrei\n"):
        read_end, write_end = os.pipe()
        os.write(write_end, text.encode())
        os.close(write_end)
        pipes.append(read_end)
    source, target, output = (f"/dev/fd/{pipe}" for pipe in pipes)
    rows = compared(*runs[:2], output, "--source", source, "--target", target)
    for pipe in pipes:
        os.close(pipe)
    assert rows[2]["accuracy"] == 0.5


def test_a_run_records_how_to_repeat_it(tmp_path):
    config = toy_config(tmp_path, train__max_steps=2)
    seq2seq.train(config)
    record = json.loads((seq2seq.train(changed(config, train__max_steps=3, threads=1)).path / "run.json").read_text())
    assert (
        record["data"]["train"][0]["sha256"] == hashlib.sha256(Path(config["data"]["train"]).read_bytes()).hexdigest()
    )
    assert [(start["step"], start["threads"], start["kernels"]) for start in record["starts"]] == [
        (0, 2, kernels.active().name),
        (2, 1, kernels.active().name),
    ]
    assert record["starts"][0]["versions"]["s2s-toolkit"] in s2s("--version").stdout
    assert (record["stopped_by"], record["steps"]) == ("max_steps", 3)


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda lines: lines, None),
        (lambda lines: [f"{line}\t0-0 1-1" for line in lines], "several columns"),
        (lambda lines: [json.dumps({"translation": line}) for line in lines], "are JSON"),
        (lambda lines: [line.replace("Hund", "Hu@@ nd") for line in lines], "subwords"),
        (lambda lines: ["▁" + line.replace(" ", " ▁") for line in lines], "subwords"),
        (lambda lines: [line.replace(".", " .") for line in lines], "is tokenized"),
        (lambda lines: [*lines[1:], ""], "last translation is empty"),
    ],
)
def test_an_output_file_that_is_not_plain_translations_gets_a_warning(tmp_path, spoil, warning):
    references = [f"Ein Hund rennt {n} Meilen weit." for n in range(6)]
    target, output = write_lines(tmp_path / "t", references), write_lines(tmp_path / "theirs", spoil(references))
    log = s2s("compare", target, output, "--source", write_lines(tmp_path / "s", "abcdef"), "--target", target).stderr
    assert re.search(f"theirs may get a wrong score.*{warning}", log) if warning else "Warning" not in log


def test_bleu_on_single_words_gets_a_warning_and_a_tiny_p_is_not_shown_as_zero(tmp_path):
    right, wrong = (write_lines(tmp_path / name, [f"{name}{n}" for n in range(30)]) for name in ("right", "wrong"))
    result = s2s("compare", right, wrong, "--source", wrong, "--target", right)
    assert "BLEU is noise" in result.stderr
    assert "<.0001*" in result.stdout
