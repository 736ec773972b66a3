"""Compare two MPI ranks with two threads, and estimate from one thread's times what more ranks would gain.

    python scripts/benchmark_ranks.py --source train.en --target train.de --preset tiny

Each time comes from the metrics of a real `s2s train`, with dropout on. docs/scaling.md explains the estimate.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

UNTIMED_STEPS = 5
RANKS = (2, 4, 8, 16, 32, 64)
LINKS = {1: 100e-6, 10: 30e-6, 100: 3e-6}  # a message's usual delay in seconds, by gigabits a second


class Timing(NamedTuple):
    seconds: float  # of the median step
    losses: list[float]
    gradient_bytes: int


def train(options: argparse.Namespace, batch: int, steps: int, threads: int = 1, ranks: int = 1) -> Timing:
    settings = {
        "model": f"{{preset: {options.preset}, dropout: 0.1}}",
        "data.valid": "none",
        "data.tokenizer": "{type: bpe, vocab_size: 8000}",
        "train": f"{{batch_tokens: {batch}, max_steps: {steps}, checkpoint_every: 1000000, log_every: 1}}",
    }
    with tempfile.TemporaryDirectory() as run:
        launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
        command = [*launcher, sys.executable, "-m", "s2s_cli", "train"]
        command += ["--source", options.source, "--target", options.target, "--output", run, f"--threads={threads}"]
        command += [f"--set={key}={value}" for key, value in settings.items()]
        if (result := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            sys.exit(result.stderr)
        events = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
        size = Path(run, "model/model.safetensors").stat().st_size
    updates = [event for event in events if event["event"] == "train"]
    durations = [later["seconds"] - earlier["seconds"] for earlier, later in itertools.pairwise(updates)]
    return Timing(statistics.median(durations[UNTIMED_STEPS:]), [event["loss"] for event in updates], size)


def speedup(ranks: int, gigabits: int, batch_seconds: float, fixed_seconds: float, gradient_bytes: float) -> float:
    """Estimate how many times faster than one rank these ranks are, on one of the LINKS.

    `batch_seconds` is the part of one rank's step that the ranks share out, and `fixed_seconds` is the rest.
    """
    transfer = 2 * (ranks - 1) / ranks * gradient_bytes * 8 / (gigabits * 1e9)
    delays = 4 * math.log2(ranks) * LINKS[gigabits]
    return (batch_seconds + fixed_seconds) / (batch_seconds / ranks + fixed_seconds + transfer + delays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--preset", default="tiny", choices=["tiny", "small", "base"])
    parser.add_argument("--rounds", type=int, default=3, help="how often ranks are compared with threads")
    parser.add_argument("--batch", type=int, default=8192, help="the target tokens of a batch, in the estimate")
    options = parser.parse_args()
    for _ in range(options.rounds):
        threads, ranks = train(options, 2048, 50, threads=2), train(options, 2048, 50, ranks=2)
        gap = max(abs(a / b - 1) for a, b in zip(threads.losses, ranks.losses, strict=True))
        print(f"2 ranks run at {threads.seconds / ranks.seconds:.0%} of 2 threads; losses differ by up to {gap:.1e}")

    small, large = train(options, 256, 25), train(options, 2048, 15)
    token = (large.seconds - small.seconds) / (2048 - 256)
    fixed, size = small.seconds - 256 * token, large.gradient_bytes
    print(f"a token takes {token * 1e6:.0f} µs, the rest of a step {fixed * 1e3:.0f} ms; gradient {size / 1e6:.1f} MB")
    for gigabits in LINKS:
        cells = [f"{count}: {speedup(count, gigabits, options.batch * token, fixed, size):4.1f}" for count in RANKS]
        print(f"{gigabits:3} Gbit/s, times one rank's speed on  {'  '.join(cells)}")


if __name__ == "__main__":
    main()
