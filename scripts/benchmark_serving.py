"""The server beside `s2s test` and `Model.translate`: throughput, the time of a lone request, and memory.

    python scripts/benchmark_serving.py --model run --input train.en

The clients run in this process, on the same cores as the server. Each sends one sentence at a time.
"""

import argparse
import asyncio
import json
import logging
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import seq2seq

S2S = [sys.executable, "-m", "s2s_cli"]
CLIENTS = 32
HEAD = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


class Client:
    """As little HTTP as will do, since the clients take their time from the server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    async def translate(self, line: str) -> str:
        body = json.dumps({"q": line, "source": "en", "target": "de"}).encode()
        self.writer.write(HEAD % len(body) + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = int(head.partition(b"Content-Length: ")[2].split()[0])
        return str(json.loads(await self.reader.readexactly(length))["translatedText"])


async def translate_all(port: int, lines: list[str]) -> list[str]:
    translations = [""] * len(lines)

    async def work(indices: Iterator[int]) -> None:
        client = Client(*await asyncio.open_connection("127.0.0.1", port))
        for index in indices:
            translations[index] = await client.translate(lines[index])
        client.writer.close()

    indices = iter(range(len(lines)))
    await asyncio.gather(*(work(indices) for _ in range(CLIENTS)))
    return translations


async def measure(options: argparse.Namespace, port: int, server: psutil.Process) -> None:
    lines = list(dict.fromkeys(Path(options.input).read_text("utf-8").splitlines()))[: options.lines]
    for _ in range(options.rounds):
        began = time.perf_counter()
        served = await translate_all(port, lines)
        between = time.perf_counter()
        command = [*S2S, "test", "--model", options.model, f"--beam={options.beam}"]
        written = subprocess.run(command, input="\n".join(lines), capture_output=True, encoding="utf-8", check=True)
        speeds = len(lines) / (between - began), len(lines) / (time.perf_counter() - between)
        alike = statistics.mean(a == b for a, b in zip(served, written.stdout.splitlines(), strict=True))
        ratio = speeds[0] / speeds[1]
        print(f"server {speeds[0]:.0f}, s2s test {speeds[1]:.0f} lines/s, ratio {ratio:.2f}; {alike:.2%} alike")

    logging.disable(logging.WARNING)  # `translate` would report on each line.
    model, times = seq2seq.load(options.model), []
    client = Client(*await asyncio.open_connection("127.0.0.1", port))
    for line in lines[:200]:
        began = time.perf_counter()
        await client.translate(line)
        between = time.perf_counter()
        model.translate([line], options.beam)
        times.append((between - began, time.perf_counter() - between))
    ours, alone = (1000 * statistics.median(side) for side in zip(*times, strict=True))
    print(f"one sentence: server {ours:.1f} ms, Model.translate {alone:.1f} ms")

    for done in range(0, options.requests, 10_000):
        await translate_all(port, [f"{lines[i % len(lines)]} {i}" for i in range(done, done + 10_000)])
        print(f"after {done + 10_000:,} more requests: {server.memory_info().rss / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True, help="one from en to de, or one that names no languages")
    parser.add_argument("--input", required=True)
    parser.add_argument("--lines", type=int, default=5000, help="distinct lines to take")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--requests", type=int, default=0, help="further distinct requests, to watch the memory")
    options = parser.parse_args()
    command = [*S2S, "serve", "--model", options.model, "--port=0", f"--beam={options.beam}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr or () if line.startswith("Listening"))
            asyncio.run(measure(options, int(url.strip("/\n").rpartition(":")[2]), psutil.Process(server.pid)))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
