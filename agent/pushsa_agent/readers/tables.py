"""Named columns from a table as users save it."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming, listing
from pushsa_agent.readers import numbers, times
from pushsa_agent.readers.files import needing_extra, unpack
from pushsa_agent.readers.headers import Header, find_header, locate
from pushsa_agent.readers.regular import regular_columns
from pushsa_agent.readers.rows import ALIGNED, is_comment, layouts

_FEW = 100  # cells
PARQUET = (".parquet", ".pq")


class Dialect(NamedTuple):
    """How a table is written, where the file itself does not settle it."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class Excerpt(NamedTuple):
    """Part of a text file, under a copy of its header."""

    origin: str
    content: bytes


class RowError(InputError):
    """A fault of one row, which leaves the others sound."""

    def __init__(self, line: int, complaint: str, file: object = None) -> None:
        super().__init__(f"row {line}{complaint}", file)
        self.line, self.complaint = line, complaint


@dataclass
class Table:
    origin: str
    lines: Sequence[int]
    columns: dict[str, Any]  # cells as text, or an array that is numeric already
    separator: str
    decimal: str | None

    def complain(self, row: int, complaint: str) -> InputError:
        return RowError(self.lines[row], f": {complaint}", self.origin)

    def drop_first_row(self) -> None:
        self.lines = self.lines[1:]
        self.columns = {name: cells[1:] for name, cells in self.columns.items()}

    def text(self, name: str) -> list[str]:
        cells = self.columns[name]
        if isinstance(cells, np.ndarray):
            values, places = np.unique(cells, return_inverse=True)
            texts = ["" if np.isnan(value) else str(value) for value in values]
            return [texts[place] for place in places.tolist()]
        return [cell.strip() for cell in cells]

    def numbers(self, names: Sequence[str], missing: Iterable[float | str] | None = None) -> Floats:
        """One column for each name, with NaN for a gap."""
        markers = list(missing or ())
        mark = self.decimal or self.decimal_mark(names)
        values = np.empty((len(self.lines), len(names)))
        for column, name in zip(values.T, names, strict=True):
            try:
                column[:] = numbers.to_numbers(self.columns[name], mark, markers)
            except numbers.CellError as error:
                gap = "" if missing is None else " or, if it marks a gap, list it in `missing`"
                cure = f"Correct the cell{gap}."
                top = map(str, self.columns[name][:_FEW])
                if error.row == 0 and not any(map(numbers.is_number, top)):
                    cure += " For categories, make a column of 0 and 1 for each but one."
                raise self.complain(error.row, f"in `{name}`, {error.complaint}. {cure}") from None
        return values

    def decimal_mark(self, names: Sequence[str]) -> str:
        textual = [self.columns[name] for name in names if isinstance(self.columns[name], list)]
        with blaming(self.origin):
            return numbers.decimal_mark(textual, self.separator)

    def seconds(self, name: str) -> Floats | None:
        """A column of dates or times of day, in seconds. None if it holds neither."""
        cells = self.columns[name]
        if not (isinstance(cells, list) and times.are_times(cells)):
            return None
        try:
            return times.to_seconds(cells)
        except numbers.CellError as error:
            cure = "Write every time as in 2024-03-01 09:05:00."
            raise self.complain(error.row, f"in `{name}`, {error.complaint}. {cure}") from None


class NoRowsError(InputError):
    def __init__(self) -> None:
        super().__init__("there are no rows under the header.")


def read_table(
    source: Any,
    dialect: Dialect,
    required: Sequence[str],
    optional: Sequence[str] = (),
    header: Sequence[str] | None = None,
    max_rows: int = limits.TRANSITIONS,
    as_numbers: bool = False,
) -> Table:
    """Read a file or a data frame. `header` names the columns of a file that does not.

    `as_numbers` promises that no cell is wanted as text, which is quicker.
    """
    with blaming(origin := name_of(source)):
        if isinstance(source, Path | Excerpt):
            suffix, content = unpack(source) if isinstance(source, Path) else ("", source.content)
            if suffix not in PARQUET:
                keys = dialect.separator, dialect.encoding, dialect.sheet
                found = find_header(layouts(suffix, content, max_rows, *keys), required, header)
                places = locate(found.names, required, optional)
                if header:
                    places = _agreed(places, locate(header, (), [*required, *optional]))
                lines, columns = _gather(found, places, as_numbers and dialect.decimal != ",")
                return Table(origin, lines, columns, found.layout.separator, dialect.decimal)
            source = read_parquet(content, max_rows)
            source = source.reset_index(allow_duplicates=True) if _has_index(source) else source
        if not hasattr(source, "iloc"):
            raise InputError(f"a table is a file or a data frame, not {type(source).__name__}.")
        if header and len(header) > len(source.columns):
            raise InputError(f"`columns` must name the table's {len(source.columns)} columns.")
        places = locate(header or [str(name) for name in source.columns], required, optional)
        columns = {name: _cells(source.iloc[:, place]) for name, place in places.items()}
        return Table(origin, range(1, len(source) + 1), columns, "", dialect.decimal)


