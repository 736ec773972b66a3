"""One unbroken run: its folder, its limits, its schedule and its validation."""

import json
import time

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import seq2seq
from helpers import (
    changed,
    checkpoint_steps,
    events,
    last_weights,
    needs,
    s2s,
    snapshot,
    toy_config,
    toy_pairs,
    write_lines,
    write_tsv,
)
from seq2seq import kernels
from seq2seq.config.settings import TrainSettings
from seq2seq.inference import evaluation
from seq2seq.training.limits import Limits
from seq2seq.training.progress import LastValidation, Progress


def scripted_bleu(monkeypatch, *scores):
    real, remaining = evaluation.TestSet.evaluate, iter(scores)
    monkeypatch.setattr(evaluation.TestSet, "evaluate", lambda *a: real(*a)._replace(bleu=next(remaining)))


def weights(folder):
    return json.dumps(seq2seq.load(folder).score(["one two"], ["eins zwei"]))


def test_it_learns_and_keeps_a_record(trained):
    sources, targets = zip(*toy_pairs(50, seed=2), strict=True)
    right = sum(a == b for a, b in zip(seq2seq.load(trained).translate(sources), targets, strict=True))
    assert right >= 45
    assert {path.name for path in (trained / "model").iterdir()} == {
        "config.json",
        "model.safetensors",
        "tokenizer.model",
        "lexicon.json",
        "confidence.json",
    }
    steps = events(trained, "train")
    assert [event["step"] for event in steps] == list(range(100, 701, 100))
    assert set(steps[0]) == {"event", "step", "epoch", "loss", "lr", "tokens", "seconds"}
    assert 0.9 * 300 * 700 < steps[-1]["tokens"] <= 300 * 700
    assert yaml.safe_load((trained / "config.yaml").read_text())["train"]["schedule"] == "linear"
    assert "  reference  " in (trained / "train.log").read_text()


def test_with_no_config(tmp_path):
    sources, targets = zip(*toy_pairs(400), strict=True)
    files = "--source", write_lines(tmp_path / "a", sources), "--target", write_lines(tmp_path / "b", targets)
    result = s2s("train", *files, "--output", tmp_path / "run", "--set", "train.max_steps=2")
    assert result.stdout == ""
    assert "held out" in result.stderr
    held_out = (tmp_path / "run/data/valid.source").read_text().splitlines()
    assert len(held_out) == events(tmp_path / "run", "valid")[0]["sentences"] == len(set(sources)) // 20


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("linear", [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, 1, 0.85355, 0.5, 0.14645]),
        ("inverse_sqrt", [0.5, 1, 0.8165, 0.70711, 0.63246, 0.57735]),
        ("constant", [0.5, 1, 1, 1, 1, 1]),
    ],
)
def test_schedules(tmp_path, schedule, rates):
    settings = {"train__max_steps": 6, "train__warmup_steps": 2, "train__learning_rate": 0.01}
    run = seq2seq.train(toy_config(tmp_path, train__schedule=schedule, **settings))
    assert [100 * event["lr"] for event in events(run, "train")] == pytest.approx(rates, rel=1e-4)


@pytest.mark.parametrize("schedule", ["linear", "cosine"])
def test_a_time_limit_ends_the_run_and_the_schedule(tmp_path, monkeypatch, schedule):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 4)
    settings = {"train__max_steps": None, "train__checkpoint_every": None, "train__learning_rate": 0.01}
    run = seq2seq.train(toy_config(tmp_path, train__max_time="2m", train__schedule=schedule, **settings))
    assert run.stopped_by == "max_time"
    assert 110 < time.monotonic() <= 120
    rates = [event["lr"] for event in events(run, "train")]
    assert max(rates) == 0.01
    assert rates[-1] < 0.0003


def test_epochs_and_batches_by_sentences(tmp_path):
    settings = {"train__max_steps": None, "train__batch_tokens": None, "train__checkpoint_every": "epoch"}
    run = seq2seq.train(toy_config(tmp_path, train__max_epochs=2, train__batch_sentences=250, **settings))
    assert (run.stopped_by, checkpoint_steps(run)) == ("max_epochs", [3, 6])
    assert [event["epoch"] for event in events(run, "train")] == [1, 1, 1, 2, 2, 2]
    assert events(run, "train")[-1]["tokens"] == 2 * sum(len(target.split()) + 1 for _, target in toy_pairs(600))


def test_sgd_with_clipping_by_value_learns(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, train__optimizer="sgd", train__clip_value=0.1, train__max_steps=40))
    losses = [event["loss"] for event in events(run, "train")]
    assert losses[-1] < 0.8 * losses[0]


