"""Translation speed beside CTranslate2 on the same model, whole command against whole command.

    python scripts/benchmark_decoding.py --model run --input train.en

The peer is a program that loads the export, tokenises, translates and writes, at the batch size and thread layout that
a search on part of the lines finds best. It is kept from importing PyTorch, which would cost it seconds. Install s2s
with pip first: an editable installation that may not write bytecode takes longer to start.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import seq2seq
from seq2seq.storage.model_folder import find_model, read_model

PEER = """
import json, sys
sys.modules.update(torch=None, transformers=None)
import ctranslate2, sentencepiece
folder, source, output, prefix, precision, beam, (inter, intra, batch) = json.loads(sys.argv[1])
pieces = [sentencepiece.SentencePieceProcessor(f"{folder}/{side}.spm") for side in ("source", "target")]
translator = ctranslate2.Translator(folder, compute_type=precision, inter_threads=inter, intra_threads=intra)
lines = pieces[0].encode(open(source, encoding="utf-8").read().splitlines(), out_type=str, num_threads=inter * intra)
lines = [prefix + line for line in lines]
results = translator.translate_batch(lines, beam_size=beam, max_batch_size=batch, max_decoding_length=LONGEST)
texts = pieces[1].decode([result.hypotheses[0] for result in results], num_threads=inter * intra)
open(output, "w", encoding="utf-8").write("".join(text + "\\n" for text in texts))
"""
S2S = [sys.executable, "-m", "s2s_cli"]
_TRIAL_LINES = 128  # at least, so that the largest batch of a beam search fills two threads
Layout = tuple[int, int, int]  # inter-op threads, intra-op threads, sentences in a batch


class Contest:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.export = options, folder, str(folder / "export")
        self.lines = list(dict.fromkeys(Path(options.input).read_text("utf-8").splitlines()))[: options.lines]
        for name, count in (("all", len(self.lines)), ("trial", max(len(self.lines) // 5, _TRIAL_LINES))):
            (folder / name).write_text("".join(f"{line}\n" for line in self.lines[:count]), "utf-8")
        seconds([*S2S, "export", "--model", options.model, "--format=ctranslate2", "--output", self.export])
        self.prefix = list(getattr(read_model(find_model(options.model)).tokenizers.source, "prefix_tokens", ()))

    def ours(self, precision: str, beam: int, raw: bool) -> float:
        files = ["--input", str(self.folder / "all"), "--output", str(self.folder / "ours")]
        search = ["--raw"] * raw + [f"--precision={precision}", f"--beam={beam}", f"--threads={self.options.threads}"]
        cap = [f"--max-length={self.options.max_length}"] if self.options.max_length else []
        return seconds([*S2S, "test", "--model", self.options.model, *files, *search, *cap])

    def peer(self, precision: str, beam: int, layout: Layout, lines: str = "all") -> float:
        job = [self.export, str(self.folder / lines), str(self.folder / "peer"), self.prefix, precision, beam, layout]
        return seconds(
            [sys.executable, "-c", PEER.replace("LONGEST", str(self.options.max_length or 100)), json.dumps(job)]
        )

    def throughput(self, precision: str, beam: int) -> str:
        threads, sizes = self.options.threads, (16, 32, 64, 128) if beam > 1 else (32, 64, 128, 256)
        layouts = [*((threads, 1, size) for size in sizes), (1, threads, sizes[2])]
        layout = min(layouts, key=lambda layout: self.peer(precision, beam, layout, "trial"))
        rounds = [
            (self.ours(precision, beam, self.options.raw), self.peer(precision, beam, layout))
            for _ in range(self.options.rounds)
        ]
        ours, peer = (len(self.lines) / statistics.median(side) for side in zip(*rounds, strict=True))
        outputs = ((self.folder / name).read_text("utf-8").splitlines() for name in ("ours", "peer"))
        same = statistics.mean(a == " ".join(b.split(" ")).strip() for a, b in zip(*outputs, strict=True))
        ratio = statistics.median(them / us for us, them in rounds)
        return (
            f"s2s {ours:7,.1f}, peer {peer:7,.1f} lines/s, ratio {ratio:.2f}; {same:.1%} alike; peer's layout {layout}"
        )

    def latency(self, precision: str) -> str:
        """Time the translation of one sentence at beam 5. Tokenising counts, and loading the model does not."""
        import ctranslate2
        import sentencepiece

        source, target = (
            sentencepiece.SentencePieceProcessor(f"{self.export}/{side}.spm") for side in ("source", "target")
        )
        model, longest = (
            seq2seq.load(self.options.model, threads=self.options.threads, precision=precision),
            self.options.max_length,
        )

        def median(translate: Callable[[str], object]) -> float:
            times = []
            for line in self.lines[: min(len(self.lines) // 10 + 1, 200)]:
                began = time.perf_counter()
                translate(line)
                times.append(time.perf_counter() - began)
            return 1000 * statistics.median(times)

        def peer(threads: int) -> float:
            translator = ctranslate2.Translator(self.export, compute_type=precision, intra_threads=threads)

            def translate(line: str) -> object:
                tokens = [self.prefix + source.encode(line, out_type=str)]
                (result,) = translator.translate_batch(tokens, beam_size=5, max_decoding_length=longest or 100)
                return target.decode(result.hypotheses[0])

            return median(translate)

        ours = median(lambda line: model.translate([line], max_length=longest, raw=self.options.raw))
        return f"s2s {ours:.1f} ms, peer {min(map(peer, {1, self.options.threads})):.1f} ms"


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True, help="a Transformer with SentencePiece tokenizers")
    parser.add_argument("--input", required=True)
    parser.add_argument("--lines", type=int, default=20_000, help="distinct lines to take")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--max-length", type=int, help="for both; it evens out the work of a barely trained model")
    parser.add_argument("--raw", action="store_true", help="run s2s with --raw, whose outputs should equal the peer's")
    parser.add_argument("--only", metavar="PRECISION,BEAM", help="time one case, such as int8,4")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(options, Path(folder))
        if options.only:
            precision, width = options.only.split(",")
            print(contest.throughput(precision, int(width)))
            return
        for precision, beam in itertools.product(("float32", "int8"), (5, 1)):
            print(f"{precision:7} beam {beam}: {contest.throughput(precision, beam)}", flush=True)
        for precision in ("float32", "int8"):
            print(f"{precision:7} one sentence: {contest.latency(precision)}", flush=True)


if __name__ == "__main__":
    main()
