"""A text file or a sheet as numbered rows of cells, in each way that it might be split."""

import csv
import io
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from pushsa import limits
from pushsa.errors import InputError, suggestion
from pushsa.experiments.schema import Dialect
from pushsa.readers.files import decode

Row = tuple[int, list[str]]

ALIGNED = " "  # any run of spaces and tabs
_SEPARATORS = (",", ";", "\t", "|", ALIGNED)
_TOP_ROWS = 200
_BYTES_A_BYTE = 10  # of memory, once each cell is a string
_SHEETS = (".xlsx", ".xlsm")


class Layout(NamedTuple):
    separator: str  # empty for a sheet, whose numbers are already parsed
    rows: Callable[[], Iterator[Row]]

    def top(self) -> list[Row]:
        try:
            return list(islice(self.rows(), _TOP_ROWS))
        except InputError:
            return []  # a wrong separator can make quotes look unbalanced


def layouts(suffix: str, content: bytes, dialect: Dialect) -> list[Layout]:
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"pushsa does not read {suffix} files. Save it as .xlsx or CSV.")
    if suffix in _SHEETS:
        return [Layout("", partial(_sheet_rows, each)) for each in _sheets(content, dialect.sheet)]
    limits.require_memory("Reading this table", _BYTES_A_BYTE * len(content), "Use fewer rows.")
    text = decode(content, dialect.encoding).encode()
    separators = [dialect.separator] if dialect.separator else _SEPARATORS
    return [Layout(separator, partial(_text_rows, text, separator)) for separator in separators]


def _text_rows(text: bytes, separator: str) -> Iterator[Row]:
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(text), "utf-8")
    if separator == ALIGNED:
        lines = (" ".join(line.split()) + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line + 1, cells
            line = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line + 1} cannot be read ({error}). Is a quote open?") from None


def _sheets(content: bytes, wanted: str | None) -> list[Any]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:  # openpyxl raises many kinds
        raise InputError(f"this is not a readable Excel file ({error}).") from None
    if wanted is not None and wanted not in book.sheetnames:
        raise InputError(f"there is no sheet `{wanted}`. {suggestion(wanted, book.sheetnames)}")
    return [sheet for sheet in book.worksheets if wanted in (None, sheet.title)]


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record them wrongly
    for number, values in enumerate(sheet.values, 1):
        cells = ["" if value is None else str(value) for value in values]
        if "".join(cells).strip():
            yield number, cells