def test_the_best_model_is_kept_and_patience_ends_the_run_across_a_resume(tmp_path, monkeypatch):
    scripted_bleu(monkeypatch, 10, 30, 20, 25, 29)
    config = toy_config(tmp_path, train__checkpoint_every=2, train__patience=3, train__max_steps=6)
    seq2seq.train(config)
    run = seq2seq.train(changed(config, train__max_steps=100))
    assert (run.stopped_by, run.steps) == ("patience", 10)
    assert weights(run) == weights(run.path / "checkpoints/step-4") != weights(run.path / "checkpoints/step-10")


def test_with_bleu_at_zero_the_lowest_loss_is_kept(tmp_path, monkeypatch):
    scripted_bleu(monkeypatch, 0, 0)
    run = seq2seq.train(toy_config(tmp_path, train__checkpoint_every=10))
    assert weights(run) == weights(run.path / "checkpoints/step-20")


def test_with_no_validation_the_training_loss_decides(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, data__valid="none", train__checkpoint_every=10))
    assert not events(run, "valid")
    assert weights(run) == weights(run.path / "checkpoints/step-20")


def test_targets_too_short_for_bleu(tmp_path, capsys):
    run = seq2seq.train(toy_config(tmp_path, data__valid=write_tsv(tmp_path / "v.tsv", toy_pairs(9, lengths=(1, 3)))))
    assert "follow chrF" in capsys.readouterr().err
    assert yaml.safe_load((run.path / "config.yaml").read_text())["train"]["metric"] == "chrf"


def test_rotation_spares_a_span_and_a_users_file(tmp_path):
    config = toy_config(
        tmp_path, train__checkpoint_every=1, train__keep_checkpoints=2, train__keep_every="1h", train__max_steps=4
    )
    run = seq2seq.train(config)
    assert checkpoint_steps(run) == [1, 3, 4]
    (run.path / "checkpoints/step-3/notes.txt").write_text("mine")
    assert checkpoint_steps(seq2seq.train(changed(config, train__max_steps=8))) == [1, 3, 7, 8]


@pytest.mark.parametrize(
    ("settings", "cost", "longest_gap", "count"),
    [
        ({"max_time": "10m"}, 1, 62, range(9, 11)),
        ({"max_time": "10m"}, 8, 230, range(2, 4)),
        ({"max_time": "20h"}, 1, 3602, range(19, 21)),
        ({"max_time": "10m", "checkpoint_every": "3m"}, 1, 182, range(3, 4)),
    ],
)
def test_checkpoints_by_the_clock(settings, cost, longest_gap, count):
    progress, times = Progress(), [0]
    limits = Limits(TrainSettings(**settings), progress, 1, 0)
    while not limits.reached():
        progress.step, progress.seconds = progress.step + 1, progress.seconds + 1
        if limits.checkpoint_due():
            progress.seconds += cost
            progress.last_validation = LastValidation(
                step=progress.step, seconds=progress.seconds, fraction=limits.fraction(), cost=cost
            )
            times.append(progress.seconds)
    assert len(times) - 1 in count
    assert max(b - a for a, b in zip(times, [*times[1:], progress.seconds], strict=True)) <= longest_gap


@pytest.mark.parametrize(("saving_cost", "saves"), [(1, 9), (30, 3)])
def test_a_slow_validation_is_rare_and_checkpoints_come_between(saving_cost, saves):
    progress, count = Progress(), 0
    progress.last_validation = LastValidation(cost=50)
    limits = Limits(TrainSettings(max_steps=1000), progress, 1, 0)
    while not limits.reached():
        assert not limits.checkpoint_due()
        if limits.save_due():
            limits.record_save(saving_cost)
            progress.seconds, count = progress.seconds + saving_cost, count + 1
        progress.step, progress.seconds = progress.step + 1, progress.seconds + 1
    assert count == saves


def test_the_seed_decides(tmp_path):
    first, again, other = (seq2seq.train(toy_config(tmp_path / n, seed=s)) for n, s in (("a", 1), ("b", 1), ("c", 2)))
    assert last_weights(first) == last_weights(again) != last_weights(other)


def test_a_folder_of_the_users_own_is_refused_untouched(tmp_path):
    config = toy_config(tmp_path)
    for output, message in (
        (tmp_path, "holds other files"),
        (tmp_path / "train.tsv", "is a file"),
        (tmp_path / "train.tsv/run", "cannot write"),
    ):
        before = snapshot(tmp_path)
        with pytest.raises(seq2seq.InputError, match=message):
            seq2seq.train(changed(config, output=output))
        assert snapshot(tmp_path) == before


