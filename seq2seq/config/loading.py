"""Reading a config file, a mapping or `--set`, and checking the result. Every error names its key.

Settings have three forms. A tree is nested dicts, as the user wrote them. `check` turns a tree into `Settings`.
`flatten` turns those into one dict by dotted key, such as {"train.max_steps": 100}, and `unflatten` turns that back.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import webencodings
import yaml
from pydantic import BaseModel, ValidationError

from seq2seq.config import seq2seqsharp
from seq2seq.config.messages import explain
from seq2seq.config.moved_runs import follow_move
from seq2seq.config.pairs import as_pairs
from seq2seq.config.parsing import ParseError, check_size, parse_json, parse_yaml
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError

Tree = dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)

_MAX_BYTES = 2**20
_SECTIONS = ("data", "model", "train")


def read_config(config: str | os.PathLike[str] | Mapping[str, Any]) -> Tree:
    """Return the tree of settings that the user gave. Only its size and its pairs are checked here."""
    if isinstance(config, Mapping):
        tree = _with_checked_pairs(config)
        with _parsing("The config"):
            check_size(tree)
    elif isinstance(config, str | os.PathLike):
        tree = _read_file(Path(config))
        follow_move(Path(config), tree)
    else:
        raise InputError(f"The config should be the path of a file, or a mapping, not {type(config).__name__}.")
    if seq2seqsharp.is_theirs(tree):
        tree = seq2seqsharp.translate(tree)
    return dict(_without_nulls(tree))


def _with_checked_pairs(config: Mapping[str, Any]) -> Tree:
    """Return a copy in which each corpus's `pairs` is one `Pairs` object, to which no limit on a config applies."""
    if not isinstance(config.get("data"), Mapping):
        return dict(config)
    data = dict(config["data"])
    for name in data.keys() & {"train", "valid"}:
        key, corpora = f"data.{name}", data[name]
        if isinstance(corpora, list | tuple):
            data[name] = [_checked_corpus(corpus, f"{key}[{index}]") for index, corpus in enumerate(corpora)]
        else:
            data[name] = _checked_corpus(corpora, key)
    return {**config, "data": data}


def _checked_corpus(corpus: object, key: str) -> object:
    if isinstance(corpus, Mapping) and corpus.get("pairs") is not None:
        return {**corpus, "pairs": as_pairs(corpus["pairs"], f"{key}.pairs")}
    if isinstance(corpus, tuple | list | Iterator):
        raise InputError(f"{key} is not a corpus. Give pairs in memory as {{'pairs': [(source, target), ...]}}.")
    return corpus


def command_defaults(config: str | None) -> Tree:
    """Return the input, output, picture and beam that a Seq2SeqSharp config gives `test`, `valid` and `visualize`."""
    tree = {} if config is None else _read_file(Path(config))
    return seq2seqsharp.command_defaults(tree) if seq2seqsharp.is_theirs(tree) else {}


def _read_file(path: Path) -> Tree:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(content) > _MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, which is too large for a config file.")
    try:
        text, _ = webencodings.decode(content, "utf-8", errors="strict")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    with _parsing(str(path)):
        tree = parse_json(text) if path.suffix.lower() in (".json", ".jsonc") else parse_yaml(text)
    if not isinstance(tree, dict):
        raise InputError(f"{path} should hold settings as `key: value`; at least `output` and `data.train`.")
    return tree


@contextmanager
def _parsing(source: str) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        raise InputError(f"{source}: {error}") from None


def assign(tree: Tree, key: str, value: object) -> None:
    """Set the dotted key, or remove it if the value is None."""
    *sections, name = key.split(".")
    for section in sections:
        inner = tree.setdefault(section, {})
        if isinstance(inner, str) and section == "tokenizer":
            inner = tree[section] = {"type": inner}
        elif inner == "auto" and section in ("protections", "augment"):
            inner = tree[section] = {}
        if not isinstance(inner, dict):
            raise InputError(f"{key} cannot be set, since {section} is not a group of settings here. Set it whole.")
        tree = inner
    if value is None:
        tree.pop(name, None)
    else:
        tree[name] = _without_nulls(value)


def override(tree: Tree, assignment: str) -> None:
    """Apply an argument of --set, such as `train.betas=[0.9, 0.99]`. The value is YAML."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.max_steps=1000, not '{assignment}'.")
    with _parsing(f"--set {key:.80}"):
        value = parse_yaml(text)
        check_size(value, depth=key.count(".") + 1)
    assign(tree, key.strip(), value)


def check(schema: type[Schema], tree: Mapping[str, Any], prefix: str = "") -> Schema:
    """Return the tree as typed settings, or raise InputError. `prefix` comes before each key that an error names."""
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        raise InputError("\n".join(prefix + line for line in explain(error, schema, tree))) from None


def flatten(settings: Settings, given_only: bool = False) -> Tree:
    """Return the settings as plain values by dotted key. A key has at most one dot, so `data.tokenizer` is whole."""
    flat: Tree = {}
    for key, value in settings.model_dump(mode="json", exclude_unset=given_only).items():
        if key in _SECTIONS:
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[key] = value
    return flat


def unflatten(flat: Mapping[str, Any]) -> Settings:
    tree: Tree = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        if section:
            tree.setdefault(section, {})[name] = value
        else:
            tree[name] = value
    return check(Settings, tree)


def to_yaml(settings: Settings) -> str:
    """Return a config file that lists every setting, in the form that a user would write."""
    tree = settings.model_dump(mode="json")
    data = tree["data"]
    for key in ("train", "valid", "tokenizer", "augment"):
        data[key] = _without_nulls(data[key])
    data["augment"] = data["augment"] or "auto"
    if data["valid"] == []:
        data["valid"] = "none"
    if tree["train"]["clip_norm"] is None:
        tree["train"]["clip_norm"] = 0.0  # A null would be read back as the default.
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def _without_nulls(value: Any) -> Any:
    """Return a copy without the keys whose value is None, since those count as not given."""
    if isinstance(value, Mapping):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list | tuple) else value
