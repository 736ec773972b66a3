"""Describe the installed s2s as a program sees it, through its public names and its command alone.

The tests compare this description with the one that is stored for each release. To store that of a new release, install
it and run `python tests/compatibility/interface.py FOLDER`. What is stored for an earlier one is never changed.
"""

import importlib
import inspect
import json
import os
import random
import re
import shlex
import shutil
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

import yaml
from click.testing import CliRunner

HERE = Path(__file__).resolve().parent
SAMPLES = HERE.parent / "formats/v1-0.1.0"
MODULES = ("seq2seq", "seq2seq.autodiff", "seq2seq.optim", "seq2seq.graph")
TINY = "--set model.dim=8 --set model.ffn_dim=8 --set model.encoder_layers=1 --set model.decoder_layers=1 --threads 1"

# The special methods that give a class its operators and protocols.
_SPECIAL = re.compile(
    r"__(r?(add|sub|mul|truediv|matmul|pow)|neg|abs|getitem|contains|len|float|bool|array|enter|exit|fspath)__"
)
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}

(_ENTRY_POINT,) = entry_points(group="console_scripts", name="s2s")


def s2s(command, status=0, input=None):
    """Run this command line in this process, and check its exit status unless `status` is None."""
    result = CliRunner().invoke(_ENTRY_POINT.load(), shlex.split(command), input, catch_exceptions=False)
    assert status in (None, result.exit_code), f"s2s {command} gave {result.exit_code}: {result.stderr}"
    return result


def python_names():
    """Yield each public name, with the parameters of those that can be called, as in `seq2seq.load(path, *, ...)`."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if isinstance(value, type) and issubclass(value, Exception):
                yield path
                continue
            yield path if path == "seq2seq.Model" else path + _parameters(value)  # only `load` makes a Model
            for member in dir(value) if isinstance(value, type) else ():
                if _SPECIAL.fullmatch(member):
                    yield f"{path}.{member}"
                elif not member.startswith("_"):
                    method = getattr(value, member)
                    yield f"{path}.{member}" + (_parameters(method) if inspect.isfunction(method) else "")


def _parameters(function):
    signature = inspect.signature(function)
    plain = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return text.replace("<factory>", "...")  # a dataclass makes such a default anew for each instance


def command_lines():
    """Yield each command with each of its flags, as in `test --beam VALUE` or `test --format {text,jsonl}`."""
    main = _ENTRY_POINT.load()
    for name, command in main.commands.items():
        yield from (f"{name} -h", f"{name} --help")
        for option in command.params:
            for flag in (*option.opts, *option.secondary_opts) if option.param_type_name == "option" else ():
                if option.is_flag:
                    yield f"{name} {flag}"
                elif choices := getattr(option.type, "choices", None):
                    yield f"{name} {flag} {{{','.join(choices)}}}"
                else:
                    yield f"{name} {flag} VALUE"


def json_keys():
    """Make every kind of output that programs read, in the working directory. Return the type of each key in each."""
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    _write_flawed_corpus()
    Path("test.tsv").write_text("one two three four\teins zwei drei vier\nsix five one two\tsechs fünf\n", "utf-8")
    train = f"train --data pairs.tsv {TINY} --set train.max_steps=2 --set train.log_every=1"
    s2s(f"{train} --output first --valid-data test.tsv --set data.tokenizer=word")
    s2s(f"{train} --output second --valid-data test.tsv --set data.tokenizer=word --set seed=2")
    s2s("train --data pairs.tsv --output tuned --set train.init_from=lstm --set train.max_steps=1")
    s2s(f"{train} --output lm --valid-data pairs.tsv --set task=lm --set model.context=8")
    s2s(f"{train} --output diverged --set train.learning_rate=1e30 --set train.max_steps=5", status=1)

    check = "--source-lang en --target-lang de --set data.drop_duplicates=true --set data.max_length_ratio=30"
    commands = {
        "check --json": f"check --data flawed --valid-data test.tsv {check} --set data.tokenizer=word --json",
        "check --json, of repeated pairs": "check --data pairs.tsv --valid-data pairs.tsv --json",
        "valid --json": "valid --model lstm --data test.tsv --json",
        "valid --json, of a language model": "valid --model language-model --data pairs.tsv --json",
        "compare --json": "compare first second --data test.tsv --json",
        "test --format jsonl": "test --model lstm --format jsonl",
        "test --format jsonl --nbest": "test --model lstm --format jsonl --nbest 2",
    }
    found = {name: json.loads(s2s(command, input="one two\n").stdout) for name, command in commands.items()}
    found["run.json"] = json.loads(Path("first/run.json").read_bytes())
    found["run.json, of fine-tuning"] = json.loads(Path("tuned/run.json").read_bytes())
    found["config.yaml"] = yaml.safe_load(Path("first/config.yaml").read_bytes())
    for run, kind in (("first", "translation"), ("lm", "a language model"), ("diverged", "a diverging run")):
        for event in map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines()):
            found.setdefault(f"metrics.jsonl, {event['event']}, of {kind}", event)
    return {name: dict(key_types(content)) for name, content in found.items()}


def _write_flawed_corpus():
    """Write a folder that has a pair for each reason to skip one, and sides that slip apart."""
    chance = random.Random(0)
    lengths = [chance.randint(1, 20) for _ in range(301)]
    slipped = [*lengths[:150], *lengths[151:]]
    pairs = [(f"s{i} " * n, f"t{i} " * m) for i, (n, m) in enumerate(zip(lengths[:-1], slipped, strict=True))]
    pairs += [pairs[0], ("same", "same"), ("empty", ""), ("a " * 300, "b " * 300), ("a", "b" * 50)]
    Path("flawed").mkdir()
    Path("flawed/pairs.tsv").write_text("en\tde\n" + "".join(f"{source}\t{target}\n" for source, target in pairs))
    header = 'msgid ""\nmsgstr "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"\n'
    entries = 'msgid "Yes"\nmsgstr "Ja"\n\nmsgid "No"\nmsgstr ""\n\n#, fuzzy\nmsgid "Open"\nmsgstr "Offen"\n'
    Path("flawed/de.po").write_text(f"{header}\n{entries}")


def key_types(content, path=""):
    """Yield paths such as `runs[].bleu`, with their JSON types. Where a list's items differ, the last one counts."""
    if isinstance(content, list):
        inner = [(f"{path}[]", item) for item in content]
    elif isinstance(content, dict):
        inner = [(f"{path}.{key}".removeprefix("."), value) for key, value in content.items()]
    else:
        return
    for inner_path, value in inner:
        yield inner_path, _JSON_TYPES.get(type(value), "null")
        yield from key_types(value, inner_path)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    (folder / "python.txt").write_text("".join(f"{line}\n" for line in python_names()))
    (folder / "commands.txt").write_text("".join(f"{line}\n" for line in command_lines()))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        (folder / "keys.json").write_text(json.dumps(json_keys(), indent=1) + "\n")
        os.chdir(folder)
