import errno
import itertools
import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
import yaml

import seq2seq
from helpers import (
    ROOT,
    changed,
    checkpoint_steps,
    config_file,
    events,
    last_weights,
    linux_only,
    s2s,
    snapshot,
    spawn,
    toy_config,
    toy_pairs,
    write_tsv,
)
from seq2seq.storage import model_folder, saved_files
from seq2seq.training.validation import Validator


@pytest.fixture
def config(tmp_path):
    """Its schedule does not depend on its limit, so a run that is extended should equal one that was longer."""
    return toy_config(tmp_path, train__schedule="inverse_sqrt", train__checkpoint_every=10, train__max_steps=30)


def unbroken(config):
    return seq2seq.train(changed(config, output=config["output"] + "-unbroken"))


def wait_for_steps(run, process):
    while not (run / "metrics.jsonl").exists() or (run / "metrics.jsonl").read_text().count("\n") < 3:
        assert process.poll() is None
        time.sleep(0.01)


def test_killed_runs_end_bit_for_bit_like_an_unbroken_one(config):
    path = config_file(changed(config, train__max_steps=300, data__tokenizer="unigram", train__schedule="linear"))
    script = [sys.executable, ROOT / "scripts/kill_and_resume.py", path, "--kills", "6"]
    result = subprocess.run(script, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "identical" in result.stdout


@linux_only
@pytest.mark.parametrize("kind", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_saves_and_a_second_training_is_refused(tmp_path, config, kind):
    kind = signal.Signals[kind]
    config = changed(config, train__max_steps=10**6, train__checkpoint_every=10**6)
    process = spawn("train", "--config", config_file(config))
    try:
        wait_for_steps(tmp_path / "run", process)
        assert "Another training is running" in s2s("train", "--config", config_file(config), status=2).stderr
    finally:
        process.send_signal(kind)
        errors = process.communicate()[1]
    assert (process.returncode, b"Traceback" in errors) == (128 + kind, False)
    (step,) = checkpoint_steps(tmp_path / "run")
    assert step == events(tmp_path / "run", "train")[-1]["step"]
    assert seq2seq.load(tmp_path / "run").translate(["one"]) != [""]
    config = changed(config, train__max_steps=step + 5)
    assert last_weights(seq2seq.train(config)) == last_weights(unbroken(config))


@linux_only
def test_a_programs_own_handler_of_sigusr1_is_left_in_place(config, monkeypatch):
    real, received = Validator.validate, []
    monkeypatch.setattr(Validator, "validate", lambda *a: (signal.raise_signal(signal.SIGUSR1), real(*a)))
    before = signal.signal(signal.SIGUSR1, lambda kind, frame: received.append(kind))
    try:
        assert (seq2seq.train(config).steps, len(received)) == (30, 3)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_finished_run_says_so_and_changes_nothing(tmp_path, config, capsys):
    seq2seq.train(config)
    before = snapshot(tmp_path)
    for same in (config, tmp_path / "run/config.yaml", changed(config, threads=1, train__max_steps=20)):
        capsys.readouterr()
        assert seq2seq.train(same).steps == 30
        assert "already finished" in capsys.readouterr().err
    assert snapshot(tmp_path) == before


def test_a_higher_limit_goes_on_and_reuses_the_token_store(tmp_path, config):
    seq2seq.train(changed(config, train__max_steps=13))
    store = (tmp_path / "run/data/source.ids").stat()
    run = seq2seq.train(config)
    assert last_weights(run) == last_weights(unbroken(config))
    assert [event["step"] for event in events(run, "train")] == list(range(1, 31))
    assert (tmp_path / "run/data/source.ids").stat().st_mtime_ns == store.st_mtime_ns
    assert "train.max_steps was 13 and is now 30" in (run.path / "train.log").read_text()


def test_the_data_may_move_and_the_store_may_be_lost(tmp_path, config):
    expected = last_weights(unbroken(config))
    seq2seq.train(changed(config, train__max_steps=13))
    shutil.rmtree(tmp_path / "run/data")
    moved = changed(config, data__train=(tmp_path / "train.tsv").rename(tmp_path / "moved.tsv"))
    assert last_weights(seq2seq.train(moved)) == expected


def test_a_new_learning_rate_is_applied_and_automatic_choices_are_kept(config):
    config = changed(config, train__warmup_steps=None, train__schedule="constant")
    seq2seq.train(config)  # warm-up is chosen for 30 steps
    run = seq2seq.train(changed(config, train__max_steps=100, train__learning_rate=0.001))
    assert events(run, "train")[30]["lr"] == 0.001
    log = (run.path / "train.log").read_text()
    assert "train.learning_rate was" in log
    assert "warmup_steps was" not in log


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model__dim": 64}, "model.dim was 32 and is now 64"),
        ({"data__tokenizer": "char"}, "data.tokenizer was"),
        ({"train__optimizer": "sgd"}, "train.optimizer was muon"),
        ({"data__valid": "none"}, "data in data.valid has changed"),
        ({}, r"data in data.train has changed \(.*train.tsv"),
    ],
)
def test_another_architecture_or_changed_data_is_refused(tmp_path, config, change, named):
    seq2seq.train(config)
    if not change:
        write_tsv(tmp_path / "train.tsv", toy_pairs(600, seed=9))
    before = snapshot(tmp_path)
    with pytest.raises(seq2seq.InputError, match=named):
        seq2seq.train(changed(config, train__max_steps=40, **change))
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "state.json", "symbols.json"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "removed"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(tmp_path, config, capsys, name, damage):
    seq2seq.train(changed(config, train__max_steps=20))
    path = tmp_path / "run/checkpoints/step-20" / name
    content = path.read_bytes()
    path.write_bytes(content[:-9] if damage == "cut" else content[:-1] + bytes([content[-1] ^ 1]))
    if damage == "removed":
        path.unlink()
    run = seq2seq.train(config)
    assert "step-20 is damaged" in capsys.readouterr().err
    assert last_weights(run) == last_weights(unbroken(config))
    assert [event["step"] for event in events(run, "valid")] == [10, 20, 30]


