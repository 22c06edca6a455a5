"""A site's live readings. Every fit is of all that have come, so each counts exactly once."""

import hmac
import logging
from collections.abc import Callable, Iterator

import numpy as np

from pushsa_agent import limits
from pushsa_agent.arrays import State
from pushsa_agent.errors import InputError, listing
from pushsa_agent.learning.passes import counts
from pushsa_agent.learning.private import OwnTable
from pushsa_agent.readers.growing import GrowingTable
from pushsa_agent.readers.regression import TOTALS, ends_in_totals
from pushsa_agent.readers.tables import RowError
from pushsa_agent.site.lines import Lines

log = logging.getLogger("pushsa")

_MAX_CHUNKS = 64  # taken at once, so that a feed that never pauses is fitted too


class Feed:
    def __init__(
        self,
        origin: str,
        open_lines: Callable[[bool], Lines],
        table: OwnTable,
        most: int | None,
        key: bytes,
    ) -> None:
        """It ends after `most` complete readings. `key` hides its digest from other processes."""
        self.dominant: list[int] = []  # the lines of readings that dominate the fit
        self._origin, self._open_lines, self._table, self._key = origin, open_lines, table, key
        self._most, self._is_open = most, True
        self._reader = GrowingTable(origin, table.columns)
        self._source: Lines | None = None
        self._lines, self._values = np.empty(0, int), np.empty((0, len(table.columns.names)))
        self._unread: list[tuple[np.ndarray, np.ndarray]] = []
        self._counted: State = {}  # at the checkpoint, until that has been checked
        self._saved = self._state(0)
        self.terms = table.terms(self._values)

    def restore(self, state: State, is_new_run: bool) -> None:
        self._source, self._counted = self._source or self._open_lines(is_new_run), state

    def refresh(self) -> Iterator[None]:
        assert self._source
        counted, chunks = int(self._counted.get("readings", 0)), 0
        while self._is_open and (chunks < _MAX_CHUNKS or self._held() < counted):
            lines = next(self._source, None)
            self._is_open = lines is not None
            if lines == []:
                break
            self._unread += self._reader.add(lines or [])
            chunks += 1
            yield
        if self._unread:
            self._take_unread()
        if not self._is_open and ends_in_totals(self._values):
            raise RowError(self._lines[-1], f": {TOTALS}", self._origin)
        if counted and not np.array_equal(self._state(counted)["digest"], self._counted["digest"]):
            raise InputError(
                f"it no longer begins with the {counted:,} readings that the run has counted. "
                "Put them back as they were, or start a new run.",
                self._origin,
            )
        self._counted = {}

    def _held(self) -> int:
        return len(self._lines) + sum(len(lines) for lines, _ in self._unread)

    def _take_unread(self) -> None:
        lines, values = map(
            np.concatenate, zip((self._lines, self._values), *self._unread, strict=True)
        )
        complete = np.flatnonzero(self._table.is_complete(values))
        if self._most and len(complete) >= self._most:
            self._is_open, end = False, complete[self._most - 1] + 1
            lines, values = lines[:end], values[:end]
        cure = "Give the run a `stop`, or fit a window of them."
        limits.require_at_most("readings", len(values), limits.TRANSITIONS, cure)
        self._lines, self._values, self._unread = lines, values, []
        self.terms, self._saved = self._table.terms(values), self._state(len(values))

    def counts(self) -> State:
        return counts(self.terms.length, len(self._values) - self.terms.length, True, self._is_open)

    def note_dominant(self, rows: list[int]) -> None:
        lines = self._lines[self._table.is_complete(self._values)][rows].tolist() if rows else []
        if new := [line for line in lines if line not in self.dominant]:
            log.warning("%s: the reading in line %s dominates the fit.", self._origin, listing(new))
        self.dominant = lines

    def save(self) -> State:
        return self._saved

    def _state(self, readings: int) -> State:
        digest = hmac.digest(self._key, self._values[:readings].tobytes(), "sha256")
        return {"readings": np.array(readings), "digest": np.frombuffer(digest, np.uint8)}
