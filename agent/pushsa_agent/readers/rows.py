"""A text file or a sheet as numbered rows of cells, in each way that it might be split."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from pushsa_agent import limits
from pushsa_agent.errors import InputError, suggestion
from pushsa_agent.readers.files import decode, needing_extra, require_small_archive
from pushsa_agent.readers.numbers import as_cell

Row = tuple[int, list[str]]

ALIGNED = " "  # any run of spaces and tabs
_SEPARATORS = (",", ";", "\t", "|", ALIGNED)
_TOP_ROWS = 200
_BYTES_A_BYTE = 10  # of memory, once each cell is a string
SHEETS = (".xlsx", ".xlsm")
_SHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")


@dataclass(eq=False)
class Layout:
    separator: str = ""  # empty for a sheet
    text: bytes = b""
    sheet: Any = None

    def rows(self) -> Iterator[Row]:
        return self._text_rows() if self.separator else self._sheet_rows()

    @cached_property
    def top(self) -> list[Row]:
        rows: list[Row] = []
        with suppress(InputError):  # a wrong separator can make quotes look unbalanced
            rows.extend(islice(self.rows(), _TOP_ROWS))
        return rows

    def written(self, line: int) -> str:
        """A line near the top as it stands in the file, with its quotes and spacing."""
        return next(islice(self._lines(), line - 1, None), "").rstrip()

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.text), "utf-8")

    def _split(self, lines: Iterator[str], strict: bool = False) -> Any:
        if self.separator == ALIGNED:
            lines = (" ".join(line.split()) + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _text_rows(self) -> Iterator[Row]:
        reader, again = self._split(self._lines()), self._lines()
        line = reread = 0
        try:
            for cells in reader:
                first, line = line + 1, reader.line_num
                if line > first:  # a quote that was left open would swallow rows
                    next(self._split(islice(again, first - 1 - reread, line - reread), True))
                    reread = line
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield first, cells
        except csv.Error:
            start = first if line == reader.line_num else line + 1
            raise InputError(f"a quote in line {start} is left open. Close or delete it.") from None

    def _sheet_rows(self) -> Iterator[Row]:
        self.sheet.reset_dimensions()  # some programs record them wrongly
        for number, values in enumerate(self.sheet.values, 1):
            cells = [as_cell(value) for value in values]
            if "".join(cells).strip():
                yield number, cells


def layouts(
    suffix: str,
    content: bytes,
    max_rows: int,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[Layout]:
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"pushsa does not read {suffix} files. Save it as .xlsx or CSV.")
    if suffix in SHEETS:
        return [Layout(sheet=each) for each in _sheets(content, sheet)]
    limits.require_memory("Reading this table", _BYTES_A_BYTE * len(content), "Use fewer rows.")
    text = decode(content, encoding).encode()
    require_few_lines(text, max_rows)
    return [Layout(each, text) for each in ([separator] if separator else _SEPARATORS)]


def require_few_lines(text: bytes, max_rows: int) -> None:
    """Counting lines is a hundred times quicker than splitting them."""
    if len(text) > 2 * max_rows:
        codes = np.frombuffer(text, np.uint8)
        breaks = (codes == ord("\n")) | (codes == ord("\r"))
        filled = int(np.count_nonzero(breaks[1:] > breaks[:-1]))
        if filled > max_rows + _TOP_ROWS:  # a title and a header are no rows
            limits.require_at_most("lines", filled, max_rows, "Use fewer rows.")


def is_comment(cells: list[str]) -> bool:
    first = cells[0].strip()
    return first.startswith(("#", "%")) and not _SHEET_ERROR.fullmatch(first)


def _sheets(content: bytes, wanted: str | None) -> list[Any]:
    with needing_extra("excel"):
        from openpyxl import load_workbook

    require_small_archive(io.BytesIO(content))
    try:
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:  # openpyxl raises many kinds
        raise InputError(f"this is not a readable Excel file ({error}).") from None
    if wanted is not None and wanted not in book.sheetnames:
        raise InputError(f"there is no sheet `{wanted}`. {suggestion(wanted, book.sheetnames)}")
    return [sheet for sheet in book.worksheets if wanted in (None, sheet.title)]
