"""Cells to numbers: the decimal mark, gaps, and text where a number should be."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from pushsa.errors import InputError
from pushsa_agent.arrays import Floats

GAPS = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>"})

# Thousands set apart by the mark that is not the decimal one, or by a space.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,\s']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.\s']\d{3})+(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}


class CellError(Exception):
    def __init__(self, row: int, complaint: str) -> None:
        self.row, self.complaint = row, complaint


def decimal_mark(columns: Iterable[Sequence[str]], separator: str) -> str:
    """The mark that these cells prove. 1,234 proves nothing, and is never guessed at."""
    unproven: dict[str, str] = {}
    proven: dict[str, str] = {}
    for cells in columns:
        joined = "".join(cells)
        for mark in ".,":
            if mark in proven or mark not in joined:
                continue
            for cell in (cell.strip() for cell in cells if mark in cell):
                if _GROUPED[_OTHER_MARK[mark]].fullmatch(cell):
                    unproven.setdefault(mark, cell)
                elif _parse(cell, mark) is not None:
                    proven[mark] = cell
                    break
    if len(proven) == 1:
        return next(iter(proven))
    if proven:
        doubt = f"both {proven['.']} and {proven[',']} occur"
    elif "," in unproven or ("." in unproven and separator == ";"):
        doubt = f"{unproven.get(',') or unproven['.']} could be a fraction or thousands"
    else:
        return "."
    raise InputError(f'the decimal mark is unclear: {doubt}. Set `decimal` to "." or ",".')


def to_numbers(cells: Sequence[str], mark: str, missing: Iterable[str] = ()) -> Floats:
    """Gaps become NaN. Raises CellError for anything else that is not a finite number."""
    if mark == "." and "_" not in "".join(cells):
        try:
            return np.array(cells, dtype=float)
        except ValueError:
            pass  # some cell needs a closer look
    gaps = GAPS | {marker.strip().lower() for marker in missing}
    values = np.empty(len(cells))
    for row, cell in enumerate(map(str.strip, cells)):
        value = np.nan if cell.lower() in gaps else _parse(cell, mark)
        if value is None:
            raise CellError(row, f"{cell!r:.40} is not a number")
        values[row] = value
    return values


def is_number(cell: str) -> bool:
    return any(_parse(cell.strip(), mark) is not None for mark in ".,")


def _parse(cell: str, mark: str) -> float | None:
    cell = cell.replace("−", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[{_OTHER_MARK[mark]}\s']", "", cell)
    if _OTHER_MARK[mark] in cell or "_" in cell:
        return None
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None
