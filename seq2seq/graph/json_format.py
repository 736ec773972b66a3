"""A graph as JSON. GraphML stores attributes and values in the same way. docs/graphs.md describes the format."""

import base64
import json
import math
from contextlib import suppress
from typing import Any

import numpy as np
import webencodings

from seq2seq.errors import InputError, MalformedFileError
from seq2seq.graph.contents import Contents, ElementBudget, check_node_count
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.node import Foreign, Node, Shape
from seq2seq.graph.values import STRING, TYPES, Array, convert, type_name

FORMAT, FORMAT_VERSION = "s2s-graph", 1

_READABLE_ELEMENTS = 256  # Larger tensors are written in base64, which takes a quarter of the space.


def encode(contents: Contents, suffix: str) -> bytes:
    header = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, "about": contents.about})
    lines = ",\n".join(json.dumps(to_record(node, contents.values.get(node.name))) for node in contents.nodes)
    return f'{header[:-1]}, "nodes": [\n{lines}\n]}}\n'.encode()  # One node on each line suits diff and grep.


def decode(content: bytes, suffix: str) -> Contents:
    text = decode_text(content)
    try:
        document = json.loads(text)
    except ValueError as error:  # The syntax is wrong, or a number has thousands of digits.
        raise MalformedFileError(str(error)) from None
    header = document if isinstance(document, dict) else {}
    check_version(header.get("format"), header.get("format_version"))
    return from_records(header.get("nodes"), header.get("about", {}))


def decode_text(content: bytes) -> str:
    """Decode UTF-8, or the encoding that a byte-order mark names."""
    try:
        text: str = webencodings.decode(content, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise MalformedFileError(f"line {line} is not UTF-8 text") from None
    return text


def check_version(name: object, version: object) -> None:
    if name != FORMAT or type(version) is not int or version < 1:
        raise MalformedFileError(f"it does not declare the format '{FORMAT}' and a format_version, as s2s's graphs do")
    if version > FORMAT_VERSION:
        raise InputError(f"Its format is version {version}, and this s2s reads up to {FORMAT_VERSION}. Upgrade s2s.")


def to_record(node: Node, value: Array | None) -> dict[str, Any]:
    """Return a node as plain JSON, without the keys that are empty."""
    record = {
        "name": node.name,
        "op": node.op,
        "inputs": node.inputs,
        "after": node.after,
        "attributes": {key: _to_json(attribute) for key, attribute in node.attributes.items()},
        "value": None if value is None else _to_json(value),
    }
    return {key: part for key, part in record.items() if part}


def from_records(records: object, about: object) -> Contents:
    """Read nodes from plain JSON, as `to_record` writes them."""
    if not isinstance(records, list) or not isinstance(about, dict):
        raise MalformedFileError("`nodes` must be a list, and `about` an object")
    check_node_count(len(records))
    nodes, values, budget = [], {}, ElementBudget()
    for number, record in enumerate(records, 1):
        try:
            nodes.append(_read_node(record, budget))
            if (value := record.get("value")) is not None:
                values[nodes[-1].name] = _read_tensor(value, budget)
        except (MalformedFileError, InvalidArgumentError) as error:
            name = f" ({record['name']!r})" if isinstance(record, dict) and "name" in record else ""
            raise MalformedFileError(f"in node {number}{name}, {error}") from None
    return Contents(nodes, values, about)


def _read_node(record: object, budget: ElementBudget) -> Node:
    if not isinstance(record, dict) or not all(isinstance(record.get(key), str) for key in ("name", "op")):
        raise MalformedFileError("`name` or `op` is missing")
    if unknown := record.keys() - {"name", "op", "inputs", "after", "attributes", "value"}:
        raise MalformedFileError(f"the key {min(unknown)!r} is not known")
    inputs, after, attributes = record.get("inputs", []), record.get("after", []), record.get("attributes", {})
    if not (_is_list(inputs, str) and _is_list(after, str) and isinstance(attributes, dict)):
        raise MalformedFileError("`inputs` and `after` must be lists of names, and `attributes` an object")
    parsed = {key: _read_attribute(stored, budget) for key, stored in attributes.items()}
    return Node(record["name"], record["op"], tuple(inputs), tuple(after), parsed)


def _to_json(attribute: Any) -> Any:
    match attribute:
        case list():
            return [_to_json(item) for item in attribute]
        case float() if not math.isfinite(attribute):
            return {"float": str(attribute)}
        case np.dtype():
            return {"type": type_name(attribute)}
        case Shape():
            return {"shape": attribute.sizes}
        case Foreign():
            return {"protobuf": base64.b64encode(attribute.content).decode()}
        case np.ndarray():
            head = {"type": type_name(attribute.dtype), "shape": attribute.shape}
            if attribute.dtype == STRING or (attribute.size <= _READABLE_ELEMENTS and np.isfinite(attribute).all()):
                return head | {"values": attribute.reshape(-1).tolist()}
            content = attribute.astype(attribute.dtype.newbyteorder("<")).tobytes()
            return head | {"base64": base64.b64encode(content).decode()}
    return attribute


def _read_attribute(stored: Any, budget: ElementBudget) -> Any:
    match stored:
        case bool() | int() | float() | str():
            return stored
        case list() if not any(isinstance(item, list) for item in stored):
            return [_read_attribute(item, budget) for item in stored]
        case {"type": _, "shape": _}:
            return _read_tensor(stored, budget)
        case {"float": str(text)}:
            with suppress(ValueError):
                return float(text)
        case {"type": str(name)} if name in TYPES:
            return TYPES[name]
        case {"shape": sizes} if sizes is None or _is_list(sizes, int | str | None):
            return Shape(None if sizes is None else tuple(sizes))
        case {"protobuf": str(text)}:
            return Foreign(_from_base64(text))
    raise MalformedFileError(f"{json.dumps(stored)[:60]} is not an attribute")


def _read_tensor(stored: Any, budget: ElementBudget) -> Array:
    match stored:
        case {"type": str(name), "shape": shape} if name in TYPES and _is_list(shape, int):
            dtype, count = TYPES[name], budget.spend(shape)
        case _:
            raise MalformedFileError(f"a tensor needs a `shape`, and a `type` that is one of {', '.join(TYPES)}")
    match stored:
        case {"values": []}:
            array = np.empty(0, dtype)
        case {"values": list(values)}:
            array = convert(values, dtype)
        case {"base64": str(text)} if dtype != STRING:
            if len(content := _from_base64(text)) % dtype.itemsize:
                raise MalformedFileError(f"a {name} tensor cannot have {len(content)} bytes")
            array = np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype)
        case _:
            raise MalformedFileError("a tensor has no `values`")
    if array.size != count:
        raise MalformedFileError(f"a tensor of shape {shape} has {array.size} values")
    return array.reshape([int(size) for size in shape])


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        raise MalformedFileError(f"{text!r:.60} is not base64") from None


def _is_list(items: object, kind: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)
