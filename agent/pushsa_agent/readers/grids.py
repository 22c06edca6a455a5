"""A table whose columns nobody names: a matrix, with or without labels around it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.readers.files import unpack
from pushsa_agent.readers.headers import Header, column_names, counts_rows, plain
from pushsa_agent.readers.numbers import GAPS, is_number
from pushsa_agent.readers.rows import Layout, Row, is_comment, layouts
from pushsa_agent.readers.tables import Table

Shape = tuple[int | None, int | None]  # rows and columns; None is any number

_INDEX_NAMES = ("index", "id", "row", "state", "states", "state id", "state_id")


class Grid(NamedTuple):
    table: Table
    header: list[str]  # empty if the columns have no labels
    labels: list[str]  # of the rows; likewise

    def values(self) -> Floats:
        values = self.table.numbers(list(self.table.columns))
        if (gaps := np.isnan(values).any(axis=1)).any():
            raise self.table.complain(int(gaps.argmax()), "fill the empty cell.")
        return values


def read_grid(path: Path, shape: Shape = (None, None), **dialect: str | None) -> Grid:
    """The expected shape tells labels 0, 1, 2, … from numbers, where nothing else does."""
    with blaming(path):
        suffix, content = unpack(path)
        layout = _best_layout(layouts(suffix, content, limits.TRANSITIONS, **dialect))
        header, rows = _split_header(layout, shape[0])
        width = max(len(cells) for _, cells in rows)
        columns = {n: [row[n] if n < len(row) else "" for _, row in rows] for n in range(width)}
        columns = {place: cells for place, cells in columns.items() if "".join(cells).strip()}
        names = {n: header[n].strip() for n in columns} if len(header) > max(columns) else {}
        first = min(columns)
        has_labels = len(columns) > 1 and _is_index(columns, names, shape[1])
        labels = [cell.strip() for cell in columns.pop(first)] if has_labels else []
    named = {f"column {place + 1}": cells for place, cells in columns.items()}
    table = Table(str(path), [line for line, _ in rows], named, layout.separator, None)
    return Grid(table, [names[place] for place in columns if names], labels)


def _best_layout(ways: list[Layout]) -> Layout:
    """The one that makes the most rows all numbers."""

    def merit(layout: Layout) -> tuple[int, int, int]:
        rows = [[cell.strip() for cell in cells if cell.strip()] for _, cells in layout.top]
        numeric = [[is_number(cell) for cell in cells] for cells in rows]
        labelled = sum(len(row) > 1 and all(row[1:]) for row in numeric)
        spaced = sum(" " in cell or "\t" in cell for cells in rows for cell in cells)
        return sum(map(all, numeric)), labelled, -spaced  # 1 200 is two numbers before it is one

    if sum(bool(way.sheet) and any(merit(way)[:2]) for way in ways) > 1:
        raise InputError("several sheets hold numbers. Save the right one in a file of its own.")
    return max(ways, key=merit)


def _split_header(layout: Layout, height: int | None) -> tuple[list[str], list[Row]]:
    rows = [row for row in layout.rows() if not is_comment(row[1])]
    first = next((n for n, (_, cells) in enumerate(rows) if any(map(is_number, cells))), None)
    if first is None:
        raise InputError("there is no row of numbers.")
    if first + 1 < len(rows):
        first += _is_header(rows[first:], height)
    if not first:
        return [], rows
    line, names = rows[first - 1]
    if len(names) + 1 == len(rows[first][1]):
        try:
            names = column_names(Header(layout, line, names))
        except InputError:
            names = []  # a title
    return names, rows[first:]


def _is_header(rows: list[Row], height: int | None) -> bool:
    """Whether the first row with a number in it labels the columns, as in pandas' `,0,1,2`."""
    cells, below = ([cell.strip() for cell in row[1]] for row in rows[:2])
    corner = next(place for place, cell in enumerate(below) if cell)
    names = [cell for cell in cells if cell]
    if "".join(cells[: corner + 1]):
        if names[0] == "0" and len(rows) - 1 == height and counts_rows(names):
            return True
        return (
            not is_number(names[0])
            and len(names) > 2
            and counts_rows(names[1:])
            and (plain(names[0]) in _INDEX_NAMES)
        )
    labels = [row[1][corner].strip() for row in rows[1:] if len(row[1]) > corner]
    return counts_rows(names) or names == labels or not all(map(is_number, names))


def _is_index(columns: dict[int, list[str]], names: dict[int, str], width: int | None) -> bool:
    first, cells = next(iter(columns.items()))
    name = plain(names[first]) if names else None
    if name in ("", "unnamed: 0") and all(names[place] for place in columns if place != first):
        return True
    if not any(is_number(cell) or plain(cell) in GAPS for cell in cells):
        return True
    if len(cells) < 2 or not counts_rows(cells):
        return False
    if width is not None:
        return len(columns) == width + 1 or name in _INDEX_NAMES
    if name in _INDEX_NAMES:
        raise InputError(
            f"the column `{names[first]}` only numbers the rows. Delete it or, if it belongs to "
            "the matrix, call it `x`."
        )
    return False
