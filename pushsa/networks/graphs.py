"""A graph with attributes on its nodes and edges, and the links that it stands for."""

from collections import Counter
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pushsa.inputs import schema
from pushsa.networks.links import RANGES, Links
from pushsa_agent.errors import InputError

Attributes = dict[str, Any]


class Edge(NamedTuple):
    source: Any
    target: Any
    directed: bool
    attributes: Attributes


@dataclass
class Graph:
    nodes: dict[Any, Attributes]  # by id
    edges: list[Edge]

    @classmethod
    def of_networkx(cls, graph: Any) -> "Graph":
        directed = graph.is_directed()
        edges = [Edge(one, other, directed, data) for one, other, data in graph.edges(data=True)]
        return cls({node: {} for node in graph}, edges)

    def links(self, spec: schema.NetworkKeys, weighted: bool) -> Links:
        is_numbered = self._is_only_numbered()
        name = self._names("name" if is_numbered else "label")
        sources = [name[edge.source] for edge in self.edges]
        targets = [name[edge.target] for edge in self.edges]
        links = Links.between(sources, targets, spec.directed is not False, list(name.values()))
        for column in ["probability", "delivery"] + ["weight"] * weighted:
            if any(edge.attributes.get(column) is not None for edge in self.edges):
                links.values[column] = np.array([_value(edge, column, name) for edge in self.edges])
        links.make_two_way(np.array([not edge.directed for edge in self.edges], bool))
        # Where the names are not numbers, data in the order of the ids keeps to its nodes.
        if is_numbered and not all(node.isdecimal() for node in links.names):
            links.keep_nodes(list(name.values()))
        for key in ("name", None):
            links.aliases.append(dict(zip(name.values(), self._names(key).values(), strict=True)))
        for column in ("round", "time"):
            if any(column in edge.attributes for edge in self.edges):
                links.notes.append(f"The edges' `{column}` is not used: only a table can give it.")
        return links

    def _names(self, key: str | None) -> dict[Any, str]:
        """By this attribute, or else by id."""
        texts = {
            node: str(attributes.get(key or "", "")).strip() or str(node).strip()
            for node, attributes in self.nodes.items()
        }
        uses = Counter(texts.values())
        return {n: text if uses[text] == 1 else f"{text} ({n!r})" for n, text in texts.items()}

    def _is_only_numbered(self) -> bool:
        """igraph makes up its ids, and keeps the real ones in `name`."""
        return all(
            node in (place, f"n{place}") and "label" not in attributes
            for place, (node, attributes) in enumerate(self.nodes.items())
        )


def _value(edge: Edge, column: str, name: dict[Any, str]) -> float:
    value = edge.attributes.get(column)
    fits, wanted = RANGES.get(column, (np.isfinite, "a finite number"))
    if isinstance(value, Real) and fits(value):
        return float(value)
    found = f"no `{column}`" if value is None else f"the `{column}` {value!r:.40}"
    raise InputError(
        f"the edge {name[edge.source]} → {name[edge.target]} has {found}. Give every edge one "
        f"that is {wanted}."
    )
