"""The examples of docs/python.md, and the names that it has to describe."""

import re
from pathlib import Path

import seq2seq
from examples import blocks
from helpers import ROOT, toy_pairs, write_tsv
from seq2seq.inference.keywords import NAMES

PAGE = "docs/python.md"


def test_each_example_runs_with_only_the_files_of_those_before_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(Path("pairs.tsv"), toy_pairs(30))
    examples = [(code, {}) for _, code in blocks(PAGE, "python")]
    for code, variables in examples:
        exec(code, variables)
    training, searching, evaluating, learning, fitting = (variables for _, variables in examples)

    assert (training["run"].steps, training["run"].stopped_by) == (10, "max_steps")
    drafted, recalled = searching["results"]
    assert len(drafted.nbest) == 3
    assert "Hund" in drafted.text
    assert recalled.text == "Guten Morgen."
    assert sorted(target for _, target in recalled.alignment) == [0, 1]
    scores = evaluating["scores"]
    assert set(scores) == {*training["run"].scores, "items"}
    assert len(evaluating["wrong"]) == round(30 * (1 - scores["accuracy"]))
    assert evaluating["lowest"] < 0
    assert learning["model"].score(["A dog runs."], ["Ein Hund rennt."]) > evaluating["log_probs"]
    assert fitting["resumed"].state_dict()["steps"] == 500


def test_every_public_name_method_and_keyword_is_described():
    text = (ROOT / PAGE).read_text("utf-8")
    methods = [name for name in vars(seq2seq.Model) if not name.startswith("_")]
    names = (*seq2seq.__all__, *methods, *NAMES)
    assert [name for name in names if not re.search(rf"`(seq2seq\.)?{name}\b", text)] == []
