"""From a config file, a mapping or `--set` to checked settings, with errors that name the key."""

import difflib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import webencodings
import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from seq2seq.config import seq2seqsharp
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
    """The settings as the user gave them, not yet checked."""
    if isinstance(config, Mapping):
        tree = _with_checked_pairs(config)
        with _parsing("The config"):
            check_size(tree)
    elif isinstance(config, str | os.PathLike):
        tree = _read_file(Path(config))
        follow_move(Path(config), tree)
    else:
        raise InputError(f"The config should be the path of a file, or a mapping, not {type(config).__name__}.")
    return dict(_without_nulls(seq2seqsharp.translate(tree) if seq2seqsharp.is_theirs(tree) else tree))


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
    """What a Seq2SeqSharp config says to `test`, `valid` and `visualize`: input, output, picture and beam."""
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
        if not isinstance(inner, dict):
            raise InputError(f"{key} cannot be set, since {section} is not a group of settings here. Set it whole.")
        tree = inner
    if value is None:
        tree.pop(name, None)
    else:
        tree[name] = _without_nulls(value)


def override(tree: Tree, assignment: str) -> None:
    """Apply `a.b=V`, where V is YAML."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.max_steps=1000, not '{assignment}'.")
    with _parsing(f"--set {key:.80}"):
        value = parse_yaml(text)
        check_size(value, depth=key.count(".") + 1)
    assign(tree, key.strip(), value)


def check(schema: type[Schema], tree: Mapping[str, Any], prefix: str = "") -> Schema:
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        # A misspelt key explains the missing one, so it comes first.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError("\n".join(prefix + _explain(schema, problem) for problem in problems[:5])) from None


def flatten(settings: Settings, given_only: bool = False) -> Tree:
    """By dotted key, two levels deep at most, as plain values that `unflatten` reads back."""
    flat = {}
    for key, value in settings.model_dump(mode="json", exclude_unset=given_only).items():
        flat.update({f"{key}.{name}": inner for name, inner in value.items()} if key in _SECTIONS else {key: value})
    return flat


def unflatten(flat: Mapping[str, Any]) -> Settings:
    tree: Tree = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    return check(Settings, tree)


def to_yaml(settings: Settings) -> str:
    """Every setting, in the forms that a user would write."""
    tree = settings.model_dump(mode="json")
    data = tree["data"]
    for key in ("train", "valid", "tokenizer"):
        data[key] = _without_nulls(data[key])
    if data["valid"] == []:
        data["valid"] = "none"
    if tree["train"]["clip_norm"] is None:
        tree["train"]["clip_norm"] = 0.0  # null would be read back as the default
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def _without_nulls(value: Any) -> Any:
    """A key with no value is as good as absent."""
    if isinstance(value, Mapping):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list | tuple) else value


def _explain(schema: type[BaseModel], problem: ErrorDetails) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str)]
    key = ".".join(names)
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting.{_suggestion(schema, names)}"
    if problem["type"] in ("missing", "too_short"):
        return f"{'data.train' if key == 'data' else key} is required."
    if isinstance(error := problem.get("ctx", {}).get("error"), InputError):
        return f"{key}: {error}"
    if problem["type"] == "model_type":
        return f"{key} should be a group of `key: value` settings (got {problem['input']!r:.80})."
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", unable to")[0]
    return f"{key} {message}".strip() + (
        "." if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.80})."
    )


def _suggestion(schema: type[BaseModel], names: list[str]) -> str:
    """The key that is spelt most like this one: in the same place if possible, and else anywhere."""
    keys = list(_keys(schema))
    siblings = {key[-1]: key for key in keys if key[:-1] == names[:-1]}
    anywhere = {key[-1]: key for key in reversed(keys)} | siblings
    name = names[-1].rpartition(".")[2].lower()
    name = {"lr": "learning_rate", "epochs": "max_epochs", "batch_size": "batch_sentences"}.get(name, name)
    for choices, cutoff in ((anywhere, 0.9), (siblings, 0.5), (anywhere, 0.6)):
        for match in difflib.get_close_matches(name, choices, 1, cutoff):
            return f" Did you mean {'.'.join(choices[match])}?"
    return f" The settings here are: {', '.join(siblings)}."


def _keys(annotation: Any) -> Iterator[list[str]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield [name]
            yield from ([name, *inner] for inner in _keys(field.annotation))
    for argument in get_args(annotation):
        yield from _keys(argument)