def test_a_missing_corpus_leaves_no_folder(tmp_path):
    with pytest.raises(seq2seq.InputError, match=r"nowhere\.tsv does not exist"):
        seq2seq.train(toy_config(tmp_path, data__valid="nowhere.tsv"))
    assert not (tmp_path / "run").exists()


def test_tensorboard_gets_scalars_and_histograms(trained):
    event_type = needs("tensorboardX").proto.event_pb2.Event
    (path,) = (trained / "tensorboard").iterdir()
    content, values = path.read_bytes(), {}
    while content:  # each record: its length, a checksum, the event, a checksum
        size = int.from_bytes(content[:8], "little")
        values |= {value.tag: value for value in event_type.FromString(content[12 : 12 + size]).summary.value}
        content = content[16 + size :]
    assert values["train/loss"].simple_value == pytest.approx(events(trained, "train")[-1]["loss"])
    assert values["valid/bleu"].simple_value == pytest.approx(events(trained, "valid")[-1]["bleu"])
    assert values["weights/encoder.norm.gain"].histo.num == 32


def test_one_stall_or_tiny_batch_does_not_end_a_timed_run_early():
    progress = Progress(step=1, seconds=120)
    limits = Limits(TrainSettings(max_time="3m"), progress, 1, valid_tokens=20_000)
    for seconds, tokens in [(0.04, 1000)] * 20 + [(5, 1000), (0.01, 4)]:
        limits.record_step(seconds, tokens)
        assert limits.fraction() == pytest.approx(2 / 3, abs=0.02)


def test_an_applications_log_level_is_respected_and_train_log_is_whole(tmp_path, monkeypatch, caplog, capsys):
    monkeypatch.undo()  # so that pytest's handlers count as the application's
    run = seq2seq.train(toy_config(tmp_path))
    assert (caplog.text, capsys.readouterr().err) == ("", "")
    assert "Validation at step 20" in (run.path / "train.log").read_text()


def test_validation_follows_the_direction_of_training(tmp_path):
    train = write_tsv(tmp_path / "a.tsv", [("English", "German"), *toy_pairs(50)])
    valid = write_tsv(tmp_path / "b.tsv", [("de", "en"), ("eins zwei", "one two")])
    run = seq2seq.train(toy_config(tmp_path, data__train=train, data__valid=valid))
    assert "source     one two" in (run.path / "train.log").read_text()
    score = float(s2s("score", "--model", run.path, "--data", valid).stdout)
    assert [score] == pytest.approx(seq2seq.load(run).score(["one two"], ["eins zwei"]))


def test_odd_validation_pairs_are_announced_before_training_and_kept(tmp_path, capsys):
    valid = write_tsv(tmp_path / "v.tsv", [("one", "eins"), ("two", ""), ("six " * 300, "sechs")])
    run = seq2seq.train(toy_config(tmp_path, data__valid=valid))
    before = capsys.readouterr().err.partition("Training until")[0]
    assert "v.tsv, line 2" in before
    assert "1 validation pairs have a side longer" in before
    assert events(run, "valid")[0]["sentences"] == 3


def test_averaged_weights_are_the_running_mean_of_the_live_ones_and_resume_exactly(tmp_path):
    config = toy_config(
        tmp_path,
        train__max_steps=30,
        train__checkpoint_every=1,
        train__average_steps=2,
        train__schedule="constant",
        data__valid="none",
    )
    whole = seq2seq.train(config).path
    name = "embedding.weight"
    before, after = (load_file(whole / f"checkpoints/step-{step}/model.safetensors")[name] for step in (29, 30))
    live = load_file(whole / "checkpoints/step-30/optimizer.safetensors")[f"{name}.live"]
    np.testing.assert_allclose(after, (before + live) / 2, atol=1e-6)
    seq2seq.train(changed(config, output=tmp_path / "parts", train__max_steps=27))
    assert last_weights(seq2seq.train(changed(config, output=tmp_path / "parts"))) == last_weights(whole)


def test_bfloat16_training_follows_float32(tmp_path):
    runs = (seq2seq.train(toy_config(tmp_path / name, train__precision=name)) for name in ("float32", "bfloat16"))
    exact, rough = ([event["loss"] for event in events(run, "train")] for run in runs)
    assert rough == pytest.approx(exact, rel=0.02)
    assert rough != exact or not kernels.active().bfloat16_is_faster()
