"""A graph as TensorFlow 1's GraphDef, in binary (.pb) or as text (.pbtxt)."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from seq2seq.errors import InputError, MalformedFileError
from seq2seq.graph import graphdef_schema as schema
from seq2seq.graph.contents import Contents, ElementBudget, check_node_count
from seq2seq.graph.errors import META_GRAPH, SAVED_MODEL, InvalidArgumentError
from seq2seq.graph.json_format import decode_text
from seq2seq.graph.node import Foreign, Node, Shape, join_reference, split_reference
from seq2seq.graph.values import STRING, TYPES, Array, bytes_of, text_of, type_name

MAX_TEXT_BYTES = 32 * 10**6  # protobuf parses text in Python, at about a megabyte a second.

# A GraphDef has no place for variables' values, so they are written as constants, which a node of this name assigns.
# TensorFlow can run that node. When s2s loads the file, it takes the values and drops those nodes.
RESTORE = "s2s_restore"

_PRODUCER = 26  # This is the version of the format that TensorFlow 1.8 writes.
_LAST_LEGACY_PRODUCER = 21  # Up to this version, a placeholder of any shape was written as a scalar.
_DEVICE = "_device"  # This attribute keeps a node's device.
_TENSORFLOW_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}
_NUMBER_OF = {
    dtype: schema.DATA_TYPES.index(_TENSORFLOW_NAMES.get(name, name.upper())) for name, dtype in TYPES.items()
}
_TYPE_OF = {number: dtype for dtype, number in _NUMBER_OF.items()}
_VALUE_FIELDS = {"float32": "float_val", "float64": "double_val", "int64": "int64_val", "bool": "bool_val"}
_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.>/-]*")
_TEXT_ERRORS = (text_format.ParseError, ValueError)  # An enum's number past 32 bits gives the ValueError.


class _ForeignError(Exception):
    """An attribute is of a kind that has no meaning here."""


def decode(content: bytes, suffix: str) -> Contents:
    message = _parse_text(content) if suffix == ".pbtxt" else _parse_binary(content)
    check_node_count(len(message.node))
    budget, producer = ElementBudget(), message.versions.producer
    nodes = [_read_node(definition, budget, producer) for definition in message.node]
    saved = {
        node.name.removeprefix(f"{RESTORE}/value/"): node
        for node in nodes
        if _is_restore_node(node) and node.op == "Const"
    }
    values = {name: node.attributes.get("value") for name, node in saved.items()}
    about = {"producer": producer}
    if message.library.function:
        about["functions"] = len(message.library.function)
    return Contents(
        [node for node in nodes if not _is_restore_node(node)],
        {name: value for name, value in values.items() if isinstance(value, np.ndarray)},
        about,
    )


def encode(contents: Contents, suffix: str) -> bytes:
    if "trace" in contents.about or "functions" in contents.about:
        cause = "a model's own operations" if "trace" in contents.about else "TensorFlow functions, which are not kept"
        raise InputError(f"This graph has {cause}, so it cannot be a GraphDef. Save it as .graphml or .json.")
    for node in contents.nodes:
        if not _NAME.fullmatch(node.name) or _is_restore_node(node):
            raise InputError(f"A GraphDef cannot have a node named '{node.name}'. Save it as .graphml or .json.")
    message = schema.new("GraphDef")
    producer = contents.about.get("producer")
    message.versions.producer = producer if producer in range(2**16) else _PRODUCER
    for node in (*contents.nodes, *_restore_nodes(contents)):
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
    """Parse a GraphDef. Protobuf files do not name their type, so other TensorFlow files are told by their content."""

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
    raise MalformedFileError(
        "it is damaged, or is not a binary GraphDef. One that is text has a name that ends in .pbtxt"
    )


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
    if f'"tensorflow.{schema.UNREAD}"' in problem:  # Unknown fields are ignored only when they have to be.
        try:
            return text_format.Parse(text, schema.new("GraphDef"), allow_unknown_field=True)
        except _TEXT_ERRORS as error:
            problem = str(error)
    raise MalformedFileError(re.sub(r"^(\d+):\d+ : ('.*': )?", r"line \1: ", problem, flags=re.S))


def _check_text_size(content: bytes) -> None:
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"The graph is larger than the limit of {MAX_TEXT_BYTES // 10**6} MB for .pbtxt. Use .pb.")


def _read_node(definition: Any, budget: ElementBudget, producer: int) -> Node:
    attributes: dict[str, Any] = {_DEVICE: definition.device} if definition.device else {}
    for entry in definition.attr:
        try:
            attributes[entry.key] = _read_attribute(entry.value, budget)
        except _ForeignError:
            attributes[entry.key] = Foreign(entry.value.SerializeToString())
        except (MalformedFileError, InvalidArgumentError) as error:
            raise MalformedFileError(f"in the node {definition.name!r}, {error}") from None
    shape = attributes.get("shape")
    if definition.op == "Placeholder" and producer <= _LAST_LEGACY_PRODUCER and isinstance(shape, Shape):
        attributes["shape"] = Shape(shape.sizes or None)
    inputs = tuple(join_reference(*split_reference(name)) for name in definition.input if not name.startswith("^"))
    after = tuple(name[1:] for name in definition.input if name.startswith("^"))
    return Node(definition.name, definition.op, inputs, after, attributes)


def _read_attribute(message: Any, budget: ElementBudget) -> Any:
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
            return _read_tensor(value, budget)
        raise _ForeignError

    kind = message.WhichOneof("value")
    if kind == "list":
        return [item(field.name, value) for field, values in message.list.ListFields() for value in values]
    return item(kind, kind and getattr(message, kind))


def _read_tensor(message: Any, budget: ElementBudget) -> Array:
    dtype, shape = _TYPE_OF[message.dtype], [dim.size for dim in message.tensor_shape.dim]
    count = budget.spend(shape)
    if dtype == STRING:
        listed = np.array([text_of(value) for value in message.string_val], STRING)
    elif content := message.tensor_content:
        if len(content) != count * dtype.itemsize:
            raise MalformedFileError(f"a {type_name(dtype)} tensor of shape {shape} has {len(content)} bytes")
        listed = np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype)
    else:
        numbers = getattr(message, _VALUE_FIELDS.get(dtype.name, "int_val"))[:]
        try:
            listed = np.array(numbers, dtype)
        except OverflowError as error:
            raise MalformedFileError(f"a tensor has a value that its type cannot hold: {error}") from None
    if len(listed) > count:
        raise MalformedFileError(f"a tensor of shape {shape} has {len(listed)} values")
    if not len(listed):
        listed = np.array(["" if dtype == STRING else 0], dtype)
    if len(listed) == 1:
        return np.broadcast_to(listed.reshape(()), shape)
    return np.pad(listed, (0, count - len(listed)), "edge").reshape(shape)  # A short list's last value is repeated.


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
    """Return the field of an AttrValue that holds this attribute, and the value to put in it."""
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
            elif attribute.size == 1 or (attribute.size and not any(attribute.strides)):
                # One value that is broadcast to any shape is written once.
                getattr(tensor, _VALUE_FIELDS.get(attribute.dtype.name, "int_val")).append(attribute.item(0))
            else:
                tensor.tensor_content = attribute.astype(attribute.dtype.newbyteorder("<")).tobytes()
            return "tensor", tensor
    return {bool: "b", int: "i", float: "f"}[type(attribute)], attribute


def _is_restore_node(node: Node) -> bool:
    return node.name.partition("/")[0] == RESTORE


def _restore_nodes(contents: Contents) -> Iterator[Node]:
    """Yield the nodes that hold the variables' values and assign them. See RESTORE."""
    for name, value in contents.values.items():
        yield Node(f"{RESTORE}/value/{name}", "Const", attributes={"dtype": value.dtype, "value": value})
        yield Node(f"{RESTORE}/assign/{name}", "Assign", (name, f"{RESTORE}/value/{name}"), (), {"T": value.dtype})
    if contents.values:
        yield Node(RESTORE, "NoOp", after=tuple(f"{RESTORE}/assign/{name}" for name in contents.values))
