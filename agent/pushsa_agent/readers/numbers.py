"""Cells to numbers: the decimal mark, gaps, and text where a number should be."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from pushsa_agent.arrays import Floats
from pushsa_agent.readers.files import AmbiguityError

GAPS = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "nat"})
_TRUTHS = {"true": 1.0, "false": 0.0}

# Thousands set apart by the mark that is not the decimal one, or by a space.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,\s']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.\s']\d{3})+(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}


class Typed(str):
    """A cell that a sheet or a frame holds as a number, so that no decimal mark applies to it."""


def as_cell(value: Any) -> str:
    if isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool):
        return Typed(value)
    return "" if value is None else str(value)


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
            for cell in (cell.strip() for cell in cells if mark in cell and type(cell) is str):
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
    raise AmbiguityError(
        f"the decimal mark is unclear: {doubt}. Write the numbers as in 1234.5000",
        'set `decimal` to "." or ","',
    )


def to_numbers(cells: Any, mark: str, missing: Sequence[float | str] = ()) -> Floats:
    """Gaps become NaN. Raises CellError for anything else that is not a finite number."""
    values = cells if isinstance(cells, np.ndarray) else _parse_all(cells, mark, missing)
    values = values if values.dtype.kind == "f" else values.astype(float)
    if missing:
        # In the column's own precision: -999.9 is another number in 32 bits.
        with np.errstate(over="ignore"):
            codes = np.array([_code(marker, mark) for marker in missing], values.dtype)
        values = np.where(np.isin(values, codes), np.nan, values)
    if np.isinf(values).any():
        raise CellError(int(np.isinf(values).argmax()), "the value is infinite")
    return values


def _code(marker: float | str, mark: str) -> float:
    if not isinstance(marker, str):
        return marker
    readings = (_parse(marker.strip(), each) for each in (mark, _OTHER_MARK[mark]))
    return next((value for value in readings if value is not None), np.nan)


class _Words(dict[str, float]):
    __missing__ = float


def plain_words(gaps: frozenset[str] = GAPS) -> dict[str, float]:
    """The values of gaps and truth values. Any other key goes to `float`, which accepts 1_0."""
    words = _TRUTHS | dict.fromkeys(gaps, np.nan)
    cases = str.lower, str.upper, str.title
    return _Words({case(word): words[word] for word in words for case in cases})


def _parse_all(cells: Sequence[str], mark: str, missing: Sequence[float | str]) -> Floats:
    gaps = GAPS | {str(marker).strip().lower() for marker in missing}
    if mark == "." and "_" not in "".join(cells):
        with suppress(ValueError):
            return np.array(cells, dtype=float)
        with suppress(ValueError):  # or else some cell needs a closer look
            return np.fromiter(map(plain_words(gaps).__getitem__, cells), float, len(cells))
    values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        text = cell.strip()
        value = np.nan if text.lower() in gaps else _parse(text, mark if type(cell) is str else ".")
        if value is None:
            raise CellError(row, f"{text!r:.40} is not a number")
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
        return _TRUTHS.get(cell.lower())
