"""Links from graph files, edge tables, NetworkX graphs and functions of the round."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pushsa.inputs import schema
from pushsa.networks import adjacency, graph_files
from pushsa.networks.edge_tables import links_from_table
from pushsa.networks.graphs import Graph
from pushsa.networks.links import Links
from pushsa_agent import limits
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.readers.files import decode, unpack
from pushsa_agent.users_code import users_code


def links_from_file(spec: schema.NetworkKeys, weighted: bool) -> Links:
    source = spec.file
    if not isinstance(source, Path):
        if hasattr(source, "edges"):
            return Graph.of_networkx(source).links(spec, weighted)
        return links_from_table(spec, weighted)
    with blaming(source):
        suffix, content = unpack(source)
        match suffix:
            case ".mtx":
                return adjacency.from_matrix_market(decode(content, spec.encoding), spec)
            case ".graphml" | ".gexf" | ".xml":
                graph = graph_files.parse_xml(content)
            case ".gml":
                graph = graph_files.parse_gml(decode(content, spec.encoding))
            case _ if content[:9].lower() in (b"*vertices", b"*network "):
                raise InputError("pushsa does not read Pajek files. Save the graph as GraphML.")
            case _ if graph_files.is_edge_list(content):
                graph = graph_files.parse_edge_list(content, spec)
            case _:
                return links_from_table(spec, weighted)
        return graph.links(spec, weighted)


def links_from_pairs(spec: schema.NetworkKeys) -> Links:
    pairs = spec.arcs or []
    return Links.between([a for a, _ in pairs], [b for _, b in pairs], spec.directed is not False)


def links_from_function(
    function: Callable[[int], Any], spec: schema.NetworkKeys, period: int
) -> Links:
    """Called once for each round, before the run, so it need not be pure or quick to send."""
    limits.require_at_most("rounds of `network.function`", period, limits.PERIOD, "Set `period`.")
    sources, targets, rounds = [], [], []
    with users_code("`network.function`"):
        for round in range(period):
            graph = function(round)
            if hasattr(graph, "edges"):
                graph = graph.to_directed(as_view=True).edges()
            for source, target in graph:
                sources.append(str(source))
                targets.append(str(target))
                rounds.append(round)
            limits.require_at_most("arcs", len(rounds), limits.ARCS, "Set `network.period`.")
    links = Links.between(sources, targets, spec.directed is not False)
    links.values["round"], links.period = np.array(rounds, float), period
    return links
