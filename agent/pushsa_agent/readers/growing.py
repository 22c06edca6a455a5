"""A table that comes a few lines at a time. A reading that cannot be read is a gap."""

import logging
from contextlib import suppress

import numpy as np

from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError
from pushsa_agent.readers.files import AmbiguityError
from pushsa_agent.readers.headers import MissingColumnError
from pushsa_agent.readers.regression import Columns, read_values
from pushsa_agent.readers.tables import Excerpt, NoRowsError, RowError

log = logging.getLogger("pushsa")

_MAX_TITLE_LINES = 200
_MAX_WARNINGS = 20
_HUGE = 1e60  # past this, the fit's sums overflow

Readings = tuple[Integers, Floats]  # the line of each, and its values


class GrowingTable:
    def __init__(self, origin: str, columns: Columns) -> None:
        self._origin = origin
        self._columns = columns._replace(dialect=columns.dialect._replace(encoding=None))
        self._top: list[str] = []  # up to the first reading, which helps to show the layout
        self._waiting: list[str] = []  # until that has come
        self._lines = self._unreadable = 0

    def add(self, lines: list[str]) -> list[Readings]:
        found = []
        if not self._top:
            self._waiting += lines
            if (first := self._find_first()) is None:
                return []
            found, lines, self._lines = [first], self._waiting[len(self._top) :], len(self._top)
        found += self._read(lines, self._lines)
        self._lines += len(lines)
        for _, values in found:
            values[abs(values) > _HUGE] = np.nan
        return found

    def _find_first(self) -> Readings | None:
        """A fault here is a fault of the whole feed."""
        missing: InputError | None = None
        for count in range(1, min(len(self._waiting), _MAX_TITLE_LINES) + 1):
            if not self._waiting[count - 1].strip():
                continue
            try:
                readings = self._parse(self._waiting[:count])
            except NoRowsError:
                missing = None
            except MissingColumnError as error:
                missing = error if count > 1 else None
            else:
                self._top = self._waiting[:count]
                return readings
        if missing:
            raise missing
        return None

    def _read(self, lines: list[str], before: int) -> list[Readings]:
        """Halving finds the faulty lines, and keeps the rest."""
        if not lines:
            return []
        try:
            numbers, values = self._parse(self._top + lines)
        except AmbiguityError:
            raise
        except InputError as error:
            if (half := len(lines) // 2) > 0:
                return self._read(lines[:half], before) + self._read(lines[half:], before + half)
            self._warn(before + 1, error)
            return [(np.array([before + 1]), np.full((1, len(self._columns.names)), np.nan))]
        return [(numbers[1:] - len(self._top) + before, values[1:])]

    def _parse(self, lines: list[str]) -> Readings:
        text = "\n".join([*lines, "\n"])  # a further line shows a quote that is left open
        table, values = read_values(Excerpt(self._origin, text.encode()), columns := self._columns)
        # What these lines prove holds for later ones, which may prove nothing.
        dialect = columns.dialect._replace(separator=table.separator)
        if not dialect.decimal:
            with suppress(AmbiguityError):
                mark = table.decimal_mark(columns.names)
                is_shown = any(mark in cell for cells in table.columns.values() for cell in cells)
                dialect = dialect._replace(decimal=mark if is_shown else None)
        self._columns = columns._replace(dialect=dialect)
        return np.array(table.lines), values

    def _warn(self, line: int, error: InputError) -> None:
        self._unreadable += 1
        if self._unreadable <= _MAX_WARNINGS:
            cause = (
                error.complaint.partition(". ")[0] if isinstance(error, RowError) else " is torn"
            )
            log.warning("%s: line %d%s. It counts as a gap.", self._origin, line, cause)
