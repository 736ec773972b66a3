"""A graph as GraphML. It is not nested, so every tool can open it, and it still loads after a tool has saved it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from lxml import etree

from seq2seq.errors import MalformedFileError
from seq2seq.graph.contents import Contents, check_node_count
from seq2seq.graph.json_format import FORMAT, FORMAT_VERSION, check_version, from_records, to_record
from seq2seq.graph.node import join_reference, split_reference

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_KEYS = {
    "graph": {"format": "string", "format_version": "int", "about": "string"},
    "node": {"label": "string", "op": "string", "attributes": "string", "value": "string"},
    "edge": {"input": "int", "result": "int", "after": "int"},
}
_AS_JSON = ("about", "attributes", "value")


def encode(contents: Contents, suffix: str) -> bytes:
    root = etree.Element("graphml", xmlns=_NAMESPACE)
    for owner, keys in _KEYS.items():
        for key, kind in keys.items():
            etree.SubElement(root, "key", {"id": key, "for": owner, "attr.name": key, "attr.type": kind})
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "about": contents.about}
    graph = _add_element(root, "graph", header, edgedefault="directed")
    for node in contents.nodes:
        record = to_record(node, contents.values.get(node.name)) | {"label": node.name}
        _add_element(graph, "node", {key: record[key] for key in _KEYS["node"] if key in record}, id=node.name)
    for node in contents.nodes:
        for position, (source, result) in enumerate(map(split_reference, node.inputs)):
            data = {"input": position, "result": result} if result else {"input": position}
            _add_element(graph, "edge", data, source=source, target=node.name)
        for position, source in enumerate(node.after):
            _add_element(graph, "edge", {"after": position}, source=source, target=node.name)
    content: bytes = etree.tostring(root, xml_declaration=True, encoding="utf-8", pretty_print=True)
    return content


def decode(content: bytes, suffix: str) -> Contents:
    # `huge_tree` admits a large variable's text. Nothing is fetched, and no entity is expanded.
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise MalformedFileError(f"it is not well-formed XML: {error.msg}") from None
    if (doctype := root.getroottree().docinfo.internalDTD) is not None and doctype.entities():
        raise MalformedFileError("it declares XML entities, which are not expanded")
    if len(graphs := root.findall("{*}graph")) != 1:
        raise MalformedFileError(f"it has {len(graphs)} <graph> elements, and not one")
    names = {key.get("id"): key.get("attr.name") for key in root.iterchildren("{*}key")}
    header = _read_data(graphs[0], names, "graph")
    check_version(header.get("format"), header.get("format_version"))
    elements = graphs[0].findall("{*}node")
    check_node_count(len(elements))
    records = [_read_data(element, names, "node") | {"name": element.get("id")} for element in elements]
    edges = _read_edges(graphs[0], names, {record["name"] for record in records})
    for record in records:
        record.pop("label", None)
        for kind, key in (("input", "inputs"), ("after", "after")):
            numbered = sorted(edges.get((record["name"], kind), []))
            if kind == "input" and [position for position, _ in numbered] != list(range(len(numbered))):
                raise MalformedFileError(f"the edges into {record['name']!r} are not numbered 0, 1, 2 and so on")
            record[key] = [source for _, source in numbered]
    return from_records(records, header.get("about", {}))


def _add_element(parent: Any, tag: str, data: Mapping[str, Any], **attributes: str) -> Any:
    element = etree.SubElement(parent, tag, attributes)
    for key, value in data.items():
        etree.SubElement(element, "data", key=key).text = json.dumps(value) if key in _AS_JSON else str(value)
    return element


def _read_data(element: Any, names: Mapping[str, str], owner: str) -> dict[str, Any]:
    """Return the data that s2s wrote in an element. An editor may have added other data, such as colours."""
    found = {}
    for data in element.iterchildren("{*}data"):
        key, text = names.get(data.get("key"), ""), (data.text or "").strip()
        if key in _KEYS[owner] and text:
            try:
                if key in _AS_JSON:
                    found[key] = json.loads(text)
                else:
                    found[key] = int(text) if _KEYS[owner][key] == "int" else text
            except ValueError:
                raise MalformedFileError(f"line {data.sourceline} does not hold a valid `{key}`") from None
    return found


def _read_edges(graph: Any, names: Mapping[str, str], nodes: set[str]) -> dict[tuple[str, str], list[tuple[int, str]]]:
    """Return {(target, "input" or "after"): [(position, source), ...]} for all the edges."""
    edges = defaultdict(list)
    for element in graph.iterchildren("{*}edge"):
        data, source, target = _read_data(element, names, "edge"), element.get("source"), element.get("target")
        kind = "input" if "input" in data else "after"
        if source is None or source not in nodes or target not in nodes or kind not in data:
            raise MalformedFileError(
                f"the edge on line {element.sourceline} needs two of the nodes, and `input` or `after`"
            )
        edges[target, kind].append((data[kind], join_reference(source, data.get("result", 0))))
    return edges
