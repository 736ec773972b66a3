"""Tests s2s as users get it: from a wheel, in fresh environments, with the newest versions of its dependencies.

    python scripts/check_install.py               # every check
    python scripts/check_install.py wheel hub     # only these

The wheel is built once. The check `wheel` runs cibuildwheel's test step on it, and `default` uses it with no extra.
Every other check installs the extras that it is named after, and nothing else, and runs their job.

pip's own settings apply. To hold a package to a version, such as a build of PyTorch without CUDA or the oldest
version that we allow, list it in a file and set PIP_CONSTRAINT to that file's absolute path.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import tomllib
import urllib.request
import venv
import zipfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
DEVELOPERS_EXTRAS = {"lint", "test", "twin"}
GPT2 = "distilbert/distilgpt2"
GPT2_CONTINUATION = "The meaning of life is to be understood as a whole"  # by greedy search, as `transformers` gives it


class CheckError(Exception):
    pass


class Environment:
    """A fresh virtual environment, and an empty folder in which its commands run."""

    def __init__(self, folder: Path, installer: "Environment | None" = None) -> None:
        """To save time, the environment has no pip of its own if it can use that of `installer`."""
        venv.create(folder / "venv", symlinks=os.name != "nt", with_pip=installer is None)
        self.programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.programs / ("python.exe" if os.name == "nt" else "python")
        self.folder, self._installer = folder / "work", installer or self
        self.folder.mkdir()
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "S2S_"))}
        self.variables["PATH"] = os.pathsep.join([str(self.programs), os.environ["PATH"]])

    def run(self, command: list[str | Path] | str, input: str = "") -> str:
        """Return the standard output of a command that has to succeed. A string is run by the shell."""
        result = subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=self.folder,
            env=self.variables,
            input=input,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            shown = command if isinstance(command, str) else shlex.join(map(str, command))
            raise CheckError(f"{shown} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def pip(self, *arguments: str | Path) -> str:
        return self.run([self._installer.python, "-m", "pip", "--python", self.python, *arguments])

    def install(self, *requirements: str) -> None:
        print(self.pip("install", "--no-compile", *requirements).strip().splitlines()[-1], flush=True)

    def s2s(self, arguments: str, input: str = "") -> str:
        return self.run([self.programs / "s2s", *shlex.split(arguments)], input)

    def train(self, options: str = "", launcher: str = "") -> None:
        """Train a small model for a few steps, into the folder `run`."""
        pairs = [f"number {number} is here\tNummer {number} ist hier\n" for number in range(300)]
        (self.folder / "pairs.tsv").write_text("".join(pairs))
        settings = "--set model.dim=32 --set model.ffn_dim=64 --set train.max_steps=5 --threads 1"
        self.run(f"{launcher} s2s train --data pairs.tsv --output run {settings} {options}")

    def write_small_model(self, kind: str, folder: str | Path) -> None:
        self.run([self.python, ROOT / "scripts/small_models.py", kind, folder])


def expect(condition: object, what: str) -> None:
    if not condition:
        raise CheckError(f"Expected {what}.")


def expect_translation(environment: Environment, model: str, options: str = "") -> None:
    lines = environment.s2s(f"test --model {model} {options}", "number 7 is here\none two\n").splitlines()
    expect(len(lines) == 2 and all(lines), f"two translations, not {lines}")


def check_wheel(environment: Environment) -> None:
    """Run the test step as cibuildwheel does: through the shell, away from the source, and with CI set."""
    settings = PROJECT["tool"]["cibuildwheel"]
    environment.install(*settings["test-requires"].split())
    environment.variables |= {"CI": "true", "CIBUILDWHEEL": "1"}
    project = f'"{ROOT}"'
    print(environment.run(settings["test-command"].replace("{project}", project)).splitlines()[-1])


def check_default(environment: Environment) -> None:
    expect("torch" not in environment.pip("freeze"), "no PyTorch in the default installation")
    environment.train()
    expect_translation(environment, "run")
    expect("BLEU" in environment.s2s("valid --model run --data pairs.tsv"), "a BLEU score")
    for suffix in ("xlsx", "tmx", "po"):
        sample = shlex.quote(str(ROOT / f"corpora/samples/sample.{suffix}"))
        environment.s2s(f"check --data {sample} --source-lang en --target-lang de")
    for name, start in (("a.srt", "1\n00:00:01,000"), ("a.vtt", "WEBVTT\n\n00:00:01.000")):
        (environment.folder / name).write_text(f"{start} --> 00:00:02{start[-4:]}\nnumber 7 is here\n")
        expect(environment.s2s(f"test --model run --input {name}").startswith(start), "translated subtitles")
    environment.s2s("report run --output report.html")
    expect("<svg" in (environment.folder / "report.html").read_text("utf-8"), "curves in the report")
    environment.write_small_model("marian", "marian")
    environment.s2s("import marian --output imported")
    expect_translation(environment, "imported")


def check_hub(environment: Environment) -> None:
    """Import GPT-2 by its name into an empty cache, sample from it, and do both again offline."""
    cache = environment.folder / "cache"
    environment.variables["HF_HUB_CACHE"] = str(cache)
    probe = f"""
