"""Compare the training speed with that of the same model in PyTorch, and with the machine's matrix-product peak.

    python scripts/benchmark.py --source train.en --target train.de --preset tiny

Each round runs s2s and then the peer, each in a process of its own, and the medians are printed. The time of s2s comes
from the metrics of a real `s2s train`. Both use a joint BPE of 8,000, 2,048 target tokens a batch, Adam and
dropout 0.1.
"""

import argparse
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from seq2seq import kernels
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import group_by_tokens
from seq2seq.data.store import TokenStore

BATCH_TOKENS, UNTIMED_STEPS = 2048, 5
RECURRENT = {"model.encoder": "bilstm", "model.decoder": "lstm", "model.dim": 192}  # as in configs/multi30k-lstm.yaml


class Result(NamedTuple):
    tokens_per_second: float
    peak_mb: float


def measured(command: list[str]) -> tuple[str, float]:
    """Run a command, and return its output and its peak resident memory in MB."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        if status:
            sys.exit(f"{shlex.join(command)} failed:\n{output.read()}")
        return output.read(), usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def run_ours(options: argparse.Namespace, run: Path) -> Result:
    settings = {
        **(RECURRENT if options.preset == "lstm" else {"model.preset": options.preset}),
        "model.dropout": 0.1,
        "data.valid": "none",
        "data.tokenizer": "{type: bpe, vocab_size: 8000}",
        "train.optimizer": "adam",
        "train.sampled_softmax": 0,  # The peer computes the whole output layer, so s2s has to as well.
        "train.lexical_start": False,
        "train.batch_tokens": BATCH_TOKENS,
        "train.max_steps": UNTIMED_STEPS + options.steps,
        "train.checkpoint_every": 10**9,
        "train.log_every": 1,
        **dict(setting.partition("=")[::2] for setting in options.set),
    }
    command = [sys.executable, "-m", "s2s_cli", "train", "--source", options.source, "--target", options.target]
    command += ["--output", str(run), "--threads", str(options.threads)]
    _, peak = measured([*command, *(f"--set={key}={value}" for key, value in settings.items())])
    events = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    steps = [event for event in events if event["event"] == "train"]
    first, last = steps[UNTIMED_STEPS - 1], steps[-1]
    return Result((last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"]), peak)


def run_peer(options: argparse.Namespace, run: Path) -> Result:
    twin = [sys.executable, __file__, *sys.argv[1:], "--twin-of", str(run)]
    output, peak = measured(shlex.split(options.peer) if options.peer else twin)
    return Result(json.loads(output.splitlines()[-1])["tokens_per_second"], peak)


def open_run(run: Path) -> tuple[ModelConfig, TokenStore]:
    config = ModelConfig(**json.loads((run / "model/config.json").read_text())["architecture"])
    return config, TokenStore(run / "data", json.loads((run / "data/manifest.json").read_text())["corpus_sizes"])


def train_twin(run: Path, steps: int, threads: int) -> float:
    """Return PyTorch's tokens a second on the run's data, with batches sorted by length, fused attention and Adam."""
    import torch

    from torch_twin import Twin, pad

    torch.set_num_threads(threads)
    config, store = open_run(run)
    pairs = np.arange(len(store))
    lengths = store.target.lengths(pairs)
    by_length = np.lexsort((store.source.lengths(pairs), lengths)).tolist()
    groups = list(group_by_tokens(by_length, lengths.tolist(), BATCH_TOKENS))
    twin = Twin(config, dropout=0.1)
    optimizer = torch.optim.Adam(twin.parameters(), 5e-4, (0.9, 0.98), fused=True)
    seconds, tokens = 0.0, 0
    for step, group in enumerate(random.Random(1).choices(groups, k=UNTIMED_STEPS + steps)):
        batch = store.batch(np.array(group))
        sides = [pad([ids.tolist() for ids in np.split(s.ids, s.offsets[1:-1])]) for s in (batch.source, batch.target)]
        began = time.perf_counter()
        optimizer.zero_grad()
        (twin(*sides, 0.1) / len(batch.target.ids)).backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 1.0)
        optimizer.step()
        if step >= UNTIMED_STEPS:
            seconds, tokens = seconds + time.perf_counter() - began, tokens + len(batch.target.ids)
    return tokens / seconds


def flop_per_token(run: Path) -> float:
    """Count the operations in the products with weights: 2 for each multiply-add, once forward and twice backward."""
    config, store = open_run(run)
    square, feed_forward = config.dim**2, 2 * config.dim * config.ffn_dim
    source = config.encoder_layers * (4 * square + feed_forward) + config.decoder_layers * 2 * square
    target = config.decoder_layers * (6 * square + feed_forward) + config.vocab_size * config.dim
    if config.decoder == "lstm":  # of one layer each, with the attention's keys and queries, and the output's mix
        source, target = 7 * square, 15 * square + config.vocab_size * config.dim
    return 6 * (source * store.source.tokens / store.target.tokens + target)


def peak_gflops(kernel_set: kernels.KernelSet, threads: int) -> float:
    """Return the best speed of several tries, in which each thread computes large matrix products."""
    rows, size, repeats = 1536, 512, 20
    a, b = np.ones((rows, size), np.float32), np.ones((size, size), np.float32)

    def multiply(out: kernels.Array) -> None:
        for _ in range(repeats):
            kernel_set.matmul(a, b, out)

    outs, times = [kernel_set.empty((rows, size)) for _ in range(threads)], []
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for _ in range(8):
            began = time.perf_counter()
            list(pool.map(multiply, outs))
            times.append(time.perf_counter() - began)
    return threads * repeats * 2 * rows * size**2 / min(times) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--preset", default="tiny", choices=["tiny", "small", "base", "lstm"])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="any setting of s2s train")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=40, help="timed updates in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", help="a command to run in place of the twin; it prints JSON with tokens_per_second")
    parser.add_argument("--twin-of", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.twin_of:
        print(json.dumps({"tokens_per_second": train_twin(options.twin_of, options.steps, options.threads)}))
        return

    rounds = []
    for number in range(1, options.rounds + 1):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append((run_ours(options, Path(folder)), run_peer(options, Path(folder))))
            flop = flop_per_token(Path(folder))
        print(f"round {number}: s2s {rounds[-1][0][0]:,.0f}, peer {rounds[-1][1][0]:,.0f} tokens/s", file=sys.stderr)
    ours, peer = (Result(*map(statistics.median, zip(*side, strict=True))) for side in zip(*rounds, strict=True))
    blas, own = peak_gflops(kernels.named("reference"), options.threads), peak_gflops(kernels.active(), options.threads)
    ratio = statistics.median(us.tokens_per_second / them.tokens_per_second for us, them in rounds)
    useful = ours.tokens_per_second * flop / 1e9

    print(f"{options.preset}, {options.threads} threads, {kernels.active().name} kernels")
    print(f"s2s    {ours.tokens_per_second:7,.0f} tokens/s {ours.peak_mb:6,.0f} MB")
    print(f"peer   {peer.tokens_per_second:7,.0f} tokens/s {peer.peak_mb:6,.0f} MB")
    print(f"ratio  {ratio:7.2f} {ours.peak_mb / peer.peak_mb:15.2f}")
    variant = ", ".join(str(pool.get("architecture", pool["internal_api"])) for pool in threadpool_info())
    print(f"matrix-product peak: {blas:.0f} GFLOP/s by NumPy's BLAS ({variant}), {own:.0f} by our kernels")
    print(f"s2s does {useful:.0f} useful GFLOP/s, {useful / max(blas, own):.0%} of the higher peak")


if __name__ == "__main__":
    main()
