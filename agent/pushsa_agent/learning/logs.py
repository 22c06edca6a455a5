"""A log of transitions, from a table or from arrays, as the terms of TD(λ)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.tables import RankOneTerms
from pushsa_agent.readers.arrays import NUMPY, origin_of, read_arrays, require_shape
from pushsa_agent.readers.regression import Columns, Range, read_values

OPTIONAL = {"terminated": 0.0, "truncated": 0.0, "ratio": 1.0}  # and what their absence means
_RANGES = {
    "terminated": (0, 1, "it must be true or false"),
    "truncated": (0, 1, "it must be true or false"),
    "ratio": (0, np.inf, "an importance ratio is 0 or more"),
}


class OwnLog(NamedTuple):
    """How to read a log. Its values are φ, φ′, the rewards, and then the `optional` columns."""

    columns: Columns  # with no names, only arrays can be read
    size: int | None  # K; None if the arrays are to say
    optional: list[str]
    discount: float
    trace_decay: float

    def read(self, source: Any) -> tuple[RankOneTerms, int]:
        """The terms, and how many transitions lack a value."""
        with blaming(origin_of(source)):
            if isinstance(source, Mapping) or (
                isinstance(source, Path) and source.suffix.lower() in NUMPY
            ):
                layout, values = self._read_arrays(source)
            elif self.columns.names:
                layout, values = self, read_values(source, self.columns)[1]
            else:
                raise InputError(
                    "a log in a table needs the names of its columns, in `problem.features`, "
                    "`next_features` and `rewards`. Add them, or save it as .npz."
                )
            limits.require_at_most("transitions", len(values), limits.TRANSITIONS)
        terms = layout.terms(values)
        return terms, len(values) - terms.length

    def _read_arrays(self, source: Any) -> tuple["OwnLog", Floats]:
        arrays = read_arrays(
            source, ["features", "next_features", "rewards"], [*OPTIONAL], gaps=True
        )
        require_shape(features := arrays["features"], "features", T_K=(None, self.size))
        require_shape(arrays["next_features"], "next_features", T_K=features.shape)
        require_shape(arrays["rewards"], "rewards", T=features.shape[:1], T_N=(len(features), None))
        optional = [name for name in OPTIONAL if name in arrays]
        for name, lowest, highest, wanted in ranges({name: name for name in optional}):
            require_shape(column := arrays[name], name, T=features.shape[:1])
            if (faulty := (column < lowest) | (column > highest)).any():
                raise InputError(f"`{name}`[{faulty.argmax()}] is {column[faulty][0]:g}; {wanted}.")
        names = "features", "next_features", "rewards", *optional
        layout = self._replace(size=features.shape[1], optional=optional)
        return layout, np.column_stack([arrays[name] for name in names])

    def is_complete(self, values: Floats) -> NDArray[np.bool_]:
        assert self.size
        gaps = np.isnan(values)
        if "terminated" in self.optional:  # nothing follows the end of an episode
            gaps[values[:, -len(self.optional)] > 0, self.size : 2 * self.size] = False
        return np.asarray(~gaps.any(axis=1))

    def terms(self, values: Floats) -> RankOneTerms:
        """A transition that lacks a value is left out, and ends the trace."""
        assert self.size
        size, extra = self.size, values.shape[1] - len(self.optional)
        given = dict(zip(self.optional, values[:, extra:].T, strict=True))
        terminated, truncated, ratio = (
            given.get(name, np.full(len(values), default)) for name, default in OPTIONAL.items()
        )
        kept = np.flatnonzero(self.is_complete(values))
        rows = values if len(kept) == len(values) else values[kept]
        features = np.vstack([rows[:, :size], rows[:, size : 2 * size]])
        (here, there), numbers = np.split(features, 2), np.arange(len(kept))
        there[np.isnan(there)] = 0
        discount, ratio = self.discount * (terminated[kept] == 0), ratio[kept]
        is_joined = np.diff(kept) == 1
        if self.trace_decay:  # where the next row starts elsewhere, an episode ended unmarked
            is_joined &= np.isclose(
                there[:-1], here[1:], 1e-3, 1e-3 * abs(here).max(axis=0, initial=0)
            ).all(axis=1)
        onward = np.r_[is_joined * ratio[1:], 0][: len(kept)] * (truncated[kept] == 0)
        directions = ratio[:, None] * here if "ratio" in given else features
        rewards = np.ascontiguousarray(rows[:, 2 * size : extra].T)
        carry = discount * self.trace_decay * onward
        return RankOneTerms(
            features, directions, numbers, numbers + len(kept), discount, carry, rewards
        )


def ranges(columns: Mapping[str, str]) -> tuple[Range, ...]:
    """For the optional columns, each under the name that it has."""
    return tuple(Range(name, *_RANGES[role]) for role, name in columns.items())
