"""The examples of docs/scaling.md, on the ranks of this machine and with torch-cpu in place of a GPU.

No test runs the script for Slurm, or the benchmark, which takes minutes.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import benchmark_ranks
from examples import BRIEF, blocks, run
from helpers import ROOT, checkpoint_steps, linux_only, needs, toy_pairs, write_lines, write_tsv

PAGE = "docs/scaling.md"


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    write_tsv(Path("pairs.tsv"), toy_pairs(60))
    Path("recipe.yaml").write_text("output: run\ndata: {train: pairs.tsv}\n")


def commands(start):
    return [line for _, block in blocks(PAGE, "sh") for line in block.splitlines() if line.startswith(start)]


def first_start():
    return json.loads(Path("run/run.json").read_text())["starts"][0]


@linux_only
def test_four_ranks_train_one_model():
    needs("mpi4py")
    (line,) = commands("mpiexec -n 4")
    subprocess.run([*shlex.split(line), *BRIEF], stdin=subprocess.DEVNULL, check=True, timeout=120)
    assert (first_start()["replicas"], checkpoint_steps("run")[-1]) == (4, 2)


@linux_only
def test_sigusr1_to_the_launcher_saves_and_stops():
    """MPICH's mpiexec takes the same option as Open MPI's, and passes the signal on too."""
    needs("mpi4py")
    (line,) = commands("mpiexec -n 2")
    endless = [*BRIEF, "--set=train.max_steps=1000000", "--set=train.checkpoint_every=5"]
    command = [*shlex.split(line.removesuffix("&")), *endless]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as launcher:
        try:
            while not checkpoint_steps("run"):
                assert launcher.poll() is None, launcher.stderr.read()
                time.sleep(0.01)
            launcher.send_signal(signal.SIGUSR1)
            _, log = launcher.communicate(timeout=120)
        finally:
            launcher.kill()
    assert f"Stopped at step {checkpoint_steps('run')[-1]}, and saved" in log


def test_two_devices_train_and_one_translates():
    needs("torch")
    write_lines(Path("test.en"), ["one two", "three"])
    _, translated = (run(line.replace("cuda", "torch-cpu")) for line in commands("s2s"))
    assert (first_start()["replicas"], first_start()["kernels"]) == (2, "torch-cpu:0,1")
    assert translated.stdout.count("\n") == 2


@pytest.mark.parametrize("gigabits", benchmark_ranks.LINKS)
def test_the_table_of_speeds_follows_from_the_measured_values(gigabits):
    text = (ROOT / PAGE).read_text("utf-8")
    value = {symbol: float(number.replace(",", "")) for symbol, number in re.findall(r"\| (\w) \|.*\| ([\d.,]+)", text)}
    measured = value["B"] * value["t"] * 1e-6, value["u"] * 1e-3, value["G"] * 1e6
    (row,) = re.findall(rf"\| {gigabits} Gbit/s, \d+ µs \| (.*) \|", text)
    expected = [benchmark_ranks.speedup(ranks, gigabits, *measured) for ranks in benchmark_ranks.RANKS]
    assert [float(cell) for cell in row.split("|")] == pytest.approx(expected, rel=0.01, abs=0.06)
