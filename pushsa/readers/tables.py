"""Named columns from a table as users save it.

The experiment names the columns, so the header is the first line that holds them, and it shows
the separator.
"""

import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pushsa.errors import InputError, blaming, listing, suggestion
from pushsa.experiments.schema import Dialect
from pushsa.readers import numbers
from pushsa.readers.files import unpack
from pushsa.readers.rows import ALIGNED, Layout, Row, layouts
from pushsa_agent.arrays import Floats


@dataclass
class Table:
    origin: str
    lines: Sequence[int]
    columns: dict[str, Any]  # cells as text, or an array that is numeric already
    separator: str
    decimal: str | None

    def complain(self, row: int, complaint: str) -> InputError:
        return InputError(f"row {self.lines[row]}: {complaint}", self.origin)

    def text(self, name: str) -> list[str]:
        cells = self.columns[name]
        if isinstance(cells, np.ndarray):
            values, places = np.unique(cells, return_inverse=True)
            texts = ["" if np.isnan(value) else f"{value:.17g}" for value in values.tolist()]
            return [texts[place] for place in places.tolist()]
        return [cell.strip() for cell in cells]

    def numbers(self, names: Sequence[str], missing: Iterable[float | str] | None = None) -> Floats:
        """One column for each name, with NaN for a gap."""
        markers = [str(marker) for marker in missing or ()]
        textual = [self.columns[name] for name in names if isinstance(self.columns[name], list)]
        with blaming(self.origin):
            mark = self.decimal or numbers.decimal_mark(textual, self.separator)
        values = np.empty((len(self.lines), len(names)))
        for column, name in zip(values.T, names, strict=True):
            cells = self.columns[name]
            try:
                is_text = isinstance(cells, list)
                column[:] = numbers.to_numbers(cells, mark, markers) if is_text else cells
                if np.isinf(column).any():
                    raise numbers.CellError(int(np.isinf(column).argmax()), "the value is infinite")
            except numbers.CellError as error:
                gap = "" if missing is None else " or, if it marks a gap, list it in `missing`"
                cure = f"Correct the cell{gap}."
                raise self.complain(error.row, f"in `{name}`, {error.complaint}. {cure}") from None
        codes = [float(marker.replace(",", ".")) for marker in markers if numbers.is_number(marker)]
        values[np.isin(values, codes)] = np.nan
        return values


def read_table(
    source: Any,
    dialect: Dialect,
    required: Sequence[str],
    optional: Sequence[str] = (),
    header: Sequence[str] | None = None,
) -> Table:
    """Read a file or a data frame. `header` names the columns of a file that does not."""
    origin = str(source) if isinstance(source, Path) else "the data frame"
    with blaming(origin):
        if isinstance(source, Path):
            suffix, content = unpack(source)
            if suffix not in (".parquet", ".pq"):
                ways = layouts(suffix, content, dialect)
                layout, line, names = _find_header(ways, required, header)
                places = _locate(names, required, optional)
                rows = (row for row in layout.rows() if row[0] > line)
                lines, columns = _gather(rows, places, len(names), layout.separator)
                return Table(origin, lines, columns, layout.separator, dialect.decimal)
            source = _read_parquet(content)
        if not hasattr(source, "iloc"):
            raise InputError(f"a table is a file or a data frame, not {type(source).__name__}.")
        places = _locate(header or [str(name) for name in source.columns], required, optional)
        columns = {name: _cells(source.iloc[:, place]) for name, place in places.items()}
        return Table(origin, range(1, len(source) + 1), columns, "", dialect.decimal)


def plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _read_parquet(content: bytes) -> Any:
    import pandas as pd

    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (ValueError, OSError) as error:
        raise InputError(f"this is not a readable Parquet file ({error}).") from None
    return frame.reset_index() if any(frame.index.names) else frame


def _cells(series: Any) -> Any:
    if series.dtype.kind in "biuf":
        return series.to_numpy(float, na_value=np.nan)
    return [str(cell) for cell in series.astype(object).where(series.notna(), "")]


def _find_header(
    ways: list[Layout], required: Sequence[str], given: Sequence[str] | None
) -> tuple[Layout, int, Sequence[str]]:
    """The layout, the last line before the data, and the columns' names."""
    wanted = {plain(name) for name in required}
    rows = [(layout, line, cells) for layout in ways for line, cells in layout.top()]
    if not rows:
        raise InputError("the file is empty.")

    def fit(row: tuple[Layout, int, list[str]]) -> tuple[int, int]:
        return len(wanted & {plain(cell) for cell in row[2]}), -row[1]

    best = max(rows, key=fit)
    if fit(best)[0] == len(wanted):
        twins = [row for row in rows if not row[0].separator and fit(row)[0] == len(wanted)]
        if len({id(layout) for layout, _, _ in twins}) > 1:
            raise InputError("several sheets have these columns. Name one with `sheet`.")
        if len(best[2]) == 1:  # one column: a comma in it can only be a decimal mark
            best = max((row for row in rows if row[1:] == best[1:]), key=lambda r: r[0][0] == ";")
        return best
    if given is None:
        return best if fit(best)[0] else max(rows, key=lambda row: (len(row[2]), -row[1]))

    data = [row for row in rows if not row[2][0].lstrip().startswith(("#", "%"))]
    fitting = [row for row in data if len([c for c in row[2] if c.strip()]) == len(given)]
    if not fitting:
        raise InputError(f"no line has the {len(given)} cells that `columns` names.")
    layout = max(ways, key=lambda way: sum(row[0] is way for row in fitting))
    return layout, min(row[1] for row in data if row[0] is layout) - 1, given


def _locate(
    header: Sequence[str], required: Sequence[str], optional: Sequence[str]
) -> dict[str, int]:
    places = {}
    for name in (*required, *optional):
        found = [place for place, cell in enumerate(header) if cell.strip() == name]
        found = found or [place for place, cell in enumerate(header) if plain(cell) == plain(name)]
        if len(found) > 1:
            columns = listing(place + 1 for place in found)
            raise InputError(f"columns {columns} are all called `{name}`. Rename all but one.")
        if found:
            places[name] = found[0]
        elif name in required:
            raise MissingColumnError(name, [cell.strip() for cell in header if cell.strip()])
    return places


class MissingColumnError(InputError):
    def __init__(self, name: str, header: list[str]) -> None:
        super().__init__(f"there is no column `{name}`. {suggestion(name, header)}")
        self.header = header


def _gather(
    rows: Iterator[Row], places: dict[str, int], width: int, separator: str
) -> tuple[list[int], dict[str, list[str]]]:
    lines: list[int] = []
    columns: dict[str, list[str]] = {name: [] for name in places}
    fillers = [(columns[name].append, place) for name, place in places.items()]
    for line, cells in rows:
        if len(cells) != width:
            if cells[0].lstrip().startswith("#"):
                continue
            if separator and "".join(cells[width:]).strip():
                raise InputError(
                    f"row {line} has {len(cells)} cells, and there are {width} columns. Put "
                    "quotes around a cell that holds the separator, or set `separator`."
                )
            # Between aligned columns a gap leaves no trace, so none of the row can be trusted.
            cells = [""] * width if separator == ALIGNED else cells + [""] * width
        lines.append(line)
        for append, place in fillers:
            append(cells[place])
    if not lines:
        raise InputError("there are no rows under the header.")
    return lines, columns
