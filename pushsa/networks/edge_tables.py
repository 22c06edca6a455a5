"""Links from a table with a row for each."""

import re
import unicodedata
from decimal import Decimal
from itertools import compress
from pathlib import Path

import numpy as np

from pushsa.inputs import schema
from pushsa.networks import adjacency
from pushsa.networks.links import RANGES, VALUE_COLUMNS, Links
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, listing
from pushsa_agent.readers.headers import MissingColumnError, plain
from pushsa_agent.readers.numbers import GAPS, is_number
from pushsa_agent.readers.tables import Table, read_table
from pushsa_agent.readers.times import are_times

_ENDS = ("source", "target")
_USUAL_HEADERS = ("from to", "src dst", "src dest", "sender receiver", "i j", "u v", "v1 v2")
# A whole number that went through a float: 7.0 by pandas, 7.000e+00 by NumPy, 1e+05 by R.
_FLOAT = re.compile(r"-?\d+([.,]0|\.0{4,}|([.,]\d+)?[eE]\+\d\d)")


def links_from_table(spec: schema.NetworkKeys, weighted: bool) -> Links:
    is_headless = isinstance(spec.columns, list)
    if is_headless and spec.directed is None:
        raise InputError(
            "with `network.columns`, say whether links are `directed` (true or false)."
        )
    wanted = [name for name in VALUE_COLUMNS if weighted or name != "weight"]
    try:
        table = _read(spec, [*wanted, "type"])
    except MissingColumnError as error:
        if spec.columns:
            raise
        if isinstance(spec.file, Path) and (links := adjacency.from_table(spec)):
            return links
        raise InputError(
            "an edge table needs the columns `source` and `target`, and this one starts with: "
            f"{listing(error.header)}. If that is a header, pick from it, as in columns = "
            '{source = "id1", target = "id2"}. If there is none, name the columns in order, as in '
            'columns = ["time", "source", "target"], and set `directed`. A matrix needs the '
            "names of its nodes in its first row and column. Save any other graph as GraphML.",
            error.file,
        ) from None
    notes = _drop_header(table) if is_headless else []
    sources, targets = _node_names(table)
    values = _values(table, [name for name in wanted if name in table.columns])
    complete = np.array([*map(all, zip(sources, targets, strict=True))], bool)
    for column in values.values():
        complete &= ~np.isnan(column)
    if not complete.any():
        emptiest = max([*_ENDS, *values], key=lambda name: table.text(name).count(""))
        raise InputError(f"no row is complete; `{emptiest}` has the most gaps.", table.origin)
    if not complete.all():
        sources, targets = (list(compress(names, complete)) for names in (sources, targets))
        lines = listing(compress(table.lines, ~complete))
        notes.append(f"Left out rows of {Path(table.origin).name} that lack a value: {lines}.")
    links = Links.between(sources, targets, spec.directed is not False)
    links.values, links.notes = {name: each[complete] for name, each in values.items()}, notes
    if "type" in table.columns:  # Gephi's
        kinds = compress(table.text("type"), complete)
        links.make_two_way(np.array([kind.lower() in ("undirected", "mutual") for kind in kinds]))
    if gaps := [name for name in links.names if name.lower() in GAPS]:
        notes.append(f"Took {listing(gaps)} for a node's name. If it marks a gap, empty the cell.")
    return links


def _read(spec: schema.NetworkKeys, optional: list[str]) -> Table:
    """The columns, under the names of their roles."""
    if isinstance(spec.columns, list):
        return read_table(spec.file, spec.dialect, _ENDS, optional, spec.columns, limits.ARCS)
    try:
        return _read_renamed(spec, optional, spec.columns or {})
    except MissingColumnError as error:
        if spec.columns or not {"from", "to"} <= {*map(plain, error.header)}:
            raise
        return _read_renamed(spec, optional, {"source": "from", "target": "to"})


