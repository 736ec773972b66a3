"""What counts towards a run's time."""

import json
import signal
import time

import seq2seq
from helpers import checkpoint_steps, config_file, events, linux_only, spawn, toy_config
from seq2seq.training.validation import Validator


def recorded_seconds(run):
    state = run / f"checkpoints/step-{checkpoint_steps(run)[-1]}/state.json"
    return json.loads(state.read_text())["progress"]["seconds"]


def before_each_validation(monkeypatch, action):
    real = Validator.validate
    monkeypatch.setattr(Validator, "validate", lambda *arguments: (action(), real(*arguments)))


def test_an_hour_of_sleep_does_not_end_a_run_of_ten_minutes(tmp_path, monkeypatch):
    real, sleeps = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(sleeps))
    before_each_validation(monkeypatch, lambda: sleeps.append(3600))
    run = seq2seq.train(toy_config(tmp_path, train__max_time="10m", train__max_steps=4, train__checkpoint_every=2))
    assert (run.stopped_by, run.steps) == ("max_steps", 4)


@linux_only
def test_the_time_between_sigstop_and_sigcont_does_not_count(tmp_path):
    run, began = tmp_path / "run", time.monotonic()
    process = spawn("train", "--config", config_file(toy_config(tmp_path, threads=1, train__max_steps=10**6)))
    try:
        while not (run / "metrics.jsonl").exists() or not (run / "metrics.jsonl").stat().st_size:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        time.sleep(3)
    finally:
        process.send_signal(signal.SIGCONT)
        process.terminate()
        process.communicate(timeout=120)
    assert events(run, "train")
    assert recorded_seconds(run) <= time.monotonic() - began - 2.9


def test_a_long_validation_counts(tmp_path, monkeypatch):
    before_each_validation(monkeypatch, lambda: time.sleep(2))
    assert recorded_seconds(seq2seq.train(toy_config(tmp_path, train__max_steps=1)).path) > 2


def test_long_work_that_keeps_other_threads_waiting_counts(tmp_path, monkeypatch):
    monotonic, process_time, work = time.monotonic, time.process_time, []
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(work))
    monkeypatch.setattr(time, "process_time", lambda: process_time() + sum(work))
    before_each_validation(monkeypatch, lambda: work.append(3600))
    run = seq2seq.train(toy_config(tmp_path, train__max_time="10m", train__max_steps=4, train__checkpoint_every=2))
    assert (run.stopped_by, run.steps) == ("max_time", 2)
