"""An output never replaces what is needed, and a write that fails never passes for a success."""

import gzip
import lzma
import os
import shutil

import pytest

import seq2seq
from helpers import linux_only, s2s, snapshot, spawn, write_lines, write_tsv


@pytest.fixture
def run(untrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "pairs.tsv", [("one", "eins")])
    write_lines(tmp_path / "in.txt", ["one"])
    (tmp_path / "c.json").write_text('{"output": "run"}')
    return shutil.copytree(untrained, tmp_path / "run")


@pytest.mark.parametrize("command", [["test", "--input", "in.txt"], ["valid", "--data", "pairs.tsv"]])
@pytest.mark.parametrize(
    "output",
    [
        "c.json",
        "link",
        "run/config.yaml",
        "run/metrics.jsonl",
        "run/model/config.json",
        "run/model/tokenizer.model",
        "run/checkpoints/step-1/optimizer.safetensors",
    ],
)
def test_an_output_may_not_replace_the_config_or_a_file_of_the_run(run, command, output):
    (run.parent / "link").symlink_to(run / "model/model.safetensors")
    before = snapshot(run.parent)
    assert "would be lost" in s2s(*command, "--config", "c.json", "--output", output, status=2).stderr
    assert snapshot(run.parent) == before


@pytest.mark.parametrize("output", ["c.json", "run/run.json", "run/checkpoints/step-1/state.json"])
def test_a_picture_may_not_replace_them_either(run, output):
    before = snapshot(run.parent)
    s2s("visualize", "--config", "c.json", "--output", output, status=2)
    assert snapshot(run.parent) == before


@pytest.mark.parametrize("output", ["run/test.out", "run/model/test.out"])
def test_a_users_own_file_in_a_run_may_be_replaced(run, output):
    (run.parent / output).write_text("old")
    s2s("test", "--model", run, "--input", "in.txt", "--output", output)
    assert (run.parent / output).read_text("utf-8") == s2s("test", "--model", run, "--input", "in.txt").stdout


@pytest.mark.parametrize("path", ["best", "kept/step-2", "run/checkpoints/../model", "run/model/inner"])
def test_a_model_is_not_saved_into_a_run_by_any_path(run, path):
    (run.parent / "best").symlink_to(run / "model")
    (run.parent / "kept").symlink_to(run / "checkpoints")
    model, before = seq2seq.load(run), snapshot(run)
    model.learn(["one"], ["eins"])
    with pytest.raises(seq2seq.InputError, match="belongs to a training run"):
        model.save(path)
    assert snapshot(run) == before


@linux_only
@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.parametrize("command", [["test", "--input", "in.txt", "--format=jsonl"], ["inspect"]])
def test_output_that_is_cut_short_is_an_error(run, command, unbuffered):
    import resource

    with (run.parent / "out").open("wb") as out:
        process = spawn(
            *command,
            *(["--model", run] if command[0] == "test" else []),
            stdout=out,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
        )
        error = process.communicate()[1].decode()
    assert (process.returncode, error.splitlines()[-1]) == (1, "Error: Cannot write the output: File too large.")


def test_an_output_may_not_replace_a_corpus_that_the_config_names(run):
    (run.parent / "c.json").write_text('{"output": "run", "data": {"train": [{"path": "pairs.tsv"}]}}')
    assert "would be lost" in s2s("test", "--config", "c.json", "--output", "pairs.tsv", input="a", status=2).stderr


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma)])
def test_an_output_is_compressed_as_its_name_says(run, suffix, module):
    command = "test", "--model", run, "--input", "in.txt"
    s2s(*command, "--output", f"out.{suffix}")
    assert module.decompress((run.parent / f"out.{suffix}").read_bytes()).decode() == s2s(*command).stdout


@linux_only
def test_a_log_behind_dev_stdout_is_added_to(run):
    with write_lines(run.parent / "log", ["earlier"]).open("ab") as log:
        spawn("test", "--model", run, "--input", "in.txt", "--output", "/dev/stdout", stdout=log).communicate()
    expected = s2s("test", "--model", run, "--input", "in.txt").stdout
    assert (run.parent / "log").read_text("utf-8") == "earlier\n" + expected
