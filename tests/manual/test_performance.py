"""The short commands of docs/performance.md. Its two benchmarks take minutes, so no test runs them."""

import re
import subprocess

from examples import blocks, run
from helpers import ROOT, checkpoint_steps, toy_pairs, write_tsv

PAGE = "docs/performance.md"


def inline_command(start):
    (command,) = re.findall(rf"`({start} [^`]*)`", (ROOT / PAGE).read_text("utf-8"))
    return command


def test_the_split_of_tiny_shakespeare_holds_out_its_last_tenth(tmp_path):
    text = (b"To be, or not to be.\n" * 60_000)[:1_115_394]  # the size of the real corpus
    (tmp_path / "input.txt").write_bytes(text)
    (split,) = [block for _, block in blocks(PAGE, "sh") if block.startswith("head")]
    subprocess.run(split, shell=True, cwd=tmp_path, check=True)
    train, valid = (tmp_path / "train.txt").read_bytes(), (tmp_path / "valid.txt").read_bytes()
    assert train + valid == text
    assert len(train) == len(text) * 9 // 10


def test_the_timed_commands_train_and_translate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "pairs.tsv", toy_pairs(50))
    run(inline_command("s2s train").replace(" F ", " pairs.tsv "))
    assert checkpoint_steps("run")
    assert run(inline_command("echo").replace("runs/multi30k", "run")).stdout.count("\n") == 1