def name_of(source: Any) -> str:
    if isinstance(source, Excerpt):
        return source.origin
    return str(source) if isinstance(source, Path) else "the data frame"


def _agreed(found: dict[str, int], given: dict[str, int]) -> dict[str, int]:
    """A file's own header comes first, but no column that the user named may be lost to it."""
    lacking = given.keys() - found.keys()
    if lacking and any(found.get(name, place) != place for name, place in given.items()):
        raise InputError(
            f"the header has no {listing(sorted(lacking))}, and another order than `columns`. "
            "List the columns in the file's order."
        )
    return given | found


def read_parquet(content: bytes, max_rows: int) -> Any:
    with needing_extra("parquet"):
        import pandas as pd
        from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]

    try:
        rows = parquet.read_metadata(io.BytesIO(content)).num_rows
        if rows <= max_rows:
            # As NumPy's types, long integers with a gap among them would be rounded.
            return pd.read_parquet(io.BytesIO(content), dtype_backend="pyarrow")
    except (ValueError, OSError, ArrowException) as error:
        raise InputError(f"this is not a readable Parquet file ({error}).") from None
    raise InputError(f"{rows:,} rows is past the limit of {max_rows:,}. Use fewer rows.")


def _has_index(frame: Any) -> bool:
    return any(name and name not in frame.columns for name in frame.index.names)


def _cells(series: Any) -> Any:
    kind = series.dtype.kind
    if kind in "iu" and not series.hasnans:
        return series.to_numpy(f"{kind}8")
    if kind in "bf":
        is_single = getattr(series.dtype, "itemsize", 8) == 4
        return series.to_numpy("f4" if is_single else "f8", na_value=np.nan)
    return [numbers.as_cell(cell) for cell in series.astype(object).where(series.notna(), None)]


def _gather(
    header: Header, places: dict[str, int], as_numbers: bool
) -> tuple[Sequence[int], dict[str, Any]]:
    layout, last, names = header
    if columns := regular_columns(header, list(places.values()), as_numbers):
        return range(last + 1, last + 1 + len(columns[0])), dict(zip(places, columns, strict=True))
    width, separator = len(names), layout.separator
    lines: list[int] = []
    picked: list[str] = []
    used = list(places.values())
    pick = itemgetter(*used) if len(used) > 1 else itemgetter(slice(used[0], used[0] + 1))
    # Files that were joined repeat their header, but a row may well equal 0,1 or a,b.
    words = [name for name in names if not numbers.is_number(name)]
    repeat = names if len(words) > 2 or any(len(word) > 1 for word in words) else None
    has_comments = bool(separator) and b"#" in layout.text
    for line, cells in layout.rows():
        if line <= last or cells == repeat:
            continue
        if has_comments and separator.join(cells[:2]).startswith("# "):  # #7 and #N/A are cells
            continue
        if len(cells) != width:
            if separator and is_comment(cells):
                continue
            extra = "".join(cells[width:]).strip()
            if separator and extra and not (separator == ALIGNED and extra[0] == "#"):
                raise RowError(
                    line,
                    f" has {len(cells)} cells, and there are {width} columns. Put "
                    "quotes around a cell that holds the separator, or name every column.",
                )
            # Between aligned columns a gap leaves no trace, so none of the row can be trusted.
            cells = [""] * width if separator == ALIGNED and not extra else cells + [""] * width
        lines.append(line)
        picked += pick(cells)
    if not lines:
        raise NoRowsError
    return lines, {name: picked[n :: len(used)] for n, name in enumerate(places)}
