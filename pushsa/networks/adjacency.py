"""Links from a square matrix, in which the row sends."""

import io
import re
from typing import Any

import numpy as np
import scipy

from pushsa.inputs import schema
from pushsa.networks.links import Links, natural
from pushsa_agent import limits
from pushsa_agent.errors import InputError
from pushsa_agent.readers.grids import read_grid


def from_matrix_market(text: str, spec: schema.NetworkKeys) -> Links:
    from scipy.io import mminfo, mmread

    try:
        # The header is checked first, as SciPy sets aside all the memory that it declares.
        rows, columns, entries, form, *_ = mminfo(io.StringIO(text))
        if rows != columns:
            raise InputError(f"the matrix has the shape {rows, columns}; a network's is square.")
        limits.require_at_most("nodes", rows, limits.AGENTS)
        limits.require_at_most("entries", entries, limits.ARCS)
        body = re.sub(r"(?m)^%.*", "", text)
        # SciPy fills a symmetric array that ends early with zeros.
        if form == "array" and len(body.split()) - 2 < rows * (rows - 1) // 2:
            raise InputError("it holds fewer entries than it declares. Was it cut short?")
        if "," in body:
            raise InputError("a number has a comma in it. Write them as in 1234.5.")
        matrix = mmread(io.StringIO(text))
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"this is not a readable Matrix Market file: {error}") from None
    return _links(matrix, [str(node + 1) for node in range(rows)], spec)


def from_table(spec: schema.NetworkKeys) -> Links | None:
    """None unless the table is plainly a matrix, and could not be a list of edges."""
    try:
        grid = read_grid(spec.file, **spec.model_dump(include={"separator", "encoding", "sheet"}))
    except InputError:
        return None
    size, names = len(grid.table.lines), grid.header or grid.labels
    if size != len(grid.table.columns):
        return None
    grid.table.decimal = spec.decimal
    if names and grid.labels == grid.header:
        matrix = np.nan_to_num(grid.table.numbers(list(grid.table.columns)))  # a gap is no link
    elif size > 2 and not (grid.header and grid.labels):
        matrix = grid.values()
        if ((matrix < 0) | (matrix > 1)).any():
            return None
    else:
        return None
    if len(set(names)) < len(names):
        raise InputError("two rows of the matrix have the same name. Rename one.")
    links = _links(matrix, names or [str(node) for node in range(size)], spec)
    links.keep_nodes(sorted(links.names, key=natural))
    return links


def _links(matrix: Any, names: list[str], spec: schema.NetworkKeys) -> Links:
    entries = scipy.sparse.coo_array(matrix)
    entries.eliminate_zeros()
    ends, weights = (entries.row.astype(int), entries.col.astype(int)), entries.data.real
    return Links(names, *ends, spec.directed is not False, {"weight": weights.astype(float)})