def test_falling_back_does_not_replace_a_better_model(tmp_path, config):
    config = changed(config, train__metric="loss")
    seq2seq.train(config)
    best = snapshot(tmp_path / "run/model")
    for step in (20, 30):
        (tmp_path / f"run/checkpoints/step-{step}/state.json").unlink()
    seq2seq.train(changed(config, train__max_steps=20))
    assert snapshot(tmp_path / "run/model") == best


def test_a_model_with_no_checkpoint_is_not_trained_over(tmp_path, config):
    seq2seq.train(config)
    shutil.rmtree(tmp_path / "run/checkpoints")
    with pytest.raises(seq2seq.InputError, match="has a model, but no whole checkpoint"):
        seq2seq.train(config)


def test_a_newer_checkpoint_is_refused_and_not_taken_for_damaged(tmp_path, config):
    seq2seq.train(config)
    path = tmp_path / "run/checkpoints/step-30/state.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(seq2seq.InputError, match="Upgrade s2s"):
        seq2seq.train(config)


@pytest.mark.parametrize("failing", [0, 1, 2])  # the checkpoint's weights, its optimizer, the best model
def test_a_full_disk_loses_nothing(tmp_path, config, monkeypatch, failing):
    config = changed(config, train__metric="loss")
    seq2seq.train(changed(config, train__max_steps=10))
    before = snapshot(tmp_path / "run/model") | snapshot(tmp_path / "run/checkpoints")
    real, calls = model_folder.write_arrays, iter(range(9))

    def write_arrays(path, *arguments):
        if next(calls) == failing:
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(model_folder, "write_arrays", write_arrays)
        patch.setattr(saved_files, "write_arrays", write_arrays)
        assert "No space left on device" in s2s("train", "--config", config_file(config), status=1).stderr
    assert before.items() <= snapshot(tmp_path / "run").items()
    assert not list((tmp_path / "run").rglob(".s2s-unfinished*"))
    assert last_weights(seq2seq.train(config)) == last_weights(unbroken(config))


def test_a_validation_that_died_is_done_again(tmp_path, config, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Validator, "validate", lambda *arguments: sys.exit(137))
        with pytest.raises(SystemExit):
            seq2seq.train(config)
    assert checkpoint_steps(tmp_path / "run") == [10]
    assert events(seq2seq.train(config), "valid") == events(unbroken(config), "valid")


def test_time_is_summed_over_resumes(config, monkeypatch):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 4)
    config = changed(config, train__max_steps=None, train__max_time="1m")
    first = seq2seq.train(config).steps
    began = time.monotonic()
    assert seq2seq.train(changed(config, train__max_time="90s")).steps > first
    assert 25 < time.monotonic() - began < 40


@pytest.mark.parametrize("validation", [1, 3])
def test_a_signal_cuts_a_validation_short_and_is_never_swallowed(tmp_path, config, monkeypatch, validation):
    real, count = Validator.validate, itertools.count(1)

    def validate(*arguments):
        if next(count) == validation:
            signal.raise_signal(signal.SIGINT)
        real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Validator, "validate", validate)
        with pytest.raises(KeyboardInterrupt):
            seq2seq.train(config)
    assert checkpoint_steps(tmp_path / "run")[-1] == 10 * validation
    assert len(events(tmp_path / "run", "valid")) == validation - 1
    assert seq2seq.load(tmp_path / "run").translate(["one"]) != [""]
    assert events(seq2seq.train(config), "valid") == events(unbroken(config), "valid")


def test_leaving_the_limits_out_does_not_lift_them(config):
    seq2seq.train(changed(config, train__schedule="linear"))
    assert seq2seq.train(changed(config, train__schedule="linear", train__max_steps=None)).steps == 30


@pytest.mark.parametrize("lost", ["model", "model/model.safetensors", "model/config.json", "data/target.ids"])
def test_a_lost_model_or_store_is_made_again_and_the_users_files_stay(tmp_path, config, lost):
    seq2seq.train(changed(config, train__max_steps=20))
    best, path = snapshot(tmp_path / "run/model"), tmp_path / "run" / lost
    (tmp_path / "run/data/notes.txt").write_text("mine")
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.write_bytes(bytes(path.stat().st_size))
    seq2seq.train(changed(config, train__max_steps=20))
    assert snapshot(tmp_path / "run/model") == best
    assert last_weights(seq2seq.train(config)) == last_weights(unbroken(config))
    assert (tmp_path / "run/data/notes.txt").read_text() == "mine"


def test_the_runs_own_config_says_what_is_in_force_and_resumes_it(tmp_path, config):
    config = changed(config, data__valid="none", train__metric="bleu")
    run = seq2seq.train(config)
    resolved = yaml.safe_load((run.path / "config.yaml").read_text())
    assert (resolved["data"]["tokenizer"], resolved["train"]["metric"]) == ({"type": "word", "vocab_size": 15}, "loss")
    assert seq2seq.train(changed(resolved, train__max_steps=31)).steps == 31
    assert seq2seq.train(changed(config, train__max_steps=32)).steps == 32