from huggingface_hub import errors, hf_hub_download
try:
    hf_hub_download({GPT2!r}, "config.json", cache_dir="probe")
except (errors.LocalEntryNotFoundError, errors.HTTPError) as error:
    print(repr(error.__cause__ or error))
"""
    if problem := environment.run([environment.python, "-c", probe]).strip():
        print(f"Hugging Face cannot be reached, so a small model stands in for {GPT2}: {problem}")
        repository, commit = cache / f"models--{GPT2.replace('/', '--')}", "0" * 40
        environment.write_small_model("gpt2", repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)
        source, expected = (repository / "snapshots" / commit).as_posix(), "The meaning of life is"
    else:
        source, expected = GPT2, GPT2_CONTINUATION
    sample = "sample --prompt 'The meaning of life is' --length 10 --top-k 1 --model"
    environment.s2s(f"import {shlex.quote(source)} --output online")
    text = environment.s2s(f"{sample} online")
    print(text.strip())
    expect(text.startswith(expected), f"a sample that begins with {expected!r}")
    environment.variables["HF_HUB_OFFLINE"] = "1"
    environment.s2s(f"import {GPT2} --output offline")
    expect(environment.s2s(f"{sample} offline") == text, "the same sample from the model that was imported offline")


def check_ctranslate2(environment: Environment) -> None:
    environment.train()
    environment.s2s("export --model run --format ctranslate2 --output export")  # which compares the results itself
    text = environment.run([environment.python, "export/example.py"], "number 7 is here\n")
    expect(text.count("\n") == 1, f"one line from example.py, not {text!r}")


def check_exported_gpt2(environment: Environment) -> None:
    """The example program of an exported GPT-2 uses the libraries of both extras."""
    environment.write_small_model("gpt2", "gpt2")
    environment.s2s("import gpt2 --output imported")
    environment.s2s("export --model imported --format ctranslate2 --output export")
    ours = environment.s2s("sample --model imported --prompt 'on the' --length 5 --top-k 1").rstrip("\n")
    theirs = environment.run([environment.python, "export/example.py"], "on the")
    expect(theirs.startswith(ours), f"example.py to continue as {ours!r}, not as {theirs!r}")


def check_cmudict(environment: Environment) -> None:
    environment.s2s("fetch cmudict --output cmudict")
    expect((environment.folder / "cmudict/train.tsv").read_text("utf-8").count("\n") > 100_000, "over 100,000 words")


def check_tensorboard(environment: Environment) -> None:
    environment.train()
    events = b"".join(path.read_bytes() for path in environment.folder.glob("run/tensorboard/*tfevents*"))
    expect(b"loss" in events, "the loss in an event file")


def check_graphdef(environment: Environment) -> None:
    program = """
from seq2seq import graph
g = graph.Graph()
(g.placeholder("x") * 3.0).named("y")
for name in ("g.pb", "g.pbtxt"):
    g.save(name)
    print(float(graph.load(name).run(["y"], {"x": 2.0})[0]))
