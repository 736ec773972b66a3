"""TensorFlow's GraphDef messages, declared to the protobuf library at run time so that TensorFlow is not needed."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# The types are listed in the order of their numbers, from 0. A type's _REF variant has its number plus 100.
DATA_TYPES = """
    INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16 QINT16 QUINT16
    UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64
""".split()  # noqa: SIM905
UNREAD = "Unread"  # This empty message stands for every message whose content is not needed.

# Each field has its number and its type, with * if it is repeated. A map is a list of entries, in binary and in text.
_ATTRIBUTE = {"s": "2 bytes", "i": "3 int64", "f": "4 float", "b": "5 bool", "type": "6 DataType"} | {
    "shape": "7 TensorShapeProto",
    "tensor": "8 TensorProto",
}
_MESSAGES: dict[str, dict[str, str]] = {
    UNREAD: {},
    "GraphDef": {
        "node": "1 NodeDef*",
        "library": "2 FunctionDefLibrary",
        "version": "3 int32",
        "versions": "4 VersionDef",
        "debug_info": "5 Unread",
    },
    "FunctionDefLibrary": {"function": "1 Unread*", "gradient": "2 Unread*", "registered_gradients": "3 Unread*"},
    "VersionDef": {"producer": "1 int32", "min_consumer": "2 int32", "bad_consumers": "3 int32*"},
    "NodeDef": {
        "name": "1 string",
        "op": "2 string",
        "input": "3 string*",
        "device": "4 string",
        "attr": "5 AttrEntry*",
        "experimental_debug_info": "6 Unread",
        "experimental_type": "7 Unread",
    },
    "AttrEntry": {"key": "1 string", "value": "2 AttrValue"},
    "AttrValue": {"list": "1 ListValue", **_ATTRIBUTE, "placeholder": "9 string", "func": "10 NameAttrList"},
    "ListValue": {name: f"{field}*" for name, field in _ATTRIBUTE.items()} | {"func": "9 NameAttrList*"},
    "NameAttrList": {"name": "1 string", "attr": "2 AttrEntry*"},
    "TensorShapeProto": {"dim": "2 Dim*", "unknown_rank": "3 bool"},
    "Dim": {"size": "1 int64", "name": "2 string"},
    "TensorProto": {
        "dtype": "1 DataType",
        "tensor_shape": "2 TensorShapeProto",
        "version_number": "3 int32",
        "tensor_content": "4 bytes",
        "float_val": "5 float*",
        "double_val": "6 double*",
        "int_val": "7 int32*",
        "string_val": "8 bytes*",
        "scomplex_val": "9 float*",
        "int64_val": "10 int64*",
        "bool_val": "11 bool*",
        "dcomplex_val": "12 double*",
        "half_val": "13 int32*",
        "resource_handle_val": "14 Unread*",
        "variant_val": "15 Unread*",
        "uint32_val": "16 uint32*",
        "uint64_val": "17 uint64*",
    },
    # Two other kinds of file hold a GraphDef. These fields are enough to recognise them.
    "MetaGraphDef": {"graph_def": "2 GraphDef"},
    "SavedModel": {"meta_graphs": "2 MetaGraphDef*"},
}


def _declare() -> Any:
    file: Any = descriptor_pb2.FileDescriptorProto(name="graph.proto", package="tensorflow", syntax="proto3")
    types = file.enum_type.add(name="DataType")
    for number, name in enumerate(DATA_TYPES):
        types.value.add(name=f"DT_{name}", number=number)
        types.value.add(name=f"DT_{name}_REF", number=number + 100)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, declaration in fields.items():
            field_number, kind = declaration.rstrip("*").split()
            label = "LABEL_REPEATED" if declaration.endswith("*") else "LABEL_OPTIONAL"
            field = message.field.add(name=field_name, number=int(field_number), label=label)
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_ENUM if kind == "DataType" else field.TYPE_MESSAGE
                field.type_name = f".tensorflow.{kind}"
            if name == "AttrValue":  # A oneof tells an attribute of 0 or false from a missing one.
                field.oneof_index = 0
        if name == "AttrValue":
            message.oneof_decl.add(name="value")
    # A pool of our own cannot clash with TensorFlow's in the same process.
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _declare()


def new(message: str) -> Any:
    """Return an empty message of this type, such as "GraphDef"."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensorflow.{message}"))()
