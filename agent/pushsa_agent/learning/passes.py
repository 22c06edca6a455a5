"""A site's part in an exact fit: sums over all of its rows, at the θ that the collector names.

The sums are in the coordinates of the order's `basis`, which keeps badly scaled columns accurate.
Only sums leave the site.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pushsa_agent.arrays import Floats, State, add_to
from pushsa_agent.learning.drift import TDDrift
from pushsa_agent.learning.tables import RankOneTerms

BLOCKS = 32  # consecutive parts of the rows, whose spread gives the interval
_CHUNK_VALUES, _CHUNK_ROWS = 2**15, 2**10  # to stay in the cache, unless K is large
_PINNED = 0.9  # the leverage at which the fit must pass through a row
_MAX_NAMED = 5


class Rows(Protocol):
    """A site's data: a table, a log, or a feed that grows."""

    @property
    def terms(self) -> RankOneTerms: ...

    def refresh(self) -> Iterator[None]:
        """Take what has come, pausing now and then."""

    def counts(self) -> State:
        """`rows` and `gaps`; and whether it is a feed (`live`), and may still grow (`open`)."""

    def note_pass(self, dominant: list[int]) -> None:
        """Its rows have been summed, and these dominate the fit."""

    def facts(self) -> dict[str, object]:
        """For the site's own result."""

    def save(self) -> State: ...

    def restore(self, state: State, is_new_run: bool) -> None: ...


class FixedRows(NamedTuple):
    terms: RankOneTerms
    gaps: int = 0

    def refresh(self) -> Iterator[None]:
        return iter(())

    def counts(self) -> State:
        return counts(self.terms.length, self.gaps)

    def note_pass(self, dominant: list[int]) -> None:
        pass

    def facts(self) -> dict[str, object]:
        return {"rows": self.terms.length, "gaps": self.gaps, "dominant_lines": []}

    def save(self) -> State:
        """In the form of a feed's, as a checkpoint stacks all agents' states."""
        return {"readings": np.array(0), "digest": np.zeros(32, np.uint8)}

    def restore(self, state: State, is_new_run: bool) -> None:
        pass


def counts(rows: int, gaps: int, is_live: bool = False, is_open: bool = False) -> State:
    values = {"rows": rows, "gaps": gaps, "empty": not rows, "live": is_live, "open": is_open}
    return {name: np.array(value, float) for name, value in values.items()}


def carry_out(order: State, rows: Rows, sums: State, least: int = 0) -> Iterator[None]:
    """Add to `sums`, pausing after each piece of work. An order with no θ asks only for counts.

    A block has at least `least` rows for each entry of θ, and always begins at a multiple of that.
    """
    if "theta" not in order:
        yield from rows.refresh()
        add_to(sums, rows.counts())
        return
    # Every site sends the same arrays, whether or not it has rows.
    terms, dominant = rows.terms.or_one_of_zeros(), []
    drift = terms.drift(range(1), 1)
    blocks = np.zeros((BLOCKS, len(order["theta"])))
    unit = max(1, least * len(order["theta"]))
    cuts = [terms.length // unit * block // BLOCKS * unit for block in range(BLOCKS)] + [
        terms.length
    ]
    most = max(_CHUNK_ROWS, _CHUNK_VALUES // len(order["theta"]))
    for block, (first, end) in enumerate(pairwise(cuts)):
        for start in range(first, end, most):
            numbers = np.arange(start, min(end, start + most))
            drift.observe(next(iter(drift.prepare(numbers[None, :, None]))))
            part, is_dominant = _sums(order, drift)
            if "gram" in order:
                part["gram"] = _gram(
                    terms.features.take(terms.here[numbers], 0), drift.descents[:, 0]
                )
            add_to(sums, part)
            blocks[block] += part["drift"]
            dominant += numbers[is_dominant][:_MAX_NAMED].tolist()
            yield
    if "blocks" in order:
        add_to(sums, {"blocks": blocks, "block_rows": np.diff(cuts) * float(rows.terms.length > 0)})
    rows.note_pass(dominant[:_MAX_NAMED])


def _sums(order: State, drift: TDDrift) -> tuple[State, NDArray[np.bool_]]:
    """Of the batch that the drift holds; and which of its rows dominate the fit."""
    family, targets = drift.family, drift.rewards[:, 0]
    # By column, as NumPy is slow along an axis that is short.
    traces, descents = drift.traces[:, 0].T, drift.descents[:, 0].T
    scores = family.first_score(targets) if "start" in order else order["theta"] @ descents
    errors, slopes = targets - family.mean(scores), family.slope(scores)
    moved = (order["step"] @ descents) ** 2
    sums: State = {"moved": np.array(moved @ moved)}
    if "basis" in order:  # a regression, where the trace is the row itself
        traces = descents = order["basis"].T @ descents
        weighted = traces * errors
        sums |= {"meat": weighted @ weighted.T, "loss": family.loss(scores, targets).sum()}
    sums["jacobian"] = traces @ (descents * slopes).T
    sums["drift"] = traces @ (errors + slopes * scores if "start" in order else errors)
    if "inverse" not in order:
        return sums, np.zeros(len(errors), bool)

    # How far the estimate would move if each row were left out.
    moves = order["inverse"] @ traces
    leverage = slopes * np.einsum("kb,kb->b", moves, descents)
    moves *= errors / np.maximum(1 - leverage, 1 - _PINNED)
    sizes = abs(order["basis"] @ moves if "basis" in order else moves)
    squares = sizes**2
    sums |= {"sizes": sizes.sum(axis=1), "pinned": np.array((leverage > _PINNED).sum(), float)}
    sums |= {"squares": squares.sum(axis=1), "fourths": np.vecdot(squares, squares)}
    return sums, (leverage > _PINNED) | (order["dominant"] < sizes.T).any(axis=1)


def _gram(features: Floats, descents: Floats) -> Floats:
    """It is zero along the directions of θ that change no value in the log."""
    gram: Floats = features.T @ features + descents.T @ descents
    return gram
