"""`s2s check` chooses the tokenizer as `s2s train` does."""

import pytest

from helpers import changed, config_file, s2s, toy_config
from seq2seq import machine
from seq2seq.data.tokenizers import choosing


@pytest.fixture
def config(tmp_path):
    return toy_config(tmp_path, threads=None, data__tokenizer=None, train__max_steps=1)


@pytest.fixture
def budgets(monkeypatch):
    """The number of operations that each choice of a tokenizer was made for."""
    real, budgets = choosing.for_pairs, []
    monkeypatch.setattr(choosing, "for_pairs", lambda *arguments: (budgets.append(arguments[-1]), real(*arguments))[1])
    return budgets


@pytest.mark.parametrize("flags", [[], ["--threads", 3, "--time", "2h"]], ids=["no flags", "flags"])
def test_check_counts_the_threads_and_the_time_that_train_does(config, budgets, monkeypatch, flags):
    monkeypatch.setattr(machine, "usable_cores", lambda: 12)
    for command in ("check", "train"):
        s2s(command, "--config", config_file(config), *flags)
    assert budgets == [3 * 7200 * 75e9 if flags else 12 * 600 * 75e9] * 2


def test_check_counts_a_gpu_as_train_would_without_needing_one(config, budgets):
    s2s("check", "--config", config_file(changed(config, device="cuda")))
    assert budgets == [16 * 600 * 75e9]


def test_word_vectors_settle_the_tokenizer_for_check_as_for_train(config, budgets):
    s2s("check", "--config", config_file(changed(config, model__vectors__source="vectors.txt")))
    assert budgets == []
