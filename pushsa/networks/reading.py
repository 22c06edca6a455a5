"""Links from graph files, edge tables, NetworkX graphs and functions of the round."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from pushsa import limits
from pushsa.errors import InputError, blaming, listing
from pushsa.experiments import schema
from pushsa.experiments.code import users_code
from pushsa.networks.links import VALUE_COLUMNS, Links
from pushsa.readers.files import decode, unpack
from pushsa.readers.tables import MissingColumnError, Table, plain, read_table

_RANGES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "round": (lambda v: (v >= 0) & (v % 1 == 0) & (v < 2**62), "a whole number from 0"),
    "probability": (lambda v: (v >= 0) & (v <= 1), "between 0 and 1"),
    "delivery": (lambda v: (v >= 0) & (v <= 1), "between 0 and 1"),
}


def links_from_file(spec: schema.Network, weighted: bool) -> Links:
    source = spec.file
    if not isinstance(source, Path):
        return (
            _from_graph(source, spec) if hasattr(source, "edges") else _from_table(spec, weighted)
        )
    with blaming(source):
        suffix, content = unpack(source)
        if suffix == ".mtx":
            return _from_matrix_market(content, spec)
        if suffix in (".graphml", ".gml", ".xml"):
            return _from_graph(_parse_graph(suffix, content, spec), spec, labelled=True)
        return _from_table(spec, weighted)


def _from_table(spec: schema.Network, weighted: bool) -> Links:
    if spec.columns and spec.directed is None:
        raise InputError(
            "with `network.columns`, say whether links are `directed` (true or false)."
        )
    wanted = [name for name in VALUE_COLUMNS if weighted or name != "weight"]
    try:
        table = read_table(spec.file, spec, ["source", "target"], wanted, spec.columns)
    except MissingColumnError as error:
        raise InputError(
            "an edge table needs the columns `source` and `target`, and this one starts with: "
            f"{listing(error.header)}. Rename them or, if the file has no header, name its columns "
            'in order, as in columns = ["time", "source", "target"], and set `directed`.',
            error.file,
        ) from None
    sources, targets = _node_names(table)
    if spec.columns and plain(sources[0]) in ("from", "src", "sender", "i"):
        raise table.complain(0, "this looks like a header. Call the columns `source` and `target`.")
    columns = [name for name in wanted if name in table.columns]
    values = table.numbers(columns)
    complete = ~np.isnan(values).any(axis=1) & np.array(
        [*map(all, zip(sources, targets, strict=True))]
    )
    if not complete.any():
        raise InputError("no row is complete.", table.origin)
    sources, targets = (list(compress(names, complete)) for names in (sources, targets))
    links = Links.between(sources, targets, spec.directed is not False)
    for name, column in zip(columns, values.T, strict=True):
        _require_range(table, name, column)
        links.values[name] = column[complete]
    if not complete.all():
        lines = listing(compress(table.lines, ~complete))
        links.notes.append(
            f"Left out rows of {Path(table.origin).name} that lack a value: {lines}."
        )
    return links


def _node_names(table: Table) -> list[list[str]]:
    """A column of numbers with a gap in it is often saved as 1.0, 2.0, …"""
    ends = table.text("source"), table.text("target")
    name = {
        text: re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFC", text))
        for text in {*ends[0], *ends[1]}
    }
    spelling: dict[str, str] = {}
    for each in sorted(name.values()):
        if (twin := spelling.setdefault(plain(each), each)) != each:
            cure = "Spell them alike or, if they are two nodes, rename one."
            raise InputError(
                f"`{twin}` and `{each}` differ only in case or spacing. {cure}", table.origin
            )
    return [[name[text] for text in column] for column in ends]


def _require_range(table: Table, name: str, column: Any) -> None:
    if name in _RANGES:
        fits, wanted = _RANGES[name]
        if (faulty := ~fits(column) & ~np.isnan(column)).any():
            row = int(faulty.argmax())
            raise table.complain(row, f"`{name}` is {column[row]:g}, and must be {wanted}.")


def _parse_graph(suffix: str, content: bytes, spec: schema.Network) -> Any:
    import networkx as nx

    try:
        if suffix != ".gml":
            return nx.read_graphml(io.BytesIO(content))
        # Real files repeat links without saying so, which NetworkX takes only from a multigraph.
        text = re.sub(r"\bmultigraph\s+[01]\b", "", decode(content, spec.encoding))
        return nx.parse_gml(re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1), None)
    except (nx.NetworkXError, SyntaxError, KeyError, ValueError) as error:
        raise InputError(f"this is not a readable {suffix} file: {error}") from None


def _from_graph(graph: Any, spec: schema.Network, labelled: bool = False) -> Links:
    label = {
        node: str(data.get("label", node) if labelled else node).strip()
        for node, data in graph.nodes(data=True)
    }
    uses = Counter(label.values())
    name = {node: text if uses[text] == 1 else f"{text} ({node!r})" for node, text in label.items()}
    edges = list(graph.edges(data=True))
    sources, targets = ([name[edge[end]] for edge in edges] for end in (0, 1))
    directed = graph.is_directed() and spec.directed is not False
    links = Links.between(sources, targets, directed, list(name.values()))
    for column in ("weight", "probability", "delivery"):
        values = [data.get(column) for _, _, data in edges]
        if values and all(isinstance(value, int | float | np.number) for value in values):
            links.values[column] = np.array(values, float)
            if column in _RANGES and not _RANGES[column][0](links.values[column]).all():
                raise InputError(f"every edge's `{column}` must be {_RANGES[column][1]}.")
    return links


def _from_matrix_market(content: bytes, spec: schema.Network) -> Links:
    from scipy import io as matrices
    from scipy.sparse import coo_array

    try:
        matrix = coo_array(matrices.mmread(io.BytesIO(decode(content).encode())))
    except (ValueError, OverflowError) as error:
        raise InputError(f"this is not a readable Matrix Market file: {error}") from None
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"the matrix has the shape {matrix.shape}; a network's is square.")
    limits.require_at_most("nodes", matrix.shape[0], limits.AGENTS)
    matrix.eliminate_zeros()
    names = [str(node + 1) for node in range(matrix.shape[0])]
    ends = matrix.row.astype(int), matrix.col.astype(int)
    return Links(
        names, *ends, spec.directed is not False, {"weight": matrix.data.real.astype(float)}
    )


def links_from_pairs(spec: schema.Network) -> Links:
    pairs = spec.arcs or []
    return Links.between([a for a, _ in pairs], [b for _, b in pairs], spec.directed is not False)


def links_from_function(function: Callable[[int], Any], spec: schema.Network, period: int) -> Links:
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
