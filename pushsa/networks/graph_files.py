"""GraphML, GEXF, GML and NetworkX's edge lists.

NetworkX's readers refuse a whole file for an attribute that no run uses, drop defaults, and read
GML's 1e-05 as 1. These keep attributes as text, and convert only the few that a run needs.
"""

import html
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pushsa.inputs import schema
from pushsa.networks.graphs import Attributes, Edge, Graph
from pushsa.networks.links import VALUE_COLUMNS
from pushsa_agent import limits
from pushsa_agent.errors import InputError
from pushsa_agent.readers.files import decode
from pushsa_agent.readers.rows import require_few_lines

_GML_TOKEN = re.compile(r'#.*|"[^"]*"|[\[\]]|[^\s\[\]"]+|"')
_EDGE_LINE = re.compile(r"([^\s,;]+)[\s,;]+([^\s,;]+)[\s,;]+(\{.*\})")
_EDGE_VALUE = re.compile(r"'(\w+)': (?:np\.\w+\()?'?([^,')}]+)")


def _attributes(pairs: Iterable[tuple[str | None, Any]]) -> Attributes:
    texts = ((key, value.strip()) for key, value in pairs if isinstance(value, str))
    attributes: Attributes = {key.strip().lower(): text for key, text in texts if key and text}
    for key in attributes.keys() & VALUE_COLUMNS:
        with suppress(ValueError):  # it is refused later, if it is used
            attributes[key] = float(attributes[key])
    return attributes


def parse_xml(content: bytes) -> Graph:
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"this is not readable XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    graph = _only(root.findall("graph"))
    if graph.find(".//hyperedge") is not None:
        raise InputError("a hyperedge is no link. Replace it with edges.")
    nodes = {
        _required(node, "id"): attributes for node, attributes in _described(root, graph, "node")
    }
    # An edge takes its direction from the nearest graph around it, and inner graphs come later.
    default = {
        edge: inner.get("edgedefault") or inner.get("defaultedgetype")
        for inner in graph.iter("graph")
        for edge in (*inner.findall("edge"), *inner.findall("edges/edge"))
    }
    edges = []
    for edge, attributes in _described(root, graph, "edge"):
        source, target = (_required(edge, end) for end in ("source", "target"))
        way = edge.get("directed") or edge.get("type") or default.get(edge) or ""
        edges.append(Edge(source, target, way.lower() in ("directed", "true", "1"), attributes))
        nodes.setdefault(source, {})
        nodes.setdefault(target, {})
    return Graph(nodes, edges)


def _required(element: Element, key: str) -> str:
    if (value := element.get(key)) is None:
        raise InputError(f"a <{element.tag}> has no `{key}`. Give it one.")
    return value


def _described(root: Element, graph: Element, tag: str) -> list[tuple[Element, Attributes]]:
    """Each node or edge with its attributes: GraphML's <data>, or GEXF's <attvalue>."""
    keys = [key for key in root.findall("key") if key.get("for", "all") in (tag, "all")]
    keys += graph.findall(f"attributes[@class='{tag}']/attribute")
    names = {
        key.get("id"): key.get("attr.name") or key.get("title") or key.get("id") for key in keys
    }
    defaults = [(names[key.get("id")], key.findtext("default")) for key in keys]
    if root.tag == "gexf":
        defaults.insert(0, ("weight", "1"))  # by its specification
    described = []
    for element in graph.iter(tag):
        pairs = [*defaults, *((key, element.get(key)) for key in ("label", "weight"))]
        for data in element.findall("data"):
            pairs.append((names.get(data.get("key")), data.text))
            pairs.append(("label", data.findtext("*/NodeLabel")))  # yEd's
        for value in element.findall("attvalues/attvalue"):
            pairs.append((names.get(value.get("for")), value.get("value")))
        described.append((element, _attributes(pairs)))
    return described


def _only(graphs: list[Any]) -> Any:
    if len(graphs) != 1:
        raise InputError(f"the file must hold one graph, and holds {len(graphs)}.")
    return graphs[0]


def parse_gml(text: str) -> Graph:
    graph = _only(_lists(_gml_pairs(text), "graph"))
    directed = _attributes(graph).get("directed", "0").lower() not in ("0", "false")
    nodes: dict[Any, Attributes] = {}
    for attributes in map(_attributes, _lists(graph, "node")):
        node = _gml_id(attributes, "id")
        if nodes.setdefault(node, attributes) is not attributes:
            raise InputError(f"two nodes have the id {node}. Give each its own.")
    edges = []
    for attributes in map(_attributes, _lists(graph, "edge")):
        source, target = (_gml_id(attributes, end) for end in ("source", "target"))
        if source not in nodes or target not in nodes:
            raise InputError(f"the edge {source} → {target} has an end that is no node's `id`.")
        is_directed = attributes.get("directed", "01"[directed]) != "0"  # as Gephi writes it
        edges.append(Edge(source, target, is_directed, attributes))
    return Graph(nodes, edges)


def _lists(pairs: list[tuple[str, Any]], key: str) -> list[Any]:
    return [value for name, value in pairs if name.lower() == key and isinstance(value, list)]


def _gml_id(attributes: Attributes, key: str) -> int | str:
    if key not in attributes:
        raise InputError(f"a node or an edge has no `{key}`. Give it one.")
    text: str = attributes[key]
    return int(text) if re.fullmatch(r"0|-?[1-9]\d{0,99}", text) else text


def _gml_pairs(text: str) -> list[tuple[str, Any]]:
    """Keys with their values, which are text or further pairs."""
    open_lists: list[list[tuple[str, Any]]] = [[]]
    key = None
    for found in _GML_TOKEN.finditer(text):
        token = found[0]
        if token[0] == "#":
            continue
        if key is None and token == "]" and len(open_lists) > 1:
            open_lists.pop()
        elif key is None and (token[0].isalpha() or token[0] == "_"):
            key = token
        elif key is None or token in ("]", '"'):
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(f"this is not readable GML: line {line} has a stray {token:.40}.")
        elif token == "[":
            open_lists[-1].append((key, inner := list[tuple[str, Any]]()))
            open_lists.append(inner)
            key = None
        else:
            value = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), token.strip('"'))
            open_lists[-1].append((key, value))
            key = None
    if key or len(open_lists) > 1:
        raise InputError("this is not readable GML: it ends too soon. Was it cut short?")
    return open_lists[0]


def is_edge_list(content: bytes) -> bool:
    """Whether the lines end in dictionaries, as networkx.write_edgelist leaves them."""
    return bool(re.match(rb"(?:\s*#.*\n)*\s*[^{\n]+[\s,;]\{(?:'.*)?\}\s*$", content[:65_536], re.M))


def parse_edge_list(content: bytes, spec: schema.NetworkKeys) -> Graph:
    if spec.directed is None:
        raise InputError("an edge list does not say whether links are `directed`. Set that key.")
    require_few_lines(content, limits.ARCS)
    edges = []
    for number, line in enumerate(map(str.strip, decode(content, spec.encoding).splitlines()), 1):
        if found := None if line.startswith("#") else _EDGE_LINE.fullmatch(line):
            edges.append(Edge(found[1], found[2], True, _attributes(_EDGE_VALUE.findall(found[3]))))
        elif line and not line.startswith("#"):
            raise InputError(
                f"line {number} is not two names and a dictionary. If names have spaces in them, "
                "save the graph as GraphML."
            )
    return Graph({node: {} for edge in edges for node in edge[:2]}, edges)
