"""metrics.jsonl as scripts read it, also after it was cut off."""

import json
import shutil

import pytest

import seq2seq
from helpers import changed, events, toy_config
from properties import for_random_cases
from seq2seq.training.metrics import Metrics


def lines_of(run):
    return [json.loads(line) | {"seconds": None} for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_a_summary_comes_before_each_valid_event(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, train__checkpoint_every=10, train__metric="loss")).path
    assert [line["event"] for line in lines_of(run)[-2:]] == ["summary", "valid"]
    first, last = events(run, "summary")
    assert (first["step"], first["best_step"], last["metric"]) == (10, 10, "loss")
    assert last["best_step"] == min(events(run, "valid"), key=lambda event: event["loss"])["step"]
    pairs = [line.split("\t") for line in (tmp_path / "valid.tsv").read_text("utf-8").splitlines()]
    assert [[sample["source"], sample["reference"]] for sample in last["samples"]] == pairs[::7]
    assert last["target_tokens"] == sum(len(target.split()) + 1 for _, target in pairs)


@pytest.mark.parametrize("kept", [0, 0.3, 0.99])
def test_training_resumes_after_the_file_was_cut_off(kept, tmp_path):
    config = toy_config(tmp_path, train__schedule="inverse_sqrt", train__checkpoint_every=5, train__max_steps=10)
    run = seq2seq.train(config).path
    longer = changed(config, train__max_steps=15)
    whole = lines_of(seq2seq.train(changed(longer, output=shutil.copytree(run, tmp_path / "whole"))).path)
    content = (run / "metrics.jsonl").read_bytes()
    content = content[: int(kept * len(content))].rstrip(b"}\n")
    (run / "metrics.jsonl").write_bytes(content)
    seq2seq.train(longer)
    assert lines_of(run) == whole[: content.count(b"\n")] + [line for line in whole if line["step"] > 10]
    assert "has been cut off" in (run / "train.log").read_text("utf-8")


def test_after_any_cut_and_any_kills_each_line_is_whole_and_no_step_is_there_twice(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)  # TensorBoard's files are not the subject
    path = tmp_path / "metrics.jsonl"

    def write(keep_bytes, step, last):
        metrics = Metrics(path, tmp_path / "tensorboard", keep_bytes, step)
        for number in range(step + 1, last + 1):
            metrics.write("train", number, loss=1 / number)
        metrics.close()

    def check(chance):
        write(0, 0, 10)
        content = path.read_bytes()
        cut = content[: chance.randint(0, len(content))]
        # After a power cut, the part that was lost may read as zeros.
        path.write_bytes(cut if cut.endswith(b"}") else cut + bytes(chance.choice([0, 9])))
        for _ in range(chance.randrange(3)):  # each of these is killed before its next checkpoint
            write(len(content), 10, chance.randint(10, 14))
        write(len(content), 10, 15)
        assert [line["step"] for line in lines_of(tmp_path)] == [*range(1, cut.count(b"}") + 1), *range(11, 16)]

    for_random_cases(200, check)