"""
    expect(environment.run([environment.python, "-c", program]).split() == ["6.0", "6.0"], "both files to give 6")


def check_plots(environment: Environment) -> None:
    environment.train()
    environment.s2s("visualize --model run --attention 'number 7 is here' --output attention.png")
    expect((environment.folder / "attention.png").read_bytes().startswith(b"\x89PNG"), "a PNG file")


def check_serve(environment: Environment) -> None:
    """Start the server on a free port, fetch its page, and translate a line."""
    environment.train()
    command = [str(environment.programs / "s2s"), "serve", "--model=run", "--port=0"]
    with subprocess.Popen(command, cwd=environment.folder, env=environment.variables, stderr=subprocess.PIPE) as server:
        try:
            url = next((line.split()[-1].decode() for line in server.stderr or () if b"Listening" in line), None)
            expect(url, "the server to start")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            expect(b"<textarea" in opener.open(f"{url}").read(), "the page")
            expect(json.load(opener.open(f"{url}translate", b"q=number+7"))["translatedText"], "a translation")
        finally:
            server.terminate()


def check_torch(environment: Environment) -> None:
    """Train on the device that stands in for a GPU, and import a model that has only pytorch_model.bin."""
    environment.train("--device torch-cpu")
    expect_translation(environment, "run", "--device torch-cpu")
    environment.write_small_model("marian", "marian")
    program = """
import safetensors.torch, torch
torch.save(safetensors.torch.load_file("marian/model.safetensors"), "marian/pytorch_model.bin")
"""
    environment.run([environment.python, "-c", program])
    (environment.folder / "marian/model.safetensors").unlink()
    environment.s2s("import marian --output imported")
    expect_translation(environment, "imported")


def check_mpi(environment: Environment) -> None:
    environment.install("mpich")  # as the manual advises for a machine that has no MPI
    environment.train(launcher="mpiexec -n 2")
    expect("2 replicas" in (environment.folder / "run/train.log").read_text("utf-8"), "two replicas in the log")
    expect_translation(environment, "run")


# Each is named after the extras that it installs, except for the first two.
CHECKS: dict[str, Callable[[Environment], None]] = {
    "wheel": check_wheel,
    "default": check_default,
    "hub": check_hub,
    "ctranslate2": check_ctranslate2,
    "ctranslate2,hub": check_exported_gpt2,
    "cmudict": check_cmudict,
    "tensorboard": check_tensorboard,
    "graphdef": check_graphdef,
    "plots": check_plots,
    "serve": check_serve,
    "mpi": check_mpi,
    "torch": check_torch,
}


def build_wheel(builder: Environment) -> Path:
    # Only the verbose output shows compile errors, since the build goes on without the kernels.
    log = builder.folder / "build.log"
    builder.pip("wheel", "--no-deps", "--log", log, ROOT)
    (wheel,) = builder.folder.glob("*.whl")
    if not has_native_kernels(wheel):
        raise CheckError(f"{log.read_text('utf-8')}\n{wheel.name} lacks the native kernels. The log above says why.")
    return wheel


def has_native_kernels(wheel: Path) -> bool:
    with zipfile.ZipFile(wheel) as archive:
        modules = [name for name in archive.namelist() if name.endswith((".so", ".pyd"))]
    return any(name.startswith("seq2seq/kernels/_native.") for name in modules)


def passes(name: str, wheel: Path, builder: Environment) -> bool:
    print(f"\n== {name}", flush=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        try:
            environment = Environment(Path(folder), builder)
            environment.install(str(wheel) if name in ("wheel", "default") else f"{wheel}[{name}]")
            CHECKS[name](environment)
        except CheckError as error:
            print(f"{error}\n{name} FAILED", flush=True)
            return False
    print(f"{name} passed in {time.monotonic() - began:.0f} s", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of: {' '.join(CHECKS)}")
    parser.add_argument("--wheel", type=Path, help="a wheel to test, instead of building one")
    options = parser.parse_args()
    if unknown := set(options.checks) - CHECKS.keys():
        parser.error(f"there is no check {min(unknown)}. The checks are: {' '.join(CHECKS)}")
    if unchecked := PROJECT["project"]["optional-dependencies"].keys() - DEVELOPERS_EXTRAS - CHECKS.keys():
        sys.exit(f"The extra {min(unchecked)} has no check. Add one to {Path(__file__).name}.")
    if options.wheel and not has_native_kernels(options.wheel):
        sys.exit(f"{options.wheel} lacks the native kernels.")
    with tempfile.TemporaryDirectory() as folder:
        builder = Environment(Path(folder))
        try:
            wheel = options.wheel.resolve() if options.wheel else build_wheel(builder)
        except CheckError as error:
            sys.exit(str(error))
        failed = [name for name in options.checks or CHECKS if not passes(name, wheel, builder)]
    if failed:
        sys.exit(f"These checks failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
