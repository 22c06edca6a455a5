"""A regression's rows, and a private column of targets."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.readers.arrays import NUMPY, read_matrix
from pushsa_agent.readers.files import without_keys
from pushsa_agent.readers.grids import read_grid
from pushsa_agent.readers.headers import MissingColumnError
from pushsa_agent.readers.numbers import is_number
from pushsa_agent.readers.tables import PARQUET, Dialect, Excerpt, NoRowsError, Table, read_table

TOTALS = "it holds the totals of the rows above. Delete it."


class Range(NamedTuple):
    column: str
    lowest: float
    highest: float
    wanted: str


class Columns(NamedTuple):
    names: list[str]
    missing: list[float | str]  # further markers of a gap
    dialect: Dialect
    ranges: tuple[Range, ...] = ()


class Rows(NamedTuple):
    values: Floats  # of the rows that lack none
    is_complete: NDArray[np.bool_]  # for each row of the table
    note: str


def read_values(source: object, columns: Columns) -> tuple[Table, Floats]:
    """With NaN for each gap."""
    # Until a feed has shown its decimal mark, its reader looks for one in the cells' text.
    as_numbers = bool(columns.dialect.decimal) or not isinstance(source, Excerpt)
    table = read_table(source, columns.dialect, columns.names, as_numbers=as_numbers)
    values = table.numbers(columns.names, columns.missing)
    for allowed in columns.ranges:
        _require_within(table, values[:, columns.names.index(allowed.column)], allowed)
    return table, values


def _require_within(table: Table, values: Floats, allowed: Range) -> None:
    if (faulty := (values < allowed.lowest) | (values > allowed.highest)).any():
        row, cure = int(faulty.argmax()), "Correct it or, if it marks a gap, list it in `missing`."
        raise table.complain(
            row, f"`{allowed.column}` is {values[row]:g}; {allowed.wanted}. {cure}"
        )


def read_complete_rows(source: object, columns: Columns, *, may_be_empty: bool = False) -> Rows:
    names = columns.names
    nothing = Rows(np.empty((0, len(names))), np.empty(0, bool), "")
    try:
        table, values = read_values(source, columns)
    except NoRowsError:
        if may_be_empty:
            return nothing
        raise
    gaps = np.isnan(values)
    complete = np.count_nonzero(gaps, axis=1) == 0
    if not complete.any():
        if may_be_empty:
            return nothing._replace(is_complete=complete)
        emptiest = names[gaps.sum(axis=0).argmax()]
        raise InputError(f"no row is complete; `{emptiest}` has the most gaps.", table.origin)
    if ends_in_totals(values[: (last := np.flatnonzero(complete)[-1]) + 1]):
        raise table.complain(last, TOTALS)
    note = f"Used {complete.sum():,} of the {len(values):,} rows of {Path(table.origin).name}"
    left_out = f"; {(~complete).sum():,} lack a value" if gaps.any() else ""
    return Rows(values[complete], complete, f"{note}{left_out}.")


def ends_in_totals(values: Floats) -> bool:
    """A spreadsheet's last row may be its sums, and would outweigh all the data."""
    sums = np.nansum(values[:-1], axis=0)
    return np.allclose(values[-1], sums, rtol=1e-4, atol=1e-9) and bool(
        (abs(sums) > 2 * np.nan_to_num(abs(values[:-1])).max(axis=0, initial=0)).any()
    )


def read_targets(file: Path, columns: Columns, agent: str, used: NDArray[np.bool_]) -> Floats:
    """One value for each shared row that is used."""
    table = None
    if file.suffix.lower() in NUMPY:
        values = read_matrix(file, "targets").squeeze()
    else:
        with without_keys():
            table = _private_column(file, columns, agent, len(used))
            values = table.numbers(list(table.columns), columns.missing)[:, 0]
    with blaming(file):
        if values.shape != used.shape:
            raise InputError(
                f"it has {len(values):,} rows of values, and the shared table has {len(used):,}. "
                "Give one value for each shared row, in the same order, with no empty line."
            )
    if table and (gaps := np.isnan(values) & used).any():
        cure = "Rows must line up with the shared ones: fill it, or drop the row at every site."
        raise table.complain(int(gaps.argmax()), f"the value is missing. {cure}")
    for allowed in columns.ranges:
        lines = table.lines if table else range(len(values))
        _require_within(Table(str(file), lines, {}, "", None), values, allowed)
    return values[used]


def _private_column(file: Path, columns: Columns, agent: str, rows: int) -> Table:
    """The column that `target` or the agent's name picks, or else the only one."""
    target, dialect = columns.names, columns.dialect
    try:
        return read_table(file, dialect, target or [agent])
    except MissingColumnError as error:
        if file.suffix.lower() in PARQUET or not any(map(is_number, error.header)):
            names = [name for name in error.header if name != "#"]
            if target or len(names) != 1:
                raise
            return read_table(file, dialect, names)
        table = read_grid(file, (rows, None), encoding=dialect.encoding).table
        if len(table.columns) > 1:
            name = target[0] if target else agent
            complaint = f"it is unclear which column holds the values. Write `{name}` above it."
            raise InputError(complaint, file) from None
        return table
