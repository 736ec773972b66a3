"""`Run.scores`: the validation scores of the best model."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seq2seq
from helpers import changed, events, linux_only, needs, s2s, snapshot, toy_config, toy_pairs, write_lines


def translation(folder, **settings):
    return toy_config(folder, train__max_steps=4, train__checkpoint_every=2, **settings)


def language_model(folder, **settings):
    text = write_lines(folder / "text.txt", [source for source, _ in toy_pairs(1000)])
    data = {"data__train": text, "data__tokenizer": "char", "model__context": 16}
    return translation(folder, task="lm", **data, **settings)


def rewrite_events(run, edit):
    path = run.path / "metrics.jsonl"
    write_lines(path, [json.dumps(edit(json.loads(line))) for line in path.read_text("utf-8").splitlines()])


@pytest.mark.parametrize(("make_config", "options"), [(translation, ["--beam", 1]), (language_model, [])])
def test_they_are_those_of_s2s_valid(tmp_path, make_config, options):
    config = make_config(tmp_path)
    run = seq2seq.train(config)
    expected = json.loads(
        s2s("valid", "--model", run.path, "--data", config["data"]["valid"], "--json", *options).stdout
    )
    assert list(run.scores) == list(expected)
    assert run.scores == pytest.approx(expected)
    assert seq2seq.train(config).scores == run.scores


def test_they_are_the_best_models_and_not_the_last_ones(tmp_path):
    config = translation(tmp_path, train__metric="loss", train__schedule="constant")
    best = seq2seq.train(config).scores
    run = seq2seq.train(changed(config, train__max_steps=6, train__learning_rate=5))
    assert events(run, "valid")[-1]["loss"] > best["loss"]
    assert run.scores == best


@pytest.mark.parametrize("make_config", [translation, language_model])
@pytest.mark.parametrize("valid", [{}, {"data__valid": None}], ids=["given", "held out"])
def test_scores_that_were_not_recorded_are_measured_again(tmp_path, make_config, valid):
    config = make_config(tmp_path, **valid)
    run = seq2seq.train(config)
    rewrite_events(run, lambda event: {key: event[key] for key in event.keys() - {"cer", "perplexity"}})
    before = snapshot(run)
    assert seq2seq.train(config).scores == pytest.approx(run.scores)
    assert snapshot(run) == before
    (run.path / "metrics.jsonl").unlink()
    assert seq2seq.train(config).scores == pytest.approx(run.scores)


def test_a_score_that_cannot_be_measured_again_is_none(tmp_path):
    config = translation(tmp_path, data__valid=None)
    run = seq2seq.train(config)
    rewrite_events(run, lambda event: {key: event[key] for key in event.keys() - {"cer"}})
    shutil.rmtree(run.path / "data")
    assert seq2seq.train(config).scores == run.scores | {"cer": None}


def test_without_a_validation_set_there_are_none(tmp_path):
    assert seq2seq.train(translation(tmp_path / "a", data__valid="none")).scores == {}
    too_few = {"output": tmp_path / "b", "data": {"train": {"pairs": toy_pairs(5)}}, "train": {"max_steps": 1}}
    assert seq2seq.train(too_few).scores == {}


def test_a_run_is_still_its_path_its_steps_and_its_limit(tmp_path):
    run = seq2seq.Run(tmp_path, 4, "max_steps", scores={"bleu": 1.0})
    assert {run} == {seq2seq.Run(tmp_path, 4, "max_steps")}
    assert pickle.loads(pickle.dumps(run)).scores == {"bleu": 1.0}  # This is how the other ranks get it.


@linux_only
def test_every_rank_gets_them(tmp_path):
    needs("mpi4py")
    program = """if True:
        import json, os, seq2seq
        pairs = [(f"a {n}", f"b {n}") for n in range(40)]
        config = {"output": "run", "data": {"train": {"pairs": iter(pairs)}}, "train": {"max_steps": 1}, "threads": 1}
        scores = seq2seq.train(config | {"model": {"dim": 16}}).scores
        with open(f"rank-{os.environ['PMI_RANK']}.json", "w") as file:
            json.dump(scores, file)
    """
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    command = [mpiexec, "-n", "2", sys.executable, "-c", program]
    subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, check=True, timeout=120)
    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert first["loss"] == events(tmp_path / "run", "valid")[-1]["loss"]
