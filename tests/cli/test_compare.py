import hashlib
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

import seq2seq
from helpers import TOY_SEED, changed, s2s, toy_config, toy_pairs, write_lines
from seq2seq import kernels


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
    assert "would be lost" in s2s("valid", "--model", runs[0], *data, "--output", targets, status=2).stderr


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
