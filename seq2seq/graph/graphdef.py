"""TensorFlow 1's GraphDef, binary and text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from seq2seq.errors import InputError
from seq2seq.graph import graphdef_schema as schema
from seq2seq.graph.document import decode_text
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
    join,
    split,
    type_name,
)
from seq2seq.graph.storage import META_GRAPH, SAVED_MODEL
from seq2seq.graph.values import bytes_of, text_of

MAX_TEXT_BYTES = 32 * 10**6  # protobuf parses text in Python, at about a megabyte a second

# A GraphDef has no place for variables' values, so they are written as constants, which a node of this name assigns.
# TensorFlow can run that node. Here the values are taken on loading, and the nodes dropped.
RESTORE = "s2s_restore"

_PRODUCER = 26  # TensorFlow 1.8's version of the format
_LAST_VAGUE_PRODUCER = 21  # until then, a placeholder of any shape was written as a scalar
_DEVICE = "_device"  # the attribute that keeps a node's device
_SPELLING = {"float32": "FLOAT", "float64": "DOUBLE"}
_NUMBER_OF = {dtype: schema.DATA_TYPES.index(_SPELLING.get(name, name.upper())) for name, dtype in TYPES.items()}
_TYPE_OF = {number: dtype for dtype, number in _NUMBER_OF.items()}
_LISTS = {"float32": "float_val", "float64": "double_val", "int64": "int64_val", "bool": "bool_val"}
_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.>/-]*")
_TEXT_ERRORS = (text_format.ParseError, ValueError)  # protobuf raises the second for an enum's number past 32 bits


class _ForeignError(Exception):
    """An attribute is of a kind that has no meaning here."""


def decode(content: bytes, suffix: str) -> Contents:
    message = _parse_text(content) if suffix == ".pbtxt" else _parse_binary(content)
    check_count(len(message.node))
    allowance, producer = Allowance(), message.versions.producer
    nodes = [_node(definition, allowance, producer) for definition in message.node]
    saved = {
        node.name.removeprefix(f"{RESTORE}/value/"): node for node in nodes if _restores(node) and node.op == "Const"
    }
    values = {name: node.attributes.get("value") for name, node in saved.items()}
    return Contents(
        [node for node in nodes if not _restores(node)],
        {name: value for name, value in values.items() if isinstance(value, np.ndarray)},
        {"producer": producer} | ({"functions": len(message.library.function)} if message.library.function else {}),
    )


def encode(contents: Contents, suffix: str) -> bytes:
    if "trace" in contents.about or "functions" in contents.about:
        cause = "a model's own operations" if "trace" in contents.about else "TensorFlow functions, which are not kept"
        raise InputError(f"This graph has {cause}, so it cannot be a GraphDef. Save it as .graphml or .json.")
    for node in contents.nodes:
        if not _NAME.fullmatch(node.name) or _restores(node):
            raise InputError(f"A GraphDef cannot have a node named '{node.name}'. Save it as .graphml or .json.")
    message = schema.new("GraphDef")
    producer = contents.about.get("producer")
    message.versions.producer = producer if producer in range(2**16) else _PRODUCER
    for node in (*contents.nodes, *_restoring(contents)):
        attributes = dict(node.attributes)
        inputs = [*node.inputs, *(f"^{name}" for name in node.after)]
        definition = message.node.add(name=node.name, op=node.op, input=inputs, device=attributes.pop(_DEVICE, ""))
        for key, attribute in attributes.items():
            try:
                _write_attribute(definition.attr.add(key=key).value, attribute)
            except (ValueError, DecodeError) as error:
                raise InputError(f"A GraphDef cannot hold the attribute {key!r} of '{node.name}': {error}.") from None
    if suffix != ".pbtxt":
        return bytes(message.SerializeToString())
    text: bytes = text_format.MessageToString(message).encode()
    _check_text_size(text)
    return text


def _parse_binary(content: bytes) -> Any:
    def parsed(kind: str) -> Any:
        message = schema.new(kind)
        with suppress(DecodeError):
            message.ParseFromString(content)
            return message
        return schema.new(kind)

    graph = parsed("GraphDef")
    if graph.node and all(node.op.isidentifier() for node in graph.node):
        return graph
    if any(meta.graph_def.node for meta in parsed("SavedModel").meta_graphs):
        raise InputError(SAVED_MODEL)
    if parsed("MetaGraphDef").graph_def.node:
        raise InputError(META_GRAPH)
    if graph.node or graph.HasField("versions"):
        return graph
    raise MalformedError("it is damaged, or is not a binary GraphDef. One that is text has a name that ends in .pbtxt")


def _parse_text(content: bytes) -> Any:
    _check_text_size(content)
    text = decode_text(content)
    try:
        return text_format.Parse(text, schema.new("GraphDef"))
    except _TEXT_ERRORS as error:
        problem = str(error)
    if re.search(r'named "(saved_model_schema_version|meta_graphs)"', problem):
        raise InputError(SAVED_MODEL)
    if re.search(r'named "(meta_info_def|graph_def)"', problem):
        raise InputError(META_GRAPH)
    if f'"tensorflow.{schema.UNREAD}"' in problem:  # unknown fields are only passed over when they have to be
        try:
            return text_format.Parse(text, schema.new("GraphDef"), allow_unknown_field=True)
        except _TEXT_ERRORS as error:
            problem = str(error)
    raise MalformedError(re.sub(r"^(\d+):\d+ : ('.*': )?", r"line \1: ", problem, flags=re.S))


def _check_text_size(content: bytes) -> None:
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"The graph is larger than the limit of {MAX_TEXT_BYTES // 10**6} MB for .pbtxt. Use .pb.")


def _node(definition: Any, allowance: Allowance, producer: int) -> Node:
    attributes: dict[str, Any] = {_DEVICE: definition.device} if definition.device else {}
    for entry in definition.attr:
        try:
            attributes[entry.key] = _attribute(entry.value, allowance)
        except _ForeignError:
            attributes[entry.key] = Foreign(entry.value.SerializeToString())
        except MalformedError as error:
            raise MalformedError(f"in the node {definition.name!r}, {error}") from None
    shape = attributes.get("shape")
    if definition.op == "Placeholder" and producer <= _LAST_VAGUE_PRODUCER and isinstance(shape, Shape):
        attributes["shape"] = Shape(shape.sizes or None)
    inputs = tuple(join(*split(name)) for name in definition.input if not name.startswith("^"))
    after = tuple(name[1:] for name in definition.input if name.startswith("^"))
    return Node(definition.name, definition.op, inputs, after, attributes)


def _attribute(message: Any, allowance: Allowance) -> Any:
    def item(kind: str | None, value: Any) -> Any:
        if kind in ("i", "f", "b"):
            return value
        if kind == "s":
            return text_of(value)
        if kind == "type" and value in _TYPE_OF:
            return _TYPE_OF[value]
        if kind == "shape":
            return Shape(None if value.unknown_rank else tuple(d.size if d.size >= 0 else None for d in value.dim))
        if kind == "tensor" and value.dtype in _TYPE_OF:
            return _tensor(value, allowance)
        raise _ForeignError

    kind = message.WhichOneof("value")
    if kind == "list":
        return [item(field.name, value) for field, values in message.list.ListFields() for value in values]
    return item(kind, kind and getattr(message, kind))


def _tensor(message: Any, allowance: Allowance) -> Values:
    dtype, shape = _TYPE_OF[message.dtype], [dim.size for dim in message.tensor_shape.dim]
    count = allowance.spend(shape)
    if dtype == STRING:
        listed = np.array([text_of(value) for value in message.string_val], STRING)
    elif content := message.tensor_content:
        if len(content) != count * dtype.itemsize:
            raise MalformedError(f"a {type_name(dtype)} tensor of shape {shape} has {len(content)} bytes")
        listed = np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype)
    else:
        numbers = getattr(message, _LISTS.get(dtype.name, "int_val"))[:]
        try:
            listed = np.array(numbers, dtype)
        except OverflowError as error:
            raise MalformedError(f"a tensor has a value that its type cannot hold: {error}") from None
    if len(listed) > count:
        raise MalformedError(f"a tensor of shape {shape} has {len(listed)} values")
    if not len(listed):
        listed = np.array(["" if dtype == STRING else 0], dtype)
    if len(listed) == 1:
        return np.broadcast_to(listed.reshape(()), shape)
    return np.pad(listed, (0, count - len(listed)), "edge").reshape(shape)  # a short list's last value is repeated


def _write_attribute(message: Any, attribute: Any) -> None:
    if isinstance(attribute, Foreign):
        message.MergeFromString(attribute.content)
    elif isinstance(attribute, list):
        message.list.SetInParent()
        for kind, value in map(_field, attribute):
            getattr(message.list, kind).append(value)
    else:
        kind, value = _field(attribute)
        message.MergeFrom(type(message)(**{kind: value}))


def _field(attribute: Any) -> tuple[str, Any]:
    match attribute:
        case np.dtype():
            return "type", _NUMBER_OF[attribute]
        case str():
            return "s", bytes_of(attribute)
        case Shape():
            shape = schema.new("TensorShapeProto")
            shape.unknown_rank = attribute.sizes is None
            for size in attribute.sizes or ():
                shape.dim.add(size=size if isinstance(size, int) else -1)
            return "shape", shape
        case np.ndarray():
            tensor = schema.new("TensorProto")
            tensor.dtype = _NUMBER_OF[attribute.dtype]
            tensor.tensor_shape.CopyFrom(_field(Shape(attribute.shape))[1])
            if attribute.dtype == STRING:
                tensor.string_val.extend(map(bytes_of, attribute.flat))
            elif attribute.size == 1 or (attribute.size and not any(attribute.strides)):  # one value, however often
                getattr(tensor, _LISTS.get(attribute.dtype.name, "int_val")).append(attribute.item(0))
            else:
                tensor.tensor_content = attribute.astype(attribute.dtype.newbyteorder("<")).tobytes()
            return "tensor", tensor
    return {bool: "b", int: "i", float: "f"}[type(attribute)], attribute


def _restores(node: Node) -> bool:
    return node.name.partition("/")[0] == RESTORE


def _restoring(contents: Contents) -> Iterator[Node]:
    for name, value in contents.values.items():
        yield Node(f"{RESTORE}/value/{name}", "Const", attributes={"dtype": value.dtype, "value": value})
        yield Node(f"{RESTORE}/assign/{name}", "Assign", (name, f"{RESTORE}/value/{name}"), (), {"T": value.dtype})
    if contents.values:
        yield Node(RESTORE, "NoOp", after=tuple(f"{RESTORE}/assign/{name}" for name in contents.values))
