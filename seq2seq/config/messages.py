"""Turning pydantic's validation errors into sentences that name the key, and suggest one for a misspelt key."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from seq2seq import plugins
from seq2seq.config.model import own_fields
from seq2seq.errors import InputError

_MAX_PROBLEMS = 5
_OTHER_TOOLKITS_NAMES = {"lr": "learning_rate", "epochs": "max_epochs", "batch_size": "batch_sentences"}


def explain(error: ValidationError, schema: type[BaseModel], tree: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each of the first few problems that `schema` found in `tree`."""
    keys = [*_keys(schema), *_plugin_keys(tree)]
    # A misspelt key explains why another is missing, so it comes first.
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    return [_sentence(problem, keys) for problem in problems[:_MAX_PROBLEMS]]


def _sentence(problem: ErrorDetails, keys: list[list[str]]) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str)]
    key = ".".join(names)
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting.{_suggestion(names, keys)}"
    if problem["type"] in ("missing", "too_short"):
        return f"{'data.train' if key == 'data' else key} is required."
    if isinstance(error := problem.get("ctx", {}).get("error"), InputError):  # It is a whole sentence already.
        return f"{key}: {error}"
    if problem["type"] == "model_type":
        return f"{key} should be a group of `key: value` settings (got {problem['input']!r:.80})."
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", unable to")[0]
    sentence = f"{key} {message}".strip()
    return f"{sentence}." if isinstance(problem["input"], dict) else f"{sentence} (got {problem['input']!r:.80})."


def _suggestion(names: list[str], keys: list[list[str]]) -> str:
    """Suggest the key that is spelt most like this one: in the same group if possible, and otherwise in any."""
    siblings = {key[-1]: key for key in keys if key[:-1] == names[:-1]}
    anywhere = {key[-1]: key for key in reversed(keys)} | siblings
    name = names[-1].rpartition(".")[2].lower()
    name = _OTHER_TOOLKITS_NAMES.get(name, name)
    for candidates, cutoff in ((anywhere, 0.9), (siblings, 0.5), (anywhere, 0.6)):
        if matches := difflib.get_close_matches(name, candidates, 1, cutoff):
            return f" Did you mean {'.'.join(candidates[matches[0]])}?"
    return f" The settings here are: {', '.join(siblings)}."


def _keys(annotation: Any) -> Iterator[list[str]]:
    """Yield the path of every key that a value of this type can hold, such as ["data", "tokenizer", "type"]."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield [name]
            yield from ([name, *inner] for inner in _keys(field.annotation))
    for argument in get_args(annotation):
        yield from _keys(argument)


def _plugin_keys(tree: Mapping[str, Any]) -> list[list[str]]:
    """Return the paths of the keys that the tree's model.type adds, if its plugin is loaded."""
    name = tree["model"].get("type") if isinstance(tree.get("model"), Mapping) else None
    if not isinstance(name, str) or not plugins.has_model_type(name):
        return []
    return [["model", field] for field in own_fields(name)]
