"""A graph as JSON. GraphML spells attributes and values in the same way. docs/graphs.md describes the format."""

import base64
import json
import math
from contextlib import suppress
from typing import Any

import numpy as np
import webencodings

from seq2seq.errors import InputError
from seq2seq.graph.node import (
    STRING,
    TYPES,
    Allowance,
    Contents,
    Foreign,
    MalformedError,
    Node,
    Shape,
    Values,
    check_count,
    type_name,
)
from seq2seq.graph.values import convert

FORMAT, FORMAT_VERSION = "s2s-graph", 1

_READABLE_ELEMENTS = 256  # larger tensors are written in base64, at a quarter of the size


def encode(contents: Contents, suffix: str) -> bytes:
    header = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, "about": contents.about})
    lines = ",\n".join(json.dumps(to_record(node, contents.values.get(node.name))) for node in contents.nodes)
    return f'{header[:-1]}, "nodes": [\n{lines}\n]}}\n'.encode()  # a node to a line, for diff and grep


def decode(content: bytes, suffix: str) -> Contents:
    text = decode_text(content)
    try:
        document = json.loads(text)
    except ValueError as error:  # wrong syntax, or a number of thousands of digits
        raise MalformedError(str(error)) from None
    header = document if isinstance(document, dict) else {}
    check_version(header.get("format"), header.get("format_version"))
    return from_records(header.get("nodes"), header.get("about", {}))


def decode_text(content: bytes) -> str:
    try:
        text: str = webencodings.decode(content, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise MalformedError(f"line {line} is not UTF-8 text") from None
    return text


def check_version(name: object, version: object) -> None:
    if name != FORMAT or type(version) is not int or version < 1:
        raise MalformedError(f"it does not declare the format '{FORMAT}' and a format_version, as s2s's graphs do")
    if version > FORMAT_VERSION:
        raise InputError(f"Its format is version {version}, and this s2s reads up to {FORMAT_VERSION}. Upgrade s2s.")


def to_record(node: Node, value: Values | None) -> dict[str, Any]:
    record = {
        "name": node.name,
        "op": node.op,
        "inputs": node.inputs,
        "after": node.after,
        "attributes": {key: _spell(attribute) for key, attribute in node.attributes.items()},
        "value": None if value is None else _spell(value),
    }
    return {key: part for key, part in record.items() if part}


def from_records(records: object, about: object) -> Contents:
    if not isinstance(records, list) or not isinstance(about, dict):
        raise MalformedError("`nodes` must be a list, and `about` an object")
    check_count(len(records))
    nodes, values, allowance = [], {}, Allowance()
    for number, record in enumerate(records, 1):
        try:
            nodes.append(_node(record, allowance))
            if (value := record.get("value")) is not None:
                values[nodes[-1].name] = _tensor(value, allowance)
        except MalformedError as error:
            name = f" ({record['name']!r})" if isinstance(record, dict) and "name" in record else ""
            raise MalformedError(f"in node {number}{name}, {error}") from None
    return Contents(nodes, values, about)


def _node(record: object, allowance: Allowance) -> Node:
    if not isinstance(record, dict) or not all(isinstance(record.get(key), str) for key in ("name", "op")):
        raise MalformedError("`name` or `op` is missing")
    if unknown := record.keys() - {"name", "op", "inputs", "after", "attributes", "value"}:
        raise MalformedError(f"the key {min(unknown)!r} is not known")
    inputs, after, attributes = record.get("inputs", []), record.get("after", []), record.get("attributes", {})
    if not (_is_list(inputs, str) and _is_list(after, str) and isinstance(attributes, dict)):
        raise MalformedError("`inputs` and `after` must be lists of names, and `attributes` an object")
    parsed = {key: _attribute(spelt, allowance) for key, spelt in attributes.items()}
    return Node(record["name"], record["op"], tuple(inputs), tuple(after), parsed)


def _spell(attribute: Any) -> Any:
    match attribute:
        case list():
            return [_spell(item) for item in attribute]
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


def _attribute(spelt: Any, allowance: Allowance) -> Any:
    match spelt:
        case bool() | int() | float() | str():
            return spelt
        case list() if not any(isinstance(item, list) for item in spelt):
            return [_attribute(item, allowance) for item in spelt]
        case {"type": _, "shape": _}:
            return _tensor(spelt, allowance)
        case {"float": str(text)}:
            with suppress(ValueError):
                return float(text)
        case {"type": str(name)} if name in TYPES:
            return TYPES[name]
        case {"shape": sizes} if sizes is None or _is_list(sizes, int | str | None):
            return Shape(None if sizes is None else tuple(sizes))
        case {"protobuf": str(text)}:
            return Foreign(_from_base64(text))
    raise MalformedError(f"{json.dumps(spelt)[:60]} is not an attribute")


def _tensor(spelt: Any, allowance: Allowance) -> Values:
    match spelt:
        case {"type": str(name), "shape": shape} if name in TYPES and _is_list(shape, int):
            dtype, count = TYPES[name], allowance.spend(shape)
        case _:
            raise MalformedError(f"a tensor needs a `shape`, and a `type` that is one of {', '.join(TYPES)}")
    match spelt:
        case {"values": []}:
            array = np.empty(0, dtype)
        case {"values": list(values)}:
            array = convert(values, dtype)
        case {"base64": str(text)} if dtype != STRING:
            if len(content := _from_base64(text)) % dtype.itemsize:
                raise MalformedError(f"a {name} tensor cannot have {len(content)} bytes")
            array = np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype)
        case _:
            raise MalformedError("a tensor has no `values`")
    if array.size != count:
        raise MalformedError(f"a tensor of shape {shape} has {array.size} values")
    return array.reshape([int(size) for size in shape])


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        raise MalformedError(f"{text!r:.60} is not base64") from None


def _is_list(items: object, kind: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)
