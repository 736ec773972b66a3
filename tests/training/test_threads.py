"""Several calls of `seq2seq.train` at once, in one process."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import seq2seq
from helpers import last_weights, toy_config
from seq2seq.console import LOGGER
from seq2seq.training.validation import Validator


def test_each_run_has_its_own_whole_log(tmp_path, monkeypatch, capsys):
    """The first run begins before the second and also ends before it, while the second is under way."""
    alone = seq2seq.train(toy_config(tmp_path / "alone", train__max_steps=7))
    before = LOGGER.level, LOGGER.propagate, list(LOGGER.handlers)
    real, first_began, second_began = Validator.validate, threading.Event(), threading.Event()
    capsys.readouterr()

    def validate(validator, progress, *arguments):
        if progress.step == 5:
            first_began.set()
            assert second_began.wait(120)
        else:
            second_began.set()
            first.result(120)
        real(validator, progress, *arguments)

    monkeypatch.setattr(Validator, "validate", validate)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(seq2seq.train, toy_config(tmp_path / "first", train__max_steps=5))
        assert first_began.wait(120)
        second = threads.submit(seq2seq.train, toy_config(tmp_path / "second", train__max_steps=7))
    shown = capsys.readouterr().err
    for run, steps in ((first.result(), 5), (second.result(), 7)):
        log = (run.path / "train.log").read_text()
        assert (log.count("Training until"), log.count("Step 1,")) == (1, 1)
        assert log.count(f"after {steps} steps") == shown.count(f"after {steps} steps") == 1
    assert last_weights(second.result()) == last_weights(alone)
    assert (LOGGER.level, LOGGER.propagate, LOGGER.handlers) == before


def test_runs_that_start_together_in_a_new_process_end_alike(tmp_path):
    """Their first imports overlap, which they do not in a process that has trained before."""
    configs = [toy_config(tmp_path / name, threads=1, train__max_steps=2) for name in "abc"]
    code = f"""
from concurrent.futures import ThreadPoolExecutor
import seq2seq
list(ThreadPoolExecutor(3).map(seq2seq.train, {configs!r}))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert len({last_weights(config["output"]) for config in configs}) == 1
