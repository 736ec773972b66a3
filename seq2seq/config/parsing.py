"""Parsing YAML or JSON text into plain values, within limits on their depth and size."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

_MAX_DEPTH, _MAX_VALUES, _MAX_CHARACTERS = 20, 100_000, 10_000_000
_TOO_DEEP = f"it is nested too deeply: the limit is {_MAX_DEPTH} levels."
_TOO_MANY = f"it holds over {_MAX_VALUES:,} values."

# A string is matched first, so that what looks like a comment or a comma inside it stays. A string or a comment that
# is never closed matches to the end of the text, so no part of the text is searched twice.
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(?P<blank>//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(?P<blank>,)(?=\s*+[\]}}])", re.DOTALL)


class ParseError(Exception):
    """The message says what is wrong with a config, but not where the config came from."""


def check_size(value: object, depth: int = 0) -> None:
    """Raise ParseError if the value is past a limit, given that it lies `depth` levels deep.

    A part that is referred to several times counts each time: a few YAML aliases can stand for billions of values.
    """
    waiting, values, characters = [(value, depth)], 0, 0
    while waiting:
        value, depth = waiting.pop()
        if depth > _MAX_DEPTH:
            raise ParseError(_TOO_DEEP)
        if isinstance(value, str):
            characters += len(value)
        elif isinstance(value, Mapping | list | tuple | set | frozenset):
            values += len(value)
            if values > _MAX_VALUES:
                raise ParseError(_TOO_MANY)
            parts = (*value, *value.values()) if isinstance(value, Mapping) else value
            waiting += [(part, depth + 1) for part in parts]
        if characters > _MAX_CHARACTERS:
            raise ParseError(f"it holds over {_MAX_CHARACTERS:,} characters.")


def parse_json(text: str) -> Any:
    """Parse JSON that may have comments and trailing commas, as Json.NET allows in Seq2SeqSharp's configs."""
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(_blank_out, text)
    try:
        value = json.loads(text, object_pairs_hook=_unique)
    except ValueError as error:  # Besides JSONDecodeError, it raises this for a number of thousands of digits.
        raise ParseError(f"{error}.") from None
    except RecursionError:
        raise ParseError(_TOO_DEEP) from None
    check_size(value)
    return value


def _blank_out(match: re.Match[str]) -> str:
    """Put spaces in place of what is ignored, so that an error still names the right line and column."""
    return re.sub(r"[^\n]", " ", match[0]) if match["blank"] else match[0]


def parse_yaml(text: str) -> Any:
    """Parse YAML, but leave scalars as text. The setting decides their type: `no` can be Norwegian, or false."""
    try:
        root = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise ParseError(_syntax_problem(error)) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two come of an escape such as \UFFFFFFFF.
        raise ParseError(f"{error}.") from None
    value = None if root is None else _build(root, 0, iter(range(_MAX_VALUES)))
    check_size(value)
    return value


class _Loader(yaml.SafeLoader):
    """A loader that stops at the limits as it reads, before a deep or a long text has taken much time."""

    _depth = _nodes = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self._nodes += 1
        if self._depth > _MAX_DEPTH or self._nodes > _MAX_VALUES:
            raise ParseError(_TOO_DEEP if self._depth > _MAX_DEPTH else _TOO_MANY)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def _build(node: yaml.Node, depth: int, budget: Iterator[int]) -> Any:
    """Return the node's plain value, with its aliases expanded. Each value takes one item of `budget`."""
    if depth > _MAX_DEPTH:
        raise ParseError(_TOO_DEEP)
    if next(budget, None) is None:
        raise ParseError(_TOO_MANY)
    if isinstance(node, yaml.MappingNode):
        return _unique((_key(key), _build(value, depth + 1, budget)) for key, value in node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, depth + 1, budget) for item in node.value]
    return None if node.tag.endswith(":null") else node.value


def _key(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise ParseError(f"line {node.start_mark.line + 1} has a list or a group where the name of a setting belongs.")
    return str(node.value)


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    tree = {}
    for key, value in pairs:
        if key in tree:
            raise ParseError(f"the key '{key}' is given twice. Remove one, or merge them.")
        tree[key] = value
    return tree


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    if not error.problem_mark:
        return f"{error}."
    hint = ""
    if "double-quoted" in str(error.context):
        hint = " Put Windows paths in single quotes."
    elif "alias" in f"{error.context} {error.problem}":
        hint = " Put a value that begins with * in double quotes."
    elif "'\\t'" in str(error.problem):
        hint = " Indent with spaces, not tabs."
    return f"line {error.problem_mark.line + 1} is not valid YAML: {error.problem}.{hint}"