def _read_renamed(spec: schema.NetworkKeys, optional: list[str], given: dict[str, str]) -> Table:
    required = {end: end for end in _ENDS} | given
    taken = {*map(plain, required.values())}
    if len(taken) < len(required):
        raise InputError("`network.columns` gives one column two roles. Name another for one.")
    names = {role: role for role in optional if role not in taken} | required
    others = [name for role, name in names.items() if role not in required]
    table = read_table(
        spec.file, spec.dialect, list(required.values()), others, max_rows=limits.ARCS
    )
    table.columns = {role: table.columns[n] for role, n in names.items() if n in table.columns}
    return table


def _drop_header(table: Table) -> list[str]:
    """`columns` may have been given for a file that has a header. Returns what to tell the user."""
    sources, targets = map(table.text, _ENDS)
    first, others = (sources[:1] + targets[:1]), {*sources[1:], *targets[1:]} - {""}
    if not others or not all(first) or others.intersection(first):
        return []
    cells = [table.text(name)[0] for name in VALUE_COLUMNS if name in table.columns]
    has_words = any(not (is_number(c) or are_times([c]) or c.lower() in GAPS) for c in cells)
    are_numbers = {*map(is_number, first)}, {*map(is_number, others)}
    is_unlike = are_numbers == ({False}, {True}) or (
        first == ["0", "1"] and True not in are_numbers[1]
    )
    line = f"row {table.lines[0]} of {Path(table.origin).name} ({listing(first)})"
    if has_words or is_unlike or plain(" ".join(first)) in _USUAL_HEADERS:
        table.drop_first_row()
        return [f"Took {line} for a header."]
    if True in are_numbers[0]:
        return []
    return [
        f"Took {line} for a link, though no other row has its nodes. If it is a header, delete it."
    ]


def _node_names(table: Table) -> list[list[str]]:
    ends = table.text("source"), table.text("target")
    name = {text: _node_name(text, table) for text in {*ends[0], *ends[1]}}
    gaps = {text for text in name if text.lower() in GAPS}
    if all(is_number(text) for text in name.keys() - gaps):  # among words, NA may be Namibia
        name |= dict.fromkeys(gaps, "")
    spelling: dict[str, str] = {}
    for each in sorted(name.values()):
        if (twin := spelling.setdefault(plain(each), each)) != each:
            cure = "Spell them alike or, if they are two nodes, rename one."
            raise InputError(
                f"`{twin}` and `{each}` differ only in case or spacing. {cure}", table.origin
            )
        if each[:1] == "#" and each[1:] in name and each not in ends[1]:
            complaint = f"`{each}` could be a node or a comment. Put a space after #, or rename it."
            raise InputError(complaint, table.origin)
    return [[name[text] for text in column] for column in ends]


def _node_name(text: str, table: Table) -> str:
    if not _FLOAT.fullmatch(text):
        return unicodedata.normalize("NFC", text)
    number = Decimal(text.replace(",", "."))
    is_shortened = "E" in text and number >= 10**11 and number.as_tuple().exponent != 0  # by Excel
    if is_shortened or abs(number) >= 2**53:
        raise InputError(
            f"the node {text} was saved as a rounded number, so two nodes may have become one. "
            "Save the table again from the original, with the nodes as text.",
            table.origin,
        )
    return str(int(number)) if number == int(number) else text


def _values(table: Table, names: list[str]) -> dict[str, Floats]:
    seconds = table.seconds("time") if "time" in names else None
    values = {} if seconds is None else {"time": seconds}
    names = [name for name in names if name not in values]
    values |= dict(zip(names, table.numbers(names).T, strict=True))
    for name in filter(RANGES.get, names):
        column, (fits, wanted) = values[name], RANGES[name]
        if (faulty := ~fits(column) & ~np.isnan(column)).any():
            row = int(faulty.argmax())
            raise table.complain(row, f"`{name}` is {column[row]:g}, and must be {wanted}.")
    return values
